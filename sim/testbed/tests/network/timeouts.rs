//! A connection whose peer has gone silent ends when Linux would end it.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::time::Duration;

use libc::{IPPROTO_TCP, SO_KEEPALIVE, SOL_SOCKET, TCP_KEEPCNT, TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_USER_TIMEOUT};
use rerace::{Sim, secs};

const KEEPALIVE: [(i32, i32, i32); 4] = [
    (SOL_SOCKET, SO_KEEPALIVE, 1),
    (IPPROTO_TCP, TCP_KEEPIDLE, 10),
    (IPPROTO_TCP, TCP_KEEPINTVL, 2),
    (IPPROTO_TCP, TCP_KEEPCNT, 3),
];

/// How many whole seconds a read waits behind a cut that lasts so long, and the error that ends it. It waits a day at most.
fn outcome(sim: &Sim, options: &[(i32, i32, i32)], sends: bool, cut_for: Duration) -> (u64, ErrorKind) {
    let (server, (sender, port)) = (sim.node("server"), std::sync::mpsc::channel());
    server.thread(move || {
        let listener = TcpListener::bind("0.0.0.0:0").unwrap();
        sender.send(listener.local_addr().unwrap().port()).unwrap();
        std::mem::forget(listener.accept());
    });
    let mut socket = TcpStream::connect(("server", port.recv().unwrap())).unwrap();
    for (level, name, value) in options {
        // SAFETY: each of these options takes an `int`.
        assert_eq!(unsafe { libc::setsockopt(socket.as_raw_fd(), *level, *name, (&raw const *value).cast(), 4) }, 0);
    }
    socket.set_read_timeout(Some(secs(86_400))).unwrap();
    let (cut, began) = (sim.partition([&sim.current_node()], [&server]), sim.now());
    let healer = std::thread::spawn(move || (std::thread::sleep(cut_for), cut.heal()));
    socket.write_all(if sends { b"x" } else { b"" }).unwrap();
    let (error, waited) = (socket.read(&mut [0]).unwrap_err(), sim.now() - began);
    healer.join().unwrap();
    (waited.as_secs_f64().round() as u64, error.kind())
}

#[rerace::test(seeds = 3)]
fn silence_ends_a_connection_by_keepalive_by_the_users_timeout_or_by_retransmission(sim: Sim) {
    let (long, never) = (secs(100_000), (86_400, ErrorKind::WouldBlock));
    assert_eq!(outcome(&sim, &KEEPALIVE, false, long), (16, ErrorKind::TimedOut));
    assert_eq!(outcome(&sim, &[(IPPROTO_TCP, TCP_USER_TIMEOUT, 5000)], true, long), (5, ErrorKind::TimedOut));
    assert!(matches!(outcome(&sim, &[], true, long), (924 | 925, ErrorKind::TimedOut)));
    assert_eq!(outcome(&sim, &[], false, long), never);
    assert_eq!(outcome(&sim, &KEEPALIVE, false, secs(13)), never);
    assert_eq!(outcome(&sim, &[], true, secs(600)), never);
}
