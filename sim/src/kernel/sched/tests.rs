//! The scheduler's model, with no real thread behind any of its threads.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use proptest::prelude::*;

use super::{Call, Object, State, Trigger, WaitList};
use crate::kernel::net::Farewell;
use crate::kernel::{Halt, Kernel, NodeId, ThreadId};
use crate::model::source::PointKind;
use crate::model::{Choice, Class, Keep, Key, Plan, Request, Settings, Value};

const LOCK: Object = Object::Address(8);

fn kernel(seed: u64, plan: Plan, keep: Keep) -> Kernel {
    static PROGRESS: AtomicU64 = AtomicU64::new(0);
    Kernel::new(&Request { plan, keep, seed, ..Request::default() }, Settings::default(), &PROGRESS)
}

fn quiet() -> Kernel {
    kernel(3, Plan::Script(Vec::new()), Keep::default())
}

/// Starts a thread on the node, and leaves it running.
fn run_on(kernel: &mut Kernel, node: &str) -> (NodeId, ThreadId) {
    let node = kernel.node_named(node);
    let thread = kernel.sched().add_thread(node);
    assert_eq!(kernel.next_thread(), Some(thread));
    (node, thread)
}

fn waiter_on(kernel: &mut Kernel, node: &str) -> (NodeId, ThreadId) {
    let started = run_on(kernel, node);
    kernel.sched().wait(LOCK, Call::Mutex, None);
    started
}

#[test]
fn time_jumps_to_the_earliest_timeout_and_a_woken_thread_forgets_its_own() {
    let mut kernel = quiet();
    let [late, woken, early] = [9, 1, 5].map(|seconds| {
        let (_, thread) = run_on(&mut kernel, "a");
        let until = kernel.now() + Duration::from_secs(seconds);
        kernel.sched().wait(Object::Address(seconds as usize), Call::Futex, Some(until));
        thread
    });
    assert_eq!(kernel.sched().wake(Object::Address(1), 1), 1);
    for (thread, seconds, timed_out) in [(woken, 0, false), (early, 5, true), (late, 9, true)] {
        assert_eq!(kernel.next_thread(), Some(thread));
        assert_eq!((kernel.now().since_start().as_secs(), kernel.threads.timed_out()), (seconds, timed_out));
        kernel.sched().exit_thread();
    }
    assert_eq!(kernel.next_thread(), None);
}

#[test]
fn a_wake_is_not_wasted_on_a_stopped_or_dead_waiter() {
    let mut kernel = quiet();
    let [(dead, _), (stopped, parked), (_, live)] = ["a", "b", "c"].map(|node| waiter_on(&mut kernel, node));
    kernel.kill(dead, Farewell::Reset);
    kernel.sched().stop(stopped);
    assert_eq!(kernel.sched().wake(LOCK, 1), 1);
    assert_eq!(kernel.next_thread(), Some(live));
    kernel.sched().exit_thread();
    assert_eq!(kernel.next_thread(), None);
    kernel.sched().resume(stopped);
    assert_eq!(kernel.next_thread(), Some(parked));
}

#[test]
fn a_thread_that_was_handed_a_lock_runs_on_though_its_node_stops() {
    let mut kernel = quiet();
    let (node, thread) = waiter_on(&mut kernel, "a");
    kernel.sched().wake(LOCK, 1);
    kernel.sched().stop(node);
    assert!(!kernel.threads.is_safe_to_kill(node));
    assert_eq!(kernel.next_thread(), Some(thread));
    assert!(kernel.sched().reach_point("next", PointKind::Boundary), "it parks at its next point");
    assert!(kernel.threads.is_safe_to_kill(node));
}

#[test]
fn a_thread_whose_wait_for_a_hold_sets_that_hold_off_is_woken_at_its_end() {
    let mut kernel = quiet();
    let (node, thread) = run_on(&mut kernel, "a");
    let hold = kernel.sched().arm_hold(node, Trigger::At(Call::Hold.name().to_owned()));
    kernel.sched().wait(Object::Hold(hold), Call::Hold, None);
    assert!(kernel.threads.holds.is_holding(hold));
    kernel.sched().remove_hold(hold);
    assert_eq!(kernel.next_thread(), Some(thread));
}

