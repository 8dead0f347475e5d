//! Signals. None of them reaches Linux.
//!
//! A signal is *posted* to a thread, or to a process, and waits there until a thread that does not block it takes it. One
//! such thread is [marked](crate::kernel::sched::Scheduler::mark_signalled), which ends its wait, and it takes the signal
//! before its code next runs. For a program that is the oldest, as on Linux. A node has no first thread, so there it is
//! the sender. Stopping and continuing are left to the scenario's pauses.

use super::{Pid, Task};
use crate::kernel::fd::Source;
use crate::kernel::{Errno, FileId, Kernel, Result, ThreadId};

/// Linux's numbers.
pub(crate) mod signal {
    pub const KILL: i32 = 9;
    pub const PIPE: i32 = 13;
    pub const ALRM: i32 = 14;
    pub const XFSZ: i32 = 25;
    pub const MOST: i32 = 64;

    pub const fn bit(signal: i32) -> u64 {
        1 << (signal - 1)
    }
}
use signal::bit;

/// `SIGKILL` and `SIGSTOP`.
const UNBLOCKABLE: u64 = bit(signal::KILL) | bit(19);
/// `SIGCHLD`, `SIGCONT`, `SIGURG` and `SIGWINCH`.
const IGNORED: u64 = bit(17) | bit(18) | bit(23) | bit(28);
/// `SIGSTOP`, `SIGTSTP`, `SIGTTIN` and `SIGTTOU`.
const STOPPING: u64 = bit(19) | bit(20) | bit(21) | bit(22);
/// `SIGILL`, `SIGTRAP`, `SIGBUS`, `SIGFPE`, `SIGSEGV` and `SIGSYS`, which are taken before any other.
const FAULTS: u64 = bit(4) | bit(5) | bit(7) | bit(8) | bit(11) | bit(31);
/// From here on, each that is sent is delivered.
const FIRST_QUEUED: i32 = 32;

const SA_NODEFER: u64 = 0x4000_0000;
const SA_RESETHAND: u64 = 0x8000_0000;

/// As `rt_sigaction` has it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Action {
    pub handler: usize,
    pub flags: u64,
    pub returns_to: usize,
    pub mask: u64,
}

impl Action {
    const IGNORE: Action = Action { handler: 1, flags: 0, returns_to: 0, mask: 0 };

    pub(super) fn is_ignore(&self) -> bool {
        self.handler == Action::IGNORE.handler
    }

    pub fn has_handler(&self) -> bool {
        self.handler > Action::IGNORE.handler
    }

