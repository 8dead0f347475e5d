//! The resolver: a pure function from flags, pins, an environment and a time to a target.

use std::collections::BTreeMap;
use std::fmt;

use super::grace::{Graced, Group};
use super::keys::{ShardKey, environment_pins};
use super::{Flag, Flags, Flaw, Settings, ShardList, Target, Time, hash};

/// The global flags that choose a shard.
#[derive(Clone, Debug)]
pub struct ShardFlags {
    pub list: Graced<ShardList>,
    pub fleet_override: Option<Target>,
}

impl ShardFlags {
    /// A malformed list reads as empty, and a malformed override as none.
    pub fn read(flags: &Flags, flaw: Flaw) -> Self {
        let list = |text: &str| {
            ShardList::parse(text, flaw)
                .inspect_err(|error| tracing::warn!("a stored shard list reads as empty: {error}"))
                .unwrap_or_default()
        };
        ShardFlags {
            list: Group::LIST.read(flags, list),
            fleet_override: flags.get(&Flag::Override).and_then(|text| text.parse().ok()),
        }
    }
}

/// One organization's pins, without the malformed ones.
#[derive(Clone, Debug, Default)]
pub struct Pins {
    organization: Option<Target>,
    environments: BTreeMap<String, Target>,
}

impl Pins {
    pub fn read(flags: &Flags) -> Self {
        let entries = flags.get(&Flag::EnvironmentPins).and_then(|json| environment_pins(json).ok());
        Pins {
            organization: flags.get(&Flag::OrganizationPin).and_then(|text| text.parse().ok()),
            environments: entries.into_iter().flatten().filter_map(|(id, pin)| Some((id, pin.ok()?))).collect(),
        }
    }
}

/// An override or a pin that names a shard outside the list in effect.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Stale {
    Override(ShardKey),
    Pin { environment: String },
}

impl fmt::Display for Stale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Stale::Override(key) => write!(f, "the stale override {key}"),
            Stale::Pin { environment } => write!(f, "the stale pin of {environment}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resolution {
    pub target: Target,
    /// What was passed over on the way.
    pub stale: Vec<Stale>,
}

/// The list in effect, less the shards that this process could not route to.
fn candidates(flags: &ShardFlags, now: Time, settings: &Settings) -> ShardList {
    let list = flags.list.in_effect(now, settings.grace);
    if settings.flaw == Flaw::UnboundedList { list.clone() } else { list.within(&settings.routable) }
}

fn can_obey(target: Target, candidates: &ShardList) -> bool {
    match target {
        Target::New => true,
        Target::Shard(key) => candidates.keys().contains(&key),
    }
}

/// Whether [`resolve`] would look at the pins, so that a caller can spare itself the read.
pub fn needs_pins(flags: &ShardFlags, now: Time, settings: &Settings) -> bool {
    let candidates = candidates(flags, now, settings);
    !candidates.keys().is_empty() && !flags.fleet_override.is_some_and(|target| can_obey(target, &candidates))
}

/// Applies grace, then tries the override, the pins and the hash. Only a flaw makes it fail.
pub fn resolve(
    flags: &ShardFlags,
    pins: &Pins,
    environment: &str,
    now: Time,
    settings: &Settings,
) -> Result<Resolution, Stale> {
    let candidates = candidates(flags, now, settings);
    let mut stale = Vec::new();
    if candidates.keys().is_empty() {
        return Ok(Resolution { target: Target::New, stale });
    }
    match flags.fleet_override {
        Some(Target::Shard(key)) if !candidates.keys().contains(&key) => stale.push(Stale::Override(key)),
        Some(target) => return Ok(Resolution { target, stale }),
        None => {}
    }
    // A stale environment pin still hides the organization's: the hash decides instead.
    if let Some(target) = pins.environments.get(environment).copied().or(pins.organization) {
        if can_obey(target, &candidates) || settings.flaw == Flaw::ObeyStalePin {
            return Ok(Resolution { target, stale });
        }
        let pin = Stale::Pin { environment: environment.to_owned() };
        if settings.flaw == Flaw::ThrowOnStalePin {
            return Err(pin);
        }
        stale.push(pin);
    }
    let target = hash::place(environment, candidates.keys(), settings).map_or(Target::New, Target::Shard);
    Ok(Resolution { target, stale })
}

