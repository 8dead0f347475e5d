//! A parallel map whose results are taken in order, in bounded memory.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex};
use std::thread;

/// How many results each job may have waiting behind a slow one.
const LEAD: usize = 64;

struct Queue<I, T, E, F> {
    items: I,
    started: usize,
    taken: usize,
    waiting: BTreeMap<usize, Result<T, E>>,
    take: F,
    error: Option<E>,
}

/// Runs `work` on each item on `jobs` threads, and gives the results to `take` in order until it breaks or reaches an
/// error. The second argument of `work` says when its result is no longer wanted.
///
/// The working threads call `take` themselves: a thread of its own would have to be woken for every result.
pub(super) fn map<I: Iterator + Send, T: Send, E: Send>(
    jobs: usize,
    items: I,
    work: impl Fn(I::Item, &dyn Fn() -> bool) -> Result<T, E> + Sync,
    take: impl FnMut(T) -> ControlFlow<()> + Send,
) -> Result<(), E> {
    let jobs = jobs.min(items.size_hint().1.unwrap_or(jobs)).max(1);
    let items = items.fuse();
    let queue = Mutex::new(Queue { items, started: 0, taken: 0, waiting: BTreeMap::new(), take, error: None });
    let (room, stopped) = (Condvar::new(), AtomicBool::new(false));
    let is_stopped = || stopped.load(Ordering::Relaxed);
    let job = || {
        let _wake = WakeOnExit { room: &room, stopped: &stopped };
        let mut state = queue.lock().ok()?;
        loop {
            state = room.wait_while(state, |state| state.started - state.taken >= jobs * LEAD && !is_stopped()).ok()?;
            let item = if is_stopped() { return Some(()) } else { state.items.next()? };
            let index = state.started;
            state.started += 1;
            drop(state);
            let result = work(item, &is_stopped);
            state = queue.lock().ok()?;
            let shared = &mut *state;
            let was_full = shared.started - shared.taken >= jobs * LEAD;
            shared.waiting.insert(index, result);
            while let Some(result) = shared.waiting.remove(&shared.taken).filter(|_| !is_stopped()) {
                shared.taken += 1;
                let flow = result.map(&mut shared.take).unwrap_or_else(|error| {
                    shared.error = Some(error);
                    ControlFlow::Break(())
                });
                stopped.store(flow.is_break(), Ordering::Relaxed);
            }
            if was_full {
                room.notify_all();
            }
        }
    };
    thread::scope(|scope| {
        for _ in 1..jobs {
            scope.spawn(job);
        }
        job();
    });
    queue.into_inner().expect("a panic would have left the scope").error.map_or(Ok(()), Err)
}

/// Keeps a thread that ends, even by a panic, from leaving the others waiting for its result.
struct WakeOnExit<'a> {
    room: &'a Condvar,
    stopped: &'a AtomicBool,
}

impl Drop for WakeOnExit<'_> {
    fn drop(&mut self) {
        self.stopped.fetch_or(thread::panicking(), Ordering::Relaxed);
        self.room.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;

    #[test]
    fn results_come_in_order_and_stop_at_the_break() {
        for jobs in [1, 2, 7] {
            let mut seen = Vec::new();
            let take = |item| {
                seen.push(item);
                if item == 999 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            assert_eq!(map(jobs, 0.., |item: u32, _| if item < 1000 { Ok(item) } else { Err(item) }, take), Ok(()));
            assert_eq!(seen, Vec::from_iter(0..1000));
        }
    }

    #[test]
    fn the_first_error_in_order_is_returned() {
        let work = |item: u32, _: &dyn Fn() -> bool| if item < 50 { Ok(()) } else { Err(item) };
        assert_eq!(map(4, 0..100, work, ControlFlow::Continue), Err(50));
    }

    #[test]
    fn a_slow_item_holds_back_the_others() {
        let started = AtomicUsize::new(0);
        let work = |item: usize, _: &dyn Fn() -> bool| {
            started.fetch_add(1, Ordering::SeqCst);
            while item == 0 && started.load(Ordering::SeqCst) < 2 * LEAD {
                thread::yield_now();
            }
            Ok::<(), ()>(())
        };
        assert_eq!(map(2, 0.., work, ControlFlow::Break), Ok(()));
        assert_eq!(started.into_inner(), 2 * LEAD);
    }
}
