//! Looks for an order of one key's operations that the model accepts.
//!
//! This is Wing and Gong's depth-first search with Lowe's memory of the positions already seen ("Testing for
//! linearizability", 2017). It departs from them in five ways:
//!
//! - A position names the first operation, by its end, that is not yet placed, and the few placed ahead of it. So its
//!   size follows the number of clients, and not the length of the history.
//! - An operation that only reads is placed as soon as it fits. Placing it later could gain nothing.
//! - An operation with no end need never be placed. A position that has spent more of them than another, and is
//!   otherwise the same, can do no better, and is dropped.
//! - Of several such operations with the same call, the earliest is spent first.
//! - They are tried only once all else has failed, and the fewest first.
//!
//! The budget counts steps and estimates bytes, and no thread is started. So a verdict is the same everywhere, a
//! simulation included.

use std::cell::OnceCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Moment;
use super::foresight::Effect;
use super::machine::{Machine, Span};
use super::states::State;

/// How many of the latest operations with no end are tried before all the others are.
const RECENT: usize = 4;
/// After this many moves that get no further, the search is most likely meeting states that it has met before.
const PATIENCE: u64 = 64;
/// What the table of positions takes for each that it has room for, with the half that it is copied from as it grows.
const BYTES_PER_POSITION: u64 = 100;
/// What the stack takes for each move.
const BYTES_PER_MOVE: u64 = 64;

/// Sorted places in a list of spans.
type Set = SmallVec<[u32; 4]>;
/// The operations with no end that have been placed. Most positions share theirs with the one before.
type Spent = Rc<Set>;

/// How far a search may go.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    pub steps: u64,
    pub bytes: u64,
}

/// What is still to be tried from a position.
#[derive(Clone, Copy)]
enum Move {
    /// All moves, or all that spend nothing.
    Expand { may_spend: bool },
    /// Placing this one of `Search::ended`.
    Place(u32),
    /// Leaving out the operation that is due.
    Skip,
    /// Placing one of `Search::endless`.
    Spend { only_recent: bool },
}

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
    /// For each of those, how soon it is tried.
    ranks: Vec<(u8, Moment)>,
    /// For each of those, the later ones that began before it ended. It is filled in once there is known to be room.
    overlapping: Vec<Vec<u32>>,
    /// The other spans, sorted by their beginning, each with the latest one before it that has the same call.
    endless: Vec<(Span, OnceCell<Option<u32>>)>,
    /// For each position, the sets of `endless` that it has been reached by spending.
    seen: FxHashMap<Position, SmallVec<[Spent; 1]>>,
    stack: Vec<(Position, Spent, Move)>,
    furthest: u32,
    /// The moves made since `furthest` last changed.
    fruitless: u64,
    steps: u64,
    /// The memory of `overlapping` and of the sets.
    list_bytes: u64,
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

/// The place of the first of these spans, which are sorted by their end, that overlaps this one.
fn first_overlapping(ended: &[Span], span: &Span) -> usize {
    ended.partition_point(|earlier| earlier.ended < Some(span.begun))
}

