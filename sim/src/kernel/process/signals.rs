//! Signals. None of them reaches Linux.
//!
//! A signal is *posted* to a thread, or to a process, and waits there until a thread that does not block it takes it. One
//! such thread is [marked](crate::kernel::sched::Scheduler::mark_signalled), which ends its wait, and it takes the signal
//! before its code next runs. For a program that is the oldest, as on Linux. A node has no first thread, so there it is
//! the sender. Only a program can be stopped.

use super::{Fate, Pid, Task};
use crate::kernel::fd::Source;
use crate::kernel::{Call, Errno, FileId, Kernel, Object, Result, ThreadId};

/// Linux's numbers.
pub(crate) mod signal {
    pub const KILL: i32 = 9;
    pub const PIPE: i32 = 13;
    pub const ALRM: i32 = 14;
    pub const CHLD: i32 = 17;
    pub const CONT: i32 = 18;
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
    pub(super) const IGNORE: Action = Action { handler: 1, flags: 0, returns_to: 0, mask: 0 };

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
    let first = wanted.min_by_key(|&at| {
        let number = list[at].number;
        (number != signal::KILL, FAULTS & bit(number) == 0, number)
    })?;
    Some(list.remove(first))
}

impl Kernel {
    pub(super) fn action_of(&mut self, pid: Pid, signal: i32) -> Action {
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
            self.review_readers(pid);
        }
        Ok(before)
    }

    fn accepted_by(&self, thread: ThreadId) -> u64 {
        self.processes.tasks.get(&thread).map_or(u64::MAX, |task| task.signals.accepted())
    }

    /// Posts a signal to a process that exists, or to one of its threads.
    pub fn post(&mut self, pid: Pid, to: Option<ThreadId>, posted: Posted) {
        self.heed_job_control(pid, posted.number);
        // Any thread acts on these for all, and the one that is named may be in no state to.
        let to = to.filter(|_| UNBLOCKABLE & bit(posted.number) == 0 || self.is_node(pid));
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
        takers.retain(|&thread| self.accepted_by(thread) & bit(posted.number) != 0);
        // No thread of a program may run on after these.
        let most = if UNBLOCKABLE & bit(posted.number) == 0 || self.is_node(pid) { 1 } else { usize::MAX };
        takers.into_iter().take(most).for_each(|taker| self.sched().mark_signalled(taker, true));
        self.review_readers(pid);
    }

    /// What a signal does to a stop as soon as it is sent, whatever its action.
    fn heed_job_control(&mut self, pid: Pid, number: i32) {
        let cancelled = match number {
            signal::CONT => STOPPING,
            _ if STOPPING & bit(number) != 0 => bit(signal::CONT),
            signal::KILL => 0,
            _ => return,
        };
        let process = self.process_of(pid);
        process.pending.retain(|posted| cancelled & bit(posted.number) == 0);
        if matches!(number, signal::CONT | signal::KILL) && std::mem::take(&mut process.is_stopped) {
            self.sched().wake(Object::Process(pid), usize::MAX);
            if number == signal::CONT {
                self.tell_of_pause(pid, Fate::Continued);
            }
        }
    }

    /// The current thread, which is a program's, has taken a signal that stops it.
    pub fn stop_process(&mut self, number: i32) {
        let pid = self.process_id();
        self.process().is_stopped = true;
        self.threads_of(pid).into_iter().for_each(|thread| self.sched().mark_signalled(thread, true));
        self.tell_of_pause(pid, Fate::Stopped(number));
    }

    /// Blocks the current thread, and gives true, while its process is stopped.
    pub fn await_continuation(&mut self) -> bool {
        let (pid, is_stopped) = (self.process_id(), self.process().is_stopped);
        if is_stopped {
            self.sched().wait(Object::Process(pid), Call::Stop, None);
        }
        is_stopped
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
        let must_act = has_any || self.process().is_stopped;
        self.sched().mark_signalled(thread, must_act);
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
        self.review_readers(self.process_id());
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
        self.review_readers(reader.0);
        Ok(file)
    }

    /// A `signalfd` is ready while any thread of its process could read from it.
    fn review_readers(&mut self, pid: Pid) {
        let own = self.processes.readers.iter().filter(|(_, (reader, _))| *reader == pid);
        for (file, set) in Vec::from_iter(own.map(|(&file, &(_, set))| (file, set))) {
            let (shared, threads) = (set_of(&self.process_of(pid).pending), self.threads_of(pid));
            let tasks = threads.iter().filter_map(|thread| self.processes.tasks.get(thread));
            let pending = tasks.fold(shared, |pending, task| pending | set_of(&task.signals.pending));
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
