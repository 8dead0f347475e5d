//! The same bodies on real Linux and in the simulation. Each spells out the results and errors that it demands, so the
//! two cannot both pass and differ.
//!
//! Other tests start processes, which hold copies of this one's descriptors for a moment. So a body waits for the effect
//! of a close, and never assumes it.

/// Runs each body on Linux and in the simulation.
macro_rules! parity {
    ($($body:ident),* $(,)?) => {$(
        mod $body {
            #[test]
            fn on_linux() {
                super::$body();
            }

            #[rerace::test(seeds = 10)]
            fn simulated() {
                super::$body();
            }
        }
    )*};
}

/// Runs each body on Linux, on one node and across two, for these kinds of address and every way of waiting.
macro_rules! socket_parity {
    ($kinds:expr => $($body:ident),* $(,)?) => {$(
        mod $body {
            use super::*;

            #[test]
            fn on_linux() {
                Place::each(&$kinds, tempfile::tempdir().unwrap().path(), None, $body);
            }

            #[rerace::test(seeds = 2)]
            fn on_one_node(sim: rerace::Sim) {
                Place::each(&$kinds, sim.scratch(), None, $body);
            }

            #[rerace::test(seeds = 10)]
            fn across_two_nodes(sim: rerace::Sim) {
                Place::each(&$kinds, sim.scratch(), Some(sim.node("far")), $body);
            }
        }
    )*};
}

mod clocks;
mod connecting;
mod datagrams;
mod libraries;
mod locks;
mod machine;
mod messages;
mod options;
mod passing;
mod place;
mod readiness;
mod streams;
mod timers;

use std::fmt::Debug;
use std::io;

/// The number of the error that a call must have given.
#[track_caller]
fn errno(result: io::Result<impl Debug>) -> i32 {
    result.unwrap_err().raw_os_error().expect("the error comes from the system")
}

/// A C function's result, with -1 turned into its error.
fn checked<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}
