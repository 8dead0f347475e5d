//! Programs whose threads stay busy. Each ends on a real machine, and must end here.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Instant;

use rerace::{Scenario, Sim, always, ms, secs};

pub(crate) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::blocking("busy/spin-lock", |_| spin_lock()),
        Scenario::blocking("busy/polled-mutex", |_| polled_mutex()),
        Scenario::blocking("busy/polled-flag", |_| polled_flag()),
        Scenario::blocking("busy/stop-flag", stop_flag),
        Scenario::blocking("busy/ping-pong", ping_pong),
        Scenario::blocking("busy/clock", clock),
        Scenario::new("busy/yielding-task", |_| yielding_task()),
        Scenario::blocking("busy/crashed-spinner", crashed_spinner),
        Scenario::blocking("honest/clock-reads", honest_clock_reads),
        Scenario::blocking("honest/long-work", long_work),
        Scenario::blocking("honest/long-work-allowed", long_work).free_work(10_000_000),
        Scenario::blocking("slow/lease", checked_lease).slow_threads(secs(10)),
        Scenario::blocking("slow/lease-at-full-speed", checked_lease),
        Scenario::new("pipeline", |_| pipeline()).flavor("multi_thread").worker_threads(3),
    ]
}

fn spin_lock() {
    let (held, count) = (AtomicBool::new(false), AtomicU64::new(0));
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                for _ in 0..20 {
                    while held.swap(true, SeqCst) {
                        spin_loop();
                    }
                    count.store(black_box(Box::new(count.load(Relaxed) + 1)).to_le(), Relaxed);
                    held.store(false, SeqCst);
                }
            });
        }
    });
    always!("excludes", count.load(SeqCst) == 40);
}

fn polled_mutex() {
    let done = Mutex::new(false);
    thread::scope(|scope| {
        scope.spawn(|| *done.lock().unwrap() = true);
        while !*done.lock().unwrap() {}
    });
}

/// In an optimised build the loop is a plain load and a branch.
#[expect(clippy::missing_spin_loop)]
fn polled_flag() {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(ms(1));
            done.store(true, SeqCst);
        });
        while !done.load(SeqCst) {}
    });
}

/// Runs `work` on two threads until a timer stops them.
fn until_stopped(sim: &Sim, work: [&mut (dyn FnMut() -> bool + Send); 2]) {
    let stop = &AtomicBool::new(false);
    thread::scope(|scope| {
        for work in work {
            scope.spawn(move || while !stop.load(SeqCst) && work() {});
        }
        thread::sleep(ms(10));
        always!("woken-on-time", sim.now() < ms(11), "woken at {:?}", sim.now());
        stop.store(true, SeqCst);
    });
}

fn stop_flag(sim: Sim) {
    let text = Mutex::new(String::new());
    let write = || std::mem::replace(&mut *text.lock().unwrap(), "x".to_owned()).len() < 2;
    until_stopped(&sim, [&mut { write }, &mut { write }]);
}

fn ping_pong(sim: Sim) {
    let ((ping, pings), (pong, pongs)) = (mpsc::channel(), mpsc::channel());
    let mut serve = move || ping.send(()).is_ok() && pongs.recv_timeout(secs(1)).is_ok();
    let mut answer = move || pings.recv_timeout(secs(1)).is_ok() && pong.send(()).is_ok();
    until_stopped(&sim, [&mut serve, &mut answer]);
}

fn clock(sim: Sim) {
    let start = Instant::now();
    while start.elapsed() < ms(50) {}
    always!("ends-on-time", sim.now() < ms(51), "it ended at {:?}", sim.now());
}

async fn yielding_task() {
    let spinner = tokio::spawn(async {
        loop {
            tokio::task::yield_now().await;
        }
    });
    tokio::time::sleep(ms(5)).await;
    spinner.abort();
}

fn crashed_spinner(sim: Sim) {
    static TURNS: AtomicU64 = AtomicU64::new(0);
    let node = sim.node("spinner");
    let spinner = node.thread(|| while TURNS.fetch_add(1, Relaxed) < u64::MAX {});
    thread::sleep(ms(1));
    node.crash().keep();
    always!("is-dead", spinner.wait().is_err());
}

/// Sets a timer, as a lease would, and says how much simulated time the work took meanwhile.
fn under_a_lease(sim: &Sim, work: impl FnOnce()) -> std::time::Duration {
    sim.node("lease").thread(|| thread::sleep(secs(5)));
    thread::sleep(ms(1));
    work();
    sim.now() - ms(1)
}

fn honest_clock_reads(sim: Sim) {
    let took = under_a_lease(&sim, || (0..100_000).for_each(|_| _ = black_box(Instant::now())));
    always!("takes-no-time", took.is_zero(), "it took {took:?}");
}

fn long_work(sim: Sim) {
    let count = AtomicU64::new(0);
    let took = under_a_lease(&sim, || (0..3_000_000).for_each(|_| _ = black_box(count.fetch_add(1, Relaxed))));
    always!("takes-no-time", took.is_zero(), "it took {took:?}");
}

/// A holder checks its lease and then writes, which is safe only if no time passes in between.
fn checked_lease(sim: Sim) {
    let (end, log) = (Instant::now() + secs(5), Mutex::new(Vec::new()));
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(end.saturating_duration_since(Instant::now()));
            log.lock().unwrap().push("rival");
        });
        if Instant::now() < end {
            log.lock().unwrap().push("holder");
        }
    });
    always!("no-write-after-takeover", *log.lock().unwrap() != ["rival", "holder"], "at {:?}", sim.now());
}

/// Three stages of tasks, joined by bounded channels.
async fn pipeline() {
    const ITEMS: u64 = 200;
    let (first, mut inbox) = tokio::sync::mpsc::channel(4);
    tokio::spawn(async move {
        for item in 0..ITEMS {
            first.send(item).await.unwrap();
        }
    });
    for _ in 0..3 {
        let (outbox, next) = tokio::sync::mpsc::channel(4);
        let mut inbox = std::mem::replace(&mut inbox, next);
        tokio::spawn(async move {
            while let Some(item) = inbox.recv().await {
                outbox.send(item + 1).await.unwrap();
            }
        });
    }
    for item in 0..ITEMS {
        always!("in-order", inbox.recv().await == Some(item + 3));
    }
}
