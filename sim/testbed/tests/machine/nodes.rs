//! What differs between nodes, programs and runs, and so cannot be compared with Linux.

use std::fs::{self, File};
use std::mem::zeroed;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::{env, io, thread};

use libc::*;
use rerace::{Sim, real_io, secs};
use rerace_testbed::driver;

use crate::{Real, errno, run_program};

/// Locks one byte, and gives the error if it cannot.
fn lock(file: &File, command: c_int, l_start: i64) -> Option<i32> {
    let record = flock { l_type: F_WRLCK as i16, l_whence: 0, l_start, l_len: 1, l_pid: 0 };
    // SAFETY: the pointer is to a whole record.
    (unsafe { fcntl(file.as_raw_fd(), command, &record) } != 0).then(errno)
}

#[rerace::test(seeds = 5)]
fn a_record_lock_excludes_another_node_until_its_owner_crashes(sim: Sim) -> io::Result<()> {
    let (owner, file): (_, &File) = (sim.node("owner"), Box::leak(Box::new(File::create(sim.scratch().join("lock"))?)));
    assert_eq!(owner.thread(move || lock(file, F_SETLK, 0)).wait().unwrap(), None);
    assert_eq!([lock(file, F_SETLK, 0), lock(file, F_SETLK, 1)], [Some(EAGAIN), None]);
    owner.thread(move || lock(file, F_SETLKW, 1));
    thread::sleep(secs(1));
    assert_eq!(lock(file, F_SETLKW, 0), Some(EDEADLK));
    let waiter = sim.node("waiter").thread(move || lock(file, F_SETLKW, 0));
    thread::sleep(secs(1));
    let _down = owner.crash();
    assert_eq!(waiter.wait().unwrap(), None);
    Ok(())
}

#[rerace::test(seeds = 2)]
fn a_crash_closes_a_named_pipe(sim: Sim) -> io::Result<()> {
    // SAFETY: the name is terminated.
    assert_eq!(unsafe { mkfifo(c"/tmp/pipe".as_ptr(), 0o600) }, 0);
    let writer = sim.node("writer");
    writer.thread(|| (File::create("/tmp/pipe"), thread::park()));
    let reader = File::open("/tmp/pipe")?;
    let _down = writer.crash();
    assert_eq!(io::read_to_string(reader)?, "");
    Ok(())
}

/// Only the first run would make the folder if runs shared it, and no seed would then have the race.
#[rerace::test(known_failure = "counted")]
fn no_run_sees_the_files_of_another() {
    let (count, is_first) = (AtomicU32::new(0), fs::create_dir("ready").is_ok());
    let add = || if is_first { count.store(count.load(SeqCst) + 1, SeqCst) } else { _ = count.fetch_add(1, SeqCst) };
    thread::scope(|scope| drop([scope.spawn(add), scope.spawn(add)]));
    rerace::always!("counted", count.into_inner() == 2);
}

#[rerace::test(seeds = 1)]
fn real_io_writes_a_real_file_which_the_run_can_then_read() -> io::Result<()> {
    let real = real_io("a folder", Real::new);
    let (path, stranger) = (real.0.path().join("one"), real_io("a temporary file", tempfile::NamedTempFile::new)?);
    assert_eq!(fs::read_to_string(&path)?, "original");
    real_io("a write", || fs::write(&path, "written on purpose"))?;
    assert_eq!(fs::read_to_string(&path)?, "written on purpose");
    assert!(!stranger.path().exists(), "the machine's temporary files are not the run's");
    real_io("their removal", || drop((real, stranger)));
    Ok(())
}

#[rerace::test(seeds = 1)]
fn a_program_that_the_run_has_written_can_be_run(sim: Sim) -> io::Result<()> {
    let [script, shell] = ["script", "shell"].map(|name| sim.scratch().join(name));
    fs::copy("/bin/sh", &shell)?;
    fs::write(&script, format!("#!{}\necho made > \"$0.out\"\n", shell.display()))?;
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755))?;
    run_program(&sim, &mut Command::new(script));
    assert_eq!(fs::read_to_string(sim.scratch().join("script.out"))?, "made\n");
    Ok(())
}

#[rerace::test(seeds = 1)]
fn thousands_of_files_can_be_open(sim: Sim) {
    fn open_many() {
        assert_eq!(Vec::from_iter((0..5000).map_while(|_| File::open(env::temp_dir()).ok())).len(), 5000);
    }
    run_program(&sim, &mut rerace::command(open_many));
    open_many();
}

#[rerace::test(seeds = 1, max_memory = 64 << 20)]
fn max_memory_limits_a_program(sim: Sim) {
    fn allocate() {
        let [mut small, mut large] = [(); 2].map(|()| Vec::<u8>::new());
        assert!(small.try_reserve(16 << 20).is_ok() && large.try_reserve(100 << 20).is_err());
    }
    run_program(&sim, &mut rerace::command(allocate));
}

#[rerace::test(seeds = 2)]
fn a_programs_robust_mutex_outlives_its_owner(sim: Sim) {
    fn abandon() {
        // SAFETY: the mutex is leaked, and is made before it is used.
        unsafe {
            let (mut kind, mutex) = (zeroed(), Box::into_raw(Box::new(zeroed::<pthread_mutex_t>())) as usize);
            pthread_mutexattr_init(&mut kind);
            pthread_mutexattr_setrobust(&mut kind, PTHREAD_MUTEX_ROBUST);
            pthread_mutex_init(mutex as _, &kind);
            thread::spawn(move || pthread_mutex_lock(mutex as _)).join().unwrap();
            assert_eq!(pthread_mutex_lock(mutex as _), EOWNERDEAD);
        }
    }
    run_program(&sim, &mut rerace::command(abandon));
}

#[rerace::test(seeds = 5)]
fn a_signal_to_a_program_goes_to_its_first_thread(sim: Sim) {
    static TAKER: AtomicU32 = AtomicU32::new(0);
    extern "C" fn note(_: c_int) {
        // SAFETY: the call takes no argument.
        TAKER.store(unsafe { gettid() } as u32, SeqCst);
    }
    fn send_from_another() {
        // SAFETY: all zeroes is an empty action, and the signal goes to this process alone.
        unsafe {
            sigaction(SIGHUP, &sigaction { sa_sigaction: note as *const () as usize, ..zeroed() }, null_mut());
            thread::spawn(|| kill(getpid(), SIGHUP)).join().unwrap();
        }
        assert_eq!(TAKER.load(SeqCst), std::process::id());
    }
    run_program(&sim, &mut rerace::command(send_from_another));
}

#[test]
fn past_its_limit_a_run_gets_enospc_and_a_note() {
    driver!().run("sweep writes/past-the-limit --seeds 0..2").exits(0).says("ENOSPC").says("raise max_memory");
}
