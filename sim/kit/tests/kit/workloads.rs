//! Workloads pass sound objects, and catch a planted flaw with each thing that they vary.

use std::collections::{BTreeSet, VecDeque};
use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use rerace::{FaultKind, Scenario, Sim, Sweep, always, fail, ms, secs};
use rerace_kit::StoreHistory;
use rerace_kit::linearizable::{Register, RegisterCall, Reply};
use rerace_kit::workload::Workload;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

fn shared<T>(value: T) -> Arc<Mutex<T>> {
    Arc::new(Mutex::new(value))
}

#[test]
fn seeds_differ_in_their_operations_their_clients_and_their_sizes() {
    let scenario = Scenario::new("shapes", |sim: Sim| async move {
        let calls = shared(Vec::new());
        Workload::new(calls.clone())
            .operation("a", |calls, draw| async move { calls.lock().unwrap().push(('a', draw.client())) })
            .blocking("b", |calls, draw| calls.lock().unwrap().push(('b', draw.client())))
            .run(&sim)
            .await;
        let calls = calls.lock().unwrap();
        let (names, clients): (BTreeSet<_>, BTreeSet<_>) = calls.iter().copied().unzip();
        match () {
            () if calls.is_empty() => fail!("empty", ""),
            () if calls.len() > 1_500 => fail!("thousands", ""),
            () if clients.len() > 8 => fail!("crowd", ""),
            () if names.len() == 1 && calls.len() > 100 => fail!("one-operation", ""),
            () if calls.len() < 4 => fail!("tiny", ""),
            () => {}
        }
    });
    let failures = Sweep::new(scenario).seeds(0..600).run().unwrap().failures;
    let shapes = BTreeSet::from_iter(failures.iter().map(|failure| failure.check.as_str()));
    assert_eq!(shapes, ["crowd", "one-operation", "thousands", "tiny"].into());
}

#[rerace::test(seeds = 60)]
fn limits_are_kept_and_no_unique_number_comes_twice(sim: Sim) {
    let seen = shared(BTreeSet::new());
    for _ in 0..2 {
        Workload::new(seen.clone())
            .blocking("note", |seen, draw| {
                assert!(seen.lock().unwrap().insert(draw.unique()) && (1..=2).contains(&draw.client()));
                assert!((3..9).contains(&draw.number(3..9)));
            })
            .max_clients(2)
            .max_calls(10)
            .max_pause(secs(0))
            .run_blocking(&sim);
    }
    assert!((2..=20).contains(&seen.lock().unwrap().len()) && sim.now() < ms(100));
}

#[rerace::test(seeds = 60)]
async fn nothing_runs_beside_a_check_or_an_operation_that_is_alone(sim: Sim) {
    let is_idle = async |running: Arc<AtomicU64>| {
        sleep(ms(3)).await;
        assert_eq!(running.load(SeqCst), 0);
    };
    Workload::new(Arc::new(AtomicU64::new(0)))
        .operation("work", |running, _| async move {
            running.fetch_add(1, SeqCst);
            sleep(ms(2)).await;
            running.fetch_sub(1, SeqCst);
        })
        .alone("look", move |running, _| is_idle(running))
        .check(is_idle)
        .max_calls(100)
        .run(&sim)
        .await;
}

#[rerace::test(seeds = 60)]
async fn a_replacement_gets_the_only_copy_once_the_clients_have_dropped_theirs(sim: Sim) {
    Workload::new(Arc::new(0))
        .blocking("keep", |value, draw| {
            let mut kept = draw.state(|| (draw.client(), value.clone(), 0));
            kept.2 += 1;
            assert!(kept.0 == draw.client() && kept.1 == value);
        })
        .replace("reopen", |value, _| async move { Arc::new(Arc::into_inner(value).unwrap() + 1) })
        .finally(|value| async move { assert!(Arc::strong_count(&value) == 2) })
        .max_calls(100)
        .run(&sim)
        .await;
}

#[rerace::test(seeds = 60, known_failure = "remembers")]
async fn a_clients_state_lasts_from_round_to_round(sim: Sim) {
    Workload::new(Arc::new(AtomicU64::new(0)))
        .blocking("count", |rests, draw| always!("remembers", *draw.state(|| rests.load(SeqCst)) == rests.load(SeqCst)))
        .check(|rests| async move { _ = rests.fetch_add(1, SeqCst) })
        .run(&sim)
        .await;
}

#[rerace::test(seeds = 60)]
async fn operations_may_belong_to_one_client(sim: Sim) {
    Workload::new(())
        .blocking("any", |(), _| {})
        .blocking("first", |(), draw| assert_eq!(draw.client(), 1))
        .blocking("second", |(), draw| assert_eq!(draw.client(), 2))
        .one_client(["first"])
        .one_client(["second"])
        .max_calls(100)
        .run(&sim)
        .await;
}

