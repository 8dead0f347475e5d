//! A program's alarm, and its timer descriptors, which are eventfds. One more thread of the program keeps them all.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::time::Duration;

use libc::{SIGALRM, TFD_TIMER_ABSTIME, clockid_t};

use super::guest::Guest;
use super::process;
use super::signals::{self, Posted};
use crate::kernel::fd::Fd;
use crate::kernel::{Errno, Result, ThreadId, Time};
use crate::sys::ProgramId;
use crate::sys::linux::calls::{clocks, memory};
use crate::sys::linux::mode::{self, Mode, kernel};
use crate::sys::linux::threads;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Bell {
    Alarm,
    /// Adds to this descriptor of ours.
    Counter(Fd),
}

#[derive(Default)]
pub(super) struct Timers {
    /// When each is next due, and its period, which is zero if it rings once.
    set: BTreeMap<Bell, (Time, Duration)>,
    /// The clock of each descriptor.
    clocks: BTreeMap<Fd, clockid_t>,
    pub keeper: Option<ThreadId>,
}

impl Timers {
    /// The program has closed this descriptor of ours.
    pub fn forget(&mut self, ours: Fd) {
        self.clocks.remove(&ours);
        self.set.remove(&Bell::Counter(ours));
    }
}

/// The keeper. It is marked as signalled whenever a timer has been set.
unsafe extern "C-unwind" fn keep(program: *mut c_void) -> *mut c_void {
    mode::set(Mode::Kernel);
    loop {
        let next = process::with(ProgramId(program.addr() as u32), |process| {
            let now = kernel(|kernel| {
                let keeper = kernel.threads.current();
                kernel.sched().mark_signalled(keeper, false);
                kernel.now()
            });
            for (bell, (due, period)) in process::extract(&mut process.timers.set, |_, (due, _)| *due <= now) {
                let late = now.since(due).as_nanos();
                if let Some(into_period) = late.checked_rem(period.as_nanos()) {
                    let left = period - Duration::from_nanos(into_period as u64);
                    process.timers.set.insert(bell, (now + left, period));
                }
                let count = (1 + late.checked_div(period.as_nanos()).unwrap_or(0) as u64).to_ne_bytes();
                match bell {
                    Bell::Alarm => process.post(None, Posted::by_kernel(SIGALRM)),
                    Bell::Counter(ours) => drop(kernel(|kernel| kernel.send(kernel.file_of(ours)?, &count, None))),
                }
            }
            process.timers.set.values().map(|&(due, _)| due).min()
        });
        signals::wait(next);
    }
}

/// A period and the time that is left, as two `timespec`s or, with a unit of 1,000 ns, two `timeval`s.
fn encode(times: [Duration; 2], unit: u32) -> [[u64; 2]; 2] {
    times.map(|time| [time.as_secs(), (time.subsec_nanos() / unit).into()])
}

impl Guest {
    /// Gives its period and the time that it had left, and sets it if `new` is some. A time of `None` disarms it.
    fn exchange(&self, bell: Bell, new: Option<(Option<Time>, Duration)>) -> [Duration; 2] {
        let now = kernel(|kernel| kernel.now());
        self.process(|process| {
            let Timers { set, keeper, .. } = &mut process.timers;
            let before =
                set.get(&bell).map_or_else(Default::default, |&(due, period)| [period, due.max(now).since(now)]);
            match new {
                None => {}
                Some((None, _)) => drop(set.remove(&bell)),
                Some((Some(due), period)) => {
                    set.insert(bell, (due, period));
                    let keeper =
                        *keeper.get_or_insert_with(|| threads::create_bare(process.node, keep, self.program.0 as _));
                    kernel(|kernel| {
                        kernel.threads.rename(keeper, "timers".to_owned());
                        kernel.sched().mark_signalled(keeper, true);
                    });
                }
            }
            before
        })
    }

    pub(super) fn alarm(&self, seconds: u32) -> Result<usize> {
        let due = (seconds > 0).then(|| clocks::after(Duration::from_secs(seconds.into())));
        Ok(self.exchange(Bell::Alarm, Some((due, Duration::ZERO)))[1].as_secs_f64().ceil() as usize)
    }

    /// `setitimer`, or without `new`, `getitimer`. The two timers of processor time never ring.
    pub(super) unsafe fn interval_timer(&self, which: i32, new: usize, old: usize) -> Result<usize> {
        // SAFETY: see the parent module's note.
        let new = (new != 0).then(|| unsafe { [new, new + 16].map(|at| memory::interval(at)) });
        let new = new.map(|[period, first]| ((!first.is_zero()).then(|| clocks::after(first)), period));
        let before = if which == libc::ITIMER_REAL { self.exchange(Bell::Alarm, new) } else { Default::default() };
        // SAFETY: likewise.
        unsafe { memory::write(old, encode(before, 1000)) }.or(Ok(0))
    }

    /// `timerfd_create`, which gives a descriptor of ours.
    pub(super) fn open_timer(&self, clock: clockid_t, nonblocking: bool) -> Fd {
        let ours = kernel(|kernel| kernel.files().open_eventfd(0, false, nonblocking));
        self.process(|process| process.timers.clocks.insert(ours, clock));
        ours
    }

    /// `timerfd_settime`, or without `new`, `timerfd_gettime`.
    pub(super) unsafe fn set_timer(&self, ours: Fd, flags: i32, new: usize, old: usize) -> Result<usize> {
        let clock = self.process(|process| process.timers.clocks.get(&ours).copied()).ok_or(Errno::INVAL)?;
        // SAFETY: see the parent module's note.
        let times =
            unsafe { memory::timeout(new)?.map(|period| Ok((period, memory::timeout(new + 16)?))) }.transpose()?;
        let new = times.map(|(period, first)| {
            let _unread = kernel(|kernel| kernel.receive(kernel.file_of(ours)?, &mut [0; 8], false));
            let instant = |first| match flags & TFD_TIMER_ABSTIME {
                0 => clocks::after(first),
                _ => clocks::instant_of(clock, first),
            };
            (first.filter(|first| !first.is_zero()).map(instant), period)
        });
        // SAFETY: likewise.
        unsafe { memory::write(old, encode(self.exchange(Bell::Counter(ours), new), 1)) }.or(Ok(0))
    }
}
