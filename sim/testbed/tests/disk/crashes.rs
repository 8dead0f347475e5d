//! A crash falls between any two calls, and is the death of a process.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::sync::{Mutex, OnceLock};
use std::thread::{park, sleep};

use rerace::{Sim, ms, secs};

#[rerace::test(seeds = 3)]
fn a_hold_takes_a_file_call_by_its_name(sim: Sim) -> io::Result<()> {
    let node = sim.node("a");
    for folder in [node.disk().path(), sim.scratch()] {
        let hold = node.hold_at("rename new to old");
        let work = node
            .thread(move || fs::write(folder.join("new"), "x").and(fs::rename(folder.join("new"), folder.join("old"))));
        hold.wait();
        assert!(folder.join("new").exists());
        drop(hold);
        work.wait().unwrap()?;
    }
    Ok(())
}

#[test]
fn the_seed_places_a_crash_between_any_two_calls() {
    let lengths = crate::seen(100, |sim| {
        let node = sim.node("a");
        let (path, crash) = (node.disk().path().join("f"), node.crash_within(secs(1)));
        let mut file = File::create(&path)?;
        node.thread(move || (0..5).try_for_each(|_| file.write_all(b"x")));
        let _down = crash.wait()?;
        Ok(fs::metadata(path)?.len().to_string())
    });
    assert_eq!(lengths, ["0", "1", "2", "3", "4", "5"]);
}

#[test]
fn an_enumeration_tries_a_crash_at_every_point() {
    let report = rerace_testbed::driver!().run("sweep disk/every-point --exhaust=1 --json").exits(0).scenarios();
    let stops = &report[0]["measures"]["writes before the crash"];
    assert_eq!((&report[0]["exhausted"], stops["histogram"].as_object().unwrap().len()), (&true.into(), 41), "{stops}");
}

#[rerace::test(seeds = 1)]
fn a_crash_closes_files_and_frees_their_locks(sim: Sim) {
    static STARTS: Mutex<u32> = Mutex::new(0);
    let path = sim.scratch().join("lock");
    let node = sim.node("a").start_blocking(move || {
        let (file, _device) = (File::create(&path)?, File::open("/dev/null")?);
        let lock = libc::flock { l_type: libc::F_WRLCK as i16, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
        // SAFETY: the pointer is to a whole record.
        let results = unsafe {
            [libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLKW, &lock), libc::flock(file.as_raw_fd(), libc::LOCK_EX)]
        };
        let _copy = file.try_clone()?;
        *STARTS.lock().unwrap() += u32::from(results == [0, 0]);
        park();
        io::Result::Ok(())
    });
    let open = || {
        sleep(ms(1));
        fs::read_dir("/proc/self/fd").unwrap().count()
    };
    let before = open();
    for _ in 0..400 {
        node.crash().heal();
        assert_eq!(open(), before);
    }
    assert_eq!(*STARTS.lock().unwrap(), 401);
}

#[rerace::test(seeds = 1)]
fn a_file_in_a_static_still_works_after_its_opener_has_crashed(sim: Sim) -> io::Result<()> {
    static LOG: OnceLock<File> = OnceLock::new();
    let folder = sim.scratch();
    let node = sim.node("a").start_blocking(move || {
        let _other = File::create(folder.join("other"))?;
        LOG.get_or_init(|| File::create(folder.join("log")).unwrap()).write_all(b"up ")
    });
    for _ in 0..3 {
        sleep(ms(1));
        node.crash().heal();
    }
    sleep(ms(1));
    assert_eq!(fs::read_to_string(folder.join("log"))?, "up up up up ");
    Ok(())
}
