//! Tests with scenarios of their own, which `.ci/install` has `cargo rerace` drive.

use std::net::UdpSocket;
use std::time::Instant;

use rerace::{Scenario, Sim, always, secs};

#[rerace::test]
fn most_seeds_fail(sim: Sim) {
    always!("rolled-a-six", sim.number("roll", 1..7) == 6);
}

#[test]
fn has_no_attribute() {
    Scenario::new("by-hand", |sim| async move { always!("rolled-no-six", sim.number("roll", 1..7) != 6) }).test();
}

/// `EDITED` stands for an edit that leaves the bug where it is, and moves the point that a seed file holds.
#[rerace::test(seeds = 200)]
fn writes_within_the_lease(sim: Sim) {
    let store = UdpSocket::bind("0.0.0.0:7000").unwrap();
    let (owner, end) = (sim.node("owner"), Instant::now() + secs(5));
    let _hold = owner.hold_across(&sim.deadline("takeover", secs(9)));
    owner.thread(move || {
        let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
        if std::env::var_os("EDITED").is_some() {
            socket.send_to(b"a metric", "main:7001").unwrap();
        }
        if Instant::now() < end {
            socket.send_to(b"write", "main:7000").unwrap();
        }
    });
    store.set_read_timeout(Some(secs(20))).unwrap();
    always!("within-lease", store.recv(&mut [0; 8]).is_err() || Instant::now() < end);
}
