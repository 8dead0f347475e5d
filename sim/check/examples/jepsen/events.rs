//! Reads a history with one event on each line, in either of Jepsen's forms:
//!
//! ```text
//! INFO  jepsen.util - 3  :invoke  :cas  [1 2]
//! {:process 3, :type :invoke, :f :append, :key "k", :value "x"}
//! ```
//!
//! `:ok` gives a reply. `:info` and `:timed-out` leave the outcome unknown. Any other `:fail` had no effect, and for a
//! `:cas` that names no error it means that another value was found.

use std::collections::BTreeMap;
use std::time::Duration;

use rerace_check::linearizable::{History, Pending, Reply};

use crate::edn::{self, Value};
use crate::store::{Action, Call, Store};

struct Event {
    process: String,
    kind: String,
    function: String,
    key: Value,
    value: Value,
    error: Option<Value>,
}

/// A file's text, whether it was saved as UTF-8 or as UTF-16, with or without a byte order mark.
pub fn decode(bytes: &[u8]) -> String {
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.chunks_exact(2).map(|pair| unit([pair[0], pair[1]])).collect::<Vec<_>>())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    }
}

/// An error starts with its line's number.
pub fn read(text: &str) -> Result<History<Store>, String> {
    let mut reader = Reader { history: History::new(Store), in_flight: BTreeMap::new(), calls: 0 };
    for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
        let add = |event: Option<Event>| event.map_or(Ok(()), |event| reader.add(event, Duration::from_secs(number)));
        event(line.trim()).and_then(add).map_err(|error| format!("{number}: {error}"))?;
    }
    if reader.calls == 0 { Err(" it holds no calls".to_owned()) } else { Ok(reader.history) }
}

/// Nothing for a blank line, a comment, another logger's line, or an event of the nemesis.
fn event(line: &str) -> Result<Option<Event>, String> {
    let is_log = ["INFO", "WARN", "DEBUG", "ERROR"].iter().any(|level| line.starts_with(level));
    let line = match line.split_once("jepsen.util") {
        Some((_, rest)) if is_log => rest.trim_start_matches([' ', '\t', '-', ':']),
        _ if is_log || line.is_empty() || line.starts_with(';') => return Ok(None),
        _ => line,
    };
    if line.starts_with("nemesis") {
        return Ok(None);
    }
    let values = edn::parse(line)?;
    let [process, kind, function, key, value, error] = match &values[..] {
        [Value::Map(items)] => [":process", ":type", ":f", ":key", ":value", ":error"].map(|name| {
            let is_named = |pair: &&[Value]| matches!(&pair[0], Value::Word(word) if word == name);
            items.chunks_exact(2).find(is_named).map(|pair| &pair[1])
        }),
        _ => [values.first(), values.get(1), values.get(2), None, values.get(3), values.get(4)],
    };
    let (Some(Value::Word(process)), Some(Value::Word(kind)), Some(Value::Word(function))) = (process, kind, function)
    else {
        return Err("expected a process, a type such as :invoke, a function such as :read, and a value".to_owned());
    };
    let [key, value] = [key, value].map(|value| value.cloned().unwrap_or(Value::Nil));
    let [process, kind, function] = [process, kind, function].map(String::clone);
    Ok((process != ":nemesis").then(|| Event { process, kind, function, key, value, error: error.cloned() }))
}

struct Reader {
    history: History<Store>,
    /// By process, each with its function.
    in_flight: BTreeMap<String, (Pending, String)>,
    calls: usize,
}

