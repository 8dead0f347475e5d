//! Unmodified Linux programs, loaded into the seed's own address space.
//!
//! A program has its own loader, libc and statics, so every call that it makes is trapped. Each of its threads is a
//! simulated thread that [runs it](guest) until the next trap, and answers that as Linux would. What Linux keeps for a
//! process is kept here, and the rest goes to the same [calls](super::syscall) as any node's.
//!
//! | Module | Job |
//! |---|---|
//! | [`process`], [`space`], [`files`] | What is kept for each program; its addresses; its descriptors |
//! | [`locate`], [`load`] | Find and check an executable; map it, and build its first stack |
//! | [`guest`], [`life`] | Run one thread; start and end threads and programs |
//! | [`calls`] | Decide what becomes of each system call |
//! | [`signals`], [`timers`] | Its signals, and the alarm that raises one |
//! | [`paths`] | Its working folder, and the files that describe its machine |
//! | [`harness`], [`overlay`] | An ordinary test as a program; its own view of the machine's files |
//! | [`annex`], [`store`] | Switches at its atomics; their plans, kept between seeds |
//! | [`hooks`], [`probe`], [`function`] | What it tells through `rerace-hooks`; calls into its libraries; a function as a program |
//!
//! All of it runs as the simulator, so none of it counts as the program's work. An unsafe function here takes the
//! arguments of the system call that it is named for, and asks no more of them.

mod annex;
mod calls;
mod files;
mod function;
mod guest;
mod harness;
mod hooks;
mod life;
mod load;
mod locate;
mod overlay;
mod paths;
mod probe;
mod process;
mod signals;
mod space;
mod store;
mod timers;

pub(crate) use function::name_function;
pub(crate) use guest::Guest;
pub(super) use harness::has_private_files;
pub(crate) use life::start as start_program;
pub(super) use life::{collect_coverage, kill_all_of};
pub(crate) use locate::is_installed;
pub(crate) use probe::{Probe, set_probe};
pub(crate) use signals::send as signal_program;
pub(super) use store::prepare;
