#![cfg(test)]

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

#[test]
fn adds() {
    assert_eq!(1 + 1, 2);
}

#[test]
fn waits_an_hour() {
    let (start, (sender, receiver)) = (Instant::now(), mpsc::channel());
    thread::spawn(move || {
        thread::sleep(Duration::from_secs(3600));
        sender.send(())
    });
    assert!(Instant::now() > start && SystemTime::now() < SystemTime::now());
    receiver.recv().unwrap();
    assert!(start.elapsed() >= Duration::from_secs(3600));
}

#[test]
fn handles_a_panic() {
    assert!(thread::spawn(|| panic!("handled")).join().is_err());
}

#[test]
#[should_panic(expected = "as promised")]
fn panics_as_promised() {
    panic!("as promised");
}

#[test]
#[should_panic]
fn does_not_panic() {}

#[test]
fn returns_an_error() -> Result<(), &'static str> {
    Err("no stock")
}

#[test]
fn hopes_that_a_sleep_is_enough() {
    static DONE: AtomicBool = AtomicBool::new(false);
    thread::spawn(|| DONE.store(true, Ordering::SeqCst));
    thread::sleep(Duration::from_millis(10));
    assert!(DONE.load(Ordering::SeqCst));
}

#[test]
fn depends_on_the_order_of_a_set() {
    assert_eq!(std::collections::HashSet::from([1, 2]).into_iter().next(), Some(1));
}

#[test]
fn uses_a_message_queue() {
    unsafe extern "C" {
        safe fn msgget(key: i32, flags: i32) -> i32;
    }
    assert!(msgget(0, 0o600) >= 0);
}

#[test]
#[ignore]
fn is_ignored() {}
