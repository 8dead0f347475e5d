//! `posix_spawn`, by which `Command` starts a child from a node.
//!
//! A node shares its memory with the simulator, so it cannot be forked. Its thread makes the child's first calls itself.

use libc::*;

use crate::kernel::process::Action;
use crate::kernel::{Errno, Result};
use crate::sys::linux::base::mode::kernel;
use crate::sys::linux::loader::{Spawn, spawn};
use crate::sys::linux::syscall::arguments::Ptr;
use crate::sys::linux::syscall::table::row_of;
use crate::sys::linux::syscall::{Node, Strings, refuse};

/// The start of glibc's `posix_spawnattr_t`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Attributes {
    flags: c_short,
    group: pid_t,
    defaults: [u64; 16],
    mask: [u64; 16],
}

/// The start of its `posix_spawn_file_actions_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Actions {
    room: c_int,
    count: c_int,
    list: Ptr<FileAction>,
}

/// Its `struct __spawn_action`, whose words mean what its kind says.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct FileAction {
    kind: c_int,
    words: [usize; 3],
}

/// # Safety
/// The arguments must suit the call.
unsafe fn make(number: c_long, [a, b, c]: [usize; 3]) -> Result<usize> {
    // SAFETY: by the caller's promise.
    unsafe { row_of(number)(&mut Node, [a, b, c, 0, 0, 0]) }
}

impl FileAction {
    /// # Safety
    /// glibc must have made it.
    unsafe fn perform(self) -> Result<usize> {
        let halves = |word: usize| [word as u32 as usize, word >> 32];
        let ([fd, other], [first, path, manner]) = (halves(self.words[0]), self.words);
        // SAFETY: each call is given the fields that glibc keeps for it.
        unsafe {
            match self.kind {
                0 => make(SYS_close, [fd, 0, 0]).or(Ok(0)),
                1 if fd == other => make(SYS_fcntl, [fd, F_SETFD as usize, 0]),
                1 => make(SYS_dup2, [fd, other, 0]),
                2 => match make(SYS_open, [path, halves(manner)[0], halves(manner)[1]])? {
                    opened if opened == fd => Ok(0),
                    opened => make(SYS_dup2, [opened, fd, 0]).and(make(SYS_close, [opened, 0, 0])),
                },
                3 => make(SYS_chdir, [first, 0, 0]),
                4 => make(SYS_fchdir, [fd, 0, 0]),
                5 => make(SYS_close_range, [fd, u32::MAX as usize, 0]),
                _ => Err(Errno::NOTTY),
            }
        }
    }
}

pub(super) unsafe extern "C" fn posix_spawn<const SEARCHES: bool>(
    out: Ptr<pid_t>,
    program: Ptr<u8>,
    actions: Ptr<Actions>,
    attributes: Ptr<Attributes>,
    arguments: Strings,
    environment: Strings,
) -> c_int {
    const KNOWN: c_int =
        POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID as c_int;
    let Attributes { flags, group, defaults, mask } = attributes.read_if_given().unwrap_or_default();
    let has = |flag: c_int| c_int::from(flags) & flag != 0;
    if has(!(KNOWN | POSIX_SPAWN_USEVFORK as c_int)) {
        refuse(format_args!("posix_spawn with the flags {flags:#x}"));
    }
    // SAFETY: the program vouches for what it has had glibc prepare.
    let prepare = || unsafe {
        for signal in (1..=64).filter(|signal| has(POSIX_SPAWN_SETSIGDEF) && defaults[0] >> (signal - 1) & 1 != 0) {
            let _is_fixed = kernel(|kernel| kernel.set_action(signal, Some(Action::default())));
        }
        has(POSIX_SPAWN_SETSID as c_int).then(|| make(SYS_setsid, [0; 3])).transpose()?;
        has(POSIX_SPAWN_SETPGROUP).then(|| make(SYS_setpgid, [0, group as usize, 0])).transpose()?;
        let list = actions.read_if_given().map_or(Ok(&[][..]), |it| it.list.slice(it.count as usize))?;
        list.iter().try_for_each(|action| action.perform().map(drop))
    };
    let mask = has(POSIX_SPAWN_SETSIGMASK).then_some(mask[0]);
    let wanted = |program| Spawn { program, searches: SEARCHES, arguments, environment, mask };
    let pid = program.text().and_then(|program| spawn(wanted(program), prepare));
    pid.map_or_else(Errno::number, |pid| (out.write_if_given(pid), 0).1)
}

pub(super) extern "C" fn fork() -> pid_t {
    refuse(
        "fork in a node that is no program (Command forks for pre_exec, for another user, and for a bare name with a \
         changed PATH; give the whole path, or run the node with Node::exec and rerace::command)",
    )
}
