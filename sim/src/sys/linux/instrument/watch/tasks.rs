//! Changing the order of a stock tokio runtime's tasks, without interleaving their polls.
//!
//! A runtime polls a task through a table of functions, and has one in the same table that puts the task in its queue.
//! Each takes over the caller's reference to the task. So calling the second in place of the first sends the task to the
//! back of the queue, exactly as if it had been woken a little later.

use std::ops::Range;

use crate::kernel::Kernel;
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::base::{code, mode};
use crate::sys::linux::instrument::libraries::tokio::{self, FUNCTIONS, Header};
use crate::sys::linux::instrument::patch::{self, Table};
use crate::sys::linux::instrument::recorder;
use crate::sys::{kernel, local};

/// Kinds of task beyond this many share their counts.
const KINDS: usize = 1024;

type Function = unsafe extern "C-unwind" fn(*const Header);

static IS_REORDERING: Plain<bool> = Plain::new(false);
static IS_SCRIPTED: Plain<bool> = Plain::new(false);
/// Whether any count below has been set.
static HAS_POLLED: Plain<bool> = Plain::new(false);
/// By kind of task: how many more polls the search lets pass unseen.
static PASSING: [Plain<u32>; KINDS] = [const { Plain::new(0) }; KINDS];

pub(super) fn begin(kernel: &Kernel) {
    IS_REORDERING.set(kernel.run.settings.reorders_tasks);
}

pub(super) fn begin_search(kernel: &Kernel) {
    IS_SCRIPTED.set(kernel.run.is_scripted());
    if HAS_POLLED.get() {
        PASSING.iter().for_each(|passing| passing.set(0));
    }
}

/// # Safety
/// `rest` must be the rest of the function that polls this task, whose entry is this site.
pub(super) unsafe extern "C-unwind" fn poll(
    task: *const Header,
    _: usize,
    _: usize,
    _: usize,
    rest: Function,
    site: u32,
) {
    let (mut put_off, is_recorded) = (None, recorder::is_present() && mode::is_program_running());
    if is_recorded {
        // SAFETY: the caller vouches for the task.
        recorder::enters(unsafe { &*task });
    }
    if mode::is_program_running()
        && let Ok(table) = patch::applied()
    {
        // SAFETY: the caller vouches for the task, and the function's symbol says that it has this signature.
        put_off = unsafe {
            self::put_off(table, code::of_image(), &*task, site).map(|it| std::mem::transmute::<usize, Function>(it))
        };
    }
    if is_recorded {
        recorder::polls(put_off.is_some());
    }
    // SAFETY: either function takes the task, and the caller's reference to it.
    unsafe { put_off.unwrap_or(rest)(task) };
    // Hashers use stack addresses, so the call above must not become a jump only where there is no recorder.
    if std::hint::black_box(is_recorded) {
        recorder::leaves();
    }
}

/// The address of the function that puts the task off, if that is the choice. `image` is where the executable lies.
#[inline(always)]
pub(super) fn put_off(table: &Table<'_>, image: Range<usize>, task: &Header, site: u32) -> Option<usize> {
    if !IS_REORDERING.get() {
        return None;
    }
    let count = local::with(|local| local.polls.replace(local.polls.get() + 1));
    let passing = &PASSING[site as usize % KINDS];
    let is_due = passing.get() == 0;
    passing.set(passing.get().saturating_sub(1));
    if is_due || IS_SCRIPTED.get() {
        offer_deferral(scheduler_of(table, image, task, site), task, site, count, is_due)
    } else {
        None
    }
}

#[inline(never)]
fn offer_deferral(scheduler: Option<usize>, task: &Header, site: u32, count: u64, is_due: bool) -> Option<usize> {
    let Some(schedule) = scheduler else {
        kernel(|kernel| kernel.run.findings.notice(tokio::UNKNOWN_LAYOUT));
        IS_REORDERING.set(false);
        return None;
    };
    let kind = site % KINDS as u32;
    let (defers, passing) = match task.owner {
        0 => (false, u32::MAX),
        _ => kernel(|kernel| kernel.sched().offer_deferral(count, is_due.then_some(kind))),
    };
    if is_due {
        HAS_POLLED.set(true);
        PASSING[kind as usize].set(passing);
    }
    defers.then_some(schedule)
}

#[inline(never)]
fn scheduler_of(table: &Table<'_>, image: Range<usize>, task: &Header, site: u32) -> Option<usize> {
    let functions = &tokio::table_of(task, image.clone())?[..FUNCTIONS];
    let offset = |function: &usize| u32::try_from(function.wrapping_sub(image.start)).unwrap_or(0);
    let schedule = functions.iter().find(|function| table.schedulers.binary_search(&offset(function)).is_ok())?;
    let polls_it = functions.iter().any(|function| offset(function) == table.sites[site as usize].at);
    polls_it.then_some(*schedule)
}