#[cfg(test)]
mod tests {
    use super::Flag::*;
    use super::*;

    /// Resolves `env_1` on a pod that routes to a, b and c. Of those, the hash prefers c, then a.
    fn answer(rows: &[(Flag, &str)]) -> String {
        let rows: Flags = rows.iter().map(|&(flag, text)| (flag, text.to_owned())).collect();
        let routable = ShardList::parse("a,b,c", Flaw::None).unwrap();
        let settings = Settings { routable, ..Settings::new(Flaw::None) };
        let flags = ShardFlags::read(&rows, Flaw::None);
        let resolution = resolve(&flags, &Pins::read(&rows), "env_1", Time::UNIX_EPOCH, &settings).unwrap();
        resolution.stale.iter().fold(resolution.target.to_string(), |text, stale| format!("{text}, past {stale}"))
    }

    #[test]
    fn an_empty_or_malformed_list_means_new_whatever_else_is_set() {
        assert_eq!(answer(&[(Override, "a"), (OrganizationPin, "a")]), "new");
        assert_eq!(answer(&[(List, "a,legacy"), (Override, "a")]), "new");
    }

    #[test]
    fn the_override_beats_the_environment_pin_which_beats_the_organization_pin_which_beats_the_hash() {
        let rows = [(List, "a,b,c"), (OrganizationPin, "b"), (EnvironmentPins, r#"{"env_1":"new"}"#), (Override, "a")];
        assert_eq!([1, 2, 3, 4].map(|count| answer(&rows[..count])), ["c", "b", "new", "a"]);
    }

    #[test]
    fn an_override_of_new_holds_everyone_back() {
        assert_eq!(answer(&[(List, "a,b"), (OrganizationPin, "b"), (Override, "new")]), "new");
    }

    #[test]
    fn malformed_environment_pins_defer_to_the_organization_pin() {
        for json in ["{", "[]", r#"{"env_1":7}"#, r#"{"env_1":"legacy"}"#, r#"{"env_2":"a"}"#] {
            assert_eq!(answer(&[(List, "a,b"), (OrganizationPin, "b"), (EnvironmentPins, json)]), "b", "{json}");
        }
    }

    #[test]
    fn one_malformed_entry_leaves_the_others_in_force() {
        assert_eq!(answer(&[(List, "a,b"), (EnvironmentPins, r#"{"env_0":7,"env_1":"b"}"#)]), "b");
    }

    #[test]
    fn a_stale_environment_pin_goes_straight_to_the_hash() {
        let rows = [(List, "a,b"), (OrganizationPin, "b"), (EnvironmentPins, r#"{"env_1":"c"}"#)];
        assert_eq!(answer(&rows), "a, past the stale pin of env_1");
    }

    #[test]
    fn a_stale_override_lets_the_pins_apply() {
        let rows = [(List, "a,b"), (OrganizationPin, "new"), (Override, "c")];
        assert_eq!(answer(&rows), "new, past the stale override c");
    }

    #[test]
    fn the_override_is_judged_against_the_list_in_effect() {
        let rows = [(List, "a,b,c"), (ListPrev, "a,b"), (ListFlippedAt, "1970-01-01T00:00:00Z"), (Override, "c")];
        assert_eq!(answer(&rows), "a, past the stale override c");
    }

    #[test]
    fn only_routable_shards_are_chosen() {
        assert_eq!(answer(&[(List, "a,b,c,d")]), "c");
        assert_eq!(answer(&[(List, "d,e")]), "new");
    }
}
