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
    let step = |code: u32, k: u32, jf: u8| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, call as u32, 1),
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
fn with_personality_refused_a_sweep_goes_on_and_says_once_what_is_lost() {
    let driver = driver!();
    let mut command = driver.command("verify stable/uuid stable/select stable/heap-address --seeds 0..10");
    let ran = Ran::of(refusing(&mut command, libc::SYS_personality)).exits(0);
    assert_eq!((ran.out + &ran.err).matches("address randomisation could not be turned off").count(), 1);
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
