//! Laying a seed file out: one line for each choice, and the list last, so that a file cut short never parses.

use std::fmt::{self, Display};

use clap::ValueEnum;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Key, Value};

use super::comments::Comments;
use super::{Expect, FORMAT, SeedFile};
use crate::model::{self, Choice, Class, RANDOM_ADDRESSES};

const HEAD: &str =
    "# A run saved by rerace. It expects \"pass\" as a regression test, or \"fail\" to pin a known bug.\n";
const INDENT: &str = "  ";

/// The text of a new file.
impl Display for SeedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let note = if self.has_random_addresses { format!("# Note: {RANDOM_ADDRESSES}.\n") } else { String::new() };
        document(self, &Comments { head: HEAD.to_owned() + &note, ..Comments::default() }).fmt(f)
    }
}

/// The file, with the comments of each key and choice that it has.
pub(super) fn document(file: &SeedFile, comments: &Comments) -> DocumentMut {
    let params: InlineTable = file.params.iter().map(|(name, value)| (key(name), string(value))).collect();
    let strategy = file.strategy.to_possible_value().expect("no strategy is hidden");
    let entries = [
        ("format", Some(number(FORMAT))),
        ("release", file.release.as_deref().map(string)),
        ("scenario", Some(string(&file.scenario))),
        ("params", Some(params.into())),
        ("seed", Some(number(file.seed))),
        ("strategy", Some(string(strategy.get_name()))),
        ("expect", Some(string(if file.expect == Expect::Pass { "pass" } else { "fail" }))),
        ("check", Some(string(&file.check))),
        ("place", file.place.as_deref().map(string)),
        ("message", Some(string(&file.message))),
        ("fingerprint", Some(string(&format!("{:016x}", file.fingerprint)))),
        ("build_specific", file.is_build_specific().then(|| true.into())),
        ("build", file.build.as_deref().map(string)),
        ("cargo", (!file.cargo.is_empty()).then(|| file.cargo.iter().map(|word| string(word)).collect())),
        ("choices", Some(file.choices.as_ref().map_or_else(|| string("drawn"), |it| list(it, comments).into()))),
    ];
    let (mut document, mut above) = (DocumentMut::new(), comments.head.clone());
    for (name, value) in entries {
        let attached = comments.keys.get(name);
        // What stood above a key that is gone may be about the next one too, so it stays.
        above += &own_lines(attached.map_or(&[], |it| &it.above), "");
        let Some(value) = value else { continue };
        let mut key = Key::new(name);
        key.leaf_decor_mut().set_prefix(std::mem::take(&mut above));
        let value = value.decorated(" ", line_end(attached.and_then(|it| it.beside.as_ref())));
        document.insert_formatted(&key, Item::Value(value));
    }
    document.set_trailing(own_lines(&comments.tail, ""));
    document
}

fn list(choices: &[Choice], comments: &Comments) -> Array {
    let (mut list, mut beside) = (Array::new(), comments.list_start.as_ref());
    for each in choices {
        let attached = comments.choices.get(&each.key);
        let above = own_lines(attached.map_or(&[], |it| &it.above), INDENT);
        list.push_formatted(choice(each).decorated(format!("{}\n{above}{INDENT}", line_end(beside)), ""));
        beside = attached.and_then(|it| it.beside.as_ref());
    }
    if !choices.is_empty() || beside.is_some() || !comments.list_end.is_empty() {
        list.set_trailing_comma(true);
        list.set_trailing(format!("{}\n{}", line_end(beside), own_lines(&comments.list_end, INDENT)));
    }
    list
}

fn own_lines(comments: &[String], indent: &str) -> String {
    comments.iter().map(|comment| format!("{indent}{comment}\n")).collect()
}

fn line_end(comment: Option<&String>) -> String {
    comment.map_or(String::new(), |comment| format!(" {comment}"))
}

/// The bytes that a choice adds to a file.
pub(super) fn line_length(each: &Choice) -> usize {
    INDENT.len() + choice(each).to_string().len() + ",\n".len()
}

fn choice(choice: &Choice) -> Value {
    let model::Key { node, label, occurrence } = &choice.key;
    let answer = match &choice.value {
        model::Value::Yes => ("yes", true.into()),
        model::Value::Number(value) => ("number", number(*value)),
        model::Value::Duration(value) => ("duration", string(&humantime::format_duration(*value).to_string())),
        model::Value::Name(value) => ("pick", string(value)),
    };
    let class = serde_json::to_value(choice.class).expect("a class is a word");
    let class = class.as_str().filter(|_| choice.class != Class::Scenario);
    let named = [("node", string(node)), ("label", string(label)), ("occurrence", number(*occurrence)), answer];
    Value::from_iter(named.into_iter().chain(class.map(|class| ("class", string(class)))))
}

/// TOML's integers are signed, so the upper half of `u64` is quoted.
fn number(value: u64) -> Value {
    i64::try_from(value).map_or_else(|_| string(&value.to_string()), Value::from)
}

fn key(name: &str) -> Key {
    let bare = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    if bare { Key::new(name) } else { quoted(name).parse().expect("a basic string is a key") }
}

fn string(text: &str) -> Value {
    quoted(text).parse().expect("a basic string is a value")
}

/// A basic string on one line, where `toml_edit` would choose among four kinds. JSON's strings are TOML's too, once the
/// control characters that JSON allows are escaped.
fn quoted(text: &str) -> String {
    let mut quoted = String::new();
    for c in serde_json::Value::from(text).to_string().chars() {
        if c.is_control() {
            quoted += &format!("\\u{:04x}", u32::from(c));
        } else {
            quoted.push(c);
        }
    }
    quoted
}
