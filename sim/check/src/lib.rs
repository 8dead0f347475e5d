//! Checkers for recorded histories of calls.
//!
//! A history is plain data, so it may come from a simulation, from a test on the real clock or from a log. This crate
//! does not depend on the simulator, and works on any target.
//!
//! | Module | Judges |
//! |---|---|
//! | [`lease`] | A queue whose messages are fetched under a lease, and then acknowledged, renewed or abandoned |

#![forbid(unsafe_code)]

pub mod lease;
