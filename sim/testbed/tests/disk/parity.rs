//! With no fault, each file call gives what Linux gives: on a disk, and in the scratch folder.

use std::ffi::{CStr, CString};
use std::path::Path;
use std::ptr::{null, null_mut};

use libc::*;
use rerace::Sim;

/// Each call's text, and its result or its error.
#[derive(Default)]
struct Record(Vec<String>);

impl Record {
    fn note(&mut self, call: &str, result: i64) {
        let error = std::io::Error::last_os_error();
        self.0.push(if result < 0 { format!("{call} fails: {error}") } else { format!("{call} = {result}") });
    }
}

macro_rules! calls {
    ($record:ident: $($call:expr;)*) => { $($record.note(stringify!($call), $call as i64);)* };
}

fn p(name: &CStr) -> *const c_char {
    name.as_ptr()
}

/// Its type, links and size, as one number. A folder's size is the file system's own business.
fn shape(result: c_int, it: &stat) -> i64 {
    let size = if it.st_mode & S_IFMT == S_IFDIR { 0 } else { it.st_nlink as i64 * 1_000_000 + it.st_size };
    if result < 0 { -1 } else { i64::from(it.st_mode >> 12) * 1_000_000_000 + size }
}

fn contents(name: &str) -> i64 {
    std::fs::read(name)
        .map_or(-1, |bytes| bytes.iter().fold(7, |hash, &byte| (hash * 31 + i64::from(byte)) % 1_000_003))
}

/// In the working folder, which is empty.
unsafe fn data(r: &mut Record) {
    let (text, mut buffer) = (c"0123456789".as_ptr().cast::<c_void>(), [0_u8; 64]);
    let into = buffer.as_mut_ptr().cast::<c_void>();
    let (out, back) = ([iovec { iov_base: text.cast_mut(), iov_len: 3 }; 2], [iovec { iov_base: into, iov_len: 4 }; 2]);
    // SAFETY: each string is terminated, and each buffer is as long as its call is told.
    unsafe {
        let f = open(p(c"f"), O_CREAT | O_RDWR, 0o644);
        let (appender, reader, handle) =
            (open(p(c"f"), O_WRONLY | O_APPEND), open(p(c"f"), O_RDONLY), open(p(c"f"), O_PATH));
        let (g, folder, mut offset) = (creat(p(c"g"), 0o644), open(p(c"."), O_RDONLY), 2);
        calls! { r:
            write(f, text, 10); write(f, text, 0); pwrite(f, text, 4, 2000); pwrite(f, text, 4, -1); lseek(f, 0, SEEK_CUR);
            writev(f, out.as_ptr(), 2); pwritev(f, out.as_ptr(), 2, 30); writev(f, out.as_ptr(), 5000);
            pwritev2(f, out.as_ptr(), 1, -1, RWF_APPEND | RWF_DSYNC); lseek(f, 0, SEEK_CUR);
            write(appender, text, 5); pwrite(appender, text, 2, 0); write(reader, text, 1); write(handle, text, 1);
            write(folder, text, 1); contents("f");
            read(reader, into, 7); pread(reader, into, 64, 1990); pread(reader, into, 1, 9999); readv(reader, back.as_ptr(), 2);
            preadv(reader, back.as_ptr(), 2, 1); read(appender, into, 1); read(folder, into, 1); lseek(reader, 0, SEEK_CUR);
            ftruncate(f, 20); ftruncate(f, 600); ftruncate(f, -1); ftruncate(reader, 0); truncate(p(c"f"), 550);
            truncate(p(c"."), 0); truncate(p(c"absent"), 0); contents("f");
            fallocate(f, 0, 0, 700); fallocate(f, FALLOC_FL_KEEP_SIZE, 0, 9000); fallocate(f, 0, 0, 0); fallocate(reader, 0, 0, 1);
            fallocate(f, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE, 3, 4); posix_fallocate(f, 0, 800); contents("f");
            copy_file_range(reader, null_mut(), g, null_mut(), 9, 0); copy_file_range(reader, &mut offset, g, null_mut(), 1 << 30, 0);
            copy_file_range(reader, &mut offset, g, null_mut(), 9, 0); sendfile(g, reader, null_mut(), 5); offset; contents("g");
            fsync(f); fdatasync(reader); fsync(folder); fsync(handle); fsync(-1); syncfs(f); sync_file_range(f, 0, 0, 2);
            flock(f, LOCK_EX); flock(reader, LOCK_EX | LOCK_NB); posix_fadvise(f, 0, 0, POSIX_FADV_DONTNEED);
        }
        let (copy, map) = (dup(f), mmap(null_mut(), 8192, PROT_READ, MAP_SHARED, f, 0));
        calls! { r: write(copy, text, 2); lseek(f, 0, SEEK_CUR); ftruncate(f, 12288); mprotect(map, 4096, PROT_READ | PROT_WRITE); }
        map.cast::<u8>().write(b'm');
        calls! { r: msync(map, 4096, MS_SYNC); msync(map.byte_add(1), 1, MS_SYNC); munmap(map.byte_add(4096), 4096); }
        let map = mremap(map, 4096, 12288, MREMAP_MAYMOVE);
        map.cast::<u8>().add(9000).write(b'n');
        calls! { r:
            msync(map, 12288, MS_ASYNC); munmap(map, 12288); contents("f");
            mmap(null_mut(), 1, PROT_WRITE, MAP_SHARED, reader, 0); open(p(c"f"), O_WRONLY | O_TRUNC).min(0); contents("f");
        }
    }
}

