//! Each passes on Linux too.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

unsafe extern "C" {
    safe fn fork() -> i32;
    safe fn _exit(status: i32) -> !;
    safe fn kill(pid: i32, signal: i32) -> i32;
    safe fn getppid() -> i32;
    fn waitpid(pid: i32, status: *mut i32, options: i32) -> i32;
    fn mmap(at: usize, length: usize, protection: i32, flags: i32, fd: i32, offset: usize) -> *mut u8;
    fn munmap(at: *mut u8, length: usize) -> i32;
    fn mprotect(at: *mut u8, length: usize, protection: i32) -> i32;
    fn syscall(number: i64, ...) -> i64;
    fn shmget(key: i32, size: usize, flags: i32) -> i32;
    fn shmat(id: i32, at: usize, flags: i32) -> *mut u8;
    fn shmctl(id: i32, command: i32, out: *mut u64) -> i32;
}

const SHARED: i32 = 0x21;
const PRIVATE: i32 = 0x22;
const SIGKILL: i32 = 9;

fn child(body: impl FnOnce() -> i32) -> i32 {
    match fork() {
        0 => _exit(body()),
        pid => pid,
    }
}

fn wait(pid: i32, options: i32) -> i32 {
    let mut status = -1;
    assert_eq!(unsafe { waitpid(pid, &mut status, options) }, pid);
    status
}

fn nap() {
    std::thread::sleep(Duration::from_millis(20));
}

fn shell(script: &str) -> String {
    String::from_utf8(Command::new("sh").args(["-c", script]).output().unwrap().stdout).unwrap()
}

#[test]
fn a_shell_runs_pipelines_subshells_and_jobs() {
    assert_eq!(shell("x=$(printf 'b\\na\\n' | sort | tr -d '\\n'); (x=lost); sleep 0.01 & wait; echo $x"), "ab\n");
}

#[test]
fn a_child_has_its_arguments_folder_variables_and_pipes() {
    let mut command = Command::new("sh");
    command.args(["-c", "read line; echo $line $WORD $(pwd); exit 7"]).env("WORD", "two").current_dir("/usr");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"one\n").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(7), &b"one two /usr\n"[..]));
}

#[test]
fn a_missing_program_is_an_error_whether_or_not_command_forks() {
    let mut forking = Command::new("/no/such/program");
    unsafe { forking.pre_exec(|| Ok(())) };
    for mut command in [Command::new("no-such-program"), forking] {
        assert_eq!(command.status().unwrap_err().kind(), std::io::ErrorKind::NotFound);
    }
}

#[test]
fn a_signal_to_a_group_reaches_grandchildren() {
    let mut command = Command::new("sh");
    let mut leader = command.args(["-c", "sleep 100 & echo up; wait"]).process_group(0).stdout(Stdio::piped()).spawn().unwrap();
    let (mut output, began) = (BufReader::new(leader.stdout.take().unwrap()), Instant::now());
    output.read_line(&mut String::new()).unwrap();
    kill(-(leader.id() as i32), SIGKILL);
    assert_eq!((leader.wait().unwrap().signal(), output.read(&mut [0]).unwrap()), (Some(SIGKILL), 0));
    assert!(began.elapsed() < Duration::from_secs(50));
}

#[test]
fn a_child_can_be_stopped_and_continued() {
    let count = unsafe { &*mmap(0, 4096, 3, SHARED, -1, 0).cast::<AtomicU32>() };
    let pid = child(|| loop {
        count.fetch_add(1, SeqCst);
        std::thread::sleep(Duration::from_millis(1));
    });
    kill(pid, 19);
    assert_eq!(wait(pid, 2), 19 << 8 | 0x7f);
    let before = count.load(SeqCst);
    nap();
    assert_eq!(count.load(SeqCst), before);
    kill(pid, 18);
    assert_eq!(wait(pid, 8), 0xffff);
    while count.load(SeqCst) == before {
        nap();
    }
    kill(pid, SIGKILL);
    assert_eq!(wait(pid, 0), SIGKILL);
}

