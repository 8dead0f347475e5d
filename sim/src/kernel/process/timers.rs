//! The timers that raise a signal: `alarm`, `setitimer` and `timer_create`.
//!
//! As on Linux, a periodic one sets its next alarm only when its signal is taken, so one that nobody hears costs nothing.

use std::time::Duration;

use super::{Pid, Posted, signal};
use crate::kernel::time::{Alarm, AlarmId};
use crate::kernel::{Errno, Kernel, Result, ThreadId, Time};

/// The id of the timer that every process has, for `alarm` and `setitimer`.
pub(crate) const REAL_TIMER: i32 = -1;
const SI_TIMER: i32 = -2;

/// What a timer does when it is due.
#[derive(Clone, Copy)]
pub(crate) struct Ring {
    /// Zero for none.
    pub signal: i32,
    /// `None` stands for the timer's id.
    pub value: Option<u64>,
    pub thread: Option<ThreadId>,
    /// Linux's number for the clock that absolute times are on.
    pub clock: i32,
}

pub(super) struct Timer {
    ring: Ring,
    /// The first ring whose signal has not been taken.
    due: Option<Time>,
    /// Zero if it rings once.
    period: Duration,
    /// Invariant: set only while `due` has yet to ring.
    alarm: Option<AlarmId>,
    /// How many rings the last signal stood for, besides its own.
    overruns: u32,
}

impl Timer {
    fn new(ring: Ring) -> Timer {
        Timer { ring, due: None, period: Duration::ZERO, alarm: None, overruns: 0 }
    }
}

impl Kernel {
    fn timer(&mut self, id: i32) -> Result<&mut Timer> {
        let timers = &mut self.process().timers;
        if id == REAL_TIMER {
            timers.entry(id).or_insert(Timer::new(Ring { signal: signal::ALRM, value: None, thread: None, clock: 1 }));
        }
        timers.get_mut(&id).ok_or(Errno::INVAL)
    }

    /// Gives the current process one more, and gives its id.
    pub fn create_timer(&mut self, ring: Ring) -> i32 {
        let timers = &mut self.process().timers;
        let id = timers.last_key_value().map_or(0, |(last, _)| last + 1);
        timers.insert(id, Timer::new(ring));
        id
    }

    pub fn delete_timer(&mut self, id: i32) -> Result<()> {
        self.timer(id)?;
        self.remove_timers(self.process_id(), |other| other == id);
        Ok(())
    }

    pub(super) fn remove_timers(&mut self, pid: Pid, is_removed: impl Fn(i32) -> bool) {
        let (clock, process) = (&mut self.run.clock, self.processes.all.get_mut(&pid).expect("the process exists"));
        process.timers.retain(|&id, timer| {
            clock.cancel_alarm(timer.alarm.filter(|_| is_removed(id)));
            !is_removed(id)
        });
    }

    /// Its clock, its period, the time until it next rings, and its overruns.
    pub fn describe_timer(&mut self, id: i32) -> Result<(i32, Duration, Duration, u32)> {
        let (now, timer) = (self.now(), self.timer(id)?);
        let next = timer.due.and_then(|due| if due > now { Some(due) } else { due.rings_by(now, timer.period).1 });
        Ok((timer.ring.clock, timer.period, next.map_or(Duration::ZERO, |next| next.since(now)), timer.overruns))
    }

    /// `None` disarms it.
    pub fn set_timer(&mut self, id: i32, due: Option<Time>, period: Duration) -> Result<()> {
        let (pid, now) = (self.process_id(), self.now());
        let &mut Timer { alarm: old, ring, .. } = self.timer(id)?;
        self.run.clock.cancel_alarm(old);
        let rings = due.filter(|_| ring.signal != 0);
        let alarm = rings.filter(|&due| due > now).map(|due| self.run.clock.set_alarm(due, Alarm::Signal(pid, id)));
        let timer = self.timer(id)?;
        (timer.due, timer.period, timer.alarm) = (due, period, alarm);
        if rings.is_some() && alarm.is_none() {
            self.ring_timer(pid, id);
        }
        Ok(())
    }

    pub(in crate::kernel) fn ring_timer(&mut self, pid: Pid, id: i32) {
        let timer = self.process_of(pid).timers.get_mut(&id).expect("removing a timer cancels its alarm");
        timer.alarm = None;
        let Ring { signal: number, value, thread, .. } = timer.ring;
        let posted = match id {
            REAL_TIMER => Posted { timer: Some(id), ..Posted::by_kernel(number) },
            _ => Posted {
                number,
                code: SI_TIMER,
                source: [id as u32, 0],
                value: value.unwrap_or(id as u64),
                timer: Some(id),
            },
        };
        if thread.is_none_or(|thread| self.threads_of(pid).contains(&thread)) {
            self.post(pid, thread, posted);
        }
    }

    /// The current thread has taken this signal.
    pub(super) fn set_timer_again(&mut self, posted: &mut Posted) {
        let (now, Some(id)) = (self.now(), posted.timer) else { return };
        if let Ok(timer @ Timer { alarm: None, .. }) = self.timer(id)
            && let Some(due) = timer.due
        {
            let ((count, next), period) = (due.rings_by(now, timer.period), timer.period);
            timer.overruns = if id == REAL_TIMER { 0 } else { (count - 1).min(i32::MAX as u64) as u32 };
            posted.source[1] = timer.overruns;
            self.set_timer(id, next, period).expect("the timer has just been found");
        }
    }
}
