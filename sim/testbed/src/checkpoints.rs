//! Scenarios with a set-up that is dear enough to be copied.

use std::hash::{BuildHasher, RandomState};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::process::{Command, Stdio};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use rerace::{Scenario, Sim, always, measure, note, real_io};

pub fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::blocking("checkpoint/state", state),
        Scenario::blocking("checkpoint/race", race),
        Scenario::blocking("checkpoint/real", |sim| {
            real_io("nothing", work);
            sim.checkpoint();
        }),
        Scenario::blocking("checkpoint/kit", |sim| {
            if sim.param("draws") == "yes" {
                measure("drawn", sim.number("drawn", 0..1_000_000) as f64);
            }
            measure("entropy", (RandomState::new().hash_one(0) % 1_000_000) as f64);
            always!("no-fault-in-set-up", sim.param("draws") == "yes" || !rerace::fault("certain", 1.0));
            rerace::__kit::checkpoint();
        })
        .param("draws", ["no", "yes"]),
        Scenario::blocking("checkpoint/late", |sim| {
            if sim.seed() < 256 {
                sim.checkpoint();
            }
        }),
        Scenario::blocking("checkpoint/dies", |sim| {
            work();
            sim.checkpoint();
            // SAFETY: the signal goes to this process alone.
            (sim.seed() == 1).then(|| real_io("a signal", || unsafe { libc::raise(libc::SIGUSR1) }));
        }),
    ]
}

fn work() {
    (0..3_000_000).for_each(|count| _ = std::hint::black_box(count));
}

/// Each seed must find a mapped file and a child process as the set-up left them, and then changes both.
fn state(sim: Sim) {
    let path = sim.node("a").disk().path().join("mapped");
    let file = std::fs::File::options().read(true).write(true).create_new(true).open(&path).unwrap();
    file.set_len(4096).unwrap();
    // SAFETY: the mapping is new, and is never removed.
    let byte =
        unsafe { &mut *libc::mmap(std::ptr::null_mut(), 1, 3, libc::MAP_SHARED, file.as_raw_fd(), 0).cast::<u8>() };
    *byte = 1;
    let mut counter = Command::new("sh");
    counter.args(["-c", "n=0; while read line; do n=$((n + 1)); echo $n; done"]);
    #[expect(clippy::zombie_processes, reason = "it ends with the run")]
    let mut counter = counter.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut count = move || {
        let mut reply = [0; 2];
        counter.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
        counter.stdout.as_mut().unwrap().read_exact(&mut reply).unwrap();
        reply[0]
    };
    assert_eq!(count(), b'1');
    measure("shared", sim.number("shared", 0..1_000_000) as f64);
    work();
    sim.checkpoint();

    *byte += 1;
    always!("starts-afresh", (count(), std::fs::read(path).unwrap()[0]) == (b'2', 2));
    measure("own", sim.number("own", 0..1_000_000) as f64);
    let entropy = thread::spawn(|| RandomState::new().hash_one(0) % 1_000_000).join().unwrap();
    measure("entropy", entropy as f64);
    note!("{entropy}");
}

/// Its threads start in the set-up.
fn race(sim: Sim) {
    let shared = Arc::new((Barrier::new(3), Mutex::new(0)));
    let threads = [shared.clone(), shared.clone()].map(|shared| {
        thread::spawn(move || {
            shared.0.wait();
            let seen = *shared.1.lock().unwrap();
            *shared.1.lock().unwrap() = seen + 1;
        })
    });
    thread::yield_now();
    work();
    sim.checkpoint();
    shared.0.wait();
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    always!("no-lost-update", *shared.1.lock().unwrap() == 2);
}
