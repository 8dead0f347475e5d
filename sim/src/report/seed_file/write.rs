//! Laying a seed file out: one line for each choice, and the list last, so that a file cut short never parses.

use std::fmt::{self, Display};

use clap::ValueEnum;

use super::{Expect, FORMAT, SeedFile};
use crate::model::{Choice, Key, Value};

impl Display for SeedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let params: Vec<_> =
            self.params.iter().map(|(name, value)| format!(" {} = {}", key(name), string(value))).collect();
        let strategy = self.strategy.to_possible_value().expect("no strategy is hidden");
        writeln!(f, "{}format = {FORMAT}", self.comment)?;
        writeln!(f, "scenario = {}", string(&self.scenario))?;
        writeln!(f, "params = {{{}{}}}", params.join(","), if params.is_empty() { "" } else { " " })?;
        writeln!(f, "seed = {}", number(self.seed))?;
        writeln!(f, "strategy = {}", string(strategy.get_name()))?;
        writeln!(f, "expect = {}", string(if self.expect == Expect::Pass { "pass" } else { "fail" }))?;
        writeln!(f, "check = {}", string(&self.check))?;
        writeln!(f, "message = {}", string(&self.message))?;
        writeln!(f, "fingerprint = \"{:016x}\"", self.fingerprint)?;
        if self.is_build_specific() {
            writeln!(f, "build_specific = true")?;
        }
        match self.choices.as_deref() {
            None => writeln!(f, "choices = \"drawn\""),
            Some([]) => writeln!(f, "choices = []"),
            Some(choices) => {
                writeln!(f, "choices = [")?;
                choices.iter().try_for_each(|each| writeln!(f, "  {},", choice(each)))?;
                writeln!(f, "]")
            }
        }
    }
}

pub(super) fn choice(choice: &Choice) -> String {
    let Key { node, label, occurrence } = &choice.key;
    let answer = match &choice.value {
        Value::Yes => "yes = true".to_owned(),
        Value::Number(value) => format!("number = {}", number(*value)),
        Value::Duration(value) => format!("duration = \"{}\"", humantime::format_duration(*value)),
        Value::Name(value) => format!("pick = {}", string(value)),
    };
    format!("{{ node = {}, label = {}, occurrence = {}, {answer} }}", string(node), string(label), number(*occurrence))
}

/// TOML's integers are signed, so the upper half of `u64` is quoted.
fn number(value: u64) -> String {
    if i64::try_from(value).is_ok() { value.to_string() } else { format!("\"{value}\"") }
}

fn key(name: &str) -> String {
    let bare = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    if bare { name.to_owned() } else { string(name) }
}

/// Always on one line. JSON's strings are TOML's too, once the control characters that JSON allows are escaped.
fn string(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    json.chars().map(|c| if c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() }).collect()
}
