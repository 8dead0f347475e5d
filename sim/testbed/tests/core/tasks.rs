//! The order of tasks, and the flavour of a runtime.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use rerace::{Scenario, Sweep, always};
use tokio::runtime::{Handle, RuntimeFlavor};

/// The order in which three tasks that were spawned together ran.
async fn order_of_three() -> Vec<u32> {
    let log = Arc::new(Mutex::new(Vec::new()));
    let tasks = [1, 2, 3].map(|id| {
        let log = log.clone();
        tokio::spawn(async move { log.lock().unwrap().push(id) })
    });
    for task in tasks {
        task.await.unwrap();
    }
    std::mem::take(&mut log.lock().unwrap())
}

#[test]
fn tasks_on_a_single_threaded_runtime_run_in_every_order() {
    let scenario = Scenario::new("order", |sim| async move {
        always!(format!("{:?}", sim.node("a").run(order_of_three()).await), false);
    });
    assert_eq!(Sweep::new(scenario).seeds(0..300).run().unwrap().failures.len(), 6);
}

#[rerace::test(seeds = 100, known_failure = "in-order")]
fn so_do_those_of_a_runtime_that_the_program_builds() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    always!("in-order", runtime.block_on(order_of_three()) == [1, 2, 3]);
}

#[rerace::test(seeds = 100, reorder_tasks = false)]
async fn a_scenario_can_keep_tokios_own_order() {
    assert_eq!(order_of_three().await, [1, 2, 3]);
}

#[rerace::test(seeds = 100)]
async fn polls_are_never_interleaved_and_no_task_is_lost() {
    static INSIDE: AtomicBool = AtomicBool::new(false);
    let work = || async {
        for _ in 0..5 {
            assert!(!INSIDE.swap(true, SeqCst) && INSIDE.swap(false, SeqCst));
            tokio::task::spawn_blocking(|| ()).await.unwrap();
        }
    };
    for task in [tokio::spawn(work()), tokio::spawn(work()), tokio::task::spawn_local(work())] {
        task.await.unwrap();
    }
}

#[rerace::test(seeds = 5, flavor = "multi_thread", worker_threads = 2)]
async fn a_body_can_have_workers() {
    assert_eq!(Handle::current().metrics().num_workers(), 2);
    tokio::task::block_in_place(|| ());
}

#[test]
fn the_seed_can_pick_the_flavour_of_a_body_and_of_a_node() {
    let is_threaded = async || Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread;
    let scenario = Scenario::new("flavours", move |sim| async move {
        always!(format!("{:?}", (is_threaded().await, sim.node("a").any_flavor().run(is_threaded()).await)), false);
    });
    assert_eq!(Sweep::new(scenario.flavor("any")).seeds(0..40).run().unwrap().failures.len(), 4);
}

#[test]
fn settings_that_no_runtime_could_follow_are_refused_by_name() {
    let body = || Scenario::new("a", |_| async {});
    for (scenario, words) in [
        (body().flavor("multithread"), "it can be current_thread, multi_thread or any"),
        (body().worker_threads(2), "needs flavor = \"multi_thread\""),
        (body().flavor("multi_thread").worker_threads(0), "at least one"),
        (Scenario::blocking("a", |_| ()).flavor("multi_thread"), "its body is not async"),
    ] {
        let sweep = std::thread::Builder::new().name("main".to_owned()).spawn(|| Sweep::new(scenario).run());
        let error = sweep.unwrap().join().unwrap().unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
