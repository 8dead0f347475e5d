//! Checkers for recorded histories of calls.
//!
//! A history is plain data, so it may come from a simulation, from a test on the real clock or from a log. This crate
//! does not depend on the simulator, and works on any target.
//!
//! | Module | Judges |
//! |---|---|
//! | [`lease`] | A queue whose messages are fetched under a lease, and then acknowledged, renewed or abandoned |
//! | [`linearizable`] | Any store that should behave as if it took one call at a time |

#![forbid(unsafe_code)]

pub mod lease;
pub mod linearizable;
mod words;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/linearizability.md")]
struct Manual;
