//! A seed's process: its memory, its threads, its traps and its end.
//!
//! | Module | Job |
//! |---|---|
//! | [`threads`], [`prebuilt`] | Run every simulated thread on one OS thread |
//! | [`heap`], [`output`] | A seed's memory and standard output |
//! | [`guard`] | Catches a use after free where it happens |
//! | [`signals`], [`panics`], [`ending`] | Traps, and the ways in which a run ends |
//! | [`backtrace`], [`unwind`], [`sources`] | Walk the stack of a node or of a program, and find its source lines |
//! | [`debugger`] | Waits for gdb, and shows it the programs |
//! | [`real_io`] | Leaves the simulation for a while |
//! | [`rewind`] | Puts the process back for another run |
//! | [`relaunch`], [`coverage`] | Fixed addresses in a container; counts for coverage tools |
//! | [`upcalls`], [`observer`] | What this room asks of later ones, and tells them |

pub(super) mod backtrace;
pub(super) mod coverage;
mod debugger;
pub(super) mod ending;
pub(super) mod guard;
pub(super) mod heap;
pub(super) mod observer;
pub(super) mod output;
pub(super) mod panics;
pub(super) mod prebuilt;
pub(super) mod real_io;
pub(super) mod relaunch;
pub(super) mod rewind;
pub(super) mod signals;
pub(super) mod sources;
pub(super) mod threads;
pub(super) mod unwind;
pub(super) mod upcalls;
