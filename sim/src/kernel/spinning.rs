//! Telling threads that only spin from threads that work.
//!
//! Threads that hand work to each other by spinning look much like threads that spin for ever. They differ in that some
//! word which they poll keeps changing. So after each tick of mostly waiting, the words of the next few atomic operations
//! are sampled, and compared with what they held when they were last sampled.
//!
//! It errs toward working. A loop that polls no atomic, or takes a lock on each turn, is never found to spin.

use rustc_hash::FxHashMap;

use super::Kernel;

/// How many operations are sampled after a tick.
const SAMPLES: u32 = 8;

/// What the threads have done since the last tick, beside atomic operations.
#[derive(Clone, Copy, Default)]
pub(super) struct Activity {
    pub has_read_a_clock: bool,
    /// How many times one has been blocked, and has run again.
    pub wakes: u64,
    /// The units of work that say that a thread is waiting: turns of a spin loop, yields, and calls that would block.
    pub waiting: u64,
}

#[derive(Default)]
pub(super) struct Spinning {
    /// The first byte of each word that has been sampled in this streak. Only that much is sure to be part of it.
    words: FxHashMap<usize, u8>,
    samples_wanted: u32,
    has_sampled: bool,
    has_changed: bool,
    /// The work of the ticks in a row that have shown no progress.
    streak: u64,
}

impl Spinning {
    /// Counts a tick, and returns the work for which the threads have only spun. Behind a stall, a loop that polls a word
    /// counts even if it does not say that it `is_waiting`, and one that says so counts even if it polls none.
    pub fn tick(&mut self, activity: &Activity, work: u64, is_waiting: bool, is_behind_a_stall: bool) -> u64 {
        let may_spin = (is_waiting || is_behind_a_stall) && activity.wakes == 0 && !activity.has_read_a_clock;
        if !may_spin || self.has_changed {
            self.words.clear();
            self.streak = 0;
        } else if self.has_sampled || (is_behind_a_stall && is_waiting && self.samples_wanted > 0) {
            self.streak += work;
        }
        (self.samples_wanted, self.has_sampled, self.has_changed) = (if may_spin { SAMPLES } else { 0 }, false, false);
        self.streak
    }

    fn sample(&mut self, word: usize, byte: u8) {
        self.samples_wanted -= 1;
        let before = self.words.insert(word, byte);
        // A loop that works its way through memory meets new words, and changes none that it has met.
        self.has_changed |= before.is_some_and(|before| before != byte) || self.words.len() > 8 * SAMPLES as usize;
        self.has_sampled |= before.is_some();
    }
}

impl Kernel {
    #[inline(always)]
    fn note(&self, change: impl FnOnce(&mut Activity)) {
        let mut activity = self.activity.get();
        change(&mut activity);
        self.activity.set(activity);
    }

    #[inline(always)]
    pub fn note_clock_read(&self) {
        self.note(|activity| activity.has_read_a_clock = true);
    }

    #[inline(always)]
    pub fn note_wake(&self) {
        self.note(|activity| activity.wakes += 1);
    }

    #[inline(always)]
    pub fn note_waiting(&self, units: u64) {
        self.note(|activity| activity.waiting += units);
    }

    /// Whether the next atomic operation must be shown to [`sample`](Self::sample).
    #[inline(always)]
    pub fn wants_a_sample(&self) -> bool {
        self.spell.spinning.samples_wanted > 0
    }

    /// An atomic operation is about to touch this word, which begins with this byte.
    pub fn sample(&mut self, word: usize, byte: u8) {
        self.spell.spinning.sample(word, byte);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The streak after 100 ticks of waiting, in each of which these words and bytes are sampled.
    fn streak(activity: Activity, is_behind_a_stall: bool, sample: impl Fn(usize) -> Option<(usize, u8)>) -> u64 {
        let mut spinning = Spinning::default();
        let tick = |tick: usize| {
            let samples = (0..spinning.samples_wanted as usize).filter_map(|at| sample(8 * tick + at));
            Vec::from_iter(samples).into_iter().for_each(|(word, byte)| spinning.sample(word, byte));
            spinning.tick(&activity, 1, true, is_behind_a_stall)
        };
        (0..100).map(tick).last().unwrap()
    }

    #[test]
    fn only_polls_of_words_that_never_change_are_spinning() {
        let idle = Activity::default();
        assert_eq!(streak(idle, false, |at| Some((at % 3, 7))), 99);
        assert!(streak(idle, false, |at| Some((0, (at / 20) as u8))) < 3, "a word changes");
        assert_eq!(streak(idle, false, |at| Some((at, 0))), 0, "each word is new");
        assert_eq!(streak(Activity { wakes: 1, ..idle }, false, |_| Some((0, 0))), 0);
        assert_eq!([streak(idle, false, |_| None), streak(idle, true, |_| None)], [0, 99], "a bare delay loop");
    }
}