unsafe fn names(r: &mut Record) {
    // SAFETY: each string is terminated, each buffer is as long as its call is told, and all zeroes is a valid status.
    unsafe {
        let (mut it, mut buffer, here) = (std::mem::zeroed::<stat>(), [0; 64], AT_FDCWD);
        let (f, nameless) = (creat(p(c"a"), 0o644), open(p(c"."), O_TMPFILE | O_RDWR, 0o644));
        let by_number = CString::new(format!("/proc/self/fd/{nameless}")).unwrap();
        let times = [timespec { tv_sec: 5, tv_nsec: UTIME_OMIT }, timespec { tv_sec: 86_400, tv_nsec: 7 }];
        calls! { r:
            mkdir(p(c"d"), 0o755); mkdir(p(c"d"), 0o755); mkdir(p(c"no/d"), 0o755); mkdir(p(c"e/"), 0o755); mkfifo(p(c"pipe"), 0o644);
            open(p(c"a"), O_CREAT | O_EXCL | O_WRONLY, 0o644); open(p(c"absent"), O_RDONLY); open(p(c"a/"), O_RDONLY);
            open(p(c"d"), O_WRONLY); open(p(c"a"), O_DIRECTORY); open(p(c""), O_RDONLY);
            symlink(p(c"target"), p(c"s")); symlink(p(c"a"), p(c"s")); readlink(p(c"s"), buffer.as_mut_ptr(), 4);
            readlink(p(c"a"), buffer.as_mut_ptr(), 64); open(p(c"s"), O_NOFOLLOW); shape(lstat(p(c"s"), &mut it), &it);
            shape(stat(p(c"s"), &mut it), &it); creat(p(c"s"), 0o644).min(0); shape(stat(p(c"target"), &mut it), &it);
            link(p(c"a"), p(c"d/b")); link(p(c"a"), p(c"d/b")); link(p(c"d"), p(c"x")); link(p(c"absent"), p(c"x"));
            shape(fstat(f, &mut it), &it); rename(p(c"a"), p(c"d/b")); unlink(p(c"a")); shape(fstat(f, &mut it), &it);
            rename(p(c"target"), p(c"d/b")); shape(fstat(f, &mut it), &it); write(f, p(c"x").cast(), 1); fsync(f);
            shape(fstat(nameless, &mut it), &it); linkat(here, p(&by_number), here, p(c"named"), AT_SYMLINK_FOLLOW);
            shape(fstat(nameless, &mut it), &it); rename(p(c"absent"), p(c"x")); rename(p(c"named"), p(c"no/x"));
            rename(p(c"named"), p(c"e")); rename(p(c"e"), p(c"d")); rename(p(c"d"), p(c"d/in")); rename(p(c"d"), p(c"e"));
            renameat2(here, p(c"named"), here, p(c"s"), RENAME_NOREPLACE); renameat2(here, p(c"named"), here, p(c"e"), RENAME_EXCHANGE);
            shape(stat(p(c"named/b"), &mut it), &it); rmdir(p(c"named")); unlink(p(c"named")); rmdir(p(c"e")); unlink(p(c"absent"));
            remove(p(c"named/b")); remove(p(c"named")); access(p(c"named"), F_OK); chmod(p(c"e"), 0o600);
            utimensat(here, p(c"e"), times.as_ptr(), 0); utimensat(here, p(c"absent"), null(), 0); stat(p(c"e"), &mut it);
            it.st_mtime + it.st_mtime_nsec; it.st_mode; futimens(nameless, null());
        }
        let mut template = *b"t-XXXXXX\0";
        calls! { r: mkstemp(template.as_mut_ptr().cast()).min(0); unlink(template.as_ptr().cast()); }
        let (listing, mut found) = (opendir(p(c".")), Vec::new());
        for _ in 0..2 {
            let next = || {
                readdir(listing).as_ref().map(|it| format!("{:?} {}", CStr::from_ptr(it.d_name.as_ptr()), it.d_type))
            };
            found.extend(std::iter::from_fn(next));
            rewinddir(listing);
        }
        found.sort();
        r.0.extend(found);
        calls! { r: closedir(listing); }
    }
}