impl Search {
    pub fn new(machine: &mut dyn Machine, mut spans: Vec<Span>) -> Search {
        machine.forget_states();
        spans.retain(|span| span.required || !machine.only_reads(span));
        spans.sort_by_key(|span| span.operation);
        let rank_and_bound = |&span: &Span| {
            let observer = match machine.effect(&span) {
                Effect::Immediate => return ((0, span.begun), span),
                Effect::SeenBy(observer) => spans.binary_search_by_key(&observer, |it| it.operation).ok(),
                Effect::Unseen => None,
            };
            let Some(observer) = observer.map(|at| spans[at]) else { return ((2, span.begun), span) };
            // What has been seen has taken effect by then, though its own reply was lost.
            let is_bound =
                span.ended.is_none() && observer.required && observer.checked && Some(span.begun) < observer.ended;
            ((1, observer.begun), if is_bound { Span { ended: observer.ended, required: true, ..span } } else { span })
        };
        let (mut ended, others): (Vec<_>, Vec<_>) =
            spans.iter().map(rank_and_bound).partition(|it| it.1.ended.is_some());
        debug_assert!(others.iter().all(|(_, span)| !span.required && !span.checked));
        // An observer goes before what it saw, so that it is the one to be blamed.
        ended.sort_by_key(|(_, span)| (span.ended, !span.checked));
        let (ranks, ended): (Vec<_>, Vec<_>) = ended.into_iter().unzip();
        let mut endless = Vec::from_iter(others.into_iter().map(|(_, span)| (span, OnceCell::new())));
        endless.sort_by_key(|(span, _)| span.begun);
        let overlaps = ended.iter().enumerate().map(|(place, span)| (place - first_overlapping(&ended, span)) as u64);
        let start = Position { next: 0, ahead: Set::new(), state: 0 };
        Search {
            list_bytes: 8 * overlaps.sum::<u64>(),
            ended,
            ranks,
            overlapping: Vec::new(),
            endless,
            seen: FxHashMap::default(),
            stack: vec![(start, Spent::default(), Move::Expand { may_spend: true })],
            furthest: 0,
            fruitless: 0,
            steps: 0,
        }
    }

    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// An estimate of the memory that it takes, with its machine's states.
    pub fn bytes(&self, machine: &dyn Machine) -> u64 {
        // A full table is about to double.
        let positions = self.seen.capacity() as u64 * if self.seen.len() == self.seen.capacity() { 2 } else { 1 };
        positions * BYTES_PER_POSITION + self.stack.len() as u64 * BYTES_PER_MOVE + self.list_bytes + machine.bytes()
    }

    /// Goes on for about so many more steps, while it takes no more than so many bytes in all.
    pub fn run(&mut self, machine: &mut dyn Machine, Allowance { steps, bytes }: Allowance) -> Progress {
        let limit = self.steps.saturating_add(steps);
        while let Some((position, spent, next)) = self.stack.pop() {
            if position.next as usize == self.ended.len() {
                return Progress::Ordered;
            }
            if self.steps >= limit || self.bytes(machine) > bytes {
                self.stack.push((position, spent, next));
                return Progress::Unfinished;
            }
            if self.overlapping.is_empty() {
                self.list_overlaps();
            }
            self.fruitless = if position.next > self.furthest { 0 } else { self.fruitless + 1 };
            self.furthest = self.furthest.max(position.next);
            match next {
                Move::Expand { may_spend } => self.expand(machine, position, spent, may_spend),
                Move::Place(place) => {
                    let span = self.ended[place as usize];
                    let changed = |&state: &State| span.required || state != position.state;
                    if let Some(state) = self.step(machine, &position, span).filter(changed) {
                        self.visit(position.after(place, state), spent);
                    }
                }
                Move::Skip => {
                    self.steps += 1;
                    self.visit(position.after(position.next, position.state), spent);
                }
                Move::Spend { only_recent } => self.spend(machine, position, spent, only_recent),
            }
        }
        Progress::Impossible { culprit: self.ended[self.furthest as usize].operation }
    }

    fn list_overlaps(&mut self) {
        self.overlapping = vec![Vec::new(); self.ended.len()];
        for (place, span) in self.ended.iter().enumerate() {
            let first = first_overlapping(&self.ended, span);
            self.overlapping[first..place].iter_mut().for_each(|later| later.push(place as u32));
        }
    }

    /// Pushes the moves from a position, the likeliest last.
    fn expand(&mut self, machine: &mut dyn Machine, position: Position, spent: Spent, may_spend: bool) {
        /// Sorting this many operations takes about as long as a step of a model.
        const CANDIDATES_PER_STEP: u64 = 16;
        let (due, later) = (self.ended[position.next as usize], &self.overlapping[position.next as usize]);
        self.steps += later.len() as u64 / CANDIDATES_PER_STEP;
        let (reads, mut changes): (SmallVec<[u32; 16]>, SmallVec<[u32; 16]>) = std::iter::once(&position.next)
            .chain(later.iter().filter(|place| position.ahead.binary_search(place).is_err()))
            .copied()
            .partition(|&place| machine.only_reads(&self.ended[place as usize]));
        for place in reads {
            if let Some(state) = self.step(machine, &position, self.ended[place as usize]) {
                return self.visit(position.after(place, state), spent);
            }
        }
        // Most stores apply a change soon after it arrives, however late their reply is.
        changes.sort_unstable_by_key(|&place| (self.ranks[place as usize], place));
        let can_spend = may_spend && self.endless.first().is_some_and(|(span, _)| Some(span.begun) < due.ended);
        let last_resorts = [(Move::Spend { only_recent: true }, can_spend), (Move::Skip, !due.required)];
        let moves = last_resorts.into_iter().filter(|it| it.1).map(|it| it.0);
        for next in moves.chain(changes.into_iter().rev().map(Move::Place)) {
            self.steps += position.ahead.len() as u64 / CANDIDATES_PER_STEP;
            self.list_bytes += if position.ahead.len() > 16 { heap_bytes(&position.ahead) } else { 0 };
            self.stack.push((position.clone(), spent.clone(), next));
        }
    }

