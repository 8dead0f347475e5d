//! Sources that repeat recorded choices.

use std::collections::BTreeMap;

use super::strategy::Search;
use super::{Ask, Source, Stream};
use crate::model::{Choice, Class};

/// Makes the given choices, and the quiet one everywhere else.
pub(crate) struct Script {
    /// The choices not yet made, by their stream's hash and their occurrence.
    left: BTreeMap<(u64, u64), Choice>,
    /// How many of them are switches at atomics.
    switches: usize,
}

impl Script {
    pub fn new(choices: &[Choice]) -> Script {
        let key = |Choice { key, .. }: &Choice| (Stream::hash_of(&key.node, &key.label), key.occurrence);
        let left: BTreeMap<_, _> = choices.iter().map(|choice| (key(choice), choice.clone())).collect();
        Script { switches: left.values().filter(|choice| choice.class == Class::Atomic).count(), left }
    }

    /// Whether a switch at an atomic is still to come.
    pub fn awaits_switch(&self) -> bool {
        self.switches > 0
    }

    /// The choices that have not been made.
    pub fn unused(&self) -> Vec<Choice> {
        let mut unused: Vec<Choice> = self.left.values().cloned().collect();
        unused.sort_by(|a, b| a.key.cmp(&b.key));
        unused
    }
}

impl Source for Script {
    fn choose(&mut self, stream: &mut Stream, ask: &Ask<'_>, _: u64) -> u64 {
        let key = (stream.hash, stream.occurrence);
        let Some(answer) = self.left.get(&key).and_then(|choice| ask.answer(&choice.value)) else { return 0 };
        self.switches -= usize::from(self.left.remove(&key).is_some_and(|choice| choice.class == Class::Atomic));
        answer
    }

    fn quiet_until(&mut self, stream: &mut Stream, _: u64) -> u64 {
        let mut later = self.left.range((stream.hash, stream.occurrence)..=(stream.hash, u64::MAX));
        later.next().map_or(u64::MAX, |(&(_, occurrence), _)| occurrence)
    }

    fn script(&self) -> Option<&Script> {
        Some(self)
    }

    fn search(&mut self) -> Option<&mut Search> {
        None
    }
}

/// Follows a script up to a step, and searches from there.
pub(super) struct Branch {
    pub script: Script,
    pub from: u64,
    pub search: Search,
}

impl Source for Branch {
    fn choose(&mut self, stream: &mut Stream, ask: &Ask<'_>, step: u64) -> u64 {
        if step < self.from { self.script.choose(stream, ask, step) } else { self.search.choose(stream, ask, step) }
    }

    fn quiet_until(&mut self, stream: &mut Stream, step: u64) -> u64 {
        // The search may take over at any allocation, so the script cannot promise quiet beyond this one.
        if step < self.from { stream.occurrence } else { self.search.quiet_until(stream, step) }
    }

    fn script(&self) -> Option<&Script> {
        Some(&self.script)
    }

    fn search(&mut self) -> Option<&mut Search> {
        Some(&mut self.search)
    }
}
