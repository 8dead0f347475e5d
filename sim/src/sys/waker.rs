//! Finding the await at which a future is pending.
//!
//! A future that returns `Pending` has just cloned its waker or woken it, and the stack at that moment has each await on
//! the way. So the future is given a waker that notes those stacks, if the run is traced.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::task::{Context, RawWaker, RawWakerVTable, Waker};

use super::{is_program_running, kernel, return_addresses};

thread_local! {
    /// The data of the waker that the thread's innermost watched poll was given.
    static POLLING: Cell<*const ()> = const { Cell::new(std::ptr::null()) };
    /// The number under which the kernel has the stack that the thread noted last.
    static LATEST: Cell<u64> = const { Cell::new(0) };
}

/// Stands in for one task's waker. It stays the same from poll to poll, as the task's own does.
#[derive(Default)]
pub(crate) struct AwaitFinder {
    /// The task's waker, and the one that stands in for it.
    wakers: Option<(Arc<Waker>, Waker)>,
    /// The number of the stack at which the future last took its waker, and whether that was in its last poll.
    pub found: Option<(u64, bool)>,
}

/// Gives an outer poll its turn back, even after a panic.
struct Restore(*const ());

impl Drop for Restore {
    fn drop(&mut self) {
        POLLING.set(self.0);
    }
}

impl AwaitFinder {
    pub fn poll<R>(&mut self, context: &Context<'_>, poll: impl FnOnce(&mut Context<'_>) -> R) -> R {
        self.wakers.take_if(|(real, _)| !real.will_wake(context.waker()));
        let (_, waker) = self.wakers.get_or_insert_with(|| {
            let real = Arc::new(context.waker().clone());
            // SAFETY: the data owns a count of an `Arc<Waker>`, which is what each function of the table expects.
            (real.clone(), unsafe { Waker::new(Arc::into_raw(real).cast(), &TABLE) })
        });
        let (before, _outer) = (LATEST.get(), Restore(POLLING.replace(waker.data())));
        let result = poll(&mut Context::from_waker(waker));
        let latest = LATEST.get();
        self.found = if latest == before { self.found.map(|(stack, _)| (stack, false)) } else { Some((latest, true)) };
        result
    }
}

static TABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake_by_ref, release);

/// # Safety
/// In each of these, `data` must own a count of an `Arc<Waker>`.
unsafe fn borrow(data: *const ()) -> ManuallyDrop<Arc<Waker>> {
    // SAFETY: as the caller promises. The count stays with `data`.
    ManuallyDrop::new(unsafe { Arc::from_raw(data.cast()) })
}

unsafe fn clone(data: *const ()) -> RawWaker {
    note_stack(data);
    // SAFETY: a waker with this table owns a count.
    RawWaker::new(Arc::into_raw(Arc::clone(&*unsafe { borrow(data) })).cast(), &TABLE)
}

unsafe fn wake(data: *const ()) {
    // SAFETY: as in `clone`. The waker is used up, so its count is released.
    ManuallyDrop::into_inner(unsafe { borrow(data) }).wake_by_ref();
}

unsafe fn wake_by_ref(data: *const ()) {
    note_stack(data);
    // SAFETY: as in `clone`.
    unsafe { borrow(data) }.wake_by_ref();
}

unsafe fn release(data: *const ()) {
    // SAFETY: as in `wake`.
    drop(ManuallyDrop::into_inner(unsafe { borrow(data) }));
}

#[inline(never)]
fn note_stack(data: *const ()) {
    if POLLING.get() == data && is_program_running() {
        LATEST.set(kernel(|kernel| kernel.run.findings.note_await(kernel.run.trace.is_kept().then(return_addresses))));
    }
}
