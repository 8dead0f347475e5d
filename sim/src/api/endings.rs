//! The errors and panics that come out of a scenario's body, or out of work that was given to a node.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll};

use super::Scenario;
use crate::model::{Failure, FailureKind, Outcome, gist};
use crate::sys::{self, Unpreempted};

impl Scenario {
    /// Lets the program handle its own panics, as with `catch_unwind` or a `JoinError`. By default any panic fails the
    /// seed where it is raised.
    ///
    /// A panic then unwinds as usual, and fails the seed only if it escapes the body or something that was given to a
    /// [`Node`](crate::Node). One that ends a thread or a task that nobody joins goes unnoticed, as in any other test.
    #[must_use]
    pub fn allow_panics(mut self, allowed: bool) -> Scenario {
        self.settings.allows_panics = allowed || self.expected_panic.is_some();
        self
    }

    /// Demands that every seed ends with a panic that escapes the body, or with a failed check, whose text contains
    /// `expected`. This is what `#[should_panic]` means beside [`#[rerace::test]`](macro@crate::test).
    ///
    /// It [allows panics](Scenario::allow_panics), and no seed file is saved.
    #[must_use]
    pub fn should_panic(mut self, expected: &str) -> Scenario {
        self.expected_panic = Some(expected.to_owned());
        self.allow_panics(true)
    }

    /// Turns the panic that the scenario demands into a pass, and any other ending into a failure.
    pub(crate) fn judge_panic(&self, outcome: &mut Outcome) {
        let Some(expected) = &self.expected_panic else { return };
        let unmet = |message| Failure { check: "should_panic".to_owned(), ..Failure::new(FailureKind::Check, message) };
        outcome.failure = match outcome.failure.take() {
            None => Some(unmet("the body returned, and did not panic".to_owned())),
            Some(failure) => match panic_text(&failure) {
                Some(text) if text.contains(expected) => None,
                Some(_) => {
                    let message = format!("{expected:?} is not in this panic: {}", failure.message);
                    Some(Failure { detail: failure.detail, ..unmet(message) })
                }
                None => Some(failure),
            },
        };
    }
}

/// What the program said, without the thread and the place. A failed check panics outside a simulation, so it counts.
fn panic_text(failure: &Failure) -> Option<String> {
    match failure.kind {
        FailureKind::Panic => {
            let told = failure.message.split_once(" panicked").and_then(|(_, rest)| rest.split_once(": "));
            Some(told.map_or(&*failure.message, |(_, text)| text).to_owned())
        }
        FailureKind::Check if failure.place.is_none() => Some(format!("{}: {}", failure.check, failure.message)),
        _ => None,
    }
}

/// Ends the run because a scenario or a node's program returned an error.
pub(crate) fn fail_with_error(who: &str, error: &str) -> ! {
    let message = sys::render(format_args!("{who} returned an error: {error}"));
    let check = "error".to_owned();
    let _whole = Unpreempted::begin();
    let place = Some(format!("{who}: {}", gist(error)));
    sys::finish(Some(Failure { check, place, ..Failure::new(FailureKind::Check, message) }))
}

/// Runs code that has no caller to catch its panics.
pub(crate) fn uncaught<T>(code: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(|payload| sys::escaped(&*payload))
}

pin_project_lite::pin_project! {
    /// A future that has no caller to catch its panics.
    pub(super) struct Uncaught<F> {
        #[pin]
        pub future: F,
    }
}

impl<F: Future> Future for Uncaught<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        uncaught(|| self.project().future.poll(context))
    }
}
