//! Checks each answer against the flags that the pod had read and against earlier answers.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use rerace::sometimes;
use tokio::time::Instant;

use super::reference::{Group, Keys, Value, key};
use super::{Check, CheckSettings, Time, Violation, seconds};
use crate::system::{Decision, Flag, Flags, Lookup, MintKind, Observed, Release, Scope, Stale, Tables, Target};

/// A pod's answer to one trigger.
pub struct Answer<'a> {
    pub pod: &'static str,
    /// Tells apart the runs of a pod's process, each of which has its own memory.
    pub life: u64,
    pub release: Release,
    pub organization: &'a str,
    pub environment: &'a str,
    pub decision: &'a Decision,
    /// When the answer was given, by the database's clock and by the pod's monotonic one.
    pub time: Time,
    pub instant: Instant,
}

impl Answer<'_> {
    /// When the pod saw this, by the database's clock.
    pub(super) fn time_of<T>(&self, seen: &Observed<T>) -> Time {
        self.time - (self.instant - seen.instant)
    }

    pub(super) fn shard(&self) -> Option<char> {
        match self.decision.target {
            Ok(Target::Shard(key)) => Some(key.as_char()),
            _ => None,
        }
    }

    /// The value that the pod had in effect, if it read one.
    pub(super) fn serves(&self, group: Group) -> Option<Value> {
        match (group, &self.decision.kind, &self.decision.list) {
            (Group::Kind, Lookup::Read(seen), _) if seen.in_effect == MintKind::Cuid => Some(Value::Cuid),
            (Group::Kind, Lookup::Read(_), _) => Some(Value::RunOpsId),
            (Group::List, _, Lookup::Read(seen)) => {
                Some(Value::List(seen.in_effect.keys().iter().map(|key| key.as_char()).collect()))
            }
            _ => None,
        }
    }
}

/// What the rules make of the flags that the pod read.
#[derive(Default)]
pub struct Expected {
    /// `None` is `new`.
    shard: Option<char>,
    because: &'static str,
    kind: Option<Value>,
    list: Option<Value>,
    reads_pins: bool,
    /// The candidates, if it is for the hash to decide.
    hashed_over: Option<Keys>,
    stale_override: Option<char>,
    stale_pin: bool,
}

/// `Some(None)` is `new`.
fn target(text: &str) -> Option<Option<char>> {
    if text == "new" { Some(None) } else { key(text).map(Some) }
}

fn pin(pins: &Flags, environment: &str) -> Option<Option<char>> {
    let json = pins.get(&Flag::EnvironmentPins).and_then(|text| text.parse::<serde_json::Value>().ok());
    let own = json.and_then(|json| target(json.get(environment)?.as_str()?));
    own.or_else(|| target(pins.get(&Flag::OrganizationPin)?))
}

pub fn expected(answer: &Answer<'_>, terms: &CheckSettings) -> Expected {
    let mut so_far = Expected::default();
    let Lookup::Read(kind) = &answer.decision.kind else {
        return Expected { because: "the mint kind could not be read", ..so_far };
    };
    so_far.kind = Some(Group::Kind.in_effect(&kind.rows, kind.wall, terms.grace));
    if so_far.kind == Some(Value::Cuid) || answer.release == Release::Previous {
        return Expected { because: "the pod does not mint sharded ids", ..so_far };
    }
    let list = match &answer.decision.list {
        Lookup::Read(list) => list,
        Lookup::Failed => return Expected { because: "the list could not be read", ..so_far },
        Lookup::Skipped => return Expected { list: Some(Group::List.stored(&kind.rows)), ..so_far },
    };
    so_far.list = Some(Group::List.in_effect(&list.rows, list.wall, terms.grace));
    let Some(Value::List(listed)) = so_far.list else { unreachable!("the list's value is a list") };
    let candidates = listed.and(terms.routable);
    sometimes!("an unroutable shard was left out", candidates != listed);
    if candidates.is_empty() {
        return Expected { because: "no routable shard is in effect", ..so_far };
    }

    let is_stale = |shard: Option<char>| shard.is_some_and(|key| !candidates.contains(key));
    let fleet_override = list.rows.get(&Flag::Override).and_then(|text| target(text));
    if let Some(shard) = fleet_override.filter(|&shard| !is_stale(shard)) {
        sometimes!("the override decided");
        return Expected { shard, because: "the override says so", ..so_far };
    }
    so_far.reads_pins = true;
    let Lookup::Read(pins) = &answer.decision.pins else {
        return Expected { because: "the pins could not be read", ..so_far };
    };
    so_far.stale_override = fleet_override.flatten();
    let pin = pin(pins, answer.environment);
    if let Some(shard) = pin.filter(|&shard| !is_stale(shard)) {
        sometimes!("a pin held an environment back as a canary", shard.is_none());
        return Expected { shard, because: "a pin says so", ..so_far };
    }
    Expected {
        shard: candidates.winner(answer.environment),
        because: if pin.is_some() { "its pin names a shard that is not in effect" } else { "it has the highest score" },
        hashed_over: Some(candidates),
        stale_pin: pin.is_some(),
        ..so_far
    }
}

