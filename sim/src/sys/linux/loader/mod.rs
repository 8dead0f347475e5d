//! Unmodified Linux programs, loaded into the seed's own address space.
//!
//! A program has its own loader, libc and statics, so every call that it makes is trapped. Each of its threads is a
//! simulated thread that [runs it](guest) until the next trap, and answers that from the same
//! [table](super::syscall) as any node's. Its process is the kernel's, so only its memory and its registers are kept here.
//!
//! | Module | Job |
//! |---|---|
//! | [`program`] | What is kept for each |
//! | [`locate`], [`load`] | Find and check an executable; map it, and build its first stack |
//! | [`guest`], [`life`] | Run one thread; start and end threads and programs |
//! | [`children`] | Fork a program, or start a node's child |
//! | [`calls`], [`signals`] | Answer its system calls; run its handlers |
//! | [`harness`], [`serving`] | An ordinary test as a program; the servers beside it |
//! | [`annex`], [`store`] | Switches at its atomics; their plans, kept between seeds |
//! | [`profiles`] | Its counts for coverage tools |
//! | [`hooks`], [`probe`], [`function`] | What it tells through `rerace-hooks`; calls into its libraries; a function as a program |
//!
//! All of it runs as the simulator, so none of it counts as the program's work.

mod annex;
mod calls;
mod children;
mod function;
mod guest;
mod harness;
mod hooks;
mod life;
mod load;
mod locate;
mod probe;
mod profiles;
mod program;
mod serving;
mod signals;
mod store;

pub(super) use children::{Spawn, spawn};
pub(crate) use function::name_function;
pub(crate) use guest::Guest;
pub(super) use guest::bring_in_memory;
pub(super) use life::collect_coverage;
pub(crate) use life::kill_all_of as kill_programs_of;
pub(crate) use life::start as start_program;
pub(crate) use locate::is_installed;
pub(crate) use probe::{Gates, Probe, set_gates, set_probe};
pub(crate) use profiles::conclude as conclude_coverage;
pub(super) use program::each_patched;
pub(crate) use signals::send as signal_program;
pub(super) use store::prepare;
