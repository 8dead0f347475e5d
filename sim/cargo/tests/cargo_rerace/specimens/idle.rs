#![cfg(test)]

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant, UNIX_EPOCH};
use std::{env, fs, thread};

const MS: Duration = Duration::from_millis(1);

#[test]
fn hopes_that_a_sleep_is_enough() {
    static DONE: AtomicBool = AtomicBool::new(false);
    thread::spawn(|| DONE.store(true, SeqCst));
    thread::sleep(10 * MS);
    assert!(DONE.load(SeqCst));
}

#[test]
fn unix_seconds_fit_in_u32() {
    u32::try_from(UNIX_EPOCH.elapsed().unwrap().as_secs()).unwrap();
}

#[test]
fn starts_its_stopwatch_late() {
    let deadline = Instant::now() + 100 * MS;
    let _ = [Instant::now(), Instant::now()];
    let watch = Instant::now();
    thread::sleep(deadline - Instant::now());
    assert!(watch.elapsed() >= 100 * MS);
}

#[test]
fn echoes_for_a_while() {
    let ((ask, asked), (answer, answered)) = (channel(), channel());
    thread::spawn(move || asked.iter().for_each(|()| answer.send(()).unwrap()));
    let start = Instant::now();
    while start.elapsed() < 20 * MS {
        ask.send(()).unwrap();
        answered.recv().unwrap();
    }
}

#[test]
fn polls_for_a_file() {
    let path = env::temp_dir().join("flag");
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(5 * MS);
            fs::write(&path, "").unwrap();
        });
        while !path.exists() {}
    });
}

#[test]
fn polls_a_stop_flag_for_a_minute() {
    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !stop.load(SeqCst) {
                thread::yield_now();
            }
        });
        thread::sleep(60_000 * MS);
        stop.store(true, SeqCst);
    });
}
