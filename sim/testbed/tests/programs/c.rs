//! A C program, however it is linked, gets from the simulation what it gets from Linux.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::with_program;

fn compile(folder: &TempDir, options: &[&str]) -> PathBuf {
    compile_named("process", folder, &[&["-O2"], options].concat())
}

pub(crate) fn compile_named(name: &str, folder: &TempDir, options: &[&str]) -> PathBuf {
    let (source, program) =
        (format!("{}/tests/programs/{name}.c", env!("CARGO_MANIFEST_DIR")), folder.path().join(name));
    let status = Command::new("cc").args(options).args(["-pthread", &source, "-o"]).arg(&program).status();
    assert!(status.unwrap().success());
    program
}

#[test]
fn signals_timers_descriptors_and_memory_work_as_on_linux() {
    for options in [&["-fPIE", "-pie"][..], &["-fPIE", "-pie", "-s"], &["-no-pie"], &["-static"]] {
        let folder = TempDir::new().unwrap();
        let program = compile(&folder, options);
        let real = Command::new(&program).arg("check").current_dir(&folder).output().unwrap();
        assert_eq!((real.stdout.as_slice(), real.status.code()), (&b"replaced\n"[..], Some(0)), "{real:?}");
        with_program("replay program/named --seed 0 --trace", &program, "check").exits(0).says("replaced");
        with_program("sweep program/named --seeds 0..20", &program, "check").exits(0);
    }
}

#[test]
fn a_race_between_two_pthread_locks_is_found() {
    let folder = TempDir::new().unwrap();
    let ran = with_program("sweep program/named", compile(&folder, &["-fPIE", "-pie", "-g"]), "race").exits(1);
    ran.says("process died of SIGABRT").says("balance == 2").says("a pthread lock in deposit").says("process.c:");
    ran.says("is stopped before taking a lock");
}

#[test]
fn a_program_runs_twice_at_once_whether_or_not_it_is_position_independent() {
    let folder = TempDir::new().unwrap();
    with_program("sweep program/twice --seeds 0..2", compile(&folder, &["-fPIE", "-pie"]), "").exits(0);
    with_program("verify program/twice --seeds 0..4", compile(&folder, &["-no-pie"]), "").exits(0);
}
