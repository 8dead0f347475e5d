//! A program's signals. None of them reaches Linux.
//!
//! A signal is *posted* to one thread: the one that it names, or else the first that does not block it. While there is
//! none it waits with the process. A thread with a signal that it can take is [marked](crate::kernel::Threads), which
//! ends its wait with `EINTR`, and it takes the signal before its code next runs. Stopping and continuing are left to
//! the scenario's pauses.

use std::time::Duration;

use libc::*;

use super::guest::Guest;
use super::life::{Ending, spell};
use super::process::{PROCESSES, Process};
use crate::kernel::fd::Fd;
use crate::kernel::{Call, Errno, Result, ThreadId, Time};
use crate::model::EventKind;
use crate::sys::linux::base::arch::guest::Delivery;
use crate::sys::linux::base::mode::kernel;
use crate::sys::linux::syscall::{clocks, memory};
use crate::sys::{ProgramId, wait_until};

const MOST: usize = 64;
const UNBLOCKABLE: u64 = bit(SIGKILL) | bit(SIGSTOP);
const IGNORED: u64 = bit(SIGCHLD) | bit(SIGCONT) | bit(SIGURG) | bit(SIGWINCH);
const STOPPING: u64 = bit(SIGSTOP) | bit(SIGTSTP) | bit(SIGTTIN) | bit(SIGTTOU);
/// From here on, each that is sent is delivered.
const FIRST_QUEUED: i32 = 32;

const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

/// As `rt_sigaction` has it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Action {
    handler: usize,
    flags: u64,
    returns_to: usize,
    mask: u64,
}

/// A signal that has been posted.
#[derive(Clone, Copy)]
pub(super) struct Posted {
    pub number: i32,
    pub code: i32,
    /// The sender's process id, or the address of a fault.
    pub source: usize,
}

impl Posted {
    /// The scenario counts as the parent of every program.
    const SCENARIO: usize = 1;

    pub fn by_kernel(number: i32) -> Posted {
        Posted { number, code: SI_KERNEL, source: 0 }
    }

    /// A `siginfo_t`, or a `signalfd_siginfo`, which has no padding before its source.
    fn record(self, source_at: usize) -> [u8; 128] {
        let mut record = [0; 128];
        record[..4].copy_from_slice(&self.number.to_ne_bytes());
        record[8..12].copy_from_slice(&self.code.to_ne_bytes());
        record[source_at..source_at + 8].copy_from_slice(&self.source.to_ne_bytes());
        record
    }
}

/// A `signalfd`, which is a pipe.
struct Reader {
    ends: [Fd; 2],
    mask: u64,
}

pub(super) struct Signals {
    actions: [Action; MOST],
    /// Invariant: every thread blocks each of these.
    waiting: Vec<Posted>,
    readers: Vec<Reader>,
    /// Those that the scenario has sent. A program may clean up after one, and then send it to itself.
    sent: u64,
}

impl Default for Signals {
    fn default() -> Signals {
        Signals { actions: [Action::default(); MOST], waiting: Vec::new(), readers: Vec::new(), sent: 0 }
    }
}

impl Signals {
    fn is_ignored(&self, signal: i32) -> bool {
        let handler = self.actions[signal as usize - 1].handler;
        handler == SIG_IGN || (handler == SIG_DFL && IGNORED & bit(signal) != 0)
    }

    pub fn forget_handlers(&mut self) {
        self.actions.iter_mut().filter(|it| it.handler != SIG_IGN).for_each(|it| *it = Action::default());
    }

    /// The program has closed this descriptor of ours.
    pub fn forget(&mut self, ours: Fd) {
        self.readers.retain(|reader| reader.ends[0] != ours);
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        super::files::close_ours(self.ends[1]);
    }
}

#[derive(Default)]
pub(super) struct ThreadSignals {
    mask: u64,
    /// The mask to restore, after a call that had one of its own and was interrupted.
    usual_mask: Option<u64>,
    /// Those that it waits for in `sigtimedwait`.
    awaited: u64,
    posted: Vec<Posted>,
    /// Its start and its size.
    alternate_stack: (usize, usize),
}

impl ThreadSignals {
    pub fn inherited(&self) -> ThreadSignals {
        ThreadSignals { mask: self.mask, ..ThreadSignals::default() }
    }

    fn accepts(&self, signal: i32) -> bool {
        (!self.mask | self.awaited) & bit(signal) != 0
    }