    /// Places each operation with no end that is free. All of those are followed up before a second is spent here.
    fn spend(&mut self, machine: &mut dyn Machine, position: Position, spent: Spent, only_recent: bool) {
        let due = self.ended[position.next as usize];
        let begun = self.endless.partition_point(|(span, _)| Some(span.begun) < due.ended);
        let first = if only_recent { begun.saturating_sub(RECENT) } else { 0 };
        let mut reached = Vec::new();
        self.steps += (begun - first) as u64 / 16;
        for place in first as u32..begun as u32 {
            let is_spent = |place: u32| spent.binary_search(&place).is_ok();
            if !is_spent(place)
                && self.twin(machine, place).is_none_or(is_spent)
                && let Some(state) = self.step(machine, &position, self.endless[place as usize].0)
                && state != position.state
            {
                let (next, spent) = (Position { state, ..position.clone() }, Rc::new(with(&spent, place)));
                if self.is_new(&next, &spent) {
                    self.list_bytes += 48 + heap_bytes(&spent);
                    reached.push((next, spent));
                }
            }
        }
        let further = Move::Spend { only_recent: false };
        self.stack.extend(reached.iter().cloned().map(|(next, spent)| (next, spent, further)));
        self.stack.extend((first > 0).then_some((position, spent, further)));
        self.stack.extend(reached.into_iter().map(|(next, spent)| (next, spent, Move::Expand { may_spend: false })));
    }

    fn twin(&mut self, machine: &dyn Machine, place: u32) -> Option<u32> {
        /// Comparing this many calls takes about as long as a step of a model.
        const CALLS_PER_STEP: u32 = 32;
        let (earlier, (span, twin)) = (&self.endless[..place as usize], &self.endless[place as usize]);
        *twin.get_or_init(|| {
            let twin = earlier.iter().rposition(|(other, _)| machine.same_call(other, span)).map(|it| it as u32);
            self.steps += u64::from((place - twin.unwrap_or(0)) / CALLS_PER_STEP);
            twin
        })
    }

    fn step(&mut self, machine: &mut dyn Machine, position: &Position, span: Span) -> Option<State> {
        let state = machine.step(position.state, &span, position.next < self.furthest || self.fruitless > PATIENCE);
        self.steps += 1 + machine.take_work();
        state
    }

    fn visit(&mut self, position: Position, spent: Spent) {
        if self.is_new(&position, &spent) {
            self.stack.push((position, spent, Move::Expand { may_spend: true }));
        }
    }

    /// Notes that the position has been reached, unless it had been by spending no more.
    fn is_new(&mut self, position: &Position, spent: &Spent) -> bool {
        /// Comparing this many sets, or this many members of one, takes about as long as a step of a model.
        const PER_STEP: u64 = 16;
        let known = self.seen.entry(position.clone()).or_default();
        self.steps += known.len() as u64 * (1 + spent.len() as u64 / PER_STEP) / PER_STEP;
        if known.iter().any(|other| is_subset(other, spent)) {
            return false;
        }
        self.list_bytes += if known.is_empty() { heap_bytes(&position.ahead) } else { 16 };
        known.retain(|other| !is_subset(spent, other));
        known.push(spent.clone());
        true
    }
}

fn heap_bytes(set: &Set) -> u64 {
    if set.spilled() { 16 + 4 * set.capacity() as u64 } else { 0 }
}