fn compare(sim: &Sim, body: unsafe fn(&mut Record)) {
    let run = |folder: &Path| {
        let mut record = Record::default();
        std::env::set_current_dir(folder).unwrap();
        // SAFETY: the working folder is empty.
        unsafe { body(&mut record) };
        record.0
    };
    let real = rerace::real_io("Linux", || run(tempfile::tempdir().unwrap().path()));
    for folder in [sim.node("a").disk().path(), sim.scratch()] {
        let simulated = run(folder);
        let differences = Vec::from_iter(real.iter().zip(&simulated).filter(|(real, simulated)| real != simulated));
        assert!(differences.is_empty() && simulated.len() == real.len(), "in {folder:?}: {differences:#?}");
    }
    sim.node("a").power_cut().heal();
}

#[rerace::test(seeds = 20)]
fn reads_writes_and_mappings(sim: Sim) {
    compare(&sim, data);
}

#[rerace::test(seeds = 20)]
fn folders_and_links(sim: Sim) {
    compare(&sim, names);
}

#[rerace::test(seeds = 1)]
fn signals_work_while_glibcs_calls_are_trapped(sim: Sim) {
    static HEARD: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    extern "C" fn hear(_: c_int) {
        // SAFETY: the path is terminated.
        HEARD.store(unsafe { access(c"/".as_ptr(), F_OK) } == 0, std::sync::atomic::Ordering::SeqCst);
    }
    let path = sim.node("a").disk().path().join("f");
    // SAFETY: all zeroes is an empty action, and each set is filled before it is used.
    unsafe {
        let (mut action, mut before) = (std::mem::zeroed::<sigaction>(), std::mem::zeroed());
        action.sa_sigaction = hear as extern "C" fn(c_int) as usize;
        sigfillset(&mut action.sa_mask);
        assert_eq!(
            [sigaction(SIGUSR1, &action, null_mut()), pthread_sigmask(SIG_BLOCK, &action.sa_mask, &mut before)],
            [0, 0]
        );
        std::fs::create_dir(path).unwrap();
        assert_eq!([pthread_sigmask(SIG_SETMASK, &before, null_mut()), raise(SIGUSR1)], [0, 0]);
    }
    assert!(HEARD.load(std::sync::atomic::Ordering::SeqCst));
}
