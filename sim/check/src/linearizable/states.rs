//! Numbers a model's states, in memory that grows with the steps taken and not with their product with a state's size.
//!
//! A small state is kept whole, and equal ones have one number. A large one is changed in place, and is known only by the
//! step that led to it until enough steps have passed to pay for a copy. Equal states may then have different numbers,
//! which costs the search time and never changes its verdict.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use rustc_hash::FxHashMap;

/// A state's number. The model starts in state 0.
pub(super) type State = u32;

/// A state of up to this many bytes is small.
const SMALL: u64 = 512;
/// A large state is copied once in as many steps as it has of these.
const BYTES_PER_STEP: u64 = 32;
/// Copying or hashing this many bytes takes about as long as a step.
const BYTES_PER_COPY_STEP: u64 = 256;
/// What the lists and tables take for each state, with their room to grow.
const BYTES_PER_ENTRY: u64 = 64;

enum Origin<S> {
    Kept(Rc<S>),
    /// The operation applied to the parent, which is the last of so many steps from a state that is kept.
    Derived {
        parent: State,
        operation: u32,
        depth: u32,
    },
}

pub(super) struct States<S> {
    /// Each with the size of the nearest state that is kept.
    all: Vec<(Origin<S>, u64)>,
    numbers: FxHashMap<Rc<S>, State>,
    /// The large state that was reached last, which the next step most likely starts from.
    live: Option<(State, S)>,
    /// The steps that copies and repeats have cost, and that have not been charged yet.
    pub work: u64,
    pub bytes: u64,
}

impl<S: Clone + Eq + Hash> States<S> {
    pub fn new(start: S) -> Self {
        let mut states = Self { all: Vec::new(), numbers: FxHashMap::default(), live: None, work: 0, bytes: 0 };
        states.keep(start);
        states
    }

    pub fn is_small(&self, state: State) -> bool {
        self.all[state as usize].1 <= SMALL
    }

    /// The state's value, if it is at hand.
    pub fn peek(&self, state: State) -> Option<&S> {
        match &self.all[state as usize].0 {
            Origin::Kept(value) => Some(value),
            Origin::Derived { .. } => self.live.as_ref().filter(|live| live.0 == state).map(|live| &live.1),
        }
    }

    /// A value of the state, to change. `apply` repeats an operation.
    pub fn take(&mut self, state: State, apply: impl Fn(&mut S, usize)) -> S {
        if let Some((_, value)) = self.live.take_if(|live| live.0 == state) {
            return value;
        }
        let (mut at, mut operations) = (state, Vec::new());
        loop {
            match &self.all[at as usize] {
                &(Origin::Derived { parent, operation, .. }, _) => {
                    operations.push(operation as usize);
                    at = parent;
                }
                (Origin::Kept(kept), size) => {
                    self.work += size / BYTES_PER_COPY_STEP + operations.len() as u64;
                    let mut value = S::clone(kept);
                    operations.into_iter().rev().for_each(|operation| apply(&mut value, operation));
                    return value;
                }
            }
        }
    }

    /// Returns a value that was taken and not changed.
    pub fn put_back(&mut self, state: State, value: S) {
        self.live = Some((state, value));
    }

    /// The number of the value that the operation has made of `parent`. With `must_match`, it is that of any equal
    /// state that is kept.
    pub fn add(&mut self, parent: State, operation: usize, value: S, must_match: bool) -> State {
        let (depth, size) = match self.all[parent as usize] {
            (Origin::Kept(_), size) => (1, size),
            (Origin::Derived { depth, .. }, size) => (depth + 1, size),
        };
        if size <= SMALL || must_match || u64::from(depth) * BYTES_PER_STEP >= size {
            return self.keep(value);
        }
        let state = self.push(Origin::Derived { parent, operation: operation as u32, depth }, size);
        self.live = Some((state, value));
        state
    }

    fn keep(&mut self, value: S) -> State {
        if let Some(&known) = self.numbers.get(&value) {
            self.work += self.all[known as usize].1 / BYTES_PER_COPY_STEP;
            return known;
        }
        let mut size = Size(size_of::<S>() as u64);
        value.hash(&mut size);
        let value = Rc::new(value);
        let state = self.push(Origin::Kept(value.clone()), size.0);
        self.numbers.insert(value, state);
        self.work += size.0 / BYTES_PER_COPY_STEP;
        self.bytes += size.0 + BYTES_PER_ENTRY;
        state
    }

    fn push(&mut self, origin: Origin<S>, size: u64) -> State {
        self.all.push((origin, size));
        self.bytes += BYTES_PER_ENTRY;
        (self.all.len() - 1) as State
    }
}

/// Estimates a value's memory from what it hashes. A collection may have twice the room that it uses.
struct Size(u64);

macro_rules! count_integers {
    ($($method:ident: $integer:ty),*) => {$(
        fn $method(&mut self, _: $integer) {
            self.0 += 2 * size_of::<$integer>() as u64 + 4;
        }
    )*};
}

impl Hasher for Size {
    /// A slice or a string, which has an allocation of its own.
    fn write(&mut self, bytes: &[u8]) {
        self.0 += 2 * bytes.len() as u64 + 64;
    }

    count_integers!(write_u8: u8, write_u16: u16, write_u32: u32, write_u64: u64, write_u128: u128, write_usize: usize);

    fn finish(&self) -> u64 {
        self.0
    }
}
