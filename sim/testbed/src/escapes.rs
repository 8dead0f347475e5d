//! Calls that would leave the simulation. Each is harmless if it ever does.

use std::io::{ErrorKind, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Result, ensure};
use libc::*;
use rerace::{Scenario, Sim, ms, real_io};

/// Runs on a thread with a known name, under a frame with a known name.
fn refused(name: &str, call: fn()) -> Scenario {
    #[inline(never)]
    fn culprit(call: fn()) {
        call();
        std::hint::black_box(());
    }
    Scenario::blocking(format!("refused/{name}"), move |sim| {
        let thread = std::thread::Builder::new().name("worker".to_owned());
        sim.node("a").thread(move || thread.spawn(move || culprit(call)).unwrap().join().unwrap()).wait()
    })
}

/// A system call made without libc, as rustix makes them.
///
/// # Safety
/// The arguments must suit the call.
unsafe fn raw_syscall(number: i64, [a, b, c]: [usize; 3]) -> i64 {
    let result;
    // SAFETY: the caller vouches for the call, and the registers are those of the Linux ABI.
    unsafe {
        std::arch::asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") 0, in("r8") 0, in("r9") 0,
            lateout("rcx") _, lateout("r11") _,
        );
    }
    result
}

macro_rules! call {
    ($call:expr) => {
        // SAFETY: the call takes no pointer, or ones that are null or to constants and locals.
        || _ = unsafe { $call }
    };
}

fn real_socket() -> UnixStream {
    real_io("a socket pair", || UnixStream::pair().unwrap().0)
}

pub(crate) fn scenarios() -> Vec<Scenario> {
    vec![
        refused("command-with-hook", call!(Command::new("true").pre_exec(|| Ok(())).status())),
        refused("system", call!(system(c"true".as_ptr()))),
        refused("bare-execve", call!(raw_syscall(SYS_execve, [0; 3]))),
        refused("io-uring", call!(syscall(SYS_io_uring_setup, 0, 0))),
        refused("bare-io-uring", call!(raw_syscall(SYS_io_uring_setup, [0; 3]))),
        refused("futex", call!(syscall(SYS_futex, &mut 0_u32, FUTEX_UNLOCK_PI, 0, 0))),
        refused("bare-futex", call!(raw_syscall(SYS_futex, [0, FUTEX_CMP_REQUEUE as usize, 0]))),
        refused("family", call!(socket(AF_NETLINK, SOCK_RAW, 0))),
        refused("bare-family", call!(raw_syscall(SYS_socket, [AF_UNIX as usize, SOCK_SEQPACKET as usize, 0]))),
        refused("queue", call!(msgget(IPC_PRIVATE, 0))),
        refused("unknown", call!(syscall(SYS_acct, 0))),
        refused(
            "low-water-mark",
            call!(setsockopt(socket(AF_INET, SOCK_STREAM, 0), SOL_SOCKET, SO_RCVLOWAT, [9].as_ptr().cast(), 4)),
        ),
        refused(
            "kill",
            call!(kill(
                Sim::current().unwrap().node("other").thread(std::process::id).wait().unwrap() as i32,
                SIGWINCH
            )),
        ),
        refused("real-file", || drop(real_io("a file", || std::fs::File::create("/dev/null").unwrap()).write(b"x"))),
        refused("power-cut", power_cut_with_no_disk),
        refused("reverse-lookup", call!(getnameinfo(0 as _, 0, 0 as _, 0, 0 as _, 0, 0))),
        refused("urgent-data", call!(send(UnixStream::pair().unwrap().0.as_raw_fd(), 0 as _, 0, MSG_OOB))),
        refused("real-socket", call!(send(real_socket().as_raw_fd(), 0 as _, 0, 0))),
        refused("real-socket-write", call!(write(real_socket().as_raw_fd(), 0 as _, 0))),
        refused(
            "real-socket-epoll",
            call!(epoll_ctl(epoll_create1(0), EPOLL_CTL_DEL, real_socket().as_raw_fd(), 0 as _)),
        ),
        refused("orphan-connection", orphan_connection),
        Scenario::new("escape/knock", knock)
            .about("tries the addresses of real listeners, given in TESTBED_TCP, TESTBED_UDP and TESTBED_UNIX")
            .param("from", ["simulation", "real_io"]),
    ]
}

fn power_cut_with_no_disk() {
    let sim = Sim::current().unwrap();
    let (other, path) = (sim.node("other"), sim.scratch().join("unsynced"));
    other.thread(move || std::fs::write(path, "x")).wait().unwrap().unwrap();
    other.power_cut().keep();
}

fn orphan_connection() {
    let other = Sim::current().unwrap().node("other");
    let connection = other.thread(|| rusqlite::Connection::open_in_memory().unwrap()).wait().unwrap();
    other.crash().keep();
    connection.execute_batch("CREATE TABLE t (x)").unwrap();
}

async fn knock(sim: Sim) -> Result<()> {
    let [tcp, udp, unix] = ["TESTBED_TCP", "TESTBED_UDP", "TESTBED_UNIX"].map(std::env::var);
    let (tcp, udp, unix): (SocketAddr, SocketAddr, _) = (tcp?.parse()?, udp?.parse()?, unix?);
    ensure!(tcp.ip().is_loopback() && udp.ip().is_loopback(), "only loopback addresses are tried");
    let send_datagram = || UdpSocket::bind("127.0.0.1:0")?.send_to(b"knock", udp);
    if sim.param("from") == "real_io" {
        let knock = || TcpStream::connect(tcp).and(UnixStream::connect(&unix)).and(send_datagram()).map(drop);
        return Ok(real_io("the listeners", knock)?);
    }

    let is_refused = |error: Option<std::io::Error>| error.is_some_and(|it| it.kind() == ErrorKind::ConnectionRefused);
    ensure!(is_refused(TcpStream::connect(tcp).err()));
    ensure!(is_refused(TcpStream::connect_timeout(&tcp, ms(100)).err()));
    ensure!(is_refused(tokio::net::TcpStream::connect(("localhost", tcp.port())).await.err()));
    let request = reqwest::Client::builder().no_proxy().build()?.get(format!("http://{tcp}/")).send();
    ensure!(request.await.is_err_and(|error| error.is_connect()));
    ensure!(UnixStream::connect(&unix).is_err());
    send_datagram()?;

    let address = sockaddr_in {
        sin_family: AF_INET as u16,
        sin_port: tcp.port().to_be(),
        sin_addr: in_addr { s_addr: INADDR_LOOPBACK.to_be() },
        sin_zero: [0; 8],
    };
    // SAFETY: the address is a local, and its size is given.
    let connect_bare = || unsafe {
        let socket = raw_syscall(SYS_socket, [AF_INET as usize, SOCK_STREAM as usize, 0]);
        raw_syscall(SYS_connect, [socket as usize, &raw const address as usize, size_of_val(&address)])
    };
    ensure!(connect_bare() == -i64::from(ECONNREFUSED));

    // The same address is free in here, and connections to it stay in here.
    let listener = TcpListener::bind(tcp)?;
    ensure!(connect_bare() == 0);
    Ok(listener.accept()?.0.write_all(b"inside")?)
}