pub fn follows_rules(answer: &Answer<'_>, expected: &Expected) -> Option<Violation> {
    let (pod, environment) = (answer.pod, answer.environment);
    let target = match &answer.decision.target {
        Ok(target) => target,
        Err(error) => {
            return Some(Check::AlwaysAnswers.broken(format!("{pod} failed a trigger of {environment} over {error}")));
        }
    };
    for (group, due) in [(Group::Kind, expected.kind), (Group::List, expected.list)] {
        if let Some(due) = due.filter(|&due| answer.serves(group) != Some(due)) {
            return Some(
                Check::AnswerFollowsRules.broken(format!("{pod} does not serve {due}, which its flags put in effect")),
            );
        }
    }
    if answer.shard() != expected.shard {
        let among_candidates = expected.hashed_over.zip(answer.shard()).is_some_and(|(keys, key)| keys.contains(key));
        let check = if among_candidates { Check::HighestScoreWins } else { Check::AnswerFollowsRules };
        let (due, because) = (expected.shard.map_or("new".to_owned(), String::from), expected.because);
        return Some(check.broken(format!("{pod} sent {environment} to {target}; it belongs on {due}, as {because}")));
    }
    (matches!(answer.decision.pins, Lookup::Skipped) == expected.reads_pins).then(|| {
        let did = if expected.reads_pins { "skipped" } else { "needlessly read" };
        Check::AnswerFollowsRules.broken(format!("{pod} {did} the pins of {environment}"))
    })
}

/// Checks that a pod has caught up with the database.
pub fn serves_stored(answer: &Answer<'_>, stored: &Tables) -> Option<Violation> {
    let (decision, global) = (answer.decision, stored.global());
    let behind = |what: &dyn std::fmt::Display| {
        Some(
            Check::FleetConverges
                .broken(format!("after writes and faults stopped, {} does not serve {what}", answer.pod)),
        )
    };
    let (kind, list) = (Group::Kind.stored(global), Group::List.stored(global));
    if answer.serves(Group::Kind) != Some(kind) {
        return behind(&kind);
    }
    if kind == Value::RunOpsId && answer.serves(Group::List) != Some(list) {
        return behind(&list);
    }
    if matches!(&decision.list, Lookup::Read(seen) if seen.rows.get(&Flag::Override) != global.get(&Flag::Override)) {
        return behind(&"the stored override");
    }
    match &decision.pins {
        Lookup::Skipped => None,
        Lookup::Read(pins) if **pins == *stored.of(&Scope::Organization(answer.organization.to_owned())) => None,
        Lookup::Read(_) | Lookup::Failed => behind(&"the stored pins"),
    }
}

/// Where the hash has put each environment, under each set of candidates.
#[derive(Default)]
pub struct Placements(BTreeMap<String, BTreeMap<Keys, char>>);

impl Placements {
    pub fn observe(&mut self, answer: &Answer<'_>, expected: &Expected) -> Option<Violation> {
        let (keys, shard, environment) = (expected.hashed_over?, answer.shard()?, answer.environment);
        if !keys.contains(shard) {
            return None;
        }
        let placed = self.0.entry(environment.to_owned()).or_default();
        if let Some(earlier) = placed.insert(keys, shard) {
            let message =
                || format!("{environment} was hashed to {earlier} and now to {shard}, both times over {keys}");
            return (earlier != shard).then(|| Check::OrderIsIrrelevant.broken(message()));
        }
        sometimes!("a change of list moved an environment", placed.values().any(|&earlier| earlier != shard));
        let needless =
            |&(others, &earlier): &(&Keys, &char)| earlier != shard && keys.contains(earlier) && others.contains(shard);
        let (others, earlier) = placed.iter().find(needless)?;
        Some(Check::MinimalMovement.broken(format!(
            "{environment} moved from {earlier} to {shard} when the list went from {others} to {keys}, though both are on both lists"
        )))
    }
}

/// When each life of a pod last reported each stale override or pin.
#[derive(Default)]
pub struct Reports(HashMap<(u64, String), Time>);

impl Reports {
    const MEMORY: Duration = Duration::from_secs(3600);
    /// The pod reads its clock just before the answer is timed.
    const SLACK: Duration = Duration::from_millis(1);

    pub fn observe(&mut self, answer: &Answer<'_>, expected: &Expected) -> Option<Violation> {
        answer.decision.target.as_ref().ok()?;
        let (pod, environment) = (answer.pod, answer.environment);
        let name = |stale: &Stale| match stale {
            Stale::Override(key) => format!("the override {key}"),
            Stale::Pin { environment } => format!("the pin of {environment}"),
        };
        let reported: Vec<_> = answer.decision.reported.iter().map(name).collect();
        let met: Vec<_> = (expected.stale_override.map(|key| format!("the override {key}")).into_iter())
            .chain(expected.stale_pin.then(|| format!("the pin of {environment}")))
            .collect();
        let broken = |message| Some(Check::StaleReportedOnce.broken(message));
        if let Some(sound) = reported.iter().find(|what| !met.contains(what)) {
            return broken(format!("{pod} reported {sound}, which is not stale"));
        }
        for what in met {
            let entry = (answer.life, what);
            let (last, what) = (self.0.get(&entry).copied(), &entry.1);
            if !reported.contains(what) {
                if last.is_none_or(|last| answer.time > last + Self::MEMORY + Self::SLACK) {
                    return broken(format!("{pod} passed over {what} without reporting it"));
                }
            } else if let Some(last) = last.filter(|&last| answer.time + Self::SLACK < last + Self::MEMORY) {
                return broken(format!("{pod} reported {what} again after {} s", seconds(last, answer.time)));
            } else {
                sometimes!("a stale pin or override was reported");
                sometimes!("a stale pin or override was reported again after an hour", last.is_some());
                self.0.insert(entry, answer.time);
            }
        }
        None
    }
}
