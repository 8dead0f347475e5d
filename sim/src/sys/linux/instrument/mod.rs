//! Changing the program's code, so that its threads can be switched and its run can be told.
//!
//! | Module | Job |
//! |---|---|
//! | [`patch`] | Plans and applies the patches |
//! | [`watch`] | Answers the calls that patched code makes |
//! | [`discovery`] | Finds the plain loads and stores that threads share |
//! | [`recorder`] | Records who does what, and where, in the run that a report is made from |
//! | [`libraries`] | Knows the insides of std, tokio and Go |
//! | [`x86_64`] | Decodes and writes machine code |

pub(super) mod discovery;
pub(super) mod libraries;
pub(super) mod patch;
pub(super) mod recorder;
pub(super) mod watch;
pub(super) mod x86_64;
