//! Graced groups: a flag, and the stamp that delays its change until one moment for the whole fleet.

use std::time::Duration;

use chrono::DateTime;

use super::{Flag, Flags, Flaw, MintKind, ShardList, Time};

/// A primary flag and the two flags of its stamp.
#[derive(Clone, Copy, Debug)]
pub struct Group {
    pub primary: Flag,
    pub previous: Flag,
    pub flipped_at: Flag,
    /// Gives equal values equal text. A missing value is passed as empty text.
    pub normalize: fn(&str, Flaw) -> String,
}

impl Group {
    pub const KIND: Group = Group {
        primary: Flag::Kind,
        previous: Flag::KindPrev,
        flipped_at: Flag::KindFlippedAt,
        normalize: |text, _| text.parse::<MintKind>().unwrap_or_default().to_string(),
    };

    pub const LIST: Group = Group {
        primary: Flag::List,
        previous: Flag::ListPrev,
        flipped_at: Flag::ListFlippedAt,
        normalize: |text, flaw| ShardList::parse(text, flaw).unwrap_or_default().to_string(),
    };

    pub const ALL: [Group; 2] = [Group::KIND, Group::LIST];

    /// Reads the group from stored flags. A stamp without a readable flip time counts as none.
    pub fn read<T>(&self, flags: &Flags, parse: impl Fn(&str) -> T) -> Graced<T> {
        let stamp = || {
            let flipped_at = DateTime::parse_from_rfc3339(flags.get(&self.flipped_at)?).ok()?.to_utc();
            Some(Stamp { previous: parse(flags.get(&self.previous)?), flipped_at })
        };
        Graced { stored: parse(flags.get(&self.primary).map_or("", String::as_str)), stamp: stamp() }
    }
}

#[derive(Clone, Debug)]
struct Stamp<T> {
    previous: T,
    flipped_at: Time,
}

/// A value with its stamp.
#[derive(Clone, Debug)]
pub struct Graced<T> {
    pub stored: T,
    stamp: Option<Stamp<T>>,
}

impl<T> Graced<T> {
    /// The first instant at which the stored value applies.
    pub fn cutover(&self, grace: Duration) -> Option<Time> {
        self.stamp.as_ref().map(|stamp| stamp.flipped_at + grace)
    }

    pub fn in_effect(&self, now: Time, grace: Duration) -> &T {
        match &self.stamp {
            Some(stamp) if now < stamp.flipped_at + grace => &stamp.previous,
            _ => &self.stored,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_effect(previous: &str, flipped_at: &str, now_ms: i64) -> String {
        let flags = [(Flag::List, "a,b"), (Flag::ListPrev, previous), (Flag::ListFlippedAt, flipped_at)];
        let graced = Group::LIST.read(&flags.map(|(flag, text)| (flag, text.to_owned())).into(), str::to_owned);
        graced.in_effect(Time::from_timestamp_millis(now_ms).unwrap(), Duration::from_secs(90)).clone()
    }

    #[test]
    fn the_window_ends_exclusively() {
        assert_eq!(in_effect("a", "1970-01-01T00:00:10.000Z", 99_999), "a");
        assert_eq!(in_effect("a", "1970-01-01T00:00:10.000Z", 100_000), "a,b");
    }

    #[test]
    fn a_first_activation_is_graced() {
        assert_eq!(in_effect("", "1970-01-01T00:00:10.000Z", 20_000), "");
    }

    #[test]
    fn without_a_readable_flip_time_the_stored_value_applies() {
        assert_eq!(in_effect("a", "soon", 0), "a,b");
    }
}
