//! A second reading of the stored flags, sharing no logic with the system, so that the checks do not inherit its bugs.

use std::fmt;
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::system::{Flag, Flags, Time};

/// A set of shard keys: one bit for each ASCII code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Keys(u128);

/// The key that `text` is, if it is one.
pub fn key(text: &str) -> Option<char> {
    text.parse().ok().filter(|c: &char| c.is_ascii_lowercase() || c.is_ascii_digit())
}

impl Keys {
    /// Reads a stored list. A malformed one is empty.
    pub fn parse(text: &str) -> Keys {
        let words = text.split(',').map(str::trim).filter(|word| !word.is_empty());
        words.map(key).collect::<Option<Keys>>().unwrap_or_default()
    }

    pub fn contains(self, key: char) -> bool {
        self.0 >> u32::from(key) & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn and(self, other: Keys) -> Keys {
        Keys(self.0 & other.0)
    }

    pub fn iter(self) -> impl Iterator<Item = char> {
        let rests = std::iter::successors(Some(self.0), |bits| Some(bits & bits.wrapping_sub(1)));
        rests.take_while(|&bits| bits != 0).map(|bits| char::from(bits.trailing_zeros() as u8))
    }

    /// The key with the highest score for this environment.
    pub fn winner(self, environment: &str) -> Option<char> {
        // Big-endian integers order as their bytes do.
        let score =
            |key: char| Sha256::digest([environment.as_bytes(), &[0, key as u8]].concat()).first_chunk::<8>().copied();
        self.iter().max_by_key(|&key| (score(key), key))
    }
}

impl FromIterator<char> for Keys {
    fn from_iter<I: IntoIterator<Item = char>>(keys: I) -> Self {
        Keys(keys.into_iter().fold(0, |bits, key| bits | 1 << u32::from(key)))
    }
}

impl fmt::Display for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", self.iter().map(String::from).collect::<Vec<_>>().join(","))
    }
}

/// The value of a graced group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Cuid,
    RunOpsId,
    List(Keys),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Cuid => f.write_str("the mint kind cuid"),
            Value::RunOpsId => f.write_str("the mint kind runOpsId"),
            Value::List(keys) => write!(f, "the list {keys}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Kind,
    List,
}

impl Group {
    pub const ALL: [Group; 2] = [Group::Kind, Group::List];

    /// The primary, the previous value and the flip time.
    pub fn flags(self) -> [Flag; 3] {
        match self {
            Group::Kind => [Flag::Kind, Flag::KindPrev, Flag::KindFlippedAt],
            Group::List => [Flag::List, Flag::ListPrev, Flag::ListFlippedAt],
        }
    }

    pub fn primary(self) -> Flag {
        self.flags()[0]
    }

    pub fn rows(self, flags: &Flags) -> [Option<&str>; 3] {
        self.flags().map(|flag| flags.get(&flag).map(String::as_str))
    }

    fn value(self, text: Option<&str>) -> Value {
        match self {
            Group::Kind if text == Some("runOpsId") => Value::RunOpsId,
            Group::Kind => Value::Cuid,
            Group::List => Value::List(Keys::parse(text.unwrap_or(""))),
        }
    }

    pub fn stored(self, flags: &Flags) -> Value {
        self.value(self.rows(flags)[0])
    }

    /// The previous value and the flip time.
    pub fn stamp(self, flags: &Flags) -> Option<(Value, Time)> {
        let [_, Some(previous), Some(flipped_at)] = self.rows(flags) else { return None };
        Some((self.value(Some(previous)), flipped_at.parse().ok()?))
    }

    pub fn in_effect(self, flags: &Flags, now: Time, grace: Duration) -> Value {
        let pending = self.stamp(flags).filter(|&(_, flipped_at)| now - grace < flipped_at);
        pending.map_or_else(|| self.stored(flags), |(previous, _)| previous)
    }
}
