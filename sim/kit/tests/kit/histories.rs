//! The recorders.

use rerace::{Scenario, Sim, Sweep, secs};
use rerace_kit::lease::{self, Call};
use rerace_kit::linearizable::{History, Queue, QueueCall, Register, RegisterCall, Reply};
use rerace_kit::{LeaseHistory, StoreHistory};
use tokio::time::{sleep, timeout};

#[test]
fn a_stale_read_fails_the_seed_with_its_nodes_and_times() {
    let scenario = Scenario::new("stale", |sim: Sim| async move {
        let history = StoreHistory::new(&sim, Register::holding(0));
        history.record(RegisterCall::Write(1), async { Some(Reply::Done) }).await;
        std::thread::sleep(secs(2));
        let reader = history.clone();
        sim.node("b").thread(move || reader.begin(RegisterCall::Read).end(Reply::Value(0))).await.unwrap();
        history.check();
    });
    let failure = Sweep::new(scenario).seeds(0..1).run().unwrap().failures.remove(0);
    assert_eq!(failure.check, "linearizable");
    assert_eq!(
        failure.message,
        "main's Write(1) returned Done (0.000 s to 0.000 s).\n\
         Yet b's Read returned Value(0) (2.000 s to 2.000 s), but only Value(1) was possible."
    );
}

#[rerace::test(seeds = 3)]
async fn a_cancelled_or_unanswered_call_may_take_effect_later(sim: Sim) {
    let history = StoreHistory::new(&sim, Register::holding(0));
    timeout(secs(1), history.record(RegisterCall::Write(1), std::future::pending())).await.unwrap_err();
    history.record(RegisterCall::Write(2), async { None }).await;
    for value in [0, 2, 1] {
        history.begin(RegisterCall::Read).end(Reply::Value(value));
    }
    history.check();
}

#[rerace::test(seeds = 1, known_failure = "linearizable")]
fn a_discarded_call_may_not(sim: Sim) {
    let history = StoreHistory::new(&sim, Register::holding(0));
    history.begin(RegisterCall::Write(1)).discard();
    history.begin(RegisterCall::Read).end(Reply::Value(1));
    history.check();
}

#[rerace::test(seeds = 1, known_failure = "linearizability-unknown")]
fn a_history_that_is_too_hard_does_not_pass(sim: Sim) {
    let history = StoreHistory::from_history(&sim, History::new(Queue::new()).budget(10));
    (0..20).for_each(|value| history.begin(QueueCall::Enqueue(value)).end(Reply::Done));
    history.check();
}

#[rerace::test(seeds = 1, known_failure = "nothing-answered")]
async fn nor_does_one_with_no_reply(sim: Sim) {
    let history = StoreHistory::new(&sim, Register::new());
    history.record(RegisterCall::Write(1), async { None }).await;
    history.check();
}

#[rerace::test(seeds = 1)]
async fn a_check_may_come_before_the_first_reply(sim: Sim) {
    let history = StoreHistory::new(&sim, Register::new());
    history.check();
    history.begin(RegisterCall::Write(1)).end(Reply::Done);
}

#[rerace::test(seeds = 1, known_failure = "linearizable")]
async fn a_history_is_checked_when_it_is_dropped(sim: Sim) {
    StoreHistory::new(&sim, Register::new()).record(RegisterCall::Read, async { Some(Reply::Value(7)) }).await;
}

#[rerace::test(seeds = 1, known_failure = "never-checked")]
async fn one_that_is_neither_checked_nor_dropped_does_not_pass(sim: Sim) {
    let history = StoreHistory::new(&sim, Register::new());
    history.begin(RegisterCall::Write(1)).end(Reply::Done);
    std::mem::forget(history);
}

#[rerace::test(seeds = 1, known_failure = "nothing-answered")]
async fn a_lease_history_with_no_reply_does_not_pass(sim: Sim) {
    LeaseHistory::new(&sim, lease::History::new()).record(Call::enqueue("m1"), async { None }).await;
}

#[rerace::test(seeds = 30)]
fn a_check_takes_no_time_and_lets_no_other_thread_run(sim: Sim) {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    thread_local!(static CHECKING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    static RIVAL_RAN: AtomicBool = AtomicBool::new(false);

    /// Notes whether the rival runs between any two of its steps.
    struct Watchful;
    impl rerace_kit::linearizable::Model for Watchful {
        type State = Vec<u8>;
        type Call = u8;
        type Reply = ();

        fn start(&self) -> Vec<u8> {
            Vec::new()
        }

        fn step(&self, state: &mut Vec<u8>, call: &u8) {
            assert!(!RIVAL_RAN.swap(false, SeqCst) | !CHECKING.replace(true), "another thread ran during the check");
            state.push(*call);
        }
    }

    let history = StoreHistory::new(&sim, Watchful);
    (0..200).for_each(|call| history.begin(call).end(()));
    let rival = std::thread::spawn(|| {
        for _ in 0..100 {
            RIVAL_RAN.store(true, SeqCst);
            std::thread::yield_now();
        }
    });
    let before = sim.now();
    history.check();
    assert!(CHECKING.get() && sim.now() == before);
    rival.join().unwrap();
}

async fn late_delete(sim: &Sim, history: lease::History) {
    let history = LeaseHistory::new(sim, history);
    history.record(Call::enqueue("m1"), async { Some(lease::Reply::Done) }).await;
    for token in ["r1", "r2"] {
        history.record(Call::fetch(secs(5)), async { Some(lease::Reply::leased("m1", token, ["m1"])) }).await;
        sleep(secs(6)).await;
    }
    history.record(Call::ack("r1"), async { Some(lease::Reply::Done) }).await;
    history.finish::<&str>([]);
}

#[rerace::test(seeds = 1, known_failure = "fenced-ack")]
async fn a_late_delete_fails_the_seed_under_its_rule(sim: Sim) {
    late_delete(&sim, lease::History::new()).await;
}

#[rerace::test(seeds = 1)]
async fn unless_the_queue_has_no_tokens(sim: Sim) {
    late_delete(&sim, lease::History::new().without_tokens()).await;
}

#[rerace::test(seeds = 1, known_failure = "nothing-lost")]
async fn the_end_is_judged_too(sim: Sim) {
    let history = LeaseHistory::new(&sim, lease::History::new());
    history.begin(Call::enqueue("m1")).end(lease::Reply::Done);
    history.finish::<&str>([]);
}
