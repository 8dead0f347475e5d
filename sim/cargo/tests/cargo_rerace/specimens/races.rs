#![cfg(test)]
use std::fs::{self, File};
use std::io::{Seek, SeekFrom, Write};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::*};
use std::sync::{Condvar, Mutex};
use std::{env::temp_dir, thread::scope};

#[test]
fn a_lost_update() {
    let count = AtomicU32::new(0);
    let add = || count.store(count.load(Relaxed) + 1, Relaxed);
    scope(|s| drop([s.spawn(add), s.spawn(add)]));
    assert_eq!(count.into_inner(), 2);
}

#[test]
fn a_lost_wake() {
    let (stop, lock, changed) = (AtomicBool::new(false), Mutex::new(()), Condvar::new());
    scope(|s| {
        s.spawn(|| drop(changed.wait_while(lock.lock().unwrap(), |()| !stop.load(SeqCst))));
        stop.store(true, SeqCst);
        changed.notify_all();
    });
}

#[test]
fn a_wait_with_no_loop() {
    let (ready, changed) = (Mutex::new(false), Condvar::new());
    scope(|s| {
        s.spawn(|| {
            let guard = ready.lock().unwrap();
            assert!(*guard || *changed.wait(guard).unwrap());
        });
        *ready.lock().unwrap() = true;
        changed.notify_one();
    });
}

#[test]
fn a_reader_sees_a_truncated_file() {
    let path = temp_dir().join("settings");
    fs::write(&path, "old").unwrap();
    scope(|s| {
        s.spawn(|| fs::write(&path, "new").unwrap());
        s.spawn(|| assert_ne!(fs::read(&path).unwrap(), b""));
    });
}

#[test]
fn a_seek_and_then_a_write() {
    let path = temp_dir().join("pages");
    let file = &File::create(&path).unwrap();
    scope(|s| {
        for (n, mut file) in [(1, file), (2, file)] {
            s.spawn(move || file.seek(SeekFrom::Start(n.into())).and_then(|_| file.write_all(&[n])).unwrap());
        }
    });
    assert_eq!(fs::read(path).unwrap(), [0, 1, 2]);
}
