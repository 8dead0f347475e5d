//! Outside a simulation, a program that links the simulator is an ordinary program.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::{Instant, SystemTime};

use rerace::{Sim, ms};

#[test]
fn clocks_ids_and_entropy_are_the_machines() {
    assert!(!rerace::is_simulated() && Sim::current().is_none());
    let date = Command::new("date").arg("+%s").output().unwrap().stdout;
    let date: u64 = String::from_utf8(date).unwrap().trim().parse().unwrap();
    assert!(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs().abs_diff(date) < 600);
    let start = Instant::now();
    std::thread::sleep(ms(20));
    assert!(start.elapsed() >= ms(20));
    assert_eq!(std::fs::read_link("/proc/self").unwrap().to_str(), Some(&*std::process::id().to_string()));
    assert_ne!(uuid::Uuid::new_v4(), uuid::Uuid::new_v4());
}

#[test]
fn sockets_threads_and_panics_are_real() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let descriptor = std::os::fd::AsRawFd::as_raw_fd(&client);
    assert!(
        std::fs::read_link(format!("/proc/self/fd/{descriptor}")).unwrap().to_string_lossy().starts_with("socket:")
    );
    std::thread::spawn(move || listener.accept().unwrap().0.write_all(b"real").unwrap());
    let mut text = String::new();
    client.read_to_string(&mut text).unwrap();
    assert_eq!(text, "real");
    assert!(std::thread::spawn(|| std::panic::resume_unwind(Box::new(()))).join().is_err());
}

#[test]
fn errors_and_variadic_arguments_pass_through() {
    use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
    let folder = tempfile::tempdir().unwrap();
    let create = || std::fs::File::options().write(true).create_new(true).mode(0o400).open(folder.path().join("file"));
    assert_eq!(create().unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o400);
    assert_eq!(create().unwrap_err().raw_os_error(), Some(libc::EEXIST));
}

#[test]
fn hooks_do_nothing_and_evaluate_nothing() {
    let evaluated = std::cell::Cell::new(false);
    rerace::always!("never", evaluated.replace(true));
    rerace::sometimes!("never", evaluated.replace(true));
    assert!(!rerace::fault("certain", 1.0) && !evaluated.get());
    assert_eq!(rerace::real_io("nothing", || 7), 7);
}
