//! One run of one seed as plain data: what is asked for, and what comes back.

mod choice;
mod event;
mod histogram;
mod outcome;
mod request;

pub(crate) use choice::{Choice, Class, Key, Question, Value};
pub(crate) use event::Event;
pub use event::EventKind;
pub(crate) use histogram::Histogram;
pub(crate) use outcome::{Failure, FailureKind, Outcome};
pub(crate) use request::{Keep, Plan, Request, Strategy};
