//! Making a child process: as a copy of a program, in a program's memory, or from a node.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use libc::*;

use super::guest::Guest;
use super::life::{self, add_thread};
use super::locate::{self, Unfit};
use super::program::{self, PROGRAMS, Program};
use crate::kernel::Result;
use crate::kernel::process::{Fate, MOST_PROCESSES, Pid};
use crate::sys::linux::base::arch::guest::Registers;
use crate::sys::linux::base::mode::{as_program, kernel, privately};
use crate::sys::linux::host::rewind::tripwire;
use crate::sys::linux::host::{signals, threads};
use crate::sys::linux::syscall::arguments::Ptr;
use crate::sys::linux::syscall::{Clone, Strings, refuse};
use crate::sys::{Unpreempted, wait_until};

fn add_process(is_borrowing: bool) -> Pid {
    kernel(|kernel| kernel.fork(is_borrowing))
        .unwrap_or_else(|| refuse(format_args!("having more than {MOST_PROCESSES} processes at once")))
}

impl Guest {
    /// A `clone` that makes no thread.
    pub(super) fn fork(&mut self, clone: Clone) -> Result<usize> {
        const KNOWN: c_int = CLONE_VM
            | CLONE_VFORK
            | CLONE_SETTLS
            | CLONE_PIDFD
            | CLONE_PARENT_SETTID
            | CLONE_CHILD_SETTID
            | CLONE_CHILD_CLEARTID;
        let (flags, has) = (clone.flags, |flag: c_int| clone.flags & flag != 0);
        if flags & !KNOWN != SIGCHLD || (has(CLONE_VM) && !has(CLONE_VFORK)) {
            refuse(format_args!("clone with the flags {flags:#x}"));
        } else if has(CLONE_PIDFD) {
            kernel(|kernel| kernel.check_free_descriptors(1))?;
        }
        let pid = add_process(has(CLONE_VFORK));
        let image = self.program(|it| if has(CLONE_VM) { it.image.clone() } else { Rc::new(it.image.fork(self.pid)) });
        PROGRAMS.with(|all| all.insert(pid, Program { owner: None, image, starts: BTreeMap::new(), harness: None }));
        let (thread, _) = self.add_copy(pid, &clone);
        kernel(|kernel| kernel.task_of(thread).alternate_stack = kernel.alternate_stack());
        if has(CLONE_PIDFD) {
            clone
                .parent_word
                .write(kernel(|kernel| kernel.open_handle(pid, false).and_then(|it| kernel.install(it, true)))?)?;
        } else if has(CLONE_PARENT_SETTID) {
            clone.parent_word.write(pid)?;
        }
        if has(CLONE_VFORK) {
            as_program(|| wait_until(|kernel| (!kernel.await_memory_from(pid)).then_some(())));
        }
        threads::offer_preemption();
        Ok(pid as usize)
    }
}

/// What a node asks of `posix_spawn`.
pub(in crate::sys) struct Spawn<'a> {
    pub program: &'a [u8],
    /// Whether a bare name is looked for on `PATH`.
    pub searches: bool,
    pub arguments: Strings,
    pub environment: Strings,
    /// The child's first signal mask, unless that is its parent's.
    pub mask: Option<u64>,
}

/// Starts a child of the current node. `prepare` makes the calls that the child would before its `execve`.
pub(in crate::sys) fn spawn(wanted: Spawn<'_>, prepare: impl FnOnce() -> Result<()>) -> Result<Pid> {
    if !tripwire::is_laid() {
        refuse("posix_spawn, without Linux 5.11 and its syscall user dispatch,");
    }
    let (whole, pid) = (Unpreempted::begin(), add_process(false));
    kernel(|kernel| kernel.stand_in_for(Some(pid)));
    let loaded = prepare().and_then(|()| privately(|| load(&wanted)));
    kernel(|kernel| kernel.stand_in_for(None));
    let (image, registers) = loaded.inspect_err(|_| kernel(|kernel| kernel.disown(pid, Fate::Exited(127))))?;
    privately(|| {
        let program = Program { owner: None, image: Rc::new(image), starts: BTreeMap::new(), harness: None };
        PROGRAMS.with(|all| all.insert(pid, program));
        let (thread, _) = add_thread(pid, kernel(|kernel| kernel.current_node()), registers, Ptr::NULL);
        kernel(|kernel| {
            let (name, own) = (kernel.process_of(pid).image.name.clone(), kernel.signal_mask());
            kernel.name_thread(thread, name.as_bytes());
            kernel.set_signal_mask(wanted.mask.unwrap_or(own));
            kernel.inherit(thread);
            kernel.set_signal_mask(own);
        });
    });
    privately(super::guest::bring_in_memory);
    drop(whole);
    threads::offer_preemption();
    Ok(pid)
}

fn load(wanted: &Spawn<'_>) -> Result<(program::Image, Registers)> {
    signals::begin_programs();
    let name = OsStr::from_bytes(wanted.program);
    let search = std::env::var_os("PATH");
    let find = || match wanted.searches {
        true => locate::find(name, search.as_deref(), Path::new("")),
        false => locate::at(name.into()),
    };
    let start = life::examine(name, find, wanted.arguments, wanted.environment);
    let mut start = start.map_err(|Unfit(errno, _)| errno)?;
    start.environment.retain(|variable| !variable.starts_with(life::OURS));
    Ok(life::become_program(start, name))
}
