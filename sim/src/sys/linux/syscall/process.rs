//! The calls on the process itself, and the few things in which a node and a program differ.

use libc::*;

use super::arguments::Ptr;
use super::refuse;
use super::space::{self, Space};
use crate::kernel::process::{FIRST_PROCESS, Pid, signal};
use crate::kernel::{Errno, Kernel, Result};
use crate::model::FailureKind;
use crate::sys::linux::base::mode::{kernel, peek};
use crate::sys::linux::host::ending;

/// A list of strings that ends in a null pointer.
pub(in crate::sys) type Strings = Ptr<Ptr<u8>>;

/// The arguments of `clone`.
pub(in crate::sys) struct Clone {
    pub flags: c_int,
    pub stack: usize,
    pub parent_word: Ptr<i32>,
    pub child_word: Ptr<i32>,
    pub thread_pointer: usize,
}

/// Whoever makes a call. A program has memory and registers of its own, where a node has the simulator's.
pub(in crate::sys) trait Caller {
    fn is_a_program(&self) -> bool;
    /// Whether it is the user's test, and not a server that the test runs.
    fn is_a_test(&self) -> bool;
    /// `act` must not switch threads.
    fn with_space(&mut self, act: &mut dyn FnMut(&mut Space) -> Result<usize>) -> Result<usize>;
    /// Its loader has mapped the code of this file of the machine's, whose image begins at this address.
    fn has_mapped_code(&mut self, _path: &[u8], _image: usize) {}
    fn stack_pointer(&self) -> usize;
    fn thread_pointer(&mut self) -> &mut usize;
    fn return_from_handler(&mut self) -> Result<usize>;
    fn clone(&mut self, arguments: Clone) -> Result<usize>;
    fn execute(&mut self, path: &[u8], arguments: Strings, environment: Strings) -> Result<usize>;
    /// Ends the thread, or the whole process.
    fn exit(&mut self, status: c_int, is_whole: bool) -> !;
}

/// A thread of a node that is no program.
pub(in crate::sys) struct Node;

impl Caller for Node {
    fn is_a_program(&self) -> bool {
        false
    }

    fn is_a_test(&self) -> bool {
        true
    }

    fn with_space(&mut self, act: &mut dyn FnMut(&mut Space) -> Result<usize>) -> Result<usize> {
        space::of_nodes(act)
    }

    fn stack_pointer(&self) -> usize {
        0
    }

    fn thread_pointer(&mut self) -> &mut usize {
        refuse("arch_prctl")
    }

    fn return_from_handler(&mut self) -> Result<usize> {
        refuse("rt_sigreturn")
    }

    fn clone(&mut self, _: Clone) -> Result<usize> {
        refuse("clone")
    }

    fn execute(&mut self, _: &[u8], _: Strings, _: Strings) -> Result<usize> {
        refuse("execve")
    }

    fn exit(&mut self, status: c_int, is_whole: bool) -> ! {
        if !is_whole {
            refuse("exit");
        }
        ending::fail(FailureKind::Crash, |thread| format!("{thread} called exit({status})"))
    }
}

pub(super) fn clone(
    caller: &mut dyn Caller,
    flags: c_int,
    stack: usize,
    parent_word: Ptr<i32>,
    child_word: Ptr<i32>,
    thread_pointer: usize,
) -> Result<usize> {
    caller.clone(Clone { flags, stack, parent_word, child_word, thread_pointer })
}

pub(super) fn execve(
    caller: &mut dyn Caller,
    path: Ptr<u8>,
    arguments: Strings,
    environment: Strings,
) -> Result<usize> {
    caller.execute(path.text().unwrap_or_default(), arguments, environment)
}

pub(super) fn exit(caller: &mut dyn Caller, status: c_int, is_whole: bool) {
    caller.exit(status, is_whole)
}

pub(super) fn getpid() -> Pid {
    peek(Kernel::process_id)
}

pub(super) fn getppid() -> Pid {
    kernel(|kernel| kernel.process().parent)
}

pub(super) fn gettid() -> i32 {
    peek(|kernel| kernel.thread_id(kernel.threads.current()))
}

pub(super) fn set_tid_address(word: usize) -> i32 {
    kernel(|kernel| kernel.task().exit_word = word);
    gettid()
}

/// Zero stands for the caller.
fn named(kernel: &Kernel, pid: Pid) -> Result<Pid> {
    if pid == 0 { Ok(kernel.process_id()) } else { Some(pid).filter(|&pid| kernel.has_process(pid)).ok_or(Errno::SRCH) }
}

