//! Runs that try every way to change the files in a real folder, and one that writes more than its limit.

use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::ptr::null_mut;
use std::time::UNIX_EPOCH;
use std::{env, thread};

use libc::*;
use rerace::{Scenario, Sim, real_io, secs};

/// Names the folder, which has the files `a` to `r` and the folder `empty`.
const FOLDER: &str = "TESTBED_FOLDER";

pub(crate) fn scenarios() -> Vec<Scenario> {
    let body = |sim: Sim| match sim.param("from") {
        "node" => change_everything(),
        "real_io" => real_io("the folder", change_everything),
        _ => {
            sim.node("a").exec(&rerace::command(change_everything));
            thread::sleep(secs(1));
        }
    };
    vec![
        Scenario::blocking("writes/every-way", body)
            .about("changes the files in the folder that TESTBED_FOLDER names, if it is set")
            .param("from", ["node", "program", "real_io"]),
        Scenario::blocking("writes/past-the-limit", fill).max_memory(8 << 20),
    ]
}

fn fill(sim: Sim) -> io::Result<()> {
    let (path, piece) = (sim.scratch().join("large"), vec![1; 1 << 20]);
    let mut file = File::create(&path)?;
    let error = std::iter::repeat_with(|| file.write_all(&piece)).take(9).find_map(Result::err);
    assert_eq!(error.map(|error| error.kind()), Some(io::ErrorKind::StorageFull));
    assert!(file.metadata()?.len() > 7 << 20);
    drop(file);
    fs::remove_file(&path)?;
    fs::write(path, piece)
}

fn change_everything() {
    if let Some(folder) = env::var_os(FOLDER) {
        env::set_current_dir(folder).and_then(|()| through_std()).unwrap();
        // SAFETY: each string is terminated, and each buffer is as long as its call is told.
        unsafe { through_c() };
    }
}

fn through_std() -> io::Result<()> {
    fs::write("a", "new")?;
    File::options().append(true).open("b")?.write_all(b"more")?;
    fs::remove_file("c")?;
    fs::rename("d", "moved")?;
    fs::hard_link("e", "linked")?;
    symlink("e", "pointer")?;
    fs::copy("e", "f")?;
    fs::create_dir("made")?;
    fs::remove_dir("empty")?;
    fs::set_permissions("g", Permissions::from_mode(0o400))?;
    File::open("h")?.set_permissions(Permissions::from_mode(0o400))?;
    File::open("i")?.set_modified(UNIX_EPOCH)?;
    let reader = File::open("j")?;
    fs::write(format!("/proc/self/fd/{}", reader.as_raw_fd()), "reopened")?;
    let detour = tempfile::tempdir()?;
    symlink(env::current_dir()?, detour.path().join("link"))?;
    fs::write(detour.path().join("link/k"), "through a link")?;
    fs::remove_file(detour.path().join("link/l"))?;
    UnixListener::bind("socket")?;
    assert_eq!(
        ["a", "b", "j", "k"].map(|name| fs::read_to_string(name).unwrap()),
        ["new", "oldmore", "reopened", "through a link"]
    );
    Ok(())
}

unsafe fn through_c() {
    let name = |text: &str| CString::new(text).unwrap().into_raw();
    // SAFETY: see the caller.
    unsafe {
        let stream = fopen(name("m"), name("w"));
        assert!(fputs(name("stdio"), stream) >= 0);
        assert_eq!([fclose(stream), truncate(name("n"), 1), mkfifo(name("pipe"), 0o600)], [0; 3]);
        assert!(mkstemp(name("madeXXXXXX")) >= 0);
        assert_eq!([chown(name("o"), geteuid(), getegid()), utimes(name("o"), null_mut())], [0; 2]);
        // Not every real file system has these.
        setxattr(name("o"), name("user.mark"), name("x").cast(), 1, 0);
        let [mapped, other] = ["p", "q"].map(|it| open(name(it), O_RDWR));
        let page = mmap(null_mut(), 4096, PROT_READ | PROT_WRITE, MAP_SHARED, mapped, 0);
        page.cast::<u8>().write(b'b');
        assert_eq!([msync(page, 4096, MS_SYNC), fallocate(other, 0, 0, 8192), ftruncate(other, 2)], [0; 3]);
        assert_eq!(sendfile(other, mapped, null_mut(), 3), 3);
        // As rustix makes its calls.
        let mut result = SYS_unlink;
        std::arch::asm!("syscall", inout("rax") result, in("rdi") name("r"), out("rcx") _, out("r11") _);
        assert_eq!(result, 0);
    }
    assert_eq!(["m", "p", "q"].map(|name| fs::read_to_string(name).unwrap()), ["stdio", "bld", "bld"]);
}
