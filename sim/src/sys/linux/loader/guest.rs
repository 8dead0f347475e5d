//! One thread of a program: running its code, and answering whatever stops it.

use std::cell::Cell;
use std::ffi::c_void;

use super::annex::Annex;
use super::calls;
use super::probe::Gates;
use super::program::{self, Program};
use crate::kernel::fd::NODES_TABLE;
use crate::kernel::process::Pid;
use crate::kernel::{Errno, ThreadId};
use crate::sys::linux::base::arch::guest::{RETURNED, Registers, Stop};
use crate::sys::linux::base::mode::{self, Mode, as_program, peek};
use crate::sys::linux::host::signals;
use crate::sys::linux::host::unwind::STOPPED;
use crate::sys::linux::instrument::watch;
use crate::sys::linux::syscall::{mappings, region};
use crate::sys::{Spin, local, spin};

/// It lies on its thread's stack, and owns nothing, since a crash does not unwind that.
pub(crate) struct Guest {
    pub(super) pid: Pid,
    pub(super) thread: ThreadId,
    pub(super) registers: Registers,
    pub(super) annex: Option<Annex>,
    pub(super) is_a_server: bool,
    pub(super) gates: Option<&'static Gates>,
    /// The system call that a signal has just interrupted, and the error that says whether it may be made again.
    pub(super) interrupted: Option<(i64, Errno)>,
}

thread_local! {
    /// That of a program's thread, once it has begun. The kernel cannot tell, when a stuck thread is only visited.
    static PROCESS: Cell<Option<Pid>> = const { Cell::new(None) };
}

/// Makes the current thread's memory resident.
pub(in crate::sys) fn bring_in_memory() {
    match PROCESS.get() {
        Some(pid) => program::with(pid, |program| program.image.space.borrow().bring_in()),
        None => region::leave_regions(),
    }
}

/// Runs the scenario's own code on a program's thread. It may wake a runtime, whose descriptors are the nodes'.
pub(super) fn as_scenario(code: impl FnOnce()) {
    let table = mode::kernel(|kernel| kernel.swap_table(NODES_TABLE));
    as_program(code);
    mode::kernel(|kernel| kernel.swap_table(table));
}

/// The start of each thread of the program that has this process id.
pub(super) unsafe extern "C-unwind" fn begin(pid: *mut c_void) -> *mut c_void {
    mode::set(Mode::Kernel);
    let (pid, thread) = (pid.addr() as Pid, peek(|kernel| kernel.threads.current()));
    let (is_first, is_a_server) = peek(|kernel| (kernel.thread_id(thread) == pid, kernel.serves(thread)));
    let ((registers, id_word), annex, owner) = program::with(pid, |program| {
        let start = *program.starts.remove(&thread).expect("a thread begins once");
        (start, program.image.annex, program.owner.clone().filter(|_| is_first))
    });
    PROCESS.set(Some(pid));
    bring_in_memory();
    id_word.write_if_given(peek(|kernel| kernel.thread_id(thread)));
    owner.into_iter().for_each(|owner| as_scenario(|| owner.has_begun()));
    let mut guest = Guest { pid, thread, registers, annex, is_a_server, gates: None, interrupted: None };
    guest.gates = guest.find_gates();
    let _whole = (is_a_server || guest.is_the_harness()).then(local::Unpreempted::begin);
    guest.run();
    unreachable!("only a function that the simulator has called returns to it")
}

impl Guest {
    /// `f` must not switch threads.
    #[inline]
    pub(super) fn program<R>(&self, f: impl FnOnce(&mut Program) -> R) -> R {
        program::with(self.pid, f)
    }

    /// Runs until a function that the simulator has called returns, and gives its result.
    fn run(&mut self) -> usize {
        loop {
            if peek(|kernel| kernel.threads.is_signalled()) || self.interrupted.is_some() {
                self.take_signals();
            }
            if self.annex.is_none() {
                let (from, is_wanted) = (self.registers.position().address, peek(|it| it.threads.others_are_ready()));
                self.program(|program| program.image.breakpoints.borrow_mut().watch_loop(from, is_wanted));
            }
            // SAFETY: the program is loaded for as long as it has a thread.
            match unsafe { watch::run_program(&mut self.registers, self.annex.as_ref().map(|annex| &annex.0)) } {
                Stop::SystemCall => match self.registers.system_call() {
                    (RETURNED, [result, ..]) => return result,
                    // SAFETY: the program vouches for the arguments of its own call.
                    (number, arguments) => unsafe { calls::answer(self, number, arguments) },
                },
                Stop::Site { .. } => {}
                Stop::Signal { number, code, address } => self.fault(number, code, address),
            }
        }
    }

    fn fault(&mut self, number: i32, code: i32, address: usize) {
        self.varies();
        let counter = || {
            as_program(|| spin(Spin::ClockRead));
            peek(|kernel| kernel.run.clock.monotonic().as_nanos() as u64)
        };
        let is_answered = match (number, code) {
            (libc::SIGSEGV, libc::SI_KERNEL) if self.pass_breakpoint() => true,
            // SAFETY: this code is that of a general protection fault.
            (libc::SIGSEGV, libc::SI_KERNEL) => unsafe { self.registers.read_counter(counter) },
            (libc::SIGSEGV, _) => mappings::written_at(address),
            (signals::OVERRUN, _) => signals::fail_as_overrun(),
            _ => false,
        };
        if !is_answered {
            self.take_fault(number, code, address);
        }
    }

    /// Calls a function of the program's, on this thread. No other runs meanwhile, unless the function waits.
    ///
    /// # Safety
    /// The arguments must suit the function.
    pub(super) unsafe fn call_at(&mut self, function: usize, arguments: &[usize]) -> usize {
        let (before, stopped, _whole) = (self.registers.clone(), STOPPED.get(), local::Unpreempted::begin());
        // SAFETY: the thread has stopped at a call or at the start of a function, so its stack can take another.
        unsafe { self.registers.begin_call(function, arguments) };
        let result = self.run();
        self.registers = before;
        STOPPED.set(stopped);
        result
    }
}

/// The current thread's program is about to be unmapped.
pub(super) fn forget_stack() {
    STOPPED.set(None);
}

/// The current thread's process is about to end. The thread may still lose its turn as it tells the scenario.
pub(super) fn leave_process() {
    forget_stack();
    PROCESS.set(None);
    region::leave_regions();
}