#[test]
fn private_memory_is_copied_at_a_fork() {
    static SMALL: AtomicU32 = AtomicU32::new(1);
    let (mut boxed, mut large) = (Box::new(1), vec![1_u32; 1 << 20]);
    let mut write_and_read = |value: u32| {
        let before = [SMALL.swap(value, SeqCst), std::mem::replace(&mut *boxed, value), large[9999]];
        large.fill(value);
        let own = vec![value; 100_000];
        nap();
        i32::from(before != [1; 3] || [SMALL.load(SeqCst), *boxed, large[9999], own[5]] != [value; 4])
    };
    let children = [2, 3].map(|value| child(|| write_and_read(value)));
    assert_eq!((write_and_read(4), children.map(|pid| wait(pid, 0))), (0, [0, 0]));
}

#[test]
fn a_child_that_unmaps_or_unprotects_leaves_its_parent_alone() {
    unsafe {
        let [gone, sealed, shared] = [PRIVATE, PRIVATE, SHARED].map(|flags| mmap(0, 3 << 12, 3, flags, -1, 0));
        [gone, sealed, shared].into_iter().for_each(|pages| pages.write_bytes(5, 3 << 12));
        mprotect(sealed, 3 << 12, 1);
        let pid = child(|| {
            munmap(gone.add(4096), 4096);
            mprotect(sealed.add(4096), 4096, 3);
            let before = sealed.add(4096).replace(6);
            shared.write(7);
            mprotect(shared, 4096, 0);
            nap();
            nap();
            i32::from((before, sealed.add(4096).read_volatile()) != (5, 6))
        });
        nap();
        let seen = || [gone.add(4096), sealed.add(4096)].map(|byte| byte.read_volatile());
        assert_eq!((seen(), wait(pid, 0), seen(), shared.replace(8)), ([5, 5], 0, [5, 5], 7));
    }
}

#[test]
fn only_a_futex_in_shared_memory_wakes_another_process() {
    const FUTEX: i64 = 202;
    for (flags, woken) in [(SHARED, 1), (PRIVATE, 0)] {
        let word = unsafe { mmap(0, 4096, 3, flags, -1, 0) };
        let pid = child(|| unsafe { syscall(FUTEX, word, 0, 0, 0_usize) } as i32);
        let wake = |_| (nap(), unsafe { syscall(FUTEX, word, 1, 1) }).1;
        assert_eq!((0..20).map(wake).sum::<i64>(), woken);
        kill(pid, SIGKILL);
        wait(pid, 0);
    }
}

#[test]
fn a_segment_counts_who_has_it_attached() {
    unsafe {
        let (id, mut status) = (shmget(0, 100, 0o600), [0_u64; 14]);
        let bytes = shmat(id, 0, 0);
        shmctl(id, 0, null_mut());
        let mut attached = || (shmctl(id, 2, status.as_mut_ptr()), status[11] as u8).1;
        assert_eq!(wait(child(|| (bytes.write(attached()), 0).1), 0), 0);
        assert_eq!((bytes.read_volatile(), attached()), (2, 1));
    }
}

#[test]
fn an_orphan_gets_another_parent() {
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    let parent = child(|| {
        let own = std::process::id() as i32;
        child(|| {
            while getppid() == own {
                nap();
            }
            writer.write(b"!").unwrap() as i32
        });
        0
    });
    assert_eq!((wait(parent, 0), reader.read(&mut [0]).unwrap()), (0, 1));
}

#[test]
fn a_pidfd_signals_its_process_and_is_ready_once_that_has_ended() {
    let mut sleeper = Command::new("sleep").arg("100").spawn().unwrap();
    let fd = unsafe { syscall(434, sleeper.id(), 0) } as i32;
    let is_ready = |timeout: i32| unsafe { syscall(7, [fd, 1].as_mut_ptr(), 1, timeout) } == 1;
    assert!(!is_ready(0) && unsafe { syscall(424, fd, 15, 0_usize, 0) } == 0 && is_ready(-1));
    assert_eq!(sleeper.wait().unwrap().signal(), Some(15));
}

#[test]
fn a_thousand_forks_leave_memory_flat() {
    let ballast = vec![1_u8; 1 << 20];
    (0..1000).for_each(|round| assert_eq!(wait(child(|| (ballast[round] + 1).into()), 0), 2 << 8));
}

#[test]
fn a_compiler_runs_its_programs_at_the_same_fixed_addresses() {
    let folder = format!("{}/compiled-{}", std::env::temp_dir().display(), std::process::id());
    let script = "echo 'int main() { return 7; }' | cc -no-pie -xc - -o seven; ./seven; echo $?";
    assert_eq!(shell(&format!("mkdir {folder}; cd {folder}; {script}; rm -r {folder}")).trim(), "7");
}
