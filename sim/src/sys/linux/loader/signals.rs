//! Setting a program's thread up to run the handlers of the signals that the [kernel](crate::kernel::process) gives it.

use libc::{SA_ONSTACK, SI_USER, SIGSEGV, c_int};

use super::guest::Guest;
use super::life::Ending;
use super::program::PROGRAMS;
use crate::kernel::Kernel;
use crate::kernel::process::{Delivery, FIRST_PROCESS, Posted, signal};
use crate::model::Family;
use crate::sys::linux::base::arch::guest::Delivery as Frame;
use crate::sys::linux::base::mode::{as_program, kernel};
use crate::sys::linux::host::signals::spell;
use crate::sys::linux::syscall::signals::{describe_stack, repeats};
use crate::sys::{ProgramId, wait_until};

/// Sends a signal from the scenario, unless the program has ended.
pub(crate) fn send(ProgramId(pid): ProgramId, number: i32) {
    if PROGRAMS.peek(|all| all.contains_key(&pid)) {
        kernel(|kernel| {
            let process = kernel.process_of(pid);
            process.sent |= signal::bit(number);
            let (node, text) = (process.node, format!("{} is sent {}", process.image.name, spell(number)));
            let source = [FIRST_PROCESS as u32, process.identity.users[0]];
            kernel.run.inject(node, Family::Signal, &text);
            kernel.post(pid, None, Posted { number, code: SI_USER, source, ..Posted::default() });
        });
    }
}

impl Guest {
    /// Sets the thread up to run a handler for each signal that it can take, or ends the program.
    pub(super) fn take_signals(&mut self) {
        loop {
            as_program(|| wait_until(|kernel| (!kernel.await_continuation()).then_some(())));
            let Some(delivery) = kernel(Kernel::next_delivery) else { break };
            self.deliver(delivery);
        }
        // No handler has run, so the program must not learn of it.
        if let Some((number, _)) = self.interrupted.take() {
            self.registers.repeat(number);
        }
    }

    /// The program's own instruction has faulted, so it cannot go on without a handler.
    pub(super) fn take_fault(&mut self, number: i32, code: i32, address: usize) {
        let posted = Posted { number, code, source: [address as u32, (address >> 32) as u32], ..Posted::default() };
        let delivery = kernel(|kernel| kernel.deliver_fault(posted));
        // A fault just below the stack pointer is an overflow, which leaves no room for a handler.
        let is_overflow = number == SIGSEGV && address.abs_diff(self.registers.position().stack) < 1 << 16;
        self.deliver(match delivery {
            Delivery::Handler(_, action, _) if is_overflow && self.other_stack(action.flags).is_none() => {
                Delivery::Fatal(posted)
            }
            delivery => delivery,
        });
    }

    fn alternate_stack(&self) -> [usize; 3] {
        describe_stack(kernel(|kernel| kernel.alternate_stack()), self.registers.position().stack)
    }

    /// The top of the stack for a handler with these flags, if that is not the one in use.
    fn other_stack(&self, flags: u64) -> Option<usize> {
        let [start, state, size] = self.alternate_stack();
        (flags as c_int & SA_ONSTACK != 0 && state == 0).then_some(start + size)
    }

    fn deliver(&mut self, delivery: Delivery) {
        let (posted, action, mask) = match delivery {
            Delivery::Handler(posted, action, mask) => (posted, action, mask),
            Delivery::Stop(posted) => return kernel(|kernel| kernel.stop_process(posted.number)),
            Delivery::Fatal(Posted { number, code, .. }) => {
                let is_sent = code <= SI_USER && kernel(|kernel| kernel.process().sent) & signal::bit(number) != 0;
                self.end(Ending::Signal { number, is_sent })
            }
        };
        if let Some((call, _)) = self.interrupted.take().filter(|&(_, errno)| repeats(errno, Some(action))) {
            self.registers.repeat(call);
        }
        let (alternate_stack, top) = (self.alternate_stack(), self.other_stack(action.flags));
        let (handler, returns_to, signal, info) = (action.handler, action.returns_to, posted.number, posted.info());
        // SAFETY: the program vouches for the room on its stacks.
        unsafe {
            self.registers.begin_handler(&Frame { handler, returns_to, signal, info, mask, alternate_stack, top })
        };
    }
}
