//! Changing the order of a stock tokio runtime's tasks, without interleaving their polls.
//!
//! A runtime polls a task through a table of functions, and has one in the same table that puts the task in its queue.
//! Each takes over the caller's reference to the task. So calling the second in place of the first sends the task to the
//! back of the queue, exactly as if it had been woken a little later.
//!
//! This relies on the first four words of a task, which are as [`Header`] has them from tokio 1.40 on. Each is checked
//! before it is trusted.

use crate::kernel::Kernel;
use crate::sys::linux::patch::{self, Table};
use crate::sys::linux::plain::Plain;
use crate::sys::linux::{code, mode, witness};
use crate::sys::{kernel, local};

/// The functions of a task's table come first, in any order.
pub(in crate::sys) const FUNCTIONS: usize = 7;
/// Kinds of task beyond this many share their counts.
const KINDS: usize = 1024;

#[repr(C)]
pub(in crate::sys) struct Header {
    state: usize,
    next: usize,
    pub table: usize,
    /// Zero for a blocking task, which has no queue to go back to.
    owner: u64,
}

type Function = unsafe extern "C-unwind" fn(*const Header);

static IS_REORDERING: Plain<bool> = Plain::new(false);
static IS_SCRIPTED: Plain<bool> = Plain::new(false);
/// By kind of task: how many more polls the search lets pass unseen.
static PASSING: [Plain<u32>; KINDS] = [const { Plain::new(0) }; KINDS];

pub(super) fn begin(kernel: &Kernel) {
    IS_REORDERING.set(kernel.run.settings.reorders_tasks);
    IS_SCRIPTED.set(kernel.run.is_scripted());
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
    let (mut put_off, is_witnessed) = (None, witness::is_present() && mode::is_program_running());
    if is_witnessed {
        // SAFETY: the caller vouches for the task.
        witness::enters(unsafe { &*task });
    }
    if IS_REORDERING.get() && mode::is_program_running() {
        let count = local::with(|local| local.polls.replace(local.polls.get() + 1));
        let passing = &PASSING[site as usize % KINDS];
        let is_due = passing.get() == 0;
        passing.set(passing.get().saturating_sub(1));
        if is_due || IS_SCRIPTED.get() {
            // SAFETY: the caller vouches for the task.
            put_off = offer_deferral(unsafe { &*task }, site, count, is_due);
        }
    }
    if is_witnessed {
        witness::polls(put_off.is_some());
    }
    // SAFETY: either function takes the task, and the caller's reference to it.
    unsafe { put_off.unwrap_or(rest)(task) };
    // Hashers use stack addresses, so the call above must not become a jump only where there is no witness.
    if std::hint::black_box(is_witnessed) {
        witness::leaves();
    }
}

/// The function that puts the task off, if that is the choice.
#[inline(never)]
fn offer_deferral(task: &Header, site: u32, count: u64, is_due: bool) -> Option<Function> {
    let Some(schedule) = scheduler_of(patch::applied().ok()?, task, site) else {
        const NOTICE: &str = "this release of tokio lays out its tasks in an unknown way, so they keep their order";
        kernel(|kernel| kernel.run.findings.notice(NOTICE));
        IS_REORDERING.set(false);
        return None;
    };
    let kind = site % KINDS as u32;
    let (defers, passing) = match task.owner {
        0 => (false, u32::MAX),
        _ => kernel(|kernel| kernel.sched().offer_deferral(count, is_due.then_some(kind))),
    };
    if is_due {
        PASSING[kind as usize].set(passing);
    }
    defers.then_some(schedule)
}

fn scheduler_of(table: &Table<'_>, task: &Header, site: u32) -> Option<Function> {
    if !code::of_image().contains(&task.table) || !task.table.is_multiple_of(align_of::<usize>()) {
        return None;
    }
    // SAFETY: it is aligned and in the image, far from the image's end, where the pads and other statics lie.
    let functions = unsafe { &*(task.table as *const [usize; FUNCTIONS]) };
    let offset = |function: &usize| u32::try_from(function.wrapping_sub(code::image())).unwrap_or(0);
    let schedule = functions.iter().find(|function| table.schedulers.binary_search(&offset(function)).is_ok())?;
    let polls_it = functions.iter().any(|function| offset(function) == table.sites[site as usize].at);
    // SAFETY: its symbol says that it is tokio's function of this signature.
    polls_it.then(|| unsafe { std::mem::transmute::<usize, Function>(*schedule) })
}
