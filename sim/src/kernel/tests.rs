//! The scheduler's model, with no real thread behind any of its threads.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use super::{Kernel, NodeId, Object, ThreadId};
use crate::model::{Keep, Plan, Request};

const LOCK: Object = Object::Address(8);

fn kernel(plan: Plan, keep: Keep) -> Kernel {
    static PROGRESS: AtomicU64 = AtomicU64::new(0);
    Kernel::new(&Request { plan, keep, seed: 3, ..Request::default() }, u64::MAX, &PROGRESS)
}

fn quiet() -> Kernel {
    kernel(Plan::Script(Vec::new()), Keep::default())
}

/// Starts a thread on the node, and leaves it running.
fn run_on(kernel: &mut Kernel, node: &str) -> (NodeId, ThreadId) {
    let node = kernel.node_named(node);
    let thread = kernel.add_thread(node);
    assert_eq!(kernel.next_thread(), Some(thread));
    (node, thread)
}

fn waiter_on(kernel: &mut Kernel, node: &str) -> (NodeId, ThreadId) {
    let started = run_on(kernel, node);
    kernel.wait(LOCK, "lock", None);
    started
}

#[test]
fn time_jumps_to_the_earliest_timeout_and_a_woken_thread_forgets_its_own() {
    let mut kernel = quiet();
    let [late, woken, early] = [9, 1, 5].map(|seconds| {
        let (_, thread) = run_on(&mut kernel, "a");
        kernel.wait(Object::Address(seconds as usize), "wait", Some(kernel.now + Duration::from_secs(seconds)));
        thread
    });
    assert_eq!(kernel.wake(Object::Address(1), 1), 1);
    for (thread, seconds, timed_out) in [(woken, 0, false), (early, 5, true), (late, 9, true)] {
        assert_eq!(kernel.next_thread(), Some(thread));
        assert_eq!((kernel.now.since_start().as_secs(), kernel.timed_out()), (seconds, timed_out));
        kernel.exit_thread();
    }
    assert_eq!(kernel.next_thread(), None);
}

#[test]
fn a_wake_is_not_wasted_on_a_stopped_or_dead_waiter() {
    let mut kernel = quiet();
    let [(dead, _), (stopped, parked), (_, live)] = ["a", "b", "c"].map(|node| waiter_on(&mut kernel, node));
    kernel.kill(dead);
    kernel.stop(stopped);
    assert_eq!(kernel.wake(LOCK, 1), 1);
    assert_eq!(kernel.next_thread(), Some(live));
    kernel.exit_thread();
    assert_eq!(kernel.next_thread(), None);
    kernel.resume(stopped);
    assert_eq!(kernel.next_thread(), Some(parked));
}

#[test]
fn a_thread_that_was_handed_a_lock_runs_on_though_its_node_stops() {
    let mut kernel = quiet();
    let (node, thread) = waiter_on(&mut kernel, "a");
    kernel.wake(LOCK, 1);
    kernel.stop(node);
    assert!(kernel.is_midway(node));
    assert_eq!(kernel.next_thread(), Some(thread));
    assert!(kernel.reach_point("next", crate::model::source::Favour::Boundary), "it parks at its next point");
    assert!(!kernel.is_midway(node));
}

#[test]
fn recorded_choices_repeat_a_run_and_leaving_one_out_changes_its_fingerprint() {
    let run = |plan, keep| {
        let mut kernel = kernel(plan, keep);
        for _ in 0..6 {
            kernel.add_thread(NodeId::MAIN);
        }
        for _ in 0..200 {
            kernel.next_thread();
            kernel.yield_thread();
        }
        kernel.conclude(None)
    };
    let found = run(Plan::Search, Keep::trace());
    assert!(!found.choices.is_empty());
    let replayed = run(Plan::Script(found.choices.clone()), Keep::default());
    assert_eq!((replayed.fingerprint, replayed.unused.len()), (found.fingerprint, 0));
    assert_ne!(run(Plan::Script(found.choices[1..].to_vec()), Keep::default()).fingerprint, found.fingerprint);
}