/// A lock that hands itself to the next waiter, who loses it if it is dropped before it has heard.
#[rerace::test(seeds = 200, known_failure = "deadlock")]
async fn a_future_that_is_dropped_once_woken_is_caught_beside_a_timer(sim: Sim) {
    tokio::spawn(async {
        loop {
            sleep(secs(60)).await;
        }
    });
    yield_now().await;
    struct Held(Arc<Mutex<Option<VecDeque<oneshot::Sender<()>>>>>);
    impl Drop for Held {
        fn drop(&mut self) {
            let mut waiters = self.0.lock().unwrap();
            if !std::iter::from_fn(|| waiters.as_mut()?.pop_front()).any(|waiter| waiter.send(()).is_ok()) {
                *waiters = None;
            }
        }
    }
    Workload::new(shared(None::<VecDeque<_>>))
        .cancellable("lock", |waiters, _| async move {
            let (sender, receiver) = oneshot::channel();
            let is_taken = match &mut *waiters.lock().unwrap() {
                Some(waiters) => (waiters.push_back(sender), true).1,
                free => free.replace(VecDeque::new()).is_some(),
            };
            if is_taken {
                receiver.await.unwrap();
            }
            let _held = Held(waiters);
            yield_now().await;
        })
        .max_calls(100)
        .run(&sim)
        .await;
}

#[rerace::test(seeds = 100)]
async fn a_call_may_wait_for_ever(sim: Sim) {
    Workload::new(Arc::new(Semaphore::new(0)))
        .blocking("give", |permits, _| permits.add_permits(1))
        .waiting("take", |permits, _| async move { permits.acquire().await.unwrap().forget() })
        .max_calls(100)
        .run(&sim)
        .await;
}

/// It keeps only the latest waiter's waker.
#[rerace::test(seeds = 200, known_failure = "lost-wake-up")]
async fn a_waiter_that_is_not_woken_is_caught(sim: Sim) {
    Workload::new(shared((0_u64, None::<Waker>)))
        .blocking("give", |tokens, _| {
            let (count, waker) = &mut *tokens.lock().unwrap();
            *count += 1;
            waker.take().map(Waker::wake)
        })
        .waiting("take", |tokens, _| {
            std::future::poll_fn(move |context| {
                let (count, waker) = &mut *tokens.lock().unwrap();
                *waker = Some(context.waker().clone());
                count.checked_sub(1).map_or(Poll::Pending, |left| Poll::Ready(std::mem::replace(count, left)))
            })
        })
        .max_calls(100)
        .run(&sim)
        .await;
}

/// Looks at the front, and removes it in a second step unless it is sound.
async fn pop(queue: Arc<Mutex<VecDeque<u64>>>, is_sound: bool) -> Option<u64> {
    let front = queue.lock().unwrap().front().copied();
    yield_now().await;
    let removed = queue.lock().unwrap().pop_front();
    if is_sound { removed } else { front }
}

async fn push(queue: Arc<Mutex<VecDeque<u64>>>, value: u64) {
    yield_now().await;
    queue.lock().unwrap().push_back(value);
    yield_now().await;
}

async fn against_one_thread(sim: Sim, is_sound: bool) {
    Workload::linearizable(|| shared(VecDeque::new()))
        .cancellable("push", |queue, draw| push(queue, draw.unique()))
        .operation("pop", move |queue, _| pop(queue, is_sound))
        .replace("copy", |queue, _| async move { shared(queue.lock().unwrap().clone()) })
        .run(&sim)
        .await;
}

async fn against_a_model(sim: Sim, is_sound: bool) {
    Workload::modelled(shared(VecDeque::new()), VecDeque::new())
        .cancellable("push", |queue, draw| push(queue, draw.unique()))
        .model(|queue, draw| queue.push_back(draw.unique()))
        .operation("pop", move |queue, _| pop(queue, is_sound))
        .model(|queue, _| queue.pop_front())
        .run(&sim)
        .await;
}

#[rerace::test(seeds = 100)]
async fn a_sound_queue_acts_as_on_one_thread(sim: Sim) {
    against_one_thread(sim, true).await;
}

#[rerace::test(seeds = 100)]
async fn and_as_its_model_does(sim: Sim) {
    against_a_model(sim, true).await;
}

#[rerace::test(seeds = 100, known_failure = "linearizable")]
async fn a_pop_in_two_steps_is_caught_with_no_model(sim: Sim) {
    against_one_thread(sim, false).await;
}

#[rerace::test(seeds = 100, known_failure = "linearizable")]
async fn and_with_one(sim: Sim) {
    against_a_model(sim, false).await;
}

#[rerace::test(seeds = 5, known_failure = "nothing-answered")]
async fn a_workload_that_is_never_answered_does_not_pass(sim: Sim) {
    Workload::modelled((), ())
        .blocking("call", |(), draw| draw.mark_outcome_unknown())
        .model(|(), _| ())
        .run(&sim)
        .await;
}