    fn ignores(&self, signal: i32) -> bool {
        self.is_ignore() || (!self.has_handler() && IGNORED & bit(signal) != 0)
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Posted {
    pub number: i32,
    pub code: i32,
    /// The sender's process id and user, a timer's id and overruns, or the two halves of a fault's address.
    pub source: [u32; 2],
    pub value: u64,
    /// The timer that raised it, which is set again when it is taken.
    pub timer: Option<i32>,
}

impl Posted {
    pub fn by_kernel(number: i32) -> Posted {
        Posted { number, code: 0x80, ..Posted::default() }
    }

    /// As a `siginfo_t`.
    pub fn info(self) -> [u32; 32] {
        let mut info = [0; 32];
        let Posted { number, code, source: [first, second], value, .. } = self;
        info[..8].copy_from_slice(&[
            number as u32,
            0,
            code as u32,
            0,
            first,
            second,
            value as u32,
            (value >> 32) as u32,
        ]);
        info
    }

    /// As a `signalfd_siginfo`.
    fn record(self) -> Vec<u8> {
        let mut words = [0; 32];
        let [first, second] = if self.timer.is_some() { [6, 8] } else { [3, 4] };
        (words[0], words[2], words[first], words[second]) =
            (self.number as u32, self.code as u32, self.source[0], self.source[1]);
        // A positive code is Linux's own, and then the value is a child's status.
        let value = [self.value as u32, self.value as u32, (self.value >> 32) as u32];
        if self.code > 0 {
            words[10] = value[0]
        } else {
            words[11..14].copy_from_slice(&value)
        }
        words.map(u32::to_ne_bytes).concat()
    }
}

/// What a thread must do about a signal that it has taken.
pub(crate) enum Delivery {
    /// Its mask has been changed for the handler. The one to restore afterwards is last.
    Handler(Posted, Action, u64),
    Fatal(Posted),
    Stop(Posted),
}

#[derive(Default)]
pub(super) struct OfThread {
    mask: u64,
    /// The mask to restore, after a call that had one of its own and was interrupted.
    usual_mask: Option<u64>,
    /// Those that it waits for in `sigtimedwait`.
    awaited: u64,
    pending: Vec<Posted>,
}

impl OfThread {
    pub fn inherited(&self) -> OfThread {
        OfThread { mask: self.mask, ..OfThread::default() }
    }

    fn accepted(&self) -> u64 {
        !self.mask | self.awaited
    }
}

fn set_of(list: &[Posted]) -> u64 {
    list.iter().fold(0, |set, posted| set | bit(posted.number))
}

fn take_from(list: &mut Vec<Posted>, among: u64) -> Option<Posted> {
    let wanted = (0..list.len()).filter(|&at| among & bit(list[at].number) != 0);
    let first = wanted.min_by_key(|&at| (FAULTS & bit(list[at].number) == 0, list[at].number))?;
    Some(list.remove(first))
}

impl Kernel {
    fn action_of(&mut self, pid: Pid, signal: i32) -> Action {
        // Rust's runtime has done this before any node starts.
        let first = if signal == signal::PIPE && self.is_node(pid) { Action::IGNORE } else { Action::default() };
        self.resources_of(pid).actions.get(&signal).copied().unwrap_or(first)
    }

    /// The current process's. It gives the one that there was.
    pub fn set_action(&mut self, signal: i32, new: Option<Action>) -> Result<Action> {
        if !(1..=signal::MOST).contains(&signal) || (new.is_some() && UNBLOCKABLE & bit(signal) != 0) {
            return Err(Errno::INVAL);
        }
        let pid = self.process_id();
        let before = self.action_of(pid, signal);
        self.resources().actions.extend(new.map(|new| (signal, Action { mask: new.mask & !UNBLOCKABLE, ..new })));
        if new.is_some_and(|new| new.ignores(signal)) {
            self.process().pending.retain(|posted| posted.number != signal);
            for thread in self.threads_of(pid) {
                self.processes.tasks.entry(thread).and_modify(|it| it.signals.pending.retain(|it| it.number != signal));
            }
            self.review_readers();
        }
        Ok(before)
    }

    fn accepted_by(&self, thread: ThreadId) -> u64 {
        self.processes.tasks.get(&thread).map_or(u64::MAX, |task| task.signals.accepted())
    }

    /// Posts a signal to a process that exists, or to one of its threads.
    pub fn post(&mut self, pid: Pid, to: Option<ThreadId>, posted: Posted) {
        let mut takers = to.map_or_else(|| self.threads_of(pid), |thread| vec![thread]);
        if self.is_node(pid) {
            takers.sort_by_key(|&thread| thread != self.threads.current());
        }
        let is_blocked = |&thread: &ThreadId| {
            self.processes.tasks.get(&thread).is_some_and(|it| it.signals.mask & bit(posted.number) != 0)
        };
        if !takers.first().is_some_and(is_blocked) && self.action_of(pid, posted.number).ignores(posted.number) {
            return;
        }
        let list = match to {
            Some(thread) => &mut self.task_of(thread).signals.pending,
            None => &mut self.process_of(pid).pending,
        };
        if posted.number >= FIRST_QUEUED || set_of(list) & bit(posted.number) == 0 {
            list.push(posted);
        }
        if let Some(taker) = takers.into_iter().find(|&thread| self.accepted_by(thread) & bit(posted.number) != 0) {
            self.sched().mark_signalled(taker, true);
        }
        self.review_readers();
    }

    /// Posts a signal to the current thread.
    pub fn post_to_self(&mut self, posted: Posted) {
        self.post(self.process_id(), Some(self.threads.current()), posted);
    }

    /// Marks a thread for each of a process's pending signals, since the one that was marked may not take it.
    pub(super) fn pass_on_signals(&mut self, pid: Pid) {
        let mut left = set_of(&self.process_of(pid).pending);
        for thread in if left == 0 { Vec::new() } else { self.threads_of(pid) } {
            if left & self.accepted_by(thread) != 0 {
                left &= !self.accepted_by(thread);
                self.sched().mark_signalled(thread, true);
            }
        }
    }

    /// Those that are pending for the current thread.
    pub fn pending_signals(&mut self) -> u64 {
        set_of(&self.task().signals.pending) | set_of(&self.process().pending)
    }

    /// Marks or unmarks the current thread, after a change in what is pending or in what it accepts.
    fn review(&mut self) {
        let (thread, has_any) = (self.threads.current(), self.pending_signals() & self.task().signals.accepted() != 0);
        self.sched().mark_signalled(thread, has_any);
    }

    /// The current thread's.
    pub fn signal_mask(&mut self) -> u64 {
        self.task().signals.mask
    }

    /// Gives the mask that there was.
    pub fn set_signal_mask(&mut self, mask: u64) -> u64 {
        let before = std::mem::replace(&mut self.task().signals.mask, mask & !UNBLOCKABLE);
        if self.threads.is_signalled() && mask & !before != 0 {
            self.pass_on_signals(self.process_id());
        }
        self.review();
        before
    }

    /// A call that had a mask of its own has been interrupted. This one returns once the handlers have been set up.
    pub fn restore_mask_later(&mut self, usual: u64) {
        self.task().signals.usual_mask = Some(usual);
    }

    /// Has these signals wake the current thread even though it blocks them.
    pub fn await_signals(&mut self, set: u64) {
        self.task().signals.awaited = set & !UNBLOCKABLE;
        self.review();
    }

    /// Takes the first of these that is pending for the current thread.
    pub fn take_signal(&mut self, among: u64) -> Option<Posted> {
        let own = take_from(&mut self.task().signals.pending, among);
        let mut posted = own.or_else(|| take_from(&mut self.process().pending, among));
        posted.iter_mut().for_each(|posted| self.set_timer_again(posted));
        self.review();
        self.review_readers();
        posted
    }

    /// Takes the next signal that the current thread must act on.
    pub fn next_delivery(&mut self) -> Option<Delivery> {
        loop {
            let unblocked = !self.signal_mask();
            match self.take_signal(unblocked) {
                Some(posted) if self.action_of(self.process_id(), posted.number).ignores(posted.number) => {}
                Some(posted) => return Some(self.deliver(posted)),
                None => {
                    let usual = self.task().signals.usual_mask.take()?;
                    self.set_signal_mask(usual);
                }
            }
        }
    }

    /// The current thread's own instruction has faulted, so it cannot go on without a handler.
    pub fn deliver_fault(&mut self, posted: Posted) -> Delivery {
        let is_handled = self.action_of(self.process_id(), posted.number).has_handler();
        if is_handled && self.signal_mask() & bit(posted.number) == 0 {
            self.deliver(posted)
        } else {
            Delivery::Fatal(posted)
        }
    }

    fn deliver(&mut self, posted @ Posted { number, .. }: Posted) -> Delivery {
        let action = self.action_of(self.process_id(), number);
        if !action.has_handler() {
            return if STOPPING & bit(number) != 0 { Delivery::Stop(posted) } else { Delivery::Fatal(posted) };
        } else if action.flags & SA_RESETHAND != 0 {
            self.resources().actions.insert(number, Action { handler: 0, ..action });
        }
        let during = self.signal_mask() | action.mask | if action.flags & SA_NODEFER == 0 { bit(number) } else { 0 };
        let before = self.set_signal_mask(during);
        let Task { signals, .. } = self.task();
        Delivery::Handler(posted, action, signals.usual_mask.take().unwrap_or(before))
    }

    /// `signalfd`. It changes the signals that `known` reads, or else opens a file.
    pub fn read_signals_from(&mut self, known: Option<FileId>, set: u64, nonblocking: bool) -> Result<FileId> {
        let file = match known {
            Some(file) if !self.processes.readers.contains_key(&file) => return Err(Errno::INVAL),
            Some(file) => file,
            None => self.files().open_source(Source::Signals, nonblocking),
        };
        let reader = (self.process_id(), set & !UNBLOCKABLE);
        self.processes.readers.insert(file, reader);
        self.review_readers();
        Ok(file)
    }

    /// A `signalfd` is ready while any thread of its process could read from it.
    fn review_readers(&mut self) {
        for (file, (pid, set)) in self.processes.readers.clone() {
            let tasks = self.processes.tasks.iter().filter(|(thread, _)| self.process_id_of(**thread) == pid);
            let shared = self.processes.all.get(&pid).map_or(0, |process| set_of(&process.pending));
            let pending = tasks.fold(shared, |pending, (_, task)| pending | set_of(&task.signals.pending));
            self.files().set_ready(file, pending & set != 0);
        }
    }

    pub(in crate::kernel) fn read_signals(&mut self, file: FileId, into: &mut [u8]) -> Result<usize> {
        const RECORD: usize = 128;
        let (set, mut used) = (self.processes.readers[&file].1, 0);
        for place in into.chunks_exact_mut(RECORD) {
            let Some(posted) = self.take_signal(set) else { break };
            place.copy_from_slice(&posted.record());
            used += RECORD;
        }
        match used {
            0 if into.len() < RECORD => Err(Errno::INVAL),
            0 => Err(Errno::AGAIN),
            used => Ok(used),
        }
    }
}
