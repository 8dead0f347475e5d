//! As much of Clojure's notation as Jepsen's histories use.

use std::fmt;
use std::iter::Peekable;
use std::str::Chars;

/// How deep brackets may nest.
const DEEPEST: usize = 64;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Value {
    Nil,
    /// A keyword with its colon, a number or a symbol.
    Word(String),
    Text(String),
    List(Vec<Value>),
    /// Keys and values in turn.
    Map(Vec<Value>),
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Nil => f.write_str("nil"),
            Value::Word(word) => write!(f, "{}", word.escape_debug()),
            Value::Text(text) => text.fmt(f),
            Value::List(items) => items.fmt(f),
            Value::Map(items) => f.debug_set().entries(items).finish(),
        }
    }
}

/// All the values on a line.
pub fn parse(line: &str) -> Result<Vec<Value>, String> {
    until(&mut line.chars().peekable(), None, 0)
}

fn until(input: &mut Peekable<Chars>, close: Option<char>, depth: usize) -> Result<Vec<Value>, String> {
    if depth > DEEPEST {
        return Err("the brackets nest too deeply".to_owned());
    }
    let is_blank = |c: &char| c.is_whitespace() || *c == ',';
    let mut values = Vec::new();
    loop {
        values.push(match input.find(|c| !is_blank(c)) {
            next if next == close => return Ok(values),
            None => return Err("a bracket is not closed".to_owned()),
            Some(stray @ (']' | ')' | '}')) => return Err(format!("this {stray} closes nothing")),
            Some('[') => Value::List(until(input, Some(']'), depth + 1)?),
            Some('(') => Value::List(until(input, Some(')'), depth + 1)?),
            Some('{') => Value::Map(until(input, Some('}'), depth + 1)?),
            Some('"') => Value::Text(text(input).ok_or("a string is not closed")?),
            Some(first) => {
                let rest = std::iter::from_fn(|| input.next_if(|c| !is_blank(c) && !"[](){}\"".contains(*c)));
                match std::iter::once(first).chain(rest).collect::<String>() {
                    word if word == "nil" => Value::Nil,
                    // The mark of a set or a record.
                    word if word.starts_with('#') => continue,
                    word => Value::Word(word),
                }
            }
        });
    }
}

fn text(input: &mut Peekable<Chars>) -> Option<String> {
    let mut text = String::new();
    loop {
        text.push(match input.next()? {
            '"' => return Some(text),
            '\\' => match input.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            },
            other => other,
        });
    }
}
