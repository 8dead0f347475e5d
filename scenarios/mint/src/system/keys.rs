//! The values that flags hold, and their text forms.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use super::Flaw;

/// Text that is not a value of the expected type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct BadValue {
    text: String,
    expected: &'static str,
}

impl BadValue {
    fn new(text: &str, expected: &'static str) -> Self {
        BadValue { text: text.to_owned(), expected }
    }
}

/// The name of a shard: one character of `a-z0-9`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShardKey(u8);

impl ShardKey {
    pub fn as_char(self) -> char {
        char::from(self.0)
    }

    pub fn as_byte(self) -> u8 {
        self.0
    }
}

impl FromStr for ShardKey {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        match *text.as_bytes() {
            [byte @ (b'a'..=b'z' | b'0'..=b'9')] => Ok(ShardKey(byte)),
            _ => Err(BadValue::new(text, "a shard key (one character of a-z or 0-9)")),
        }
    }
}

impl fmt::Display for ShardKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_char().fmt(f)
    }
}

/// Distinct shard keys, sorted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShardList(Vec<ShardKey>);

impl ShardList {
    pub fn every_key() -> Self {
        ShardList((b'0'..=b'9').chain(b'a'..=b'z').map(ShardKey).collect())
    }

    /// Reads comma-separated keys. One bad key spoils the whole list.
    pub fn parse(text: &str, flaw: Flaw) -> Result<Self, BadValue> {
        let mut keys = Vec::new();
        for word in text.split(',').map(str::trim).filter(|word| !word.is_empty()) {
            let key = word.parse()?;
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        if !flaw.keeps_typed_order() {
            keys.sort_unstable();
        }
        Ok(ShardList(keys))
    }

    pub fn keys(&self) -> &[ShardKey] {
        &self.0
    }

    /// The keys that `other` has too.
    pub fn within(&self, other: &ShardList) -> ShardList {
        ShardList(self.0.iter().copied().filter(|key| other.0.contains(key)).collect())
    }
}

impl fmt::Display for ShardList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(i, key)| write!(f, "{}{key}", if i == 0 { "" } else { "," }))
    }
}

/// Where a new root run goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// No shard: the id keeps the unsharded format.
    New,
    Shard(ShardKey),
}

impl FromStr for Target {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        match text {
            "new" => Ok(Target::New),
            _ => text.parse().map(Target::Shard).map_err(|_| BadValue::new(text, "a shard key or \"new\"")),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Target::New => f.write_str("new"),
            Target::Shard(key) => key.fmt(f),
        }
    }
}

/// Reads a JSON object from environment id to target. Each entry is good or bad by itself.
pub fn environment_pins(json: &str) -> Result<BTreeMap<String, Result<Target, BadValue>>, BadValue> {
    let entries: BTreeMap<String, Value> =
        serde_json::from_str(json).map_err(|_| BadValue::new(json, "a JSON object"))?;
    let target = |value: Value| match value {
        Value::String(text) => text.parse(),
        other => Err(BadValue::new(&other.to_string(), "a string")),
    };
    Ok(entries.into_iter().map(|(environment, value)| (environment, target(value))).collect())
}

/// The format of run ids. Only `RunOpsId` has room for a shard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MintKind {
    #[default]
    Cuid,
    RunOpsId,
}

impl FromStr for MintKind {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        match text {
            "cuid" => Ok(MintKind::Cuid),
            "runOpsId" => Ok(MintKind::RunOpsId),
            _ => Err(BadValue::new(text, "\"cuid\" or \"runOpsId\"")),
        }
    }
}

impl fmt::Display for MintKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            MintKind::Cuid => "cuid",
            MintKind::RunOpsId => "runOpsId",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_trimmed_sorted_and_rid_of_blanks_and_duplicates() {
        assert_eq!(ShardList::parse(" d, b,,a ,7,a,", Flaw::None).unwrap().to_string(), "7,a,b,d");
        assert_eq!(ShardList::parse(" , ", Flaw::None), Ok(ShardList::default()));
    }

    #[test]
    fn one_bad_key_spoils_a_list_and_is_named() {
        for bad in ["new", "legacy", "A", "ab", "é", "-"] {
            let error = ShardList::parse(&format!("a,{bad},b"), Flaw::None).unwrap_err();
            assert!(error.to_string().starts_with(&format!("{bad:?} is not a shard key")), "{error}");
        }
    }

    #[test]
    fn there_are_36_keys() {
        let parsed: Vec<ShardKey> = ('\0'..='\u{ff}').filter_map(|c| c.to_string().parse().ok()).collect();
        assert_eq!(parsed.len(), 36);
        assert_eq!(parsed, ShardList::every_key().keys());
    }
}
