//! Running with fewer rights, as in a container.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use rerace_testbed::driver;
use rerace_testbed::driver::Ran;

/// Has the command, and all that it starts, refused one system call.
fn refusing(command: &mut Command, call: i64) -> &mut Command {
    refusing_if(command, call, None)
}

/// The same, but only where the low half of the call's first argument is `first`, if that is given.
fn refusing_if(command: &mut Command, call: i64, first: Option<u32>) -> &mut Command {
    let step = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, call as u32, 3),
        step(BPF_LD | BPF_W | BPF_ABS, 16, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, first.unwrap_or(0), first.is_some().into()),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    // SAFETY: the closure makes only system calls, and the program outlives them.
    unsafe {
        command.pre_exec(move || {
            let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
            let installed = libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
                && libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) == 0;
            if installed { Ok(()) } else { Err(std::io::Error::last_os_error()) }
        })
    }
}

#[test]
fn with_personality_refused_a_failure_that_depends_on_addresses_replays_every_time() {
    let driver = driver!();
    let confined = |arguments: &str| Ran::of(refusing(&mut driver.command(arguments), libc::SYS_personality));
    let found = confined("sweep hashbrown-order --save-dir found").exits(1);
    assert!(!found.out.contains("address randomisation"), "{}", found.out);
    // The executable lies where it would without the container, so the run is the same there too.
    let usual = driver.run("replay found --json").exits(1).json();
    assert!(usual.to_string().contains(r#""fingerprint_changed":false"#), "{usual}");
    for _ in 0..100 {
        assert_eq!(confined("replay found --json").exits(1).json(), usual);
    }
}

#[test]
fn with_personality_refused_libraries_and_mappings_stay_put_too() {
    let driver = driver!();
    let mut command = driver.command("verify addresses stable/everything --seeds 0..10");
    Ran::of(refusing(&mut command, libc::SYS_personality)).exits(0);
}

#[test]
fn where_addresses_cannot_be_fixed_the_report_and_the_seed_file_give_the_remedy() {
    let driver = driver!();
    let mut command = driver.command("sweep stable-until-seed-17 --save-dir found --json --jobs 1");
    refusing(&mut command, libc::SYS_personality);
    // The low half of the address at which a worker would load itself again.
    let report = Ran::of(refusing_if(&mut command, libc::SYS_mmap, Some(0x5555_4000))).exits(1).scenarios();
    let file = fs::read_to_string(driver.folder().join(report[0]["failures"][0]["file"].as_str().unwrap())).unwrap();
    for text in [report[0]["notices"].to_string(), file] {
        assert!(text.contains("address randomisation could not be turned off") && text.contains("seccomp"), "{text}");
    }
}

#[test]
fn a_kernel_without_the_newer_calls_gives_the_same_runs() {
    let driver = driver!();
    let replay = "replay stable/everything --seed 4 --json";
    let usual = driver.run(replay).exits(0).json();
    for call in [libc::SYS_prctl, libc::SYS_close_range] {
        assert_eq!(Ran::of(refusing(&mut driver.command(replay), call)).exits(0).json(), usual);
    }
}

#[test]
fn threads_are_joined_where_linux_does_not_say_which_word_marks_their_end() {
    let driver = driver!();
    let mut command = driver.command("verify odd-stacks --seeds 0..5");
    Ran::of(refusing_if(&mut command, libc::SYS_prctl, Some(libc::PR_GET_TID_ADDRESS as u32))).exits(0);
}

#[test]
fn an_ordinary_user_can_sweep() {
    const NOBODY: u32 = 65_534;
    let driver = driver!();
    // That user may not be able to reach the build folder.
    let binary = driver.folder().join("testbed");
    Ran::of(Command::new("cp").arg(env!("CARGO_BIN_EXE_rerace-testbed")).arg(&binary)).exits(0);
    fs::set_permissions(driver.folder(), Permissions::from_mode(0o755)).unwrap();
    let mut command = Command::new(binary);
    command.args(["verify", "stable/everything", "--seeds", "0..10"]).current_dir(driver.folder());
    // SAFETY: the call takes no argument.
    if unsafe { libc::geteuid() } == 0 {
        command.uid(NOBODY).gid(NOBODY);
    }
    Ran::of(&mut command).exits(0);
}
