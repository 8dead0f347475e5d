//! The calls on signals, and running a node's handlers.

use std::ffi::c_void;

use libc::*;

use super::arguments::{Open, Ptr};
use super::descriptors::open_with;
use super::{Caller, clocks, refuse};
use crate::kernel::fd::Fd;
use crate::kernel::process::{Action, Delivery, FIRST_PROCESS, Pid, Posted, signal};
use crate::kernel::{Call, Errno, Kernel, Result, ThreadId, Time};
use crate::sys::linux::base::arch::guest::SIGNAL_STACK;
use crate::sys::linux::base::mode;
use crate::sys::linux::host::rewind::tripwire;
use crate::sys::linux::host::signals::{die_of, raise_for_real, spell};
use crate::sys::{kernel, wait_until};

/// Whether a call that has failed so is made again, given the first handler that has run since, if any has.
pub(in crate::sys) fn repeats(errno: Errno, first: Option<Action>) -> bool {
    match first {
        None => errno == Errno::RESTART || errno == Errno::INTR,
        Some(action) => errno == Errno::RESTART && action.flags as c_int & SA_RESTART != 0,
    }
}

fn refuse_to_stop(posted: Posted) -> ! {
    refuse(format_args!("stopping a node at {}", mode::privately(|| spell(posted.number))))
}

/// # Safety
/// The action must be one that the program has set, and the pointers what its handler takes.
unsafe fn run_handler(action: Action, number: c_int, info: *mut c_void, context: *mut c_void) {
    // SAFETY: by the caller's promise. A handler that takes fewer arguments ignores the rest.
    unsafe {
        std::mem::transmute::<usize, unsafe extern "C" fn(c_int, *mut c_void, *mut c_void)>(action.handler)(
            number, info, context,
        )
    }
}

/// Runs, on a node's thread, the handler of each signal that it can take. Gives the first.
pub(in crate::sys) fn run_handlers() -> Option<Action> {
    let mut first = None;
    while let Some(delivery) = kernel(Kernel::next_delivery) {
        let (posted, action, mask) = match delivery {
            Delivery::Handler(posted, action, mask) => (posted, action, mask),
            Delivery::Fatal(posted) => die_of(posted.number),
            Delivery::Stop(posted) => refuse_to_stop(posted),
        };
        first.get_or_insert(action);
        // Linux sets up a frame for each signal before any handler runs, so the last to be taken runs first.
        run_handlers();
        // SAFETY: all zeroes is a valid context, and the program has set the action.
        unsafe {
            let (mut info, mut context) =
                (std::mem::transmute::<[u32; 32], siginfo_t>(posted.info()), std::mem::zeroed::<ucontext_t>());
            run_handler(action, posted.number, (&raw mut info).cast(), (&raw mut context).cast());
        }
        kernel(|kernel| kernel.set_signal_mask(mask));
    }
    first
}

/// Gives a node's own fault to its handler. False if it has none.
///
/// # Safety
/// The arguments must be those that Linux has given the running handler.
pub(in crate::sys) unsafe fn handle_fault(number: c_int, info: *mut siginfo_t, context: *mut c_void) -> bool {
    let Delivery::Handler(_, action, mask) = kernel(|kernel| kernel.deliver_fault(Posted::by_kernel(number))) else {
        return false;
    };
    // SAFETY: by the caller's promise.
    unsafe { run_handler(action, number, info.cast(), context) };
    kernel(|kernel| kernel.set_signal_mask(mask));
    true
}

/// Waits until the thread is marked, which gives true, or until this time.
fn wait(until: Option<Time>) -> bool {
    wait_until(|kernel| {
        let is_over = kernel.threads.is_signalled() || until.is_some_and(|until| kernel.now() >= until);
        if !is_over {
            kernel.sched().block(Call::Sleep, until);
        }
        is_over.then(|| kernel.threads.is_signalled())
    })
}

/// Makes a call that has a mask of its own at this address, or at none.
pub(super) fn with_mask(mask: Ptr<u64>, call: impl FnOnce() -> Result<usize>) -> Result<usize> {
    let Some(mask) = mask.read_if_given() else { return call() };
    let usual = kernel(|kernel| kernel.set_signal_mask(mask));
    let result = call();
    kernel(|kernel| match result {
        Err(Errno::INTR) => kernel.restore_mask_later(usual),
        _ => drop(kernel.set_signal_mask(usual)),
    });
    result
}

pub(super) fn sigaction(number: c_int, new: Ptr<Action>, old: Ptr<Action>) -> Result<()> {
    kernel(|kernel| kernel.set_action(number, new.read_if_given())).map(|before| old.write_if_given(before))
}

pub(super) fn sigprocmask(how: c_int, new: Ptr<u64>, old: Ptr<u64>) -> Result<()> {
    kernel(|kernel| {
        let before = kernel.signal_mask();
        kernel.set_signal_mask(match (how, new.read_if_given()) {
            (_, None) => before,
            (SIG_BLOCK, Some(new)) => before | new,
            (SIG_UNBLOCK, Some(new)) => before & !new,
            (SIG_SETMASK, Some(new)) => new,
            _ => return Err(Errno::INVAL),
        });
        old.write_if_given(before);
        Ok(())
    })
}

pub(super) fn sigpending(out: Ptr<u64>) -> Result<()> {
    out.write(kernel(|kernel| kernel.pending_signals() & kernel.signal_mask()))
}

/// Without a mask it is `pause`.
pub(super) fn sigsuspend(mask: Ptr<u64>) -> Result<usize> {
    with_mask(mask, || (wait(None), Err(Errno::INTR)).1)
}

