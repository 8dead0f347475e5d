//! Makes runs and judges them. This layer returns data: it prints nothing, and reads and writes no file of the user's.
//! Progress, and whatever must be said at once, goes to an [`Observer`].
//!
//! Each module imports only those above it.
//!
//! | Module | Job |
//! |---|---|
//! | [`error`] | Why a run could not be made |
//! | [`observer`] | The trait through which a front end follows the work, and interrupts it |
//! | [`status`] | How good a result is, as an exit code |
//! | [`words`] | Wording that messages share |
//! | [`events`] | Questions about a trace, such as which event answers which |
//! | [`build`] | Tells this build of the program from others |
//! | [`catalog`] | Finds scenarios by name, and gives their parameters values |
//! | [`process`] | Launches workers, and forks a process for each seed |
//! | [`servers`] | Finds the programs of servers, and keeps PostgreSQL clusters for runs to start from |
//! | [`pool`] | Makes runs in parallel, and hands them back in order |
//! | [`search`] | Shrinks a failure, finds a lost one again, and enumerates short scripts |
//! | [`replay`] | Makes a known run again, notices a divergence, and gives the verdict on a seed file |
//! | [`scene`] | Tells a failure in the terms of the source code |
//! | [`sweep`] | Runs many seeds, counts them, and reduces each failure to the run that is worth saving |
//! | [`explain`] | Finds the step that decided a failure |

pub(crate) mod build;
pub(crate) mod catalog;
mod error;
pub(crate) mod events;
pub(crate) mod explain;
mod observer;
mod pool;
pub(crate) mod process;
pub(crate) mod replay;
pub(crate) mod scene;
pub(crate) mod search;
pub(crate) mod servers;
mod status;
pub(crate) mod sweep;
pub(crate) mod words;

pub(crate) use error::Error;
pub(crate) use observer::Observer;
pub(crate) use pool::{Pool, Pools};
pub(crate) use status::Status;
