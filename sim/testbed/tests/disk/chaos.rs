//! What chaos does to disks, and where its crashes fall.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::sleep;

use rerace::{FaultKind, Scenario, Sim, Sweep, always, ms, secs};

use crate::seen;

#[test]
fn most_crashes_fall_inside_a_burst_of_work() {
    static IS_WORKING: AtomicBool = AtomicBool::new(false);
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    let body = |sim: Sim| {
        let path = sim.scratch().join("f");
        let node = sim.node("a").start_blocking(move || {
            always!(if IS_WORKING.load(SeqCst) { "working" } else { "asleep" }, !HAS_RUN.swap(true, SeqCst));
            (0..).try_for_each(|_| {
                IS_WORKING.store(true, SeqCst);
                fs::write(&path, "x")?;
                IS_WORKING.store(false, SeqCst);
                sleep(ms(700));
                io::Result::Ok(())
            })
        });
        let _chaos = sim.chaos([&node]).only([FaultKind::Crash]).every(ms(300)).start();
        sleep(secs(60));
    };
    let failures = Sweep::new(Scenario::blocking("bursts", body)).seeds(0..100).run().unwrap().failures;
    let count = |check| failures.iter().find(|failure| failure.check == check).map_or(0, |failure| failure.count);
    assert!(count("working") >= 60 && count("asleep") >= 5, "{failures:?}");
}

/// What a peer that only reads sees of the first death.
fn farewell(sim: Sim, kind: FaultKind) -> anyhow::Result<String> {
    let server = sim.node("server").start_blocking(|| {
        let _connection = TcpListener::bind("0.0.0.0:7")?.accept()?;
        std::thread::park();
        io::Result::Ok(())
    });
    sleep(ms(1));
    let mut stream = TcpStream::connect("server:7")?;
    let chaos = sim.chaos([&server]).only([kind]).every(secs(1)).start();
    stream.set_read_timeout(Some(secs(100)))?;
    let seen = stream.read(&mut [0]).map_or_else(|error| format!("{:?}", error.kind()), |_| "end of file".to_owned());
    chaos.heal();
    if seen == "WouldBlock" {
        stream.write_all(b"anyone there?")?;
        assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
    }
    Ok(seen)
}

#[test]
fn peers_see_a_crash_as_a_reset_or_an_end_of_file() {
    assert_eq!(seen(30, |sim| farewell(sim, FaultKind::Crash)), ["ConnectionReset", "end of file"]);
}

#[test]
fn a_power_cut_may_also_be_silent() {
    assert_eq!(seen(30, |sim| farewell(sim, FaultKind::PowerCut)), ["ConnectionReset", "WouldBlock", "end of file"]);
}

/// The first trouble that a writer meets under the default chaos.
fn first_trouble(sim: Sim, has_disk: bool) -> anyhow::Result<String> {
    let node = sim.node("a");
    let mut file = File::create(if has_disk { node.disk().path() } else { sim.scratch() }.join("f"))?;
    let _chaos = sim.chaos([&node]).every(secs(1)).start();
    for _ in 0..100 {
        let began = sim.now();
        match file.write(&[1; 3000]).and_then(|count| file.sync_data().map(|()| count)) {
            Err(error) => return Ok(format!("error {}", error.raw_os_error().unwrap())),
            Ok(..3000) => return Ok("short".to_owned()),
            _ if sim.now() > began => return Ok("slow".to_owned()),
            _ => sleep(ms(100)),
        }
    }
    Ok("none".to_owned())
}

#[test]
fn a_node_with_a_disk_is_offered_its_faults() {
    assert_eq!(seen(100, |sim| first_trouble(sim, true)), ["error 28", "error 5", "none", "short", "slow"]);
}

#[test]
fn a_node_without_one_is_not() {
    assert_eq!(seen(30, |sim| first_trouble(sim, false)), ["none"]);
}
