//! Nothing leaves the simulation.

use std::io::ErrorKind;
use std::net::{TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::os::unix::net::UnixListener;

use rerace::Sim;
use rerace_testbed::driver;
use rerace_testbed::driver::Ran;

macro_rules! refusals {
    ($($name:ident: $call:literal,)*) => {
        mod refused {$(
            #[test]
            fn $name() {
                super::assert_refused(&stringify!($name).replace('_', "-"), $call);
            }
        )*}
    };
}

refusals! {
    command_with_hook: "fork in a node that is no program",
    system: "system",
    bare_execve: "execve",
    io_uring: "io_uring_setup",
    bare_io_uring: "io_uring_setup",
    futex: "futex operation 7",
    bare_futex: "futex operation 4",
    family: "socket(AF_NETLINK, SOCK_RAW, 0)",
    bare_family: "socket(AF_UNIX, SOCK_SEQPACKET, 0)",
    queue: "msgget",
    unknown: "the system call numbered 163",
    low_water_mark: "SO_RCVLOWAT",
    kill: "signalling a process on another node",
    real_file: "a real file outside real_io",
    power_cut: "a power cut of other, which has written files but none under node.disk().path()",
    reverse_lookup: "getnameinfo",
    urgent_data: "flags 0x1",
    real_socket: "a real socket outside real_io",
    real_socket_write: "a real socket outside real_io",
    real_socket_epoll: "a real socket outside real_io",
    orphan_connection: "an SQLite connection that a crashed node opened",
}

fn assert_refused(name: &str, call: &str) {
    let said = driver!().run(&format!("replay refused/{name} --seed 0")).exits(3).out;
    for part in [call, "is not simulated", "called by a.1 (worker)", "culprit"] {
        assert!(said.contains(part), "no {part:?} in\n{said}");
    }
}

#[test]
fn a_sweep_that_meets_a_refusal_exits_with_3() {
    let report = driver!().run("sweep refused/io-uring --seeds 0..3 --json").exits(3).json();
    assert_eq!(report["scenarios"][0]["failures"][0]["kind"], "unsupported");
}

#[test]
fn real_listeners_are_never_contacted() {
    let driver = driver!();
    let path = driver.folder().join("socket");
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let unix = UnixListener::bind(&path).unwrap();
    let knock = |arguments: &str| {
        let mut command = driver.command(&format!("sweep escape/knock {arguments}"));
        command.env("TESTBED_TCP", tcp.local_addr().unwrap().to_string());
        command.env("TESTBED_UDP", udp.local_addr().unwrap().to_string());
        Ran::of(command.env("TESTBED_UNIX", &path)).exits(0);
    };
    let listen = |nonblocking| {
        tcp.set_nonblocking(nonblocking).and(udp.set_nonblocking(nonblocking)).unwrap();
        unix.set_nonblocking(nonblocking).unwrap();
        [tcp.accept().err(), udp.recv(&mut [0; 9]).err(), unix.accept().err()].map(|error| error.map(|it| it.kind()))
    };
    knock("--seeds 0..10");
    assert_eq!(listen(true), [Some(ErrorKind::WouldBlock); 3]);
    knock("--seeds 0..1 --set from=real_io");
    assert_eq!(listen(false), [None; 3], "the listeners do hear a real knock");
}

#[rerace::test(seeds = 1)]
fn only_nodes_have_names_and_addresses(sim: Sim) {
    let db = sim.node("db");
    for name in ["db", "DB.test", "db.test."] {
        assert_eq!(Vec::from_iter((name, 5).to_socket_addrs().unwrap()), [(db.ip(), 5).into()]);
    }
    assert!(("nobody.test", 5).to_socket_addrs().is_err());
    assert_eq!(TcpStream::connect("127.77.9.9:5").unwrap_err().kind(), ErrorKind::NetworkUnreachable);
    assert_eq!(TcpListener::bind("db:5").unwrap_err().kind(), ErrorKind::AddrNotAvailable);
}

#[rerace::test(seeds = 1)]
fn each_node_has_its_own_loopback_and_ports(sim: Sim) {
    let bind = || TcpListener::bind("localhost:5").unwrap();
    let (own, _other) = (bind(), sim.node("db").thread(bind).wait().unwrap());
    assert_eq!(TcpStream::connect("db:5").unwrap_err().kind(), ErrorKind::ConnectionRefused);
    let client = TcpStream::connect("localhost:5").unwrap();
    assert_eq!(own.accept().unwrap().1, client.local_addr().unwrap());
    let private = UdpSocket::bind("localhost:5").unwrap();
    assert_eq!(private.send_to(b"x", "db:5").unwrap_err().kind(), ErrorKind::InvalidInput);
}