#[rerace::test(seeds = 60)]
async fn a_history_gets_a_reply_even_if_the_seed_left_its_calls_out(sim: Sim) {
    Workload::new(StoreHistory::new(&sim, Register::<u8>::new()))
        .blocking("other", |_, _| {})
        .cancellable("read", |history, _| async move {
            let reply = async {
                yield_now().await;
                Some(Reply::Empty)
            };
            history.record(RegisterCall::Read, reply).await
        })
        .max_calls(20)
        .run(&sim)
        .await;
}

/// A counter behind a socket, whose clients are on two nodes under chaos. An unsound client asks again after an error.
async fn counter_under_chaos(sim: Sim, is_sound: bool) {
    let (server, clients) = (sim.node("server"), [sim.node("a"), sim.node("b")]);
    let listener = server.run(TcpListener::bind("0.0.0.0:80")).await.unwrap();
    server.spawn(async move {
        let count = Arc::new(AtomicU64::new(0));
        while let Ok((mut stream, _)) = listener.accept().await {
            let count = count.clone();
            tokio::spawn(async move {
                stream.read_u8().await?;
                let count = count.fetch_add(1, SeqCst);
                sleep(ms(100)).await;
                stream.write_u64(count).await
            });
        }
    });
    let add = async || {
        let mut stream = TcpStream::connect("server:80").await?;
        stream.write_u8(0).await?;
        timeout(ms(300), stream.read_u64()).await?
    };
    let _chaos = sim.chaos(&clients).only([FaultKind::Crash, FaultKind::Pause]).every(ms(300)).start();
    let _network = sim.chaos(clients.iter().chain([&server])).only([FaultKind::Reset]).every(ms(300)).start();
    Workload::modelled((), 0)
        .operation("add", move |(), draw| async move {
            let reply = match add().await {
                Err(_) if !is_sound => add().await,
                reply => reply,
            };
            reply.inspect_err(|_| draw.mark_outcome_unknown()).ok()
        })
        .model(|count: &mut u64, _| Some(std::mem::replace(count, *count + 1)))
        .on(&clients)
        .max_calls(20)
        .run(&sim)
        .await;
}

#[rerace::test(seeds = 60)]
async fn clients_on_other_nodes_may_crash_and_lose_replies(sim: Sim) {
    counter_under_chaos(sim, true).await;
}

#[rerace::test(seeds = 200, known_failure = "linearizable")]
async fn a_retry_that_adds_twice_is_caught(sim: Sim) {
    counter_under_chaos(sim, false).await;
}

/// A log on a disk, with a byte for each record.
async fn log_under_power_cuts(sim: Sim, syncs: bool) {
    struct Log(std::fs::File);
    impl Drop for Log {
        fn drop(&mut self) {
            assert!(IS_OVER.load(SeqCst), "a value that a crash took was dropped");
        }
    }
    static IS_OVER: AtomicBool = AtomicBool::new(false);
    static APPENDED: AtomicU64 = AtomicU64::new(0);
    let store = sim.node("store");
    let folder = store.disk().path();
    let open = move || async move {
        Arc::new(Log(std::fs::File::options().create(true).append(true).open(folder.join("log")).unwrap()))
    };
    let log = store.run(open()).await;
    store.disk().sync();
    Workload::new(log)
        .blocking("append", move |log, _| {
            (&log.0).write_all(b"r").unwrap();
            syncs.then(|| log.0.sync_all().unwrap());
            APPENDED.fetch_add(1, SeqCst)
        })
        .check(|log| async move { always!("durable", log.0.metadata().unwrap().len() >= APPENDED.load(SeqCst)) })
        .finally(|_| async { IS_OVER.store(true, SeqCst) })
        .crashes(&store, [FaultKind::Crash, FaultKind::PowerCut], open)
        .max_calls(50)
        .run(&sim)
        .await;
}

#[rerace::test(seeds = 60)]
async fn a_log_that_syncs_outlasts_power_cuts(sim: Sim) {
    log_under_power_cuts(sim, true).await;
}

#[rerace::test(seeds = 100, known_failure = "durable")]
async fn one_that_does_not_is_caught(sim: Sim) {
    log_under_power_cuts(sim, false).await;
}

#[rerace::test(seeds = 1)]
#[should_panic(expected = "the operation \"pop\" has no model")]
async fn an_operation_with_no_model_is_refused(sim: Sim) {
    Workload::modelled((), ()).blocking("pop", |(), _| ()).run(&sim).await;
}

#[rerace::test(seeds = 1)]
#[should_panic(expected = "an operation returns a u8, and its model a u64")]
async fn so_is_a_model_of_another_type(sim: Sim) {
    Workload::modelled((), ()).blocking("read", |(), _| 0_u8).model(|(), _| 0_u64).run(&sim).await;
}

#[rerace::test(seeds = 1)]
#[should_panic(expected = "a workload needs at least one operation")]
async fn and_a_workload_with_nothing_to_do(sim: Sim) {
    Workload::new(()).run(&sim).await;
}
