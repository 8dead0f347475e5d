//! Threads, locks and runtimes behave as they do for real.

use std::cell::RefCell;
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::thread;

use rerace::{Sim, ms, secs};

#[rerace::test(seeds = 30)]
fn std_and_parking_lot_locks_exclude() {
    let (plain, fair) = (Mutex::new(0), parking_lot::RwLock::new(0));
    let slowly = |count: &mut u32| {
        let seen = *count;
        thread::sleep(ms(1));
        *count = seen + 1;
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                slowly(&mut plain.lock().unwrap());
                slowly(&mut fair.write());
            });
        }
    });
    assert_eq!((*plain.lock().unwrap(), *fair.read()), (4, 4));
}

#[rerace::test(seeds = 5)]
fn timed_waits_end_on_time(sim: Sim) {
    let (_sender, receiver) = mpsc::channel::<()>();
    assert!(receiver.recv_timeout(secs(10)).is_err());
    assert!(Condvar::new().wait_timeout(Mutex::new(()).lock().unwrap(), secs(10)).unwrap().1.timed_out());
    assert!(parking_lot::Condvar::new().wait_for(&mut parking_lot::Mutex::new(()).lock(), secs(10)).timed_out());
    assert_eq!(sim.now(), secs(30));
}

#[rerace::test(seeds = 10)]
fn thread_local_destructors_run_in_the_schedule(sim: Sim) {
    struct Slow(Arc<Mutex<bool>>);
    impl Drop for Slow {
        fn drop(&mut self) {
            thread::sleep(secs(5));
            *self.0.lock().unwrap() = true;
        }
    }
    thread_local!(static SLOW: RefCell<Option<Slow>> = const { RefCell::new(None) });
    let dropped = Arc::new(Mutex::new(false));
    let slow = Slow(dropped.clone());
    thread::spawn(|| SLOW.set(Some(slow))).join().unwrap();
    assert!(*dropped.lock().unwrap() && sim.now() == secs(5));
}

#[rerace::test(seeds = 2)]
fn finished_threads_give_their_stacks_back() {
    let mut stacks = std::collections::BTreeSet::new();
    for round in 0..300 {
        let (sender, receiver) = mpsc::channel();
        let thread = thread::spawn(move || sender.send(&raw const round as usize >> 20).unwrap());
        if round % 2 == 0 {
            thread.join().unwrap();
        }
        stacks.insert(receiver.recv().unwrap());
        thread::sleep(ms(1));
    }
    assert!(stacks.len() <= 3, "{} stacks", stacks.len());
}

#[rerace::test(seeds = 20)]
async fn threads_belong_to_the_node_that_started_them(sim: Sim) {
    let whose = || Sim::current().unwrap().current_node().name().to_owned();
    for node in [sim.node("single"), sim.node("multi").multi_thread(3)] {
        let names = node.run(async move {
            let task = tokio::spawn(async move { whose() }).await.unwrap();
            [task, tokio::task::spawn_blocking(whose).await.unwrap(), thread::spawn(whose).join().unwrap()]
        });
        assert_eq!(names.await, [node.name(); 3]);
    }
}

#[rerace::test(seeds = 2)]
fn the_machine_looks_the_same_everywhere(sim: Sim) {
    assert_eq!(thread::available_parallelism().unwrap().get(), 4);
    assert_ne!(std::process::id(), sim.node("a").thread(std::process::id).wait().unwrap());
}

#[rerace::test(seeds = 5)]
async fn an_aborted_task_is_dropped(sim: Sim) {
    let (held, dropped) = tokio::sync::oneshot::channel::<()>();
    let task = sim.node("a").spawn(async move {
        let _held = held;
        std::future::pending::<()>().await;
    });
    task.abort();
    assert!(dropped.await.is_err());
}
