//! Bug: `try_wait` says that a child is running while another thread is inside `wait`, even if it has ended.
//! Source: oconnor663/shared_child.rs commit cfdbf6c. Buggy: 1.0.1. Fixed: 1.0.2.

use shared_child::SharedChild;
use std::{
    io::Read,
    process::{Command, Stdio},
    thread,
};

/// Two threads ask after one child. Once `wait` has returned, or the child is a zombie, `try_wait` must say so.
pub fn body() {
    let child = SharedChild::spawn(Command::new("true").stdout(Stdio::piped())).unwrap();
    child.take_stdout().unwrap().read_to_end(&mut Vec::new()).unwrap();
    let stat = format!("/proc/{}/stat", child.id());
    while !std::fs::read_to_string(&stat).unwrap().contains(") Z") {
        thread::yield_now();
    }
    thread::scope(|scope| {
        scope.spawn(|| assert!(child.wait().unwrap().success()));
        scope.spawn(|| assert!(child.try_wait().unwrap().is_some(), "an ended child is said to run"));
    });
}
