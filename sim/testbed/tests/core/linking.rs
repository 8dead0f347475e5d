//! What linking the simulator, or only its hooks, does to a program.

use std::process::Command;

use rerace_testbed::driver::Driver;

/// Which of a few libc functions the binary itself defines.
fn defined(binary: &str) -> Vec<&'static str> {
    let output = Command::new("nm").args(["--defined-only", binary]).output().expect("nm comes with a C toolchain");
    let symbols = String::from_utf8(output.stdout).unwrap();
    assert!(symbols.lines().any(|line| line.ends_with(" main")), "nm read no symbols from {binary}");
    let names = ["clock_gettime", "getrandom", "malloc", "pthread_create", "socket", "syscall"];
    names.into_iter().filter(|name| symbols.lines().any(|line| line.ends_with(&format!(" {name}")))).collect()
}

#[test]
fn a_program_with_only_the_hooks_links_none_of_our_libc_symbols() {
    assert_eq!(defined(env!("CARGO_BIN_EXE_rerace-testbed")).len(), 6);
    assert_eq!(defined(env!("CARGO_BIN_EXE_hooks-only")), [""; 0]);
    assert!(Command::new(env!("CARGO_BIN_EXE_hooks-only")).status().unwrap().success());
}

#[test]
fn a_program_with_its_own_allocator_runs_and_is_told_once_what_it_loses() {
    let ran = Driver::new(env!("CARGO_BIN_EXE_own-allocator")).run("verify greet --seeds 0..10").exits(0);
    assert_eq!((ran.out + &ran.err).matches("its own global allocator").count(), 1);
}
