//! Races whose windows hold no atomic operation: only plain accesses, system calls, or what std allows for no reason.

use std::cell::UnsafeCell;
use std::fs::{self, File};
use std::hint::black_box;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use rerace::{Scenario, Sim, always};

pub(crate) fn scenarios() -> Vec<Scenario> {
    type Body = fn(&Sim);
    let cases: [(&str, Body); 14] = [
        ("plain/lost-update", |_| lost_update()),
        ("plain/lost-wake", |_| lost_wake()),
        ("plain/last-owner", |_| last_owner()),
        ("spurious/wait", |_| wait_with_no_loop()),
        ("spurious/park", |_| park_with_no_loop()),
        ("spurious/weak-exchange", |_| weak_exchange_with_no_loop()),
        ("calls/exists-then-create", exists_then_create),
        ("calls/two-frames", |_| two_frames()),
        ("calls/one-read-one-message", |_| one_read_is_one_message()),
        ("crowd/40", |_| crowd(40)),
        ("freed/used", |_| misuse_freed(false)),
        ("freed/twice", |_| misuse_freed(true)),
        ("sound/peterson", |_| peterson()),
        ("sound/retries", |_| retries()),
    ];
    cases.map(|(name, case)| Scenario::blocking(name, move |sim| case(&sim))).into()
}

/// A word that threads share with no protection.
struct Bare(UnsafeCell<u32>);

// SAFETY: it is not, which is the point.
unsafe impl Sync for Bare {}

impl Bare {
    fn new() -> Bare {
        Bare(UnsafeCell::new(0))
    }

    fn get(&self) -> u32 {
        // SAFETY: as above.
        unsafe { *self.0.get() }
    }

    fn set(&self, to: u32) {
        // SAFETY: as above.
        unsafe { *self.0.get() = to }
    }
}

fn two(body: impl Fn(usize) + Sync) {
    thread::scope(|scope| {
        scope.spawn(|| body(0));
        scope.spawn(|| body(1));
    });
}

fn lost_update() {
    let count = Bare::new();
    two(|_| count.set(count.get() + 1));
    always!("no-lost-update", count.get() == 2);
}

/// The window ends at a plain load inside std's precompiled `Condvar::wait`.
fn lost_wake() {
    let (stop, lock, changed) = (AtomicBool::new(false), Mutex::new(()), Condvar::new());
    thread::scope(|scope| {
        scope.spawn(|| drop(changed.wait_while(lock.lock().unwrap(), |()| !stop.load(SeqCst))));
        stop.store(true, SeqCst);
        changed.notify_all();
    });
}

fn last_owner() {
    let (shared, cleanups) = (Arc::new(()), AtomicU32::new(0));
    thread::scope(|scope| {
        for owner in [shared.clone(), shared] {
            let cleanups = &cleanups;
            scope.spawn(move || (Arc::strong_count(&owner) == 1).then(|| cleanups.fetch_add(1, SeqCst)));
        }
    });
    always!("cleaned-up", cleanups.into_inner() == 1);
}

fn wait_with_no_loop() {
    let (ready, changed) = (Mutex::new(false), Condvar::new());
    thread::scope(|scope| {
        scope.spawn(|| {
            let guard = ready.lock().unwrap();
            always!("is-ready", *guard || *changed.wait(guard).unwrap());
        });
        *ready.lock().unwrap() = true;
        changed.notify_one();
    });
}

fn park_with_no_loop() {
    let (ready, parked) = (AtomicBool::new(false), thread::current());
    thread::scope(|scope| {
        scope.spawn(|| {
            ready.store(true, SeqCst);
            parked.unpark();
        });
        thread::park();
        always!("is-ready", ready.load(SeqCst));
    });
}

fn weak_exchange_with_no_loop() {
    let taken = AtomicBool::new(false);
    two(|id| always!("takes-it", id == 0 || taken.compare_exchange_weak(false, true, SeqCst, SeqCst).is_ok()));
}

fn exists_then_create(sim: &Sim) {
    let path = sim.scratch().join("lock");
    two(|_| always!("creates-it", fs::exists(&path).unwrap() || File::create_new(&path).is_ok()));
}

fn two_frames() {
    let (writer, mut reader) = UnixStream::pair().unwrap();
    two(|id| (0..2).for_each(|_| (&writer).write_all(&[id as u8]).unwrap()));
    let mut got = [0; 4];
    reader.read_exact(&mut got).unwrap();
    always!("frames-are-whole", got[0] == got[1]);
}

fn one_read_is_one_message() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    TcpStream::connect(listener.local_addr().unwrap()).unwrap().write_all(b"a whole message").unwrap();
    always!("message-is-whole", listener.accept().unwrap().0.read(&mut [0; 64]).unwrap() == 15);
}

/// It fails only if every writer that has announced is held between its two locks.
fn crowd(writers: usize) {
    let (announced, stored) = (Mutex::new(false), Mutex::new(false));
    thread::scope(|scope| {
        for _ in 0..writers {
            scope.spawn(|| {
                *announced.lock().unwrap() = true;
                *stored.lock().unwrap() = true;
            });
        }
        scope.spawn(|| {
            let is_announced = *announced.lock().unwrap();
            always!("is-stored", !is_announced || *stored.lock().unwrap());
        });
    });
}

fn misuse_freed(frees_again: bool) {
    let block = black_box(Box::into_raw(Box::new([7_u64; 8])));
    // SAFETY: it is not, which is the point.
    unsafe {
        drop(Box::from_raw(block)); // the first free
        if frees_again {
            drop(Box::from_raw(block));
        } else {
            (*block)[5] = 1; // the late write
        }
    }
}

/// A correct lock of plain words, whose waits spin with no atomic operation and no hint.
fn peterson() {
    let (wants, turn, count) = ([Bare::new(), Bare::new()], Bare::new(), Bare::new());
    two(|id| {
        let (own, other, last) = (black_box(&wants[id]), &wants[1 - id], id as u32 + 1);
        own.set(1);
        black_box(&turn).set(last);
        while black_box(other).get() == 1 && black_box(&turn).get() == last {}
        black_box(&count).set(black_box(&count).get() + 1);
        black_box(own).set(0);
    });
    always!("no-lost-update", count.get() == 2);
}

/// Whatever may fail or wake for no reason is tried again.
fn retries() {
    let (count, done, changed) = (AtomicU32::new(0), Mutex::new(0), Condvar::new());
    two(|_| {
        let mut seen = count.load(SeqCst);
        while let Err(now) = count.compare_exchange_weak(seen, seen + 1, SeqCst, SeqCst) {
            seen = now;
        }
        *done.lock().unwrap() += 1;
        changed.notify_all();
        drop(changed.wait_while(done.lock().unwrap(), |done| *done < 2));
    });
    always!("no-lost-update", count.into_inner() == 2);
}