#[test]
fn recorded_choices_repeat_a_run_and_leaving_one_out_changes_its_fingerprint() {
    let run = |plan, keep| {
        let mut kernel = kernel(3, plan, keep);
        for _ in 0..6 {
            kernel.sched().add_thread(NodeId::MAIN);
        }
        for _ in 0..200 {
            kernel.next_thread();
            kernel.sched().yield_thread();
        }
        kernel.conclude(None, 0)
    };
    let found = run(Plan::Search, Keep::trace());
    assert!(!found.choices.is_empty());
    let replayed = run(Plan::Script(found.choices.clone()), Keep::default());
    assert_eq!((replayed.fingerprint, replayed.unused.len()), (found.fingerprint, 0));
    assert_ne!(run(Plan::Script(found.choices[1..].to_vec()), Keep::default()).fingerprint, found.fingerprint);
}

proptest! {
    #![proptest_config(crate::model::seeded())]

    #[test]
    fn the_invariants_hold_whatever_the_threads_do(seed: u64, acts in prop::collection::vec((0..12, 0..2_usize), 0..200)) {
        let mut kernel = kernel(seed, Plan::Search, Keep::default());
        run_on(&mut kernel, "main");
        let (nodes, mut paused) = (["a", "b"].map(|name| kernel.node_named(name)), [false; 2]);
        for (act, which) in acts {
            let (node, lock, soon) = (nodes[which], Object::Address(which), kernel.now() + Duration::from_millis(3));
            let (is_main, is_own) = (kernel.threads.current() == 0, kernel.current_node() == node);
            match act {
                0 | 1 => drop(kernel.sched().add_thread(node)),
                2 => kernel.sched().wait(lock, Call::Futex, Some(soon)),
                3 if !is_main => kernel.sched().wait(lock, Call::Futex, None),
                4 => drop(kernel.sched().wake(lock, 1)),
                5 => drop(kernel.sched().preempt_at_wake()),
                6 if !is_main => kernel.sched().exit_thread(),
                7 if !is_own => kernel.kill(node, Farewell::Reset),
                8 if std::mem::replace(&mut paused[which], false) => kernel.sched().resume(node),
                8 => {
                    paused[which] = true;
                    kernel.sched().stop(node);
                }
                9 => drop(kernel.sched().arm_hold(node, Trigger::Across { name: "soon".into(), at: soon, period: Some(Duration::from_secs(1)) })),
                10 => drop(kernel.sched().reach_point("here", PointKind::Boundary)),
                _ => kernel.sched().yield_thread(),
            }
            kernel.threads.assert_consistent();
            if kernel.threads.get(kernel.threads.current()).state != State::Running {
                prop_assert!(kernel.next_thread().is_some(), "the first thread can always run in the end");
                kernel.threads.assert_consistent();
            }
        }
    }
}

#[test]
#[should_panic(expected = "queued")]
fn the_invariants_catch_a_thread_that_is_queued_twice() {
    let mut kernel = quiet();
    let thread = kernel.sched().add_thread(NodeId::MAIN);
    kernel.threads.ready.push_back(thread);
    kernel.threads.assert_consistent();
}

#[test]
#[cfg(debug_assertions)]
#[should_panic(expected = "before its waiter blocked")]
fn the_invariants_catch_a_lost_wake() {
    let (mut kernel, mut list) = (quiet(), WaitList::default());
    run_on(&mut kernel, "a");
    list.join(&kernel.threads);
    list.pop(&kernel.threads);
}

#[test]
fn switches_stretch_a_limit_that_the_user_cannot_set_but_not_for_ever() {
    static PROGRESS: AtomicU64 = AtomicU64::new(0);
    let livelock = |way_to_raise: Option<_>| {
        let settings =
            Settings { max_steps: 100, way_to_raise, refunds_switches: way_to_raise.is_some(), ..Settings::default() };
        let plan = Plan::Script(Vec::from_iter((0..2000).map(|occurrence| Choice {
            key: Key { node: "main".into(), label: "order of tasks on main.0".into(), occurrence },
            class: Class::Order,
            value: Value::Yes,
            step: 0,
            floor: None,
        })));
        let mut kernel = Kernel::new(&Request { plan, ..Request::default() }, settings, &PROGRESS);
        run_on(&mut kernel, "main");
        let mut halts = (0..2000).filter_map(|count| {
            kernel.sched().offer_deferral(count, None);
            kernel.take_halt()
        });
        let Some(Halt::End(Some(failure))) = halts.next() else { panic!("the run goes on") };
        failure.message
    };
    assert!(livelock(None).starts_with("still running after 100 steps"));
    let stretched = livelock(Some("ask nicely"));
    assert!(
        stretched.starts_with("still running after 1000 steps") && stretched.ends_with("ask nicely"),
        "{stretched}"
    );
}
