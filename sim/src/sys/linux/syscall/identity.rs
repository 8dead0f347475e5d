//! What a program asks about its machine: entropy, names and processors.

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

use super::{as_libc, memory, pass, refuse};
use crate::kernel::{Errno, Result};
use crate::sys::kernel;
use crate::sys::linux::base::mode::privately;
use crate::sys::linux::host::signals;
use crate::sys::linux::libc::entries::real;

/// The signals that ask a process to end.
pub(crate) const END_REQUESTS: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

pub(in crate::sys) const PROCESSORS: u8 = 4;

pub(in crate::sys) unsafe extern "C" fn getrandom(buffer: usize, length: usize) -> usize {
    // SAFETY: this is the call's buffer.
    let buffer = unsafe { memory::slice_mut(buffer, length) };
    kernel(|kernel| kernel.fill_random(buffer));
    buffer.len()
}

pub(in crate::sys) unsafe extern "C" fn getentropy(buffer: usize, length: usize) -> i32 {
    // SAFETY: this is the call's buffer.
    unsafe { getrandom(buffer, length) };
    0
}

pub(in crate::sys) extern "C" fn arc4random() -> u32 {
    let mut bytes = [0; 4];
    kernel(|kernel| kernel.fill_random(&mut bytes));
    u32::from_ne_bytes(bytes)
}

pub(in crate::sys) extern "C" fn arc4random_uniform(bound: u32) -> u32 {
    // Numbers below this would make the low results likelier.
    let Some(least) = bound.wrapping_neg().checked_rem(bound) else { return 0 };
    std::iter::repeat_with(|| arc4random()).find(|&number| number >= least).expect("it never ends") % bound
}

/// Copies the current node's name and a zero byte, if they fit.
fn copy_name(into: &mut [u8]) -> bool {
    kernel(|kernel| {
        let name = [kernel.run.nodes.name(kernel.current_node()).as_bytes(), &[0]].concat();
        into.get_mut(..name.len()).map(|into| into.copy_from_slice(&name)).is_some()
    })
}

pub(in crate::sys) unsafe extern "C" fn gethostname(buffer: usize, length: usize) -> isize {
    // SAFETY: this is the call's buffer.
    let fits = copy_name(unsafe { memory::slice_mut(buffer, length) });
    as_libc(if fits { 0 } else { -(libc::ENAMETOOLONG as isize) })
}

pub(super) unsafe fn uname(out: usize) -> Result<usize> {
    const FIELD: usize = 65;
    // SAFETY: `out` is the call's `utsname`, whose second field is the host's name.
    unsafe {
        pass(libc::SYS_uname, [out, 0, 0, 0, 0, 0])?;
        let field = memory::slice_mut(out + FIELD, FIELD);
        field.fill(0);
        copy_name(field);
    }
    Ok(0)
}

pub(in crate::sys) extern "C" fn sysconf(name: i32) -> i64 {
    match name {
        libc::_SC_NPROCESSORS_ONLN | libc::_SC_NPROCESSORS_CONF => PROCESSORS.into(),
        // SAFETY: `sysconf` takes any name.
        _ => privately(|| unsafe { libc::sysconf(name) }),
    }
}

pub(in crate::sys) extern "C" fn get_nprocs() -> i32 {
    PROCESSORS.into()
}

/// A program may signal itself, and its handler runs at once, on the calling thread. It may also ask whether a node's
/// process id is still in use.
pub(super) fn kill(process: i32, signal: i32) -> Result<usize> {
    if signal == 0 && process > 0 {
        return if kernel(|kernel| kernel.has_process(process)) { Ok(0) } else { Err(Errno::new(libc::ESRCH)) };
    } else if process != kernel(|kernel| kernel.process_id()) {
        refuse("signalling another process");
    }
    if raise(signal) == 0 { Ok(0) } else { Err(Errno::INVAL) }
}

/// Requests to end are blocked in a seed's process, so that one from outside cannot change the run. The program's own
/// are let through.
pub(in crate::sys) extern "C" fn raise(signal: i32) -> i32 {
    let request = Signal::try_from(signal).ok().filter(|it| END_REQUESTS.contains(it)).map(SigSet::from);
    let before = request.and_then(|request| request.thread_swap_mask(SigmaskHow::SIG_UNBLOCK).ok());
    privately(|| signals::keep_trapping_during(signal));
    // SAFETY: this is the real function of the same name, and the signal goes to this process alone.
    let result = unsafe { real::raise.get::<unsafe extern "C" fn(i32) -> i32>()(signal) };
    before.map(|before| before.thread_set_mask());
    result
}
