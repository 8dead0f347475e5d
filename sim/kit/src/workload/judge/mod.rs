//! Whether a workload's results are linearizable.

mod model;
mod replay;

use std::fmt::{self, Debug};
use std::sync::Arc;

pub use model::Modelled;
pub use replay::Sequential;
use rerace::{Sim, fail};

use super::journal::{self, Call, Ending};
use super::operation::{Reply, Spec};
use crate::NOTHING_ANSWERED;

/// The kind of a [`Workload`](super::Workload) whose calls judge their own results.
#[derive(Debug)]
pub struct Unjudged;

/// What is done with a workload's results.
pub trait Judge<T> {
    const JUDGES: bool;

    /// Panics unless it can judge these operations.
    fn validate(&self, _: &Spec<T>) {}

    fn judge(self, sim: &Sim, spec: Arc<Spec<T>>, calls: Vec<Call>) -> impl Future<Output = ()>;
}

/// A judge that accepts results of this type.
#[diagnostic::on_unimplemented(note = "a result that is judged must be `PartialEq + Debug + Send + Sync + 'static`")]
pub trait Keeps<R>: 'static {
    fn keep(result: R) -> Option<Arc<dyn Reply>>;
}

impl<T> Judge<T> for Unjudged {
    const JUDGES: bool = false;

    async fn judge(self, _: &Sim, _: Arc<Spec<T>>, _: Vec<Call>) {}
}

impl<R> Keeps<R> for Unjudged {
    fn keep(_: R) -> Option<Arc<dyn Reply>> {
        None
    }
}

impl<R: Reply, T: 'static> Keeps<R> for Sequential<T> {
    fn keep(result: R) -> Option<Arc<dyn Reply>> {
        Some(Arc::new(result))
    }
}

impl<R: Reply, S: 'static> Keeps<R> for Modelled<S> {
    fn keep(result: R) -> Option<Arc<dyn Reply>> {
        Some(Arc::new(result))
    }
}

/// The calls that may have taken effect, by their beginning. Fails the seed if none was answered.
fn effective(mut calls: Vec<Call>) -> Vec<Call> {
    if !calls.iter().any(Call::has_returned) {
        fail!(
            NOTHING_ANSWERED,
            "no call of the workload was answered, of {}, so its history shows nothing",
            calls.len()
        );
    }
    calls.retain(|call| !matches!(call.ending, Ending::GaveUp));
    calls.sort_by_key(|call| call.begun);
    calls
}

impl Call {
    fn has_returned(&self) -> bool {
        matches!(self.ending, Ending::Returned(_))
    }

    /// Points the report at it, unless it is one of a burst.
    fn mark(&self, sim: &Sim) {
        self.story.inspect(|&story| sim.mark_evidence(story));
    }
}

/// An operation's name and its numbers.
#[derive(PartialEq)]
struct Shown<'a>(&'a str, &'a [u64]);

impl Debug for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        journal::write_call(f, self.0, self.1)
    }
}

/// A result that can be compared with one of any type. An operation that replaces the value has none.
struct Answer(Option<Arc<dyn Reply>>);

impl PartialEq for Answer {
    fn eq(&self, other: &Answer) -> bool {
        let Some((one, other)) = self.0.as_deref().zip(other.0.as_deref()) else { return true };
        one.equals(other).unwrap_or_else(|| {
            panic!("an operation returns a {}, and its model a {}", one.type_name(), other.type_name())
        })
    }
}

impl Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_deref().unwrap_or(&()).fmt(f)
    }
}
