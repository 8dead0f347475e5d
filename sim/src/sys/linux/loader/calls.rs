//! Answering a program's system calls. They go to the same [table](crate::sys::linux::syscall::table) as a node's.

use libc::{CLONE_THREAD, SYS_rt_sigreturn, c_int, c_long};
use rerace_hooks::__program::CALL as HOOK;

use super::guest::Guest;
use super::life::Ending;
use super::{harness, hooks};
use crate::kernel::{Errno, Result};
use crate::sys::Unpreempted;
use crate::sys::linux::base::arch::guest::{CALLBACKS, CALLED_BACK};
use crate::sys::linux::base::mode::{as_program, kernel, privately};
use crate::sys::linux::syscall::space::Space;
use crate::sys::linux::syscall::{self, Caller, Clone, Strings, table};

/// Leaves the result in the thread's registers.
///
/// # Safety
/// The arguments must suit the call.
pub(super) unsafe fn answer(guest: &mut Guest, number: c_long, mut arguments: [usize; 6]) {
    if !harness::is_invariant(number, arguments) {
        guest.varies();
    }
    if guest.is_a_server {
        guest.serve(number, arguments);
    }
    guest.gates.inspect(|gates| (gates.before_call)(guest, number, &mut arguments));
    // Switches among the loader's calls would show nothing, and would crowd out those in the program's own code.
    let from = guest.registers.position().address;
    let _whole = guest.program(|program| program.image.loader.contains(&from)).then(Unpreempted::begin);
    // SAFETY: by the caller's promise.
    let result = unsafe {
        match number {
            HOOK => hooks::call(arguments),
            CALLED_BACK.. if number - CALLED_BACK < CALLBACKS.len() as c_long => {
                Ok(guest.answer_callback((number - CALLED_BACK) as usize, arguments))
            }
            _ => as_program(|| syscall::call(guest, number, table::row_of(number), arguments)),
        }
    };
    guest.gates.zip(result.ok()).inspect(|(gates, result)| (gates.after_call)(number, arguments, *result));
    harness::follow(guest, number, result);
    let interruption = result.err().filter(|&errno| errno == Errno::INTR || errno == Errno::RESTART);
    // A handler's return gives back whatever result it interrupted.
    guest.interrupted = interruption.filter(|_| number != SYS_rt_sigreturn).map(|errno| (number, errno));
    guest.registers.set_result(syscall::as_raw(interruption.map_or(result, |_| Err(Errno::INTR))) as usize);
}

impl Caller for Guest {
    fn is_a_program(&self) -> bool {
        true
    }

    fn is_a_test(&self) -> bool {
        self.program(|program| program.harness.is_some())
    }

    fn with_space(&mut self, act: &mut dyn FnMut(&mut Space) -> Result<usize>) -> Result<usize> {
        self.program(|program| act(&mut program.image.space.borrow_mut()))
    }

    fn has_mapped_code(&mut self, path: &[u8], image: usize) {
        self.program(|program| program.image.probe_library(path, image));
    }

    fn stack_pointer(&self) -> usize {
        self.registers.position().stack
    }

    fn thread_pointer(&mut self) -> &mut usize {
        &mut self.registers.thread_pointer
    }

    fn return_from_handler(&mut self) -> Result<usize> {
        // SAFETY: only the end of a handler makes this call.
        let mask = unsafe { self.registers.end_handler() };
        kernel(|kernel| kernel.set_signal_mask(mask));
        Ok(self.registers.result())
    }

    fn clone(&mut self, arguments: Clone) -> Result<usize> {
        privately(
            || if arguments.flags & CLONE_THREAD == 0 { self.fork(arguments) } else { self.clone_thread(arguments) },
        )
    }

    fn execute(&mut self, path: &[u8], arguments: Strings, environment: Strings) -> Result<usize> {
        privately(|| self.replace(path, arguments, environment))
    }

    fn exit(&mut self, status: c_int, is_whole: bool) -> ! {
        privately(|| if is_whole { self.end(Ending::Status(status as u8)) } else { self.end_thread(status as u8) })
    }
}