pub(super) fn sigtimedwait(set: Ptr<u64>, out: Ptr<[u32; 32]>, timeout: Ptr<timespec>) -> Result<c_int> {
    let (set, until) = (set.read()? & !signal::bit(SIGKILL), timeout.timeout()?.map(clocks::after));
    kernel(|kernel| kernel.await_signals(set));
    let otherwise = if wait(until) { Errno::INTR } else { Errno::AGAIN };
    let posted = kernel(|kernel| (kernel.await_signals(0), kernel.take_signal(set)).1).ok_or(otherwise)?;
    out.write_if_given(posted.info());
    Ok(posted.number)
}

pub(super) fn sigreturn(caller: &mut dyn Caller) -> Result<usize> {
    caller.return_from_handler()
}

/// A `stack_t`, for a thread that has this alternate stack and this stack pointer.
pub(in crate::sys) fn describe_stack((start, size): (usize, usize), pointer: usize) -> [usize; 3] {
    let flags = if size == 0 { SS_DISABLE } else { c_int::from(pointer.wrapping_sub(start) < size) * SS_ONSTACK };
    [start, flags as usize, size]
}

/// Each of std's threads would map a stack if it had none, so a node's are told of the simulator's.
pub(super) fn sigaltstack(caller: &mut dyn Caller, new: Ptr<[usize; 3]>, old: Ptr<[usize; 3]>) {
    let own = kernel(|kernel| kernel.alternate_stack());
    let before = if own.1 == 0 && !caller.is_a_program() { SIGNAL_STACK } else { own };
    if let Some([start, flags, size]) = new.read_if_given() {
        kernel(|kernel| {
            kernel.task().alternate_stack = if flags as c_int & SS_DISABLE == 0 { (start, size) } else { (0, 0) }
        });
    }
    old.write_if_given(describe_stack(before, caller.stack_pointer()));
}

pub(super) fn signalfd(fd: Fd, set: Ptr<u64>, flags: c_int) -> Result<Fd> {
    let set = set.read()?;
    if fd == -1 {
        return open_with(flags, 0, |kernel, nonblocking| kernel.read_signals_from(None, set, nonblocking));
    }
    let Open(file) = Open::of(fd)?;
    kernel(|kernel| kernel.read_signals_from(Some(file), set, false)).map(|_| fd)
}

/// What the current process sends, unless it only asks whether it could.
fn from_here(kernel: &mut Kernel, number: c_int, code: c_int, info: Ptr<[u32; 8]>) -> Result<Option<Posted>> {
    let own = Posted {
        number,
        code,
        source: [kernel.process_id() as u32, kernel.process().identity.users[0]],
        ..Posted::default()
    };
    let given = |[_, _, code, _, pid, user, low, high]: [u32; 8]| Posted {
        code: code as c_int,
        source: [pid, user],
        value: u64::from(high) << 32 | u64::from(low),
        ..own
    };
    match number {
        0 => Ok(None),
        1..=signal::MOST => Ok(Some(info.read_if_given().map_or(own, given))),
        _ => Err(Errno::INVAL),
    }
}

/// Any process can be asked about, which is how a lock file is seen to be stale. Only one on the same node can be signalled.
pub(super) fn send(pid: Pid, thread: Option<ThreadId>, number: c_int, code: c_int, info: Ptr<[u32; 8]>) -> Result<()> {
    let (posted, is_near) = kernel(|kernel| {
        if !kernel.has_process(pid) {
            return if (pid, number) == (FIRST_PROCESS, 0) || kernel.is_zombie(pid) {
                Ok((None, true))
            } else {
                Err(Errno::SRCH)
            };
        }
        let is_near = kernel.current_node() == kernel.process_of(pid).node || (thread.is_some() && kernel.is_node(pid));
        Ok((from_here(kernel, number, code, info)?, is_near))
    })?;
    match posted {
        Some(_) if !is_near => refuse("signalling a process on another node"),
        // Where glibc's calls cannot be trapped, handlers are Linux's own.
        Some(_) if !tripwire::is_laid() => raise_for_real(number),
        Some(posted) => kernel(|kernel| kernel.post(pid, thread, posted)),
        None => {}
    }
    Ok(())
}

pub(super) fn kill(pid: Pid, number: c_int) -> Result<()> {
    let targets = kernel(|kernel| match pid {
        1.. => vec![pid],
        0 => {
            let group = kernel.process().group;
            kernel.processes_in_group(group)
        }
        -1 => {
            let is_other = |&pid: &Pid| pid != kernel.process_id() && !kernel.is_node(pid);
            kernel.processes_of(kernel.current_node()).into_iter().filter(is_other).collect()
        }
        _ => kernel.processes_in_group(pid.wrapping_neg()),
    });
    let has_ended = pid < -1 && kernel(|kernel| kernel.has_zombie_in_group(pid.wrapping_neg()));
    targets.iter().map(|&pid| send(pid, None, number, SI_USER, Ptr::NULL)).reduce(Result::and).unwrap_or(if has_ended {
        Ok(())
    } else {
        Err(Errno::SRCH)
    })
}

pub(super) fn sigqueue(pid: Pid, number: c_int, info: Ptr<[u32; 8]>) -> Result<()> {
    info.read().and_then(|_| send(pid, None, number, SI_QUEUE, info))
}

/// Nodes share their threads' handles, so glibc may name one node's thread with another's process id.
pub(super) fn tgkill(pid: Pid, id: i32, number: c_int, info: Ptr<[u32; 8]>) -> Result<()> {
    let (thread, owner) = kernel(|kernel| {
        let thread = if id > 0 { kernel.thread_with_id(id) } else { Err(Errno::INVAL) }?;
        let owner = kernel.process_id_of(thread);
        if pid == 0 || pid == owner || kernel.is_node(owner) { Ok((thread, owner)) } else { Err(Errno::SRCH) }
    })?;
    send(owner, Some(thread), number, SI_TKILL, info)
}
