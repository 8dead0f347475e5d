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
//!
//! | Problem | Answer |
//! |---|---|
//! | A goroutine's stack has no room for a signal's frame | Traps arrive on the alternate stack, and jump from there to the simulated thread's. A trap that is not a program's has its frame moved back |
//! | Nor for a patch, yet Go's scheduler spins until a thread that it has woken runs | While another thread is ready, breakpoints on two of that loop's functions count its turns |
//! | Linux picks addresses by what else is mapped | Each program has a region, and rerace picks within it. A crash unmaps the whole region |
//! | Its pads are too far away to name the simulator's statics | They count down in an annex after the executable, and the count is copied in and out |
//! | Patching it at each start would copy most of its code | A worker keeps one patched copy in memory, which each start maps |
//! | A C compiler's jumps enter a function in its middle | Every long jump's target is kept clear, and code without unwind tables is left alone |
//! | The process's unwinder does not know its libraries | Its stack is walked with the unwind tables that it has in memory |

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
