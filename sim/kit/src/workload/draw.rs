//! What a call is given: numbers, and its client's state.

use std::any::{Any, TypeId, type_name};
use std::fmt;
use std::ops::{Deref, DerefMut, RangeBounds};
use std::panic::Location;
use std::sync::Arc;

use rerace::__kit::{self, Unswitched, WORKLOAD_STEP};

use super::journal::{Ending, SharedJournal};
use super::random::Random;

/// Where a client keeps its state.
pub(super) type Locker = Arc<Unswitched<Stored>>;

#[derive(Default)]
pub(super) struct Stored {
    /// Known from its first use on.
    kind: Option<(TypeId, &'static str)>,
    value: Option<Box<dyn Any + Send>>,
    is_lent: bool,
}

enum Source {
    /// The step at this place in the journal, and the labels of its numbers and of its cancellations.
    Live { journal: SharedJournal, entry: usize, labels: [String; 2] },
    /// The numbers that a call drew, and how many have been asked for again.
    Repeated { numbers: Vec<u64>, asked: Unswitched<usize> },
}

/// Gives a call its arguments, and its client's state. It may be cloned and sent anywhere.
#[derive(Clone)]
pub struct Draw(Arc<Inner>);

struct Inner {
    client: u64,
    /// A model has none.
    locker: Option<Locker>,
    source: Source,
}

impl Draw {
    pub(super) fn live(client: u64, locker: Locker, journal: SharedJournal, entry: usize, slot: u64) -> Draw {
        let labels = [format!("{WORKLOAD_STEP}{slot} number"), format!("{WORKLOAD_STEP}{slot} is cancelled")];
        Draw(Arc::new(Inner { client, locker: Some(locker), source: Source::Live { journal, entry, labels } }))
    }

    pub(super) fn repeating(client: u64, locker: Option<Locker>, numbers: &[u64]) -> Draw {
        let source = Source::Repeated { numbers: numbers.to_vec(), asked: Unswitched::new(0) };
        Draw(Arc::new(Inner { client, locker, source }))
    }

    /// Whether more numbers have been asked for than there were to repeat.
    pub(super) fn has_overrun(&self) -> bool {
        matches!(&self.0.source, Source::Repeated { numbers, asked } if asked.with(|asked| *asked > numbers.len()))
    }

    /// Lets the seed drop a call, unless that is being repeated.
    pub(super) async fn cancellable<F: Future>(&self, at: &'static Location<'static>, future: F) -> Option<F::Output> {
        if let Source::Live { journal, labels: [_, label], .. } = &self.0.source
            && let Some(odds) = journal.with(|it| (it.cancellations_left > 0).then_some(it.cancellation_odds))
        {
            return __kit::cancellable(label, odds, at, future).await;
        }
        Some(future.await)
    }

    /// A number from the range, which shrinks toward the least. By seed, numbers are spread evenly, collide, are of any
    /// magnitude, or lie at the range's ends and beside powers of two.
    ///
    /// # Panics
    /// If the range is empty.
    #[track_caller]
    #[must_use]
    pub fn number(&self, range: impl RangeBounds<u64>) -> u64 {
        let (first, last) = __kit::ends(range).expect("a number cannot be drawn from an empty range");
        let drawn = self.argument(|journal, label| {
            let drawn = journal.with(|it| it.numbers).draw(&mut Random(__kit::random()), first, last);
            __kit::number(label, None, first..=last, drawn)
        });
        drawn.unwrap_or(first)
    }

    /// A number that is never given again in this run. They rise from 1.
    #[must_use]
    pub fn unique(&self) -> u64 {
        static LATEST: Unswitched<u64> = Unswitched::new(0);
        let next = |latest: &mut u64| {
            *latest += 1;
            *latest
        };
        self.argument(|_, _| LATEST.with(next)).unwrap_or(0)
    }

    /// `None` if a repeated call asks for more than it drew.
    fn argument(&self, fresh: impl FnOnce(&SharedJournal, &str) -> u64) -> Option<u64> {
        match &self.0.source {
            Source::Live { journal, entry, labels: [label, _] } => {
                let number = fresh(journal, label);
                journal.with(|journal| {
                    let entry = &mut journal.entries[*entry];
                    if let Some(call) = entry.latest() {
                        call.numbers.push(number);
                        entry.tell();
                    }
                });
                Some(number)
            }
            Source::Repeated { numbers, asked } => asked.with(|asked| {
                *asked += 1;
                numbers.get(*asked - 1).copied()
            }),
        }
    }

    /// The number of the client that makes this call, from 1. It is 0 for an operation that runs alone.
    pub fn client(&self) -> usize {
        self.0.client as usize
    }

    /// This client's own state, such as its connection or the guards that it holds. `start` makes it on first use.
    ///
    /// # Panics
    /// If the client has a state of another type or has not dropped the last loan of it, or in a model.
    #[track_caller]
    pub fn state<S: Send + 'static>(&self, start: impl FnOnce() -> S) -> ClientState<S> {
        let locker = self.0.locker.clone().expect("a model has no state for each client; keep that in its own state");
        let ((kind, name), was_lent, value) = locker.with(|stored| {
            let kind = *stored.kind.get_or_insert((TypeId::of::<S>(), type_name::<S>()));
            (kind, std::mem::replace(&mut stored.is_lent, true), stored.value.take())
        });
        assert!(kind == TypeId::of::<S>(), "a client has one state, and it is a {name}, not a {}", type_name::<S>());
        assert!(!was_lent, "this client's state is still in use; drop what `state` gave before asking again");
        let value = value.map_or_else(|| Box::new(start()), |value| value.downcast().expect("the type was checked"));
        ClientState { value: Some(value), locker }
    }

    /// Says that this call may take effect at any later time or never, as after a timeout or a lost connection. Its result
    /// is then not judged.
    pub fn mark_outcome_unknown(&self) {
        if let Source::Live { journal, entry, .. } = &self.0.source {
            journal.with(|journal| {
                journal.entries[*entry].latest().into_iter().for_each(|call| call.ending = Ending::Unknown);
                journal.entries[*entry].tell();
            });
        }
    }
}

impl fmt::Debug for Draw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Draw").field("client", &self.0.client).finish_non_exhaustive()
    }
}

/// A loan of a client's state. Dropping it gives the state back, as it does when the call is cancelled.
#[must_use]
pub struct ClientState<S: Send + 'static> {
    /// `None` only while it is dropped.
    value: Option<Box<S>>,
    locker: Locker,
}

impl<S: Send> Deref for ClientState<S> {
    type Target = S;

    fn deref(&self) -> &S {
        self.value.as_ref().expect("it has not been dropped")
    }
}

impl<S: Send> DerefMut for ClientState<S> {
    fn deref_mut(&mut self) -> &mut S {
        self.value.as_mut().expect("it has not been dropped")
    }
}

impl<S: Send> Drop for ClientState<S> {
    fn drop(&mut self) {
        let value = self.value.take().map(|value| value as Box<dyn Any + Send>);
        self.locker.with(|stored| (stored.value, stored.is_lent) = (value, false));
    }
}

impl<S: Send + fmt::Debug> fmt::Debug for ClientState<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        S::fmt(self, f)
    }
}

/// Drops a client's state, even if something still has its locker.
pub(super) fn empty(locker: &Locker) {
    drop(locker.with(|stored| stored.value.take()));
}
