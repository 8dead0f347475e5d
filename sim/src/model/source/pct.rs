//! Priority scheduling, after Burckhardt, Kothari, Musuvathi and Nagarakatte, "A Randomized Scheduler with
//! Probabilistic Guarantees of Finding Bugs" (ASPLOS 2010).
//!
//! It departs from the paper twice. The paper is told a run's length; here a seed must mean one run whatever came
//! before it, so the seed guesses the length on a logarithmic scale. And a thread that yields drops to the lowest
//! priority, since a spinning thread would otherwise starve the one that it waits for.

use std::collections::VecDeque;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::RngCore;

use super::stream::Draw;
use super::tuning;

pub(super) struct Priorities {
    generator: ChaCha8Rng,
    /// By thread. First priorities are positive, and lowered ones negative.
    priorities: Vec<i64>,
    lowest: i64,
    /// The chances to preempt that have come up.
    chances: u64,
    /// The chances at which the running thread is lowered, latest first.
    change_points: Vec<u64>,
}

impl Priorities {
    pub fn new(mut generator: ChaCha8Rng) -> Priorities {
        let length = tuning::PCT_SHORTEST << generator.up_to(tuning::PCT_DOUBLINGS);
        let mut change_points: Vec<u64> =
            (0..generator.up_to(tuning::PCT_CHANGES)).map(|_| generator.up_to(length - 1)).collect();
        change_points.sort_unstable_by(|a, b| b.cmp(a));
        change_points.dedup();
        Priorities { generator, priorities: Vec::new(), lowest: 0, chances: 0, change_points }
    }

    pub fn has_change_points(&self) -> bool {
        !self.change_points.is_empty()
    }

    /// How many threads at the back of the queue have a lower priority than this one.
    pub fn overtakes(&mut self, thread: u32, yielding: bool, queue: &VecDeque<u32>) -> u64 {
        if yielding {
            self.lower(thread);
        }
        let own = *self.of(thread);
        queue.iter().rev().take_while(|&&other| *self.of(other) < own).count() as u64
    }

    pub fn preempts(&mut self, thread: u32, next: u32) -> bool {
        if self.change_points.pop_if(|point| *point == self.chances).is_some() {
            self.lower(thread);
        }
        self.chances += 1;
        *self.of(next) > *self.of(thread)
    }

    fn lower(&mut self, thread: u32) {
        self.lowest -= 1;
        *self.of(thread) = self.lowest;
    }

    fn of(&mut self, thread: u32) -> &mut i64 {
        while self.priorities.len() <= thread as usize {
            self.priorities.push(i64::from(self.generator.next_u32()));
        }
        &mut self.priorities[thread as usize]
    }
}
