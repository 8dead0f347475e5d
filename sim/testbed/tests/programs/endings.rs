//! Programs that cannot start, end when nobody expects it, or ask for what cannot be simulated.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rerace_testbed::driver;

use crate::with_program;

#[test]
fn an_exit_that_nobody_expected_fails_the_seed_with_its_last_words() {
    let ran = driver!().run("sweep program/gives-up").exits(1);
    ran.says("exit: give_up exited with status 3 on a").says("no configuration");
    driver!().run("sweep program/overflows --no-shrink").exits(1).says("overflow died of SIGSEGV");
    with_program("sweep program/named", "false", "").exits(1).says("false exited with status 1");
    with_program("sweep program/named --seeds 0..2", "true", "").exits(0);
}

#[test]
fn output_is_in_the_trace_and_hooks_need_only_their_own_crate() {
    with_program("replay program/named --seed 0 --trace", "echo", "hello from echo").exits(0).says("hello from echo");
    with_program("sweep program/named", env!("CARGO_BIN_EXE_hooks-only"), "")
        .exits(1)
        .says("never-checked-in-production");
}

#[test]
fn a_fork_bomb_is_refused_and_a_spin_times_out() {
    driver!().run("sweep program/forks --seeds 0..1").exits(3).says("having more than 1024 processes");
    driver!().run("sweep program/spins --seeds 0..1").says("a.0 (the function) ran out of real time");
}

#[test]
fn a_missing_or_malformed_program_is_named_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let sound = fs::read("/bin/true").unwrap();
    let for_arm = [&sound[..18], &[183], &sound[19..]].concat();
    let files: [(&[u8], u32, &str); 7] = [
        (&sound, 0o644, "it is not marked as executable"),
        (b"", 0o755, "neither an ELF executable nor a script"),
        (b"just text\n", 0o755, "neither an ELF executable nor a script"),
        (&sound[..40], 0o755, "cut short"),
        (&sound[..5000], 0o755, "cut short"),
        (&for_arm, 0o755, "not for 64-bit x86"),
        (b"#!/no/such/shell\n", 0o755, "its interpreter /no/such/shell: No such file"),
    ];
    for (bytes, mode, cause) in files {
        let path = folder.path().join("a program");
        fs::write(&path, bytes).and_then(|()| fs::set_permissions(&path, PermissionsExt::from_mode(mode))).unwrap();
        with_program("sweep program/named", &path, "")
            .exits(3)
            .says("cannot run ")
            .says("a program on a: ")
            .says(cause);
    }
    with_program("sweep program/named", "no-such-server", "").exits(3).says("no program of that name is on PATH");
    with_program("sweep program/named", folder.path(), "").exits(3).says("it is a folder");
}

#[test]
fn a_script_runs_in_its_interpreter_and_may_exec() {
    let script = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    fs::write(&script, "#!/bin/sh -e\r\necho \"given $1\" >said\nexec cat said\n").unwrap();
    fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
    with_program("replay program/named --seed 0 --trace", &script, "a word").exits(0).says("given a word");
}

#[test]
fn a_scenario_that_needs_a_missing_program_says_what_to_install() {
    driver!()
        .run("sweep program/needs-more")
        .exits(2)
        .says("no-such-server is not on PATH (apt install no-such-server)");
}
