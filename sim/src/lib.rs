//! Deterministic simulation testing for unmodified Rust programs.
//!
//! Stock tokio, threads, sockets and SQLite run under a simulated clock, scheduler and network. A seed decides every
//! interleaving and every fault, so a failing seed can be shrunk, saved and replayed.
//!
//! ```
//! use rerace::{Sim, always, secs};
//! use tokio::net::{TcpListener, TcpStream};
//!
//! #[rerace::test(seeds = 100)]
//! async fn a_connect_outlasts_a_partition(sim: Sim) -> std::io::Result<()> {
//!     let server = sim.node("server");
//!     let _listener = server.run(TcpListener::bind("0.0.0.0:80")).await?;
//!     let client = sim.node("client");
//!
//!     let cut = sim.partition([&client], [&server]);
//!     let connecting = client.spawn(TcpStream::connect("server:80"));
//!     tokio::time::sleep(secs(60)).await;
//!     cut.heal();
//!     always!("connects-once-healed", matches!(connecting.await, Ok(Ok(_))));
//!     Ok(())
//! }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Run a simulation | [`#[rerace::test]`](macro@test), or [`Scenario`] with [`main`] for a command line |
//! | Sweep from your own code, and get data back | [`Sweep`] |
//! | Run code on simulated machines | [`Sim::node`], [`Node::start`], [`Node::spawn`] |
//! | Run a real server, or a function with statics of its own | [`Node::exec`], [`command`], [`Node::signal`], [`Node::exited`] |
//! | Pay for a long set-up once | [`Sim::checkpoint`] |
//! | Vary the workload by seed | [`Sim::number`], [`Sim::duration`], [`Sim::pick`], [`Sim::pick_value`], [`Sim::chance`] |
//! | Choose a variant with `--set` | [`Scenario::param`], or [`named!`] and [`Scenario::param_of`] for an enum |
//! | Place a race | [`Sim::deadline`], [`Node::hold_across`], [`point`] |
//! | Break things | [`Sim::partition`], [`Node::pause`], [`Node::crash`], [`fault`], [`Sim::chaos`], [`Sim::cancellable`] |
//! | Judge a run | [`always!`], [`fail!`], [`Sim::wait_until`], [`sometimes!`], [`measure`] |
//! | Make a failure easy to read | [`note!`], [`operation`], [`Sim::lease`], and any `tracing` event |
//! | Use something real, such as a database | [`Fixture`], [`real_io`] |
//!
//! This crate defines libc's symbols in any program that links it, so keep it a dev-dependency. Production code gets
//! the same checks and points from `rerace-hooks`. Simulations run on x86-64 Linux with glibc; elsewhere the crate
//! compiles, and a simulation fails with an error that says so.

#![deny(unsafe_code)]
#![cfg_attr(any(not(native), madsim), allow(dead_code, unused_imports))]

// Each layer imports only from those before it: model, kernel, sys, integrations, api, runner, report, front.
mod api;
mod front;
mod integrations;
mod kernel;
mod model;
mod report;
// A few functions in `runner::process` allow it, each for itself.
mod runner;
#[allow(unsafe_code)]
mod sys;

pub use api::{
    Chaos, ChaosPlan, Crashed, Deadline, Disk, Fault, FaultKind, FileSystem, Fixture, Gate, Hold, Named, Node,
    Scenario, Sim, Task, Verdict, command, ms, real_io, secs,
};
#[doc(hidden)]
pub use api::{database as __database, kit as __kit};
/// For the package `cargo-rerace`, which must be of the very same version.
#[doc(hidden)]
pub use front::suite as __suite;
pub use front::{Sweep, SweepError, SweepFailure, SweepReport, main};
#[cfg(feature = "turmoil")]
pub use integrations::engines::turmoil;
pub use integrations::logging::trace_layer;
pub use model::EventKind;
#[doc(hidden)]
pub use rerace_hooks::__register_test;
pub use rerace_hooks::{
    Operation, OperationId, always, fail, fault, is_simulated, measure, note, operation, point, sometimes,
};
pub use rerace_macros::test;
#[doc(hidden)]
pub use runner::servers::cluster as __cluster;
