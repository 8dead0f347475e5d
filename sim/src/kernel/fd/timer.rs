//! timerfd: a count of the times that an alarm has rung since it was last read.
//!
//! As on Linux, a periodic one sets its next alarm only when it is read, so one that nobody reads costs nothing.

use std::time::Duration;

use super::{Files, Kind, ready, usual_flags};
use crate::kernel::errno::{Errno, Result};
use crate::kernel::ids::FileId;
use crate::kernel::time::{Alarm, AlarmId, Time};

pub(super) struct Timer {
    /// Linux's number for the clock that absolute times are on.
    clock: i32,
    /// The first ring that has not been read.
    due: Option<Time>,
    /// Zero if it rings once.
    period: Duration,
    /// Invariant: set exactly while `due` has yet to ring.
    pub alarm: Option<AlarmId>,
}

impl Timer {
    pub fn readiness(&self) -> u32 {
        ready::when(self.due.is_some() && self.alarm.is_none(), ready::IN)
    }

    /// How often it has rung by now, and when it next does.
    fn rings(&self, now: Time) -> (u64, Option<Time>) {
        match self.due {
            Some(due) if self.alarm.is_none() => due.rings_by(now, self.period),
            due => (0, due),
        }
    }
}

impl<D> Files<'_, D> {
    pub fn open_timer(&mut self, clock: i32, nonblocking: bool) -> FileId {
        self.open(
            Kind::Timer(Timer { clock, due: None, period: Duration::ZERO, alarm: None }),
            usual_flags(nonblocking),
        )
    }

    fn timer(&mut self, file: FileId) -> Result<&mut Timer> {
        if let Kind::Timer(timer) = &mut self.table.files[file].kind { Ok(timer) } else { Err(Errno::INVAL) }
    }

    /// Its clock, its period, and the time until it next rings.
    pub fn describe_timer(&mut self, file: FileId) -> Result<(i32, Duration, Duration)> {
        let now = self.sched.run.clock.now();
        self.timer(file).map(|it| (it.clock, it.period, it.rings(now).1.map_or(Duration::ZERO, |next| next.since(now))))
    }

    /// Rings that have not been read are lost. `None` disarms it.
    pub fn set_timer(&mut self, file: FileId, due: Option<Time>, period: Duration) -> Result<()> {
        let old = self.timer(file)?.alarm;
        let clock = &mut self.sched.run.clock;
        clock.cancel_alarm(old);
        let alarm = due.filter(|&due| due > clock.now()).map(|due| clock.set_alarm(due, Alarm::Timer(file)));
        let timer = self.timer(file)?;
        (timer.due, timer.period, timer.alarm) = (due, period, alarm);
        let bits = timer.readiness();
        self.notify(file, bits);
        Ok(())
    }

    pub(in crate::kernel) fn ring_timer(&mut self, file: FileId) {
        self.timer(file).expect("closing a timer cancels its alarm").alarm = None;
        self.notify(file, ready::IN);
    }

    pub(super) fn read_timer(&mut self, file: FileId, into: &mut [u8]) -> Result<usize> {
        let (word, now) = (into.first_chunk_mut::<8>().ok_or(Errno::INVAL)?, self.sched.run.clock.now());
        let timer = self.timer(file)?;
        let ((count @ 1.., next), period) = (timer.rings(now), timer.period) else { return Err(Errno::AGAIN) };
        *word = count.to_ne_bytes();
        self.set_timer(file, next, period).map(|()| word.len())
    }
}
