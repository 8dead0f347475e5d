//! Deciding which polls of tasks are put off.
//!
//! A kind of task is the type of its future. Each kind has a rate of its own, which falls as it is polled, so a busy one
//! does not fill the run with steps, and one that first appears late still has the full rate.

use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashMap;

use super::stream::Draw;
use super::tuning;

pub(crate) struct Deferrals {
    draw: ChaCha8Rng,
    /// One poll in this many is put off, to begin with.
    period: Option<u64>,
    /// By kind: how many have been.
    made: FxHashMap<u32, u64>,
}

impl Deferrals {
    pub(super) fn new(period: Option<u64>, draw: ChaCha8Rng) -> Deferrals {
        Deferrals { draw, period, made: FxHashMap::default() }
    }

    /// Whether to put off this poll, and how many of its kind to pass before asking again.
    pub fn decide(&mut self, kind: u32) -> (bool, u32) {
        let Some(period) = self.period else { return (false, u32::MAX) };
        // Every call but a kind's first comes at the end of a gap.
        let defers = self.made.contains_key(&kind) || self.draw.up_to(period - 1) == 0;
        let made = self.made.entry(kind).or_default();
        *made += 1;
        let period = period << (*made / tuning::DEFERRAL_QUOTA).min(tuning::DEFERRAL_DOUBLINGS);
        (defers, self.draw.up_to(2 * (period - 1)) as u32)
    }
}