impl Reader {
    fn add(&mut self, Event { process, kind, function, key, value, error }: Event, at: Duration) -> Result<(), String> {
        if ![":invoke", ":ok", ":fail", ":info"].contains(&&*kind) {
            return Err(format!("the type {kind:?} is none of :invoke, :ok, :fail and :info"));
        }
        let client = format!("process {}", process.escape_debug());
        if kind == ":invoke" {
            let call = self.history.begin(&client, at, Call(key, action(&function, value)?));
            self.calls += 1;
            return match self.in_flight.insert(process, (call, function)) {
                Some((_, earlier)) => Err(format!("{client} makes a call before its {earlier} has ended")),
                None => Ok(()),
            };
        }
        let Some((call, _)) = self.in_flight.remove(&process).filter(|(_, invoked)| *invoked == function) else {
            return Err(format!("{client} ends a {function:?} that it has not begun"));
        };
        let is_timeout =
            |value: &Value| matches!(value, Value::Word(word) if word == ":timed-out" || word == ":timeout");
        match (&*kind, &*function) {
            (":ok", ":read" | ":get") => self.history.end(call, at, Reply::Value(value)),
            (":ok", _) => self.history.end(call, at, Reply::Done),
            _ if kind == ":info" || is_timeout(&value) || error.as_ref().is_some_and(is_timeout) => drop(call),
            (_, ":cas") if error.is_none() && matches!(value, Value::List(_)) => {
                self.history.end(call, at, Reply::Refused);
            }
            _ => self.history.discard(call),
        }
        Ok(())
    }
}

fn action(function: &str, value: Value) -> Result<Action, String> {
    Ok(match (function, value) {
        (":read", _) => Action::Read,
        (":get", _) => Action::Get,
        (":write" | ":put", value) => Action::Write(value),
        (":append", Value::Text(text)) => Action::Append(text),
        (":cas", Value::List(pair)) if pair.len() == 2 => Action::CompareAndSet(pair[0].clone(), pair[1].clone()),
        (":append", value) => return Err(format!(":append takes a string, not {value:?}")),
        (":cas", value) => return Err(format!(":cas takes two values in brackets, not {value:?}")),
        _ => return Err(format!("the function {function:?} is none of :read, :write, :cas, :get, :put and :append")),
    })
}

#[cfg(test)]
mod tests {
    use rerace_check::linearizable::Verdict;

    use super::*;

    fn passes(text: &str) -> bool {
        read(text).unwrap().check() == Verdict::Linearizable
    }

    fn log(events: &[&str]) -> String {
        events.iter().map(|event| format!("INFO  jepsen.util - {event}\n")).collect()
    }

    #[test]
    fn a_timeout_may_take_effect_later_and_a_failed_swap_saw_another_value() {
        let write = |end| log(&["0 :invoke :write 7", end, "1 :invoke :read nil", "1 :ok :read 7"]);
        assert!(passes(&write("0 :info :write :timed-out")));
        assert!(!passes(&write("0 :fail :write 7")));
        let swap = |end| log(&["0 :invoke :write 7", "0 :ok :write 7", "0 :invoke :cas [7 8]", end]);
        assert!(passes(&swap("0 :ok :cas [7 8]")));
        assert!(!passes(&swap("0 :fail :cas [7 8]")));
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        for (seen, expected) in [("a, b", true), ("", false)] {
            let text = format!(
                "{{:process 0, :type :invoke, :f :append, :key \"k\", :value \"a, b\"}}\r\n\r\n\
                 {{:type :ok, :process 0, :f :append, :key \"k\", :value \"a, b\", :time 5}}\r\n\
                 {{:process :nemesis, :type :info, :f :start}}\r\n\
                 {{:process 1, :type :invoke, :f :get, :key \"k\", :value nil}}\r\n\
                 {{:process 1, :type :ok, :f :get, :key \"k\", :value \"{seen}\"}}"
            );
            let marked = format!("\u{feff}{text}");
            let wide: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
            for bytes in [text.as_bytes(), marked.as_bytes(), &wide] {
                assert_eq!(passes(&decode(bytes)), expected);
            }
        }
    }

    #[test]
    fn a_bad_line_is_named() {
        for (text, error) in [
            (log(&["0 :invoke :read nil", "1 :ok :read 3"]), "2: process 1 ends a \":read\" that it has not begun"),
            (log(&["0 :invoke :cas 3"]), "1: :cas takes two values in brackets, not 3"),
            (log(&["0 :invoke :cas [3"]), "1: a bracket is not closed"),
            (String::new(), " it holds no calls"),
        ] {
            assert_eq!(read(&text).err().as_deref(), Some(error));
        }
    }
}
