//! Looks for an order of one key's operations that the model accepts.
//!
//! This is Wing and Gong's depth-first search with Lowe's memory of the positions already seen ("Testing for
//! linearizability", 2017). It departs from them in four ways:
//!
//! - A position names the first operation, by its end, that is not yet placed, and the few placed ahead of it. So its
//!   size follows the number of clients, and not the length of the history.
//! - An operation that only reads is placed as soon as it fits. Placing it later could gain nothing.
//! - An operation with no end need never be placed. A position that has spent more of them than another, and is
//!   otherwise the same, can do no better, and is dropped.
//! - Of several such operations with the same call, the earliest is spent first.
//!
//! The budget counts steps and no thread is started, so a verdict is the same everywhere, a simulation included.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::machine::{Machine, Span, State};

/// Sorted places in a list of spans.
type Set = SmallVec<[u32; 4]>;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Position {
    /// Each of `Search::ended` before this one has been dealt with, and this one has not.
    next: u32,
    /// Those after `next` that have been placed.
    ahead: Set,
    state: State,
}

pub(super) enum Progress {
    Ordered,
    /// No order gets past the end of this operation.
    Impossible {
        culprit: usize,
    },
    Unfinished,
}

pub(super) struct Search {
    /// The spans that have an end, sorted by it.
    ended: Vec<Span>,
    /// For each of those, the later ones that began before it ended.
    overlapping: Vec<Vec<u32>>,
    /// The other spans, sorted by their beginning, each with the latest one before it that has the same call.
    endless: Vec<(Span, Option<u32>)>,
    /// For each position, the sets of `endless` that it has been reached by spending.
    seen: FxHashMap<Position, SmallVec<[Set; 1]>>,
    stack: Vec<(Position, Set)>,
    furthest: u32,
    steps: u64,
}

fn with(set: &Set, member: u32) -> Set {
    let mut set = set.clone();
    set.insert(set.partition_point(|&other| other < member), member);
    set
}

fn is_subset(small: &Set, large: &Set) -> bool {
    small.len() <= large.len() && small.iter().all(|member| large.binary_search(member).is_ok())
}

impl Position {
    /// The position once the span at `place` has been dealt with.
    fn after(&self, place: u32, state: State) -> Position {
        if place != self.next {
            return Position { next: self.next, ahead: with(&self.ahead, place), state };
        }
        let passed = (place + 1..).zip(&self.ahead).take_while(|&(expected, &placed)| expected == placed).count();
        Position { next: place + 1 + passed as u32, ahead: Set::from_slice(&self.ahead[passed..]), state }
    }
}

impl Search {
    pub fn new(machine: &dyn Machine, mut spans: Vec<Span>) -> Search {
        spans.retain(|span| span.required || !machine.only_reads(span));
        let (mut ended, mut others): (Vec<_>, Vec<_>) = spans.into_iter().partition(|span| span.ended.is_some());
        debug_assert!(others.iter().all(|span| !span.required && !span.checked));
        ended.sort_by_key(|span| span.ended);
        others.sort_by_key(|span| span.begun);

        let mut overlapping = vec![Vec::new(); ended.len()];
        for (place, span) in ended.iter().enumerate() {
            let first = ended.partition_point(|earlier| earlier.ended < Some(span.begun));
            overlapping[first..place].iter_mut().for_each(|later| later.push(place as u32));
        }
        let twin = |place: usize| others[..place].iter().rposition(|other| machine.same_call(other, &others[place]));
        let endless = (0..others.len()).map(|place| (others[place], twin(place).map(|twin| twin as u32))).collect();
        let stack = vec![(Position { next: 0, ahead: Set::new(), state: 0 }, Set::new())];
        Search { ended, overlapping, endless, seen: FxHashMap::default(), stack, furthest: 0, steps: 0 }
    }

    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// Goes on for about this many more steps.
    pub fn run(&mut self, machine: &mut dyn Machine, steps: u64) -> Progress {
        let limit = self.steps.saturating_add(steps);
        while let Some((position, spent)) = self.stack.pop() {
            if position.next as usize == self.ended.len() {
                return Progress::Ordered;
            }
            if self.steps >= limit {
                self.stack.push((position, spent));
                return Progress::Unfinished;
            }
            self.furthest = self.furthest.max(position.next);
            let first_child = self.stack.len();
            self.expand(machine, &position, &spent);
            self.stack[first_child..].reverse();
        }
        Progress::Impossible { culprit: self.ended[self.furthest as usize].operation }
    }

    /// Pushes the positions that are one operation further on, the likeliest first.
    fn expand(&mut self, machine: &mut dyn Machine, position: &Position, spent: &Set) {
        let due = self.ended[position.next as usize];
        let later = self.overlapping[position.next as usize].iter().filter(|place| !position.ahead.contains(place));
        let (reads, mut changes): (SmallVec<[u32; 16]>, SmallVec<[u32; 16]>) = std::iter::once(&position.next)
            .chain(later)
            .copied()
            .partition(|&place| machine.only_reads(&self.ended[place as usize]));
        for place in reads {
            if let Some(state) = self.step(machine, position, self.ended[place as usize]) {
                return self.visit(position.after(place, state), spent.clone());
            }
        }
        // Most stores apply a change soon after it arrives, however late their reply is.
        changes.sort_unstable_by_key(|&place| self.ended[place as usize].begun);
        for place in changes {
            let span = self.ended[place as usize];
            let changed = |&state: &State| span.required || state != position.state;
            if let Some(state) = self.step(machine, position, span).filter(changed) {
                self.visit(position.after(place, state), spent.clone());
            }
        }
        if !due.required {
            self.steps += 1;
            self.visit(position.after(position.next, position.state), spent.clone());
        }
        for place in 0..self.endless.partition_point(|(span, _)| Some(span.begun) < due.ended) as u32 {
            let (span, twin) = self.endless[place as usize];
            let is_free = !spent.contains(&place) && twin.is_none_or(|twin| spent.contains(&twin));
            if is_free && let Some(state) = self.step(machine, position, span).filter(|&new| new != position.state) {
                self.visit(Position { state, ..position.clone() }, with(spent, place));
            }
        }
    }

    fn step(&mut self, machine: &mut dyn Machine, position: &Position, span: Span) -> Option<State> {
        self.steps += 1;
        machine.step(position.state, &span)
    }

    fn visit(&mut self, position: Position, spent: Set) {
        /// Comparing this many sets takes about as long as a step of a model.
        const SETS_PER_STEP: u64 = 16;
        let known = self.seen.entry(position.clone()).or_default();
        self.steps += known.len() as u64 / SETS_PER_STEP;
        if !known.iter().any(|other| is_subset(other, &spent)) {
            known.retain(|other| !is_subset(&spent, other));
            known.push(spent.clone());
            self.stack.push((position, spent));
        }
    }
}