    /// A `stack_t`, for a thread whose stack pointer is this.
    fn describe_stack(&self, stack: usize) -> [usize; 3] {
        let (start, size) = self.alternate_stack;
        let flags = if size == 0 { SS_DISABLE } else { c_int::from(stack.wrapping_sub(start) < size) * SS_ONSTACK };
        [start, flags as usize, size]
    }
}

fn add(list: &mut Vec<Posted>, posted: Posted) {
    if posted.number >= FIRST_QUEUED || list.iter().all(|other| other.number != posted.number) {
        list.push(posted);
    }
}

impl Process {
    pub fn post(&mut self, to: Option<ThreadId>, posted: Posted) {
        let taker = self.tasks.iter().find(|(_, task)| task.signals.accepts(posted.number)).map(|(&thread, _)| thread);
        let thread = to.or(taker);
        let is_blocked = thread.is_none_or(|thread| self.task(thread).signals.mask & bit(posted.number) != 0);
        let reader = self.signals.readers.iter().find(|reader| is_blocked && reader.mask & bit(posted.number) != 0);
        match (reader, thread) {
            // A pipe that is full loses it.
            (Some(reader), _) => {
                _ = kernel(|kernel| kernel.send(kernel.file_of(reader.ends[1])?, &posted.record(12), None))
            }
            (None, None) => add(&mut self.signals.waiting, posted),
            (None, Some(_)) if !is_blocked && self.signals.is_ignored(posted.number) => {}
            (None, Some(thread)) => {
                add(&mut self.task(thread).signals.posted, posted);
                self.review(thread);
            }
        }
    }

    /// Marks or unmarks a thread, after a change in what it has been posted or what it accepts.
    fn review(&mut self, thread: ThreadId) {
        let own = &mut self.tasks.get_mut(&thread).expect("it is the program's").signals;
        let taken = Vec::from_iter(self.signals.waiting.extract_if(.., |posted| own.accepts(posted.number)));
        taken.into_iter().for_each(|posted| add(&mut own.posted, posted));
        let has_any = own.posted.iter().any(|posted| own.accepts(posted.number));
        kernel(|kernel| kernel.sched().mark_signalled(thread, has_any));
    }

    /// Returns the mask that it had.
    fn set_mask(&mut self, thread: ThreadId, mask: u64) -> u64 {
        let before = std::mem::replace(&mut self.task(thread).signals.mask, mask & !UNBLOCKABLE);
        self.review(thread);
        before
    }

    /// Takes the lowest of these signals that has been posted to the thread.
    fn take(&mut self, thread: ThreadId, among: u64) -> Option<Posted> {
        let posted = &mut self.task(thread).signals.posted;
        let at =
            (0..posted.len()).filter(|&at| among & bit(posted[at].number) != 0).min_by_key(|&at| posted[at].number);
        let taken = at.map(|at| posted.remove(at));
        self.review(thread);
        taken
    }
}

/// Sends a signal from the scenario, unless the program has ended.
pub(crate) fn send(program: ProgramId, number: i32) {
    PROCESSES.with(|all| {
        if let Some(process) = all.get_mut(&program) {
            let text = format!("{} is sent {}", process.name, spell(number));
            kernel(|kernel| kernel.run.say(process.node, EventKind::Fault, None, &text));
            process.signals.sent |= bit(number);
            process.post(None, Posted { number, code: SI_USER, source: Posted::SCENARIO });
        }
    });
}

/// Waits until the thread is marked, which gives true, or until this time.
pub(super) fn wait(until: Option<Time>) -> bool {
    wait_until(|kernel| {
        let is_over = kernel.threads.is_signalled() || until.is_some_and(|until| kernel.now() >= until);
        if !is_over {
            kernel.sched().block(Call::Sleep, until);
        }
        is_over.then(|| kernel.threads.is_signalled())
    })
}

fn valid(signal: usize) -> Result<i32> {
    if (1..=MOST as i32).contains(&(signal as i32)) { Ok(signal as i32) } else { Err(Errno::INVAL) }
}

impl Guest {
    /// Sets the thread up to run a handler for each signal that it can take, or ends the program.
    pub(super) fn take_signals(&mut self) {
        let take = |process: &mut Process, thread| {
            let unblocked = !process.task(thread).signals.mask;
            process.take(thread, unblocked)
        };
        while let Some(posted) = self.process(|process| take(process, self.thread)) {
            if !self.process(|process| process.signals.is_ignored(posted.number)) {
                self.deliver(posted);
            }
        }
        // No handler has run, so the program must not learn of it.
        if let Some((number, _)) = self.interrupted.take() {
            self.registers.repeat(number);
            self.process(|process| {
                process.task(self.thread).signals.usual_mask.take().map(|mask| process.set_mask(self.thread, mask))
            });
        }
    }

