//! A program's alarm. One more thread of the program keeps it.

use std::ffi::c_void;
use std::time::Duration;

use libc::SIGALRM;

use super::guest::Guest;
use super::process;
use super::signals::{self, Posted};
use crate::kernel::{Result, ThreadId, Time};
use crate::sys::ProgramId;
use crate::sys::linux::base::mode::{self, Mode, kernel};
use crate::sys::linux::host::threads;
use crate::sys::linux::syscall::{clocks, memory};

#[derive(Default)]
pub(super) struct Timers {
    /// When it is next due, and its period, which is zero if it rings once.
    alarm: Option<(Time, Duration)>,
    pub keeper: Option<ThreadId>,
}

/// The keeper. It is marked as signalled whenever the alarm has been set.
unsafe extern "C-unwind" fn keep(program: *mut c_void) -> *mut c_void {
    mode::set(Mode::Kernel);
    loop {
        let next = process::with(ProgramId(program.addr() as u32), |process| {
            let now = kernel(|kernel| {
                let keeper = kernel.threads.current();
                kernel.sched().mark_signalled(keeper, false);
                kernel.now()
            });
            if let Some((due, period)) = process.timers.alarm.take_if(|(due, _)| *due <= now) {
                let into_period = now.since(due).as_nanos().checked_rem(period.as_nanos());
                process.timers.alarm = into_period.map(|it| (now + (period - Duration::from_nanos(it as u64)), period));
                process.post(None, Posted::by_kernel(SIGALRM));
            }
            process.timers.alarm.map(|(due, _)| due)
        });
        signals::wait(next);
    }
}

impl Guest {
    /// Gives its period and the time that it had left, and sets it if `new` is some. A time of `None` disarms it.
    fn exchange(&self, new: Option<(Option<Time>, Duration)>) -> [Duration; 2] {
        let now = kernel(|kernel| kernel.now());
        self.process(|process| {
            let Timers { alarm, keeper } = &mut process.timers;
            let before = alarm.map_or_else(Default::default, |(due, period)| [period, due.since(now)]);
            if let Some((due, period)) = new {
                *alarm = due.map(|due| (due, period));
            }
            if let Some((Some(_), _)) = new {
                let keeper =
                    *keeper.get_or_insert_with(|| threads::create_bare(process.node, keep, self.program.0 as _));
                kernel(|kernel| {
                    kernel.threads.rename(keeper, "timers".to_owned());
                    kernel.sched().mark_signalled(keeper, true);
                });
            }
            before
        })
    }

    pub(super) fn alarm(&self, seconds: u32) -> Result<usize> {
        let due = (seconds > 0).then(|| clocks::after(Duration::from_secs(seconds.into())));
        Ok(self.exchange(Some((due, Duration::ZERO)))[1].as_secs_f64().ceil() as usize)
    }

    /// `setitimer`, or without `new`, `getitimer`. The two timers of processor time never ring.
    pub(super) unsafe fn interval_timer(&self, which: i32, new: usize, old: usize) -> Result<usize> {
        // SAFETY: see the parent module's note.
        let new = (new != 0).then(|| unsafe { [new, new + 16].map(|at| memory::interval(at)) });
        let new = new.map(|[period, first]| ((!first.is_zero()).then(|| clocks::after(first)), period));
        let before = if which == libc::ITIMER_REAL { self.exchange(new) } else { Default::default() };
        // SAFETY: likewise.
        unsafe { memory::write(old, before.map(|time| [time.as_secs(), time.subsec_micros().into()])) }.or(Ok(0))
    }
}
