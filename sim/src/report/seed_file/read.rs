//! Parsing a seed file, with the line and the cause of whatever is wrong with it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{self, Deserializer, SeqAccess, Unexpected, Visitor};
use toml::Spanned;

use super::{Expect, FORMAT, SeedFile};
use crate::model::{Choice, Class, Key, Strategy, Value, parse_duration, parse_number};
use crate::report::files::line_at;

/// Where the names that a binary may not know stand in the file.
#[derive(Debug)]
pub(super) struct Lines {
    pub scenario: usize,
    pub params: BTreeMap<String, usize>,
}

#[derive(Deserialize)]
struct Version {
    format: Option<Spanned<Number>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "format")]
    _format: Number,
    release: Option<String>,
    scenario: Spanned<String>,
    #[serde(default)]
    params: BTreeMap<String, Spanned<String>>,
    seed: Number,
    #[serde(default)]
    strategy: Strategy,
    expect: Expect,
    check: String,
    place: Option<String>,
    #[serde(default)]
    message: String,
    fingerprint: Spanned<String>,
    #[serde(default)]
    build_specific: bool,
    build: Option<String>,
    #[serde(default)]
    cargo: Vec<String>,
    #[serde(deserialize_with = "choices")]
    choices: Option<Vec<Spanned<Entry>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    node: String,
    label: String,
    #[serde(default)]
    occurrence: Number,
    yes: Option<bool>,
    number: Option<Number>,
    duration: Option<String>,
    pick: Option<String>,
    class: Option<Class>,
}

/// The file, or a line and what is wrong there.
pub(super) fn parse(text: &str) -> Result<(SeedFile, Lines), (usize, String)> {
    let line_feeds: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    let line = |span: Range<usize>| 1 + line_feeds.partition_point(|&at| at < span.start);
    let Version { format } = toml::from_str(text).map_err(|error| diagnose(text, &error))?;
    let format =
        format.ok_or((1, "there is no `format` key: the file is cut short, or is not a seed file".to_owned()))?;
    let number = format.get_ref().0;
    if !(1..=FORMAT).contains(&number) {
        let cause = match number {
            0 => format!("there is no format 0; this release reads formats 1 to {FORMAT}"),
            _ => format!("format {number} is newer than format {FORMAT}, which this release reads; upgrade rerace"),
        };
        return Err((line(format.span()), cause));
    }
    let document: Document = toml::from_str(text).map_err(|error| diagnose(text, &error))?;
    let fingerprint = u64::from_str_radix(document.fingerprint.get_ref().trim_start_matches("0x"), 16)
        .map_err(|_| (line(document.fingerprint.span()), "a fingerprint is 16 hexadecimal digits".to_owned()))?;
    let mut keys = BTreeSet::new();
    let mut choice = |entry: Spanned<Entry>| {
        let span = entry.span();
        let choice = entry.into_inner().into_choice(number).map_err(|cause| (line(span.clone()), cause))?;
        if keys.insert(choice.key.clone()) {
            Ok(choice)
        } else {
            Err((line(span), "an earlier choice has the same node, label and occurrence".to_owned()))
        }
    };
    let choices = document.choices.map(|entries| entries.into_iter().map(&mut choice).collect()).transpose()?;
    let params = document.params.iter().map(|(key, value)| (key.clone(), line(value.span()))).collect();
    let lines = Lines { scenario: line(document.scenario.span()), params };
    let mut file = SeedFile {
        release: document.release,
        scenario: document.scenario.into_inner(),
        params: document.params.into_iter().map(|(key, value)| (key, value.into_inner())).collect(),
        seed: document.seed.0,
        strategy: document.strategy,
        expect: document.expect,
        check: document.check,
        place: document.place,
        message: document.message,
        fingerprint,
        has_hidden_ties: false,
        has_random_addresses: false,
        build: document.build,
        cargo: document.cargo,
        choices,
    };
    file.has_hidden_ties = document.build_specific && !file.has_counted_choices();
    Ok((file, lines))
}

fn diagnose(text: &str, error: &toml::de::Error) -> (usize, String) {
    let conflict = |line: &str| ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|marker| line.starts_with(marker));
    if let Some(index) = text.lines().position(conflict) {
        return (index + 1, "the file has an unresolved merge conflict; keep one side whole".to_owned());
    }
    let (span, end) = (error.span().unwrap_or_default(), text.trim_end().len());
    let cause = error.message().trim_end().replace('\n', ", ");
    let missing = cause.starts_with("missing field") && span.start == 0;
    let on_last_line = !text.get(span.end..end).is_some_and(|rest| rest.contains('\n'));
    let line = line_at(text.as_bytes(), if missing { end } else { span.start.min(end) });
    let hint = match text.lines().nth(line - 1) {
        Some(words) if words.contains('\u{a0}') => {
            "; the line has a no-break space, which TOML does not take for a space"
        }
        _ if missing || on_last_line => "; is the file cut short?",
        _ => "",
    };
    (line, format!("{cause}{hint}"))
}

impl Entry {
    fn into_choice(self, format: u64) -> Result<Choice, String> {
        let value = match (self.yes, self.number, self.duration, self.pick) {
            (Some(true), None, None, None) => Value::Yes,
            (None, Some(Number(number)), None, None) => Value::Number(number),
            (None, None, Some(text), None) => Value::Duration(parse_duration(&text)?),
            (None, None, None, Some(name)) => Value::Name(name),
            _ => return Err("a choice needs exactly one of `yes = true`, `number`, `duration` and `pick`".to_owned()),
        };
        let key = Key { node: self.node, label: self.label, occurrence: self.occurrence.0 };
        let usual = if format == 1 { class_in_format_1(&key.label) } else { Class::Scenario };
        Ok(Choice { class: self.class.unwrap_or(usual), key, value, step: 0, floor: None })
    }
}

/// Any `u64`, bare or quoted, in decimal or hexadecimal.
#[derive(Default)]
struct Number(u64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Number, D::Error> {
        deserializer.deserialize_any(Number(0))
    }
}

impl Visitor<'_> for Number {
    type Value = Number;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a whole number from 0 to {}", u64::MAX)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Number, E> {
        Ok(Number(value))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Number, E> {
        u64::try_from(value).map(Number).map_err(|_| E::invalid_value(Unexpected::Signed(value), &self))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Number, E> {
        parse_number(text).map(Number).ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
    }
}

fn choices<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Spanned<Entry>>>, D::Error> {
    struct Choices;

    impl<'de> Visitor<'de> for Choices {
        type Value = Option<Vec<Spanned<Entry>>>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of choices, or \"drawn\"")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
            if text == "drawn" { Ok(None) } else { Err(E::invalid_value(Unexpected::Str(text), &self)) }
        }

        fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
            Deserialize::deserialize(de::value::SeqAccessDeserializer::new(list)).map(Some)
        }
    }

    deserializer.deserialize_any(Choices)
}

/// Format 1 does not record a choice's class. The labels that the simulator made for it begin with these words.
pub(super) fn class_in_format_1(label: &str) -> Class {
    const PREFIXES: [(&str, Class); 4] = [
        ("hold before ", Class::Hold),
        ("net ", Class::Network),
        ("order of ", Class::Order),
        ("preempt ", Class::Preemption),
    ];
    let known = PREFIXES.iter().find(|(prefix, _)| label.starts_with(prefix));
    known.map_or(Class::Scenario, |&(_, class)| class)
}