    /// The program's own instruction has faulted, so it cannot go on without a handler.
    pub(super) fn take_fault(&mut self, number: i32, code: i32, source: usize) {
        let is_blocked = self.process(|process| process.task(self.thread).signals.mask & bit(number) != 0);
        if is_blocked || self.process(|process| process.signals.is_ignored(number)) {
            self.exit(Ending::Signal { number, is_sent: false });
        }
        self.deliver(Posted { number, code, source });
    }

    fn deliver(&mut self, posted @ Posted { number, code, source }: Posted) {
        let action = self.process(|process| process.signals.actions[number as usize - 1]);
        let has = |flag: c_int| action.flags as c_int & flag != 0;
        if action.handler == SIG_DFL && STOPPING & bit(number) != 0 {
            self.refuse(&format!("stopping at {}", spell(number)));
        } else if action.handler == SIG_DFL {
            let is_sent = code <= SI_USER && self.process(|process| process.signals.sent & bit(number) != 0);
            self.exit(Ending::Signal { number, is_sent });
        }
        if let Some((call, true)) = self.interrupted.take().filter(|_| has(SA_RESTART)) {
            self.registers.repeat(call);
        }
        let stack = self.registers.position().stack;
        let (mask, alternate_stack @ [start, state, size]) = self.process(|process| {
            if has(SA_RESETHAND) {
                process.signals.actions[number as usize - 1] = Action::default();
            }
            let during = action.mask | if has(SA_NODEFER) { 0 } else { bit(number) };
            let during = during | process.task(self.thread).signals.mask;
            let mask = process.set_mask(self.thread, during);
            let own = &mut process.task(self.thread).signals;
            (own.usual_mask.take().unwrap_or(mask), own.describe_stack(stack))
        });
        let Action { handler, returns_to, .. } = action;
        let (top, info) = ((has(SA_ONSTACK) && state == 0).then_some(start + size), posted.record(16));
        // A fault just below the stack pointer is an overflow, which leaves no room for a handler.
        if top.is_none() && number == SIGSEGV && source.abs_diff(stack) < 1 << 16 {
            self.exit(Ending::Signal { number, is_sent: false });
        }
        let delivery = Delivery { handler, returns_to, signal: number, info, mask, alternate_stack, top };
        // SAFETY: the program vouches for the room on its stacks.
        unsafe { self.registers.begin_handler(&delivery) };
    }

    pub(super) unsafe fn return_from_handler(&mut self) -> Result<usize> {
        // SAFETY: only the end of a handler makes this call.
        let mask = unsafe { self.registers.end_handler() };
        self.process(|process| process.set_mask(self.thread, mask));
        Ok(self.registers.result())
    }

    pub(super) unsafe fn set_action(&self, signal: usize, new: usize, old: usize) -> Result<usize> {
        // SAFETY: see the parent module's note.
        let (signal, new) = (valid(signal)?, unsafe { memory::read::<Action>(new) }.ok());
        if new.is_some() && UNBLOCKABLE & bit(signal) != 0 {
            return Err(Errno::INVAL);
        }
        let before = self.process(|process| {
            let action = &mut process.signals.actions[signal as usize - 1];
            std::mem::replace(action, new.unwrap_or(*action))
        });
        // SAFETY: likewise.
        unsafe { memory::write(old, before) }.or(Ok(0))
    }

    pub(super) unsafe fn change_mask(&self, how: c_int, new: usize, old: usize) -> Result<usize> {
        let before = self.process(|process| process.task(self.thread).signals.mask);
        // SAFETY: see the parent module's note.
        let mask = match (how, unsafe { memory::read::<u64>(new) }) {
            (_, Err(_)) => before,
            (SIG_BLOCK, Ok(new)) => before | new,
            (SIG_UNBLOCK, Ok(new)) => before & !new,
            (SIG_SETMASK, Ok(new)) => new,
            _ => return Err(Errno::INVAL),
        };
        self.process(|process| process.set_mask(self.thread, mask));
        // SAFETY: likewise.
        unsafe { memory::write(old, before) }.or(Ok(0))
    }

