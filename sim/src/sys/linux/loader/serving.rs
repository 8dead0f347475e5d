//! What is special about a process that is a server: it is never switched away, and beside a plain test its work
//! takes time.

use libc::*;

use super::guest::Guest;
use crate::kernel::fd::Nature;
use crate::kernel::{Call, Chore, HoldId, Kernel, Object};
use crate::model::EventKind;
use crate::sys::linux::base::mode::{kernel, peek};
use crate::sys::linux::host::threads;

impl Guest {
    /// If this is a server's thread, lets the time pass that a chore of this name takes.
    pub fn do_chore(&self, chore: Chore, name: &str) {
        if let Some(fault) = self.is_a_server.then(|| kernel(|kernel| kernel.begin_chore(chore, name))).flatten() {
            threads::suspend();
            fault.map(|step| kernel(|it| it.run.say(it.current_node(), EventKind::Heal, Some(step), "goes on")));
        }
    }

    /// Waits while a hold that has taken one of its gates lasts.
    pub fn await_release(&self, hold: HoldId) {
        while kernel(|kernel| {
            let waits = kernel.threads.holds.is_holding(hold);
            waits.then(|| kernel.sched().wait(Object::Hold(hold), Call::Hold, None)).is_some()
        }) {
            threads::suspend();
        }
    }

    /// A server's thread is about to make this call.
    #[expect(non_upper_case_globals)]
    pub(super) fn serve(&self, number: c_long, [first, ..]: [usize; 6]) {
        let is_socket = |kernel: &Kernel| {
            kernel.file_of(first as c_int).and_then(|it| kernel.file_table.nature(it)) == Ok(Nature::Socket)
        };
        match number {
            SYS_sendto | SYS_sendmsg | SYS_write | SYS_writev if peek(is_socket) => {
                let named = self.gates.and_then(|gates| (gates.name_reply)());
                self.do_chore(Chore::Reply, named.as_deref().unwrap_or("a reply"));
            }
            SYS_clone if first as c_int & CLONE_THREAD == 0 => self.do_chore(Chore::Fork, "a fork"),
            _ => {}
        }
    }
}
