//! Failures in code that has no notes, operations or points, for the reports that must show its lines.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::thread;

use rerace::{Scenario, Sim, ms, secs};
use tokio::sync::{Notify, mpsc};
use tokio::time::sleep;

pub(crate) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::blocking("bare/last-ticket", |_| last_ticket()),
        Scenario::blocking("bare/lock-order", |_| lock_order(0)),
        Scenario::blocking("bare/lock-order-amid-work", |_| lock_order(20_000)),
        Scenario::new("bare/task-lock-order", |_| task_lock_order()),
        Scenario::new("bare/task-lock-order-on-workers", |_| task_lock_order()).flavor("multi_thread"),
        Scenario::new("bare/select", |_| select()),
        Scenario::new("bare/lost-wake", |_| lost_wake()),
        Scenario::new("bare/never-began", |_| never_began()).configure_runtime(|it| _ = it.max_blocking_threads(1)),
        Scenario::new("bare/livelock", |_| livelock()).max_steps(3_000),
        Scenario::new("bare/livelock-a-step-later", |_| livelock()).max_steps(3_001),
        Scenario::new("bare/livelock-two-steps-later", |_| livelock()).max_steps(3_002),
        Scenario::new("bare/timeout", |_| timeout()).timeout(secs(1)),
        Scenario::new("bare/refund", refund),
    ]
}

struct Stock(Mutex<u32>);

impl Stock {
    fn is_empty(&self) -> bool {
        *self.0.lock().unwrap() == 0
    }

    fn take(&self) {
        let mut left = self.0.lock().unwrap();
        *left = left.checked_sub(1).expect("a ticket was sold twice");
    }
}

fn buy(stock: &Stock) {
    if !stock.is_empty() {
        stock.take();
    }
}

fn last_ticket() {
    let stock = Stock(Mutex::new(1));
    thread::scope(|scope| {
        scope.spawn(|| buy(&stock));
        scope.spawn(|| buy(&stock));
    });
}

/// `work` atomic operations come before, between and after all that matters.
fn lock_order(work: u32) {
    let (accounts, ledger, count) = (Mutex::new(()), parking_lot::Mutex::new(()), AtomicU32::new(0));
    let toil = || (0..work).for_each(|_| _ = count.fetch_add(1, SeqCst));
    toil();
    thread::scope(|scope| {
        scope.spawn(|| {
            let _accounts = accounts.lock();
            toil();
            thread::sleep(ms(1));
            let _ledger = ledger.lock();
        });
        scope.spawn(|| {
            let _ledger = ledger.lock();
            toil();
            thread::sleep(ms(2));
            let _accounts = accounts.lock();
        });
        thread::sleep(ms(3));
        toil();
    });
}

async fn task_lock_order() {
    let locks = Arc::new((tokio::sync::Mutex::new(()), tokio::sync::Mutex::new(())));
    let same = locks.clone();
    let payer = tokio::spawn(async move {
        let _accounts = locks.0.lock().await;
        sleep(ms(10)).await;
        let _ledger = locks.1.lock().await;
    });
    tokio::spawn(async move {
        let _ledger = same.1.lock().await;
        sleep(ms(20)).await;
        let _accounts = same.0.lock().await;
    });
    payer.await.unwrap();
}

async fn select() {
    let ((_jobs, mut inbox), (_stop, stopped)) = (mpsc::channel::<()>(1), tokio::sync::oneshot::channel::<()>());
    let next_job = async move { inbox.recv().await.is_some() };
    let shutdown = async move { stopped.await.is_ok() };
    let worker = tokio::spawn(async move {
        let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + ms(1), secs(1));
        ticks.tick().await;
        tokio::select! {
            biased;
            _ = next_job => {}
            _ = shutdown => {}
        }
    });
    tokio::spawn(async {
        sleep(ms(1)).await;
        std::future::pending::<()>().await;
    });
    worker.await.unwrap();
}

#[derive(Default)]
struct Gate(Mutex<(bool, Option<Waker>)>);

impl Gate {
    fn poll_open(&self, waker: &Waker) -> Poll<()> {
        let mut state = self.0.lock().unwrap();
        state.1 = Some(waker.clone());
        if state.0 { Poll::Ready(()) } else { Poll::Pending }
    }

    fn open(&self) {
        self.0.lock().unwrap().0 = true;
    }
}

async fn lost_wake() {
    let gate = Arc::new(Gate::default());
    let same = gate.clone();
    let visitor = tokio::spawn(async move { std::future::poll_fn(|context| same.poll_open(context.waker())).await });
    sleep(ms(1)).await;
    gate.open();
    visitor.await.unwrap();
}

async fn never_began() {
    let (sender, receiver) = std::sync::mpsc::channel();
    let consumer = tokio::task::spawn_blocking(move || receiver.recv());
    tokio::task::spawn_blocking(move || sender.send(()));
    consumer.await.unwrap().unwrap();
}

async fn livelock() {
    let (done, (_jobs, mut inbox)) = (Arc::new(AtomicBool::new(false)), mpsc::channel::<()>(1));
    let finished = done.clone();
    tokio::spawn(async move {
        inbox.recv().await;
        finished.store(true, SeqCst);
    });
    while !done.load(SeqCst) {
        sleep(ms(1)).await;
    }
}

async fn timeout() {
    tokio::spawn(async { Notify::new().notified().await });
    sleep(ms(1)).await;
    let mut turns = 1_u64;
    loop {
        turns = std::hint::black_box(turns.wrapping_mul(3));
    }
}

/// A declined card gives back a seat that it never took.
async fn refund(sim: Sim) {
    let seats = Arc::new(AtomicU32::new(3));
    let booked = seats.clone();
    let booking = tokio::spawn(async move {
        for _ in 0..3 {
            if sim.chance("the card is declined", 0.2) {
                booked.fetch_add(1, SeqCst);
            }
        }
    });
    booking.await.unwrap();
    assert!(seats.load(SeqCst) <= 3, "there are more seats than were built");
}
