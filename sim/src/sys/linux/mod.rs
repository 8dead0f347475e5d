//! The platform layer for x86-64 Linux with glibc.
//!
//! | Module | Job |
//! |---|---|
//! | [`entries`], [`real`] | Define libc's symbols, and find the functions that they hide |
//! | [`calls`] | Decode a call's C arguments, and put it to the kernel |
//! | [`mode`] | Knows whose code is running, and holds the kernel |
//! | [`threads`], [`prebuilt`], [`helpers`] | Run every simulated thread on one OS thread |
//! | [`heap`], [`folders`], [`output`] | A seed's memory, folders and standard output |
//! | [`signals`], [`panics`], [`ending`], [`backtrace`] | The ways in which a run ends |
//! | [`code`], [`names`], [`sources`] | Where the program's code lies, what its functions are called, and their lines |
//! | [`patch`], [`watch`] | Redirect the program's atomic instructions, and put them to the kernel |
//! | [`witness`] | Sees who does what, and where, in the run that a report is made from |
//! | [`meter`], [`plain`] | The work clock, and the statics that patched code shares with the simulator |
//! | [`programs`], [`elf`] | Load and run whole programs |
//! | [`rewind`] | Puts a seed's process back for another run |
//! | [`relaunch`], [`coverage`] | Fixed addresses in a container; counts for coverage tools |
//! | [`arch`], [`glibc`] | All that is specific to the processor, and to the C library's insides |

mod arch;
mod backtrace;
mod calls;
mod code;
mod coverage;
mod elf;
mod ending;
mod entries;
mod folders;
mod glibc;
mod heap;
mod helpers;
mod meter;
mod mode;
mod names;
mod output;
mod panics;
mod patch;
mod plain;
mod prebuilt;
mod programs;
mod real;
mod relaunch;
mod rewind;
mod signals;
mod sources;
mod threads;
mod watch;
mod witness;

use std::io;
use std::path::Path;

pub(crate) use arch::weak;
pub(crate) use calls::identity::END_REQUESTS;
pub(crate) use calls::refuse;
pub(crate) use calls::storage::{cut_power, disk_path, sync_disk};
pub(crate) use coverage::{conclude as conclude_coverage, prepare as prepare_coverage};
pub(crate) use ending::finish;
pub(crate) use folders::{TEMPORARY, hide_scratch};
pub(crate) use glibc::memory_file;
pub(crate) use mode::{SeedCell, is_program_running, kernel, privately, real_io};
pub(crate) use panics::escaped;
pub(crate) use patch::{PLAN_VARIABLE, plan as patch_plan};
pub(crate) use plain::Plain;
pub(crate) use programs::{Guest, Probe, is_installed, name_function, set_probe, signal_program, start_program};
pub(crate) use rewind::mark as mark_for_rewind;
pub(crate) use rewind::tripwire::lay as lay_tripwire;
pub(crate) use sources::resolve;
pub(crate) use threads::{call_at_thread_start, exit_thread, global_subscriber, suspend};
pub(crate) use watch::keep_tasks_in_order;
pub(super) use watch::spend;

use crate::kernel::{Kernel, NodeId};
use crate::model::{Outcome, RANDOM_ADDRESSES};

/// What a seed's process tells the process that started it.
pub(crate) trait Parent: Sync {
    fn deliver(&self, outcome: &Outcome);
    /// The program's code has stopped, so the time from here on is not the program's.
    fn is_ending(&self);
    fn awaits_debugger(&self);
    /// The run has changed nothing but memory.
    fn left_no_trace(&self);
}

pub(crate) struct Launch {
    pub kernel: Kernel,
    pub max_memory: u64,
    /// Runs on the first simulated thread, and ends the run with [`finish`].
    pub main: Box<dyn FnOnce()>,
}

static HAS_FIXED_ADDRESSES: Plain<bool> = Plain::new(false);

/// Does, once in a worker, all that its seeds can share. Each finds `root` with nothing in it but an empty
/// [`TEMPORARY`].
pub(crate) fn prepare(root: &Path) -> io::Result<()> {
    glibc::check_version()?;
    HAS_FIXED_ADDRESSES.set(relaunch::has_fixed_addresses());
    heap::reserve()?;
    folders::prepare(root)?;
    threads::prepare()?;
    patch::prepare();
    watch::prepare()?;
    programs::prepare()?;
    signals::install()?;
    panics::install_hook();
    code::premap();
    warm_up();
    Ok(())
}

/// Makes the lookups that each seed would otherwise repeat. None of this changes a run.
fn warm_up() {
    // The first generator asks the processor what it can do, which is slow in a virtual machine.
    std::hint::black_box(crate::model::source::generator(0, 0, "", 0));
    // No such stack can be mapped, but by then the standard library has asked the loader for what it needs.
    drop(std::thread::Builder::new().stack_size(1 << 60).spawn(|| ()));
}

/// The first thing that a run does. From here on it allocates from heaps that start out the same each time.
pub(crate) fn enter(parent: &'static dyn Parent) {
    rewind::tripwire::set_taut(true);
    mode::set(mode::Mode::Kernel);
    mode::PARENT.get_or_init(|| parent);
}

pub(crate) fn run(launch: Launch) -> ! {
    let Launch { mut kernel, max_memory, main } = launch;
    heap::open(&kernel, max_memory);
    if !rewind::tripwire::is_laid() {
        kernel.run.findings.notice(
            "system calls that bypass libc, as rustix makes them, cannot be caught here (that needs Linux 5.11 and its \
             syscall user dispatch), so they would use the real clock, entropy and network",
        );
    }
    if !HAS_FIXED_ADDRESSES.get() {
        kernel.run.findings.notice(RANDOM_ADDRESSES);
    }
    patch::begin();
    mode::install(kernel);
    threads::start_first(Box::new(|| {
        watch::begin();
        main();
    }))
}

pub(crate) fn scratch() -> &'static Path {
    let path = folders::scratch();
    calls::storage::activate();
    path
}

/// From what `wait` gives.
pub(crate) fn exit_status(status: i32) -> std::process::ExitStatus {
    std::os::unix::process::ExitStatusExt::from_raw(status)
}

/// Clears away the programs, files and locks of a node that has crashed, as the end of a process would.
pub(crate) fn release_files_of(node: NodeId) {
    programs::kill_all_of(node);
    calls::release_locks(node);
    calls::storage::close_files_of(node);
}