pub(super) fn getpgid(pid: Pid) -> Result<Pid> {
    kernel(|kernel| named(kernel, pid).map(|pid| kernel.process_of(pid).group))
}

pub(super) fn getsid(pid: Pid) -> Result<Pid> {
    kernel(|kernel| named(kernel, pid).map(|pid| kernel.process_of(pid).session))
}

pub(super) fn setpgid(pid: Pid, group: Pid) -> Result<()> {
    kernel(|kernel| {
        let pid = named(kernel, pid)?;
        let group = match group {
            ..0 => return Err(Errno::INVAL),
            0 => pid,
            group => group,
        };
        let (own, session) = (kernel.process_id(), kernel.process().session);
        let is_in_session = |kernel: &mut Kernel, pid| kernel.process_of(pid).session == session;
        let exists = group == pid
            || kernel.has_zombie_in_group(group)
            || kernel.processes_in_group(group).into_iter().any(|member| is_in_session(kernel, member));
        if pid != own && kernel.process_of(pid).parent != own {
            return Err(Errno::SRCH);
        } else if !exists || !is_in_session(kernel, pid) {
            return Err(Errno::PERM);
        }
        kernel.process_of(pid).group = group;
        Ok(())
    })
}

/// A program that a scenario starts leads its group, and may call this all the same.
pub(super) fn setsid() -> Result<Pid> {
    kernel(|kernel| {
        let (pid, process) = (kernel.process_id(), kernel.process());
        if process.group == pid && process.parent != FIRST_PROCESS {
            return Err(Errno::PERM);
        }
        (process.group, process.session) = (pid, pid);
        Ok(pid)
    })
}

pub(super) fn umask(mask: u32) -> u32 {
    kernel(|kernel| std::mem::replace(&mut kernel.resources().umask, mask & 0o777))
}

pub(super) fn prlimit(pid: Pid, resource: u32, new: Ptr<[u64; 2]>, old: Ptr<[u64; 2]>) -> Result<()> {
    let before = kernel(|kernel| {
        let pid = named(kernel, pid)?;
        let limit = kernel.resources_of(pid).limits.get_mut(resource as usize).ok_or(Errno::INVAL)?;
        match new.read_if_given().unwrap_or(*limit) {
            [soft, hard] if soft > hard => Err(Errno::INVAL),
            [_, hard] if hard > limit[1] => Err(Errno::PERM),
            new => Ok(std::mem::replace(limit, new)),
        }
    })?;
    old.write_if_given(before);
    Ok(())
}

pub(super) fn prctl(option: c_int, argument: Ptr<u8>) -> Result<usize> {
    match option {
        PR_SET_NAME => {
            argument.text().map(|name| kernel(|kernel| kernel.name_thread(kernel.threads.current(), name))).map(|()| 0)
        }
        PR_GET_NAME => argument.cast().write(kernel(|kernel| kernel.thread_name(kernel.threads.current()))).map(|()| 0),
        PR_SET_PDEATHSIG if argument.address() <= signal::MOST as usize => {
            Ok(kernel(|kernel| (kernel.process().kinship.death_signal = argument.address() as c_int, 0).1))
        }
        PR_GET_PDEATHSIG => argument.cast().write(kernel(|kernel| kernel.process().kinship.death_signal)).map(|()| 0),
        PR_SET_CHILD_SUBREAPER => Ok(kernel(|it| (it.process().kinship.takes_orphans = !argument.is_null(), 0).1)),
        PR_GET_CHILD_SUBREAPER => {
            argument.cast().write(c_int::from(kernel(|kernel| kernel.process().kinship.takes_orphans))).map(|()| 0)
        }
        PR_SET_DUMPABLE | PR_GET_DUMPABLE | PR_SET_KEEPCAPS | PR_SET_NO_NEW_PRIVS | PR_SET_TIMERSLACK
        | PR_SET_THP_DISABLE | PR_GET_THP_DISABLE | PR_SET_PTRACER => Ok(0),
        _ => Err(Errno::INVAL),
    }
}

pub(super) fn arch_prctl(caller: &mut dyn Caller, option: c_int, argument: Ptr<usize>) -> Result<()> {
    const ARCH_SET_FS: c_int = 0x1002;
    const ARCH_GET_FS: c_int = 0x1003;
    match option {
        ARCH_SET_FS => {
            *caller.thread_pointer() = argument.address();
            Ok(())
        }
        ARCH_GET_FS => argument.write(*caller.thread_pointer()),
        _ => Err(Errno::INVAL),
    }
}
