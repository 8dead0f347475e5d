//! The source for the [set-up](crate::model::Setup) that a block of seeds shares.

use super::{Ask, Script, Search, Source, Stream};
use crate::model::{Class, Request};

/// Draws the values that the scenario asks for from the block's seed, and is quiet about all else. A replay has the same
/// block, so none of this is kept as a choice.
pub(crate) struct SetupSource(Search);

impl SetupSource {
    pub fn new(seed: u64) -> SetupSource {
        SetupSource(Search::new(&Request { seed, ..Request::default() }, u64::MAX))
    }
}

impl Source for SetupSource {
    fn choose(&mut self, stream: &mut Stream, ask: &Ask<'_>, step: u64) -> u64 {
        let is_a_value = matches!(ask, Ask::Number { .. } | Ask::Pick(_) | Ask::Duration { .. } | Ask::Flag(_));
        if is_a_value && stream.class == Class::Scenario { self.0.choose(stream, ask, step) } else { 0 }
    }

    /// The checkpoint may come before the next allocation.
    fn quiet_until(&mut self, stream: &mut Stream, _: u64) -> u64 {
        stream.occurrence
    }

    fn script(&self) -> Option<&Script> {
        None
    }

    fn search(&mut self) -> Option<&mut Search> {
        None
    }
}
