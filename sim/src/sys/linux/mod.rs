//! The platform layer for x86-64 Linux with glibc.
//!
//! It has seven rooms. Each imports only from those above it here, and `tests/layers.rs` fails otherwise.
//!
//! | Room | Job |
//! |---|---|
//! | [`base`] | Modes, real calls, glibc, ELF and the processor |
//! | [`host`] | A seed's process: heaps, threads, traps, output, endings and rewinding |
//! | [`instrument`] | Patches the program's code, watches it and records what it does |
//! | [`syscall`] | Decodes a call's C arguments, and puts it to the kernel |
//! | [`loader`] | Loads and runs whole programs |
//! | [`libc`](self::libc) | Defines libc's symbols |
//! | [`checkpoint`] | Ends a run's set-up, where its process may be copied |

mod base;
mod checkpoint;
mod host;
mod instrument;
mod libc;
mod loader;
mod syscall;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

pub(crate) use base::arch::{is_checkpoint_called, note_checkpoint_call, weak};
pub(crate) use base::glibc::memory_file;
pub(super) use base::mode::peek;
pub(crate) use base::mode::{SeedCell, as_program, is_program_running, kernel, privately};
pub(crate) use base::plain::Plain;
use base::{code, glibc, mode};
pub(crate) use checkpoint::pass as pass_checkpoint;
pub(super) use host::backtrace::addresses as return_addresses;
pub(crate) use host::coverage::prepare as prepare_coverage;
pub(crate) use host::ending::{Parent, deadlock, finish, refuse};
pub(crate) use host::panics::escaped;
pub(crate) use host::real_io::{aside, real_io};
pub(crate) use host::relaunch::PLAN_VARIABLE;
pub(crate) use host::rewind::mark as mark_for_rewind;
pub(crate) use host::rewind::tripwire::lay as lay_tripwire;
pub(crate) use host::signals::END_REQUESTS;
pub(crate) use host::sources::resolve;
pub(crate) use host::threads::{call_at_thread_start, exit_thread, global_subscriber, suspend};
use host::upcalls::{self, Upcalls};
use host::{ending, heap, panics, relaunch, rewind, signals, threads};
use instrument::libraries::helpers;
pub(crate) use instrument::patch::plan as patch_plan;
pub(crate) use instrument::watch::reconsider;
pub(super) use instrument::watch::spend;
use instrument::{patch, recorder, watch};
pub(crate) use loader::conclude_coverage;
pub(crate) use loader::{
    Gates, Guest, Probe, is_installed, kill_programs_of, name_function, set_gates, set_probe, signal_program,
    start_program,
};
use syscall::real_files::{self, RealMachine};
pub(crate) use syscall::{cut_power, sync_disk};

use crate::kernel::{Kernel, NodeId};
use crate::model::RANDOM_ADDRESSES;

pub(crate) struct Launch {
    pub kernel: Kernel,
    pub max_memory: u64,
    /// Runs on the first simulated thread, and ends the run with [`finish`].
    pub main: Box<dyn FnOnce()>,
}

static UPCALLS: Upcalls = Upcalls {
    system_call: syscall::trapped,
    handle_fault: syscall::signals::handle_fault,
    is_mapped_write: syscall::mappings::written_at,
    refresh_files: real_files::refresh,
    clear_files: real_files::clear_for_rewind,
    is_starting_helper: helpers::is_being_started,
    thread_created: |thread| kernel(|kernel| kernel.inherit(thread)),
    thread_returned: watch::before_destructors,
    bring_in_memory: loader::bring_in_memory,
    origin_of: patch::origin_of,
    unlock_pads: patch::unlock,
    lock_pads: patch::lock,
    record_step: recorder::has_stepped,
    record_wait: recorder::waits,
    end_recording: recorder::conclude,
    collect_coverage: loader::collect_coverage,
};

static HAS_FIXED_ADDRESSES: Plain<bool> = Plain::new(false);

/// Does, once in a worker, all that its seeds can share.
pub(crate) fn prepare() -> io::Result<()> {
    upcalls::install(&UPCALLS);
    glibc::check_version()?;
    HAS_FIXED_ADDRESSES.set(relaunch::has_fixed_addresses());
    heap::reserve()?;
    real_files::prepare()?;
    threads::prepare()?;
    helpers::prepare();
    patch::prepare();
    watch::prepare()?;
    loader::prepare()?;
    signals::install()?;
    panics::install_hook();
    code::premap();
    warm_up();
    Ok(())
}

/// Makes the lookups that each seed would otherwise repeat, or that only some runs of a seed would make.
fn warm_up() {
    // The first generator asks the processor what it can do, which is slow in a virtual machine.
    std::hint::black_box(crate::model::source::generator(0, 0, "", 0));
    // memchr picks its code at the first call. If a trace made that call, a program that uses it too would do less work.
    let text = std::hint::black_box(b"text");
    std::hint::black_box((memchr::memchr(0, text), memchr::memrchr(0, text), memchr::memmem::Finder::new(text)));
    // No such stack can be mapped, but by then the standard library has asked the loader for what it needs.
    drop(std::thread::Builder::new().stack_size(1 << 60).spawn(|| ()));
}

/// The first thing that a run does. From here on it allocates from heaps that start out the same each time.
pub(crate) fn enter(parent: &'static dyn Parent) {
    rewind::tripwire::set_trapping(true);
    mode::set(mode::Mode::Kernel);
    ending::PARENT.get_or_init(|| parent);
}

pub(crate) fn run(launch: Launch) -> ! {
    let Launch { mut kernel, max_memory, main } = launch;
    heap::open(&kernel, max_memory);
    if kernel.run.checkpoint.is_none() {
        heap::begin_watching(&kernel);
    }
    kernel.mount(&RealMachine, max_memory);
    if !rewind::tripwire::is_laid() {
        kernel.run.findings.notice(
            "system calls that bypass libc, as rustix makes them, cannot be caught here (that needs Linux 5.11 and its \
             syscall user dispatch), so they would use the real clock, entropy, network and files",
        );
    }
    if !HAS_FIXED_ADDRESSES.get() {
        kernel.run.findings.has_random_addresses = true;
        kernel.run.findings.notice(RANDOM_ADDRESSES);
    }
    patch::begin();
    mode::install(kernel, ending::halt);
    threads::start_first(Box::new(|| {
        watch::begin();
        main();
    }))
}

/// The folders that the run has been given: each node's disk, and under `None` the scratch folder.
static FOLDERS: SeedCell<BTreeMap<Option<NodeId>, &Path>> = SeedCell::new(BTreeMap::new());

fn folder_of(owner: Option<NodeId>) -> &'static Path {
    FOLDERS.peek(|folders| folders.get(&owner).copied()).unwrap_or_else(|| {
        let path = kernel(|kernel| match owner {
            Some(node) => kernel.provide_disk(node),
            None => kernel.provide_scratch(),
        });
        let _whole = super::Unpreempted::begin();
        let copy = Path::new(path.as_str().to_owned().leak());
        FOLDERS.with(|folders| folders.insert(owner, copy));
        copy
    })
}

pub(crate) fn scratch() -> &'static Path {
    folder_of(None)
}

pub(crate) fn disk_path(node: NodeId) -> &'static Path {
    folder_of(Some(node))
}

/// From what `wait` gives.
pub(crate) fn exit_status(status: i32) -> std::process::ExitStatus {
    std::os::unix::process::ExitStatusExt::from_raw(status)
}