    /// Makes a call that has a mask of its own at this address, or at none.
    pub(super) unsafe fn with_mask(&self, mask: usize, call: impl FnOnce() -> Result<usize>) -> Result<usize> {
        // SAFETY: see the parent module's note.
        let Ok(mask) = (unsafe { memory::read::<u64>(mask) }) else { return call() };
        let usual = self.process(|process| process.set_mask(self.thread, mask));
        let result = call();
        self.process(|process| match result {
            Err(Errno::INTR) => process.task(self.thread).signals.usual_mask = Some(usual),
            _ => drop(process.set_mask(self.thread, usual)),
        });
        result
    }

    pub(super) unsafe fn set_alternate_stack(&self, new: usize, old: usize) -> Result<usize> {
        // SAFETY: see the parent module's note.
        let (new, stack) = (unsafe { memory::read::<[usize; 3]>(new) }.ok(), self.registers.position().stack);
        let before = self.process(|process| {
            let own = &mut process.task(self.thread).signals;
            let before = own.describe_stack(stack);
            if let Some([start, flags, size]) = new {
                own.alternate_stack = if flags as c_int & SS_DISABLE == 0 { (start, size) } else { (0, 0) };
            }
            before
        });
        // SAFETY: likewise.
        unsafe { memory::write(old, before) }.or(Ok(0))
    }

    pub(super) unsafe fn pending(&self, out: usize) -> Result<usize> {
        let all = |list: &[Posted]| list.iter().fold(0, |set, posted| set | bit(posted.number));
        let set =
            self.process(|process| all(&process.signals.waiting) | all(&process.task(self.thread).signals.posted));
        // SAFETY: see the parent module's note.
        unsafe { memory::write(out, set) }
    }

    /// `rt_sigtimedwait`.
    pub(super) unsafe fn await_signal(&self, set: usize, out: usize, timeout: Option<Duration>) -> Result<usize> {
        // SAFETY: see the parent module's note.
        let set = unsafe { memory::read::<u64>(set) }? & !UNBLOCKABLE;
        self.process(|process| {
            process.task(self.thread).signals.awaited = set;
            process.review(self.thread);
        });
        let otherwise = if wait(timeout.map(clocks::after)) { Errno::INTR } else { Errno::AGAIN };
        let posted = self.process(|process| {
            process.task(self.thread).signals.awaited = 0;
            process.take(self.thread, set).ok_or(otherwise)
        })?;
        // SAFETY: likewise.
        let _ = unsafe { memory::write(out, posted.record(16)) };
        Ok(posted.number as usize)
    }

    /// `signalfd4`. It gives the new descriptor of ours, unless it changes `known`.
    pub(super) fn read_signals(&self, known: Option<Fd>, mask: u64, nonblocking: bool) -> Result<Fd> {
        self.process(|process| {
            let ours = known.unwrap_or_else(|| {
                let ends = kernel(|kernel| kernel.files().open_pipe(nonblocking));
                process.signals.readers.push(Reader { ends, mask });
                ends[0]
            });
            process.signals.readers.iter_mut().find(|reader| reader.ends[0] == ours).ok_or(Errno::INVAL)?.mask = mask;
            std::mem::take(&mut process.signals.waiting).into_iter().for_each(|posted| process.post(None, posted));
            Ok(ours)
        })
    }

    /// `kill`, or with a thread's id, `tgkill`. Only the programs of its own node exist.
    pub(super) fn kill(&self, pid: i32, tid: Option<i32>, signal: usize) -> Result<usize> {
        let (node, own) = self.process(|process| (process.node, process.pid));
        if (pid as usize, signal as i32) == (Posted::SCENARIO, 0) {
            return Ok(0);
        }
        let pid = if pid == 0 { own } else { pid.wrapping_abs() };
        PROCESSES.with(|all| {
            let missing = Errno::new(ESRCH);
            let process = all.values_mut().find(|it| (it.node, it.pid) == (node, pid)).ok_or(missing)?;
            let named = |tid| process.tasks.iter().find(|(_, task)| task.tid == tid).map(|it| *it.0).ok_or(missing);
            // A signal that a program sends itself is taken before the call returns, if the caller can take it.
            let is_callers =
                pid == own && valid(signal).is_ok_and(|it| process.tasks[&self.thread].signals.accepts(it));
            let thread = tid.map(named).transpose()?.or(is_callers.then_some(self.thread));
            if signal as i32 != 0 {
                let code = if tid.is_some() { SI_TKILL } else { SI_USER };
                process.post(thread, Posted { number: valid(signal)?, code, source: own as usize });
            }
            Ok(0)
        })
    }
}
