//! Random sequences of calls on files, descriptors and signals, on Linux, in a node and in a program. Every result and
//! every error must agree.
//!
//! A sequence cannot leave its folder: no path or link is absolute, and `..` is only ever looked at. What differs between
//! file systems, such as a folder's size, is left out.

use std::ffi::{CStr, CString};
use std::fs;
use std::mem::zeroed;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::{env, io};

use libc::*;
use rand08::prelude::*;
use rerace::{Sim, real_io};

const SEQUENCES: u64 = 5;
const CALLS: usize = 400;
const SEED: &str = "TESTBED_SEED";
const SIGNALS: [c_int; 5] = [SIGUSR1, SIGUSR2, SIGPIPE, SIGWINCH, 40];

/// The signals that handlers have had since the last call, a byte each.
static HEARD: AtomicU64 = AtomicU64::new(0);

extern "C" fn hear(signal: c_int) {
    HEARD.store(HEARD.load(SeqCst) << 8 | signal as u64, SeqCst);
}

struct Player {
    draw: StdRng,
    /// -1 where none is open.
    slots: [c_int; 6],
    watcher: c_int,
    reader: c_int,
}

/// A call's result, or its error.
fn told(result: impl TryInto<i64>) -> String {
    match result.try_into() {
        Ok(value @ 0..) => value.to_string(),
        _ => io::Error::last_os_error().to_string(),
    }
}

fn digest(bytes: &[u8], count: isize) -> String {
    let bytes = &bytes[..count.max(0) as usize];
    format!(
        "{} #{}",
        told(count),
        bytes.iter().fold(7_u32, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte.into()))
    )
}

fn described(result: c_int, it: &stat) -> String {
    let shape = if it.st_mode & S_IFMT == S_IFDIR { (it.st_nlink.min(1), 0) } else { (it.st_nlink, it.st_size) };
    if result == 0 { format!("{:o} {shape:?} {} {}", it.st_mode, it.st_uid, it.st_mtime == 5) } else { told(result) }
}

/// Gives the call's text, with the values of the names in it, and its result.
macro_rules! call {
    ($name:literal $(, $shown:expr)* => $result:expr) => {{
        let result = $result;
        format!("{}{:?} = {result}", $name, ($(&$shown,)*))
    }};
}

impl Player {
    fn pick<T: Copy>(&mut self, among: &[T]) -> T {
        *among.choose(&mut self.draw).unwrap()
    }

    /// Each of these flags, with this probability.
    fn some_of(&mut self, flags: &[c_int], chance: f64) -> c_int {
        flags.iter().filter(|_| self.draw.gen_bool(chance)).fold(0, |all, flag| all | flag)
    }

    fn path(&mut self) -> CString {
        let names =
            (0..self.pick(&[1, 1, 1, 1, 2, 2, 3])).map(|_| self.pick(&["a", "a", "b", "b", "c", "c", "d", "."]));
        let path = Vec::from_iter(names).join("/") + self.pick(&["", "", "", "", "", "", "", "", "", "/"]);
        CString::new(if self.draw.gen_bool(0.01) { String::new() } else { path }).unwrap()
    }

    /// A slot, or `None` for the working folder, and its descriptor.
    fn start(&mut self) -> (Option<usize>, c_int) {
        let slot = self.draw.gen_bool(0.15).then(|| self.draw.gen_range(0..self.slots.len()));
        (slot, slot.map_or(AT_FDCWD, |slot| self.slots[slot]))
    }

    /// Puts a new descriptor in a slot, in place of the one that it had.
    unsafe fn keep(&mut self, slot: usize, fd: c_int) -> String {
        let result = told(fd.min(0));
        if fd >= 0 {
            // SAFETY: the descriptor is this player's own.
            unsafe { close(std::mem::replace(&mut self.slots[slot], fd)) };
        }
        result
    }

    unsafe fn on_names(&mut self) -> String {
        let ((from, at), path, (other_from, other_at), other) = (self.start(), self.path(), self.start(), self.path());
        let (name, mode) =
            (path.as_ptr(), self.pick(&[0o777, 0o777, 0o755, 0o700, 0o700, 0o600, 0o500, 0o300, 0o444, 0]));
        let (slot, link) = (self.draw.gen_range(0..self.slots.len()), self.some_of(&[AT_SYMLINK_NOFOLLOW], 0.4));
        // SAFETY: each string is terminated, and each buffer is as long as its call is told.
        unsafe {
            let (mut status, mut buffer) = (zeroed(), [0_u8; 16]);
            match self.draw.gen_range(0..33) {
                0..10 => {
                    let rare = self.some_of(&[O_EXCL, O_TRUNC, O_APPEND, O_NOFOLLOW, O_CLOEXEC], 0.15);
                    let kind =
                        self.pick(&[0, 0, 0, O_CREAT, O_CREAT, O_CREAT, O_CREAT, O_DIRECTORY, O_PATH, O_TMPFILE]);
                    let flags = self.pick(&[O_RDONLY, O_WRONLY, O_RDWR, O_RDWR]) | O_NONBLOCK | rare | kind;
                    call!("open", from, path, format!("{flags:#o} {mode:o}"), slot => self.keep(slot, openat(at, name, flags, mode)))
                }
                10..13 => call!("mkdir", from, path, mode => told(mkdirat(at, name, mode | 0o300))),
                13..16 => {
                    let flags = self.some_of(&[AT_REMOVEDIR], 0.4);
                    call!("unlink", from, path, flags => told(unlinkat(at, name, flags)))
                }
                16..20 => {
                    let flags = self.pick(&[0, 0, 0, RENAME_NOREPLACE, RENAME_EXCHANGE]);
                    let result = renameat2(at, name, other_at, other.as_ptr(), flags);
                    // Versions of Linux differ in whether they first check a final slash, or a move into or over an ancestor.
                    let has_slash = [&path, &other].iter().any(|it| it.as_bytes().ends_with(b"/"));
                    let is_either =
                        result < 0 && has_slash && matches!(*__errno_location(), ENOTDIR | ENOTEMPTY | EINVAL);
                    call!("rename", from, path, other_from, other, flags => if is_either { "misshapen".to_owned() } else { told(result) })
                }
                20 | 21 => {
                    let flags = self.some_of(&[AT_SYMLINK_FOLLOW], 0.5);
                    call!("link", from, path, other_from, other, flags => told(linkat(at, name, other_at, other.as_ptr(), flags)))
                }
                22 => call!("symlink", other, from, path => told(symlinkat(other.as_ptr(), at, name))),
                23 => call!("mkfifo", from, path => told(mkfifoat(at, name, mode | 0o600))),
                24 => call!("readlink", from, path => {
                    let count = readlinkat(at, name, buffer.as_mut_ptr().cast(), 3);
                    digest(&buffer, count)
                }),
                25 | 26 => {
                    let path = CString::new([path.as_bytes(), self.pick(&[&b""[..], b"", b"/.."])].concat()).unwrap();
                    let path = if path.as_bytes().starts_with(b"/") { CString::default() } else { path };
                    call!("stat", from, path, link => described(fstatat(at, path.as_ptr(), &mut status, link), &status))
                }
                27 => call!("chmod", from, path, mode => told(fchmodat(at, name, mode | self.pick(&[0, 0o700]), 0))),
                28 => {
                    let wanted = self.draw.gen_range(0..8);
                    call!("access", from, path, wanted => told(faccessat(at, name, wanted, AT_EACCESS)))
                }
                29 => call!("truncate", path => told(truncate(name, self.pick(&[0, 3, 5000])))),
                30 => {
                    call!("touch", from, path, link => told(utimensat(at, name, [timespec { tv_sec: 5, tv_nsec: 0 }; 2].as_ptr(), link)))
                }
                31 => call!("list", path => list(&path)),
                _ => {
                    let mask =
                        IN_ALL_EVENTS & !IN_ACCESS | self.some_of(&[IN_DONT_FOLLOW as _, IN_ONLYDIR as _], 0.2) as u32;
                    call!("watch", path, mask => told(inotify_add_watch(self.watcher, name, mask)))
                }
            }
        }
    }

    unsafe fn on_descriptors(&mut self) -> String {
        let [slot, other] = [(); 2].map(|()| self.draw.gen_range(0..self.slots.len()));
        let (fd, count, at) = (self.slots[slot], self.pick(&[0, 1, 7, 40]), self.pick(&[0, 0, 2, 30, 4090, 9000, -1]));
        let (data, mut buffer) = ([self.draw.gen_range(1..=255_u8); 40], [0_u8; 10_000]);
        // SAFETY: each buffer is as long as its call is told, and all zeroes is valid for each structure.
        unsafe {
            let mut status: stat = zeroed();
            let is_regular = |fd, status: &mut stat| fstat(fd, status) == 0 && status.st_mode & S_IFMT == S_IFREG;
            // A folder's offsets are its file system's own business.
            let is_folder = !is_regular(fd, &mut status) && status.st_mode & S_IFMT == S_IFDIR;
            match self.draw.gen_range(0..27) {
                0..3 => call!("write", slot, count => told(write(fd, data.as_ptr().cast(), count))),
                3 | 4 => call!("pwrite", slot, count, at => told(pwrite(fd, data.as_ptr().cast(), count, at))),
                5 | 6 => call!("read", slot, count => {
                    let count = read(fd, buffer.as_mut_ptr().cast(), count);
                    digest(&buffer, count)
                }),
                7 | 8 => call!("pread", slot, at => {
                    let count = pread(fd, buffer.as_mut_ptr().cast(), buffer.len(), at);
                    digest(&buffer, count)
                }),
                9 if !is_folder => {
                    let whence = self.pick(&[SEEK_SET, SEEK_CUR, SEEK_END, 9]);
                    call!("lseek", slot, at, whence => told(lseek(fd, at, whence)))
                }
                10 => call!("ftruncate", slot, at => told(ftruncate(fd, at))),
                11 => {
                    let mode = self.pick(&[0, FALLOC_FL_KEEP_SIZE]);
                    call!("fallocate", slot, mode, at, count => told(fallocate(fd, mode, at, count as i64)))
                }
                12 => call!("close", slot => told(close(std::mem::replace(&mut self.slots[slot], -1)))),
                13 => {
                    let command = self.pick(&[F_DUPFD, F_DUPFD_CLOEXEC]);
                    call!("dup", slot, other => self.keep(other, fcntl(fd, command, 0)))
                }
                14 if self.slots[other] >= 0 => call!("dup2", slot, other => told(dup2(fd, self.slots[other]).min(0))),
                15 => call!("flags", slot => format!("{} {}", told(fcntl(fd, F_GETFL)), told(fcntl(fd, F_GETFD)))),
                16 => {
                    call!("set flags", slot, count => told(fcntl(fd, F_SETFL, O_NONBLOCK | if count > 1 { O_APPEND } else { 0 })))
                }
                17 => call!("fsync", slot => told(fsync(fd))),
                18 | 19 if status.st_mode & S_IFMT != S_IFIFO => {
                    let operation = self.pick(&[LOCK_SH, LOCK_EX, LOCK_UN]);
                    call!("flock", slot, operation => told(flock(fd, operation | LOCK_NB)))
                }
                20..23 if is_regular(fd, &mut status) => {
                    let command = self.pick(&[F_SETLK, F_OFD_SETLK, F_OFD_SETLK, F_GETLK, F_OFD_GETLK]);
                    let l_type =
                        self.pick(&[F_RDLCK, F_WRLCK, if command % 31 == F_GETLK { F_WRLCK } else { F_UNLCK }]) as i16;
                    let (l_whence, l_len) = (self.pick(&[0, 0, 1, 2]), self.pick(&[0, 1, 30, -2]));
                    let mut lock = flock { l_type, l_whence, l_start: at, l_len, l_pid: 0 };
                    call!("lock", slot, command, l_type, l_whence, at, l_len => {
                        let result = told(fcntl(fd, command, &mut lock));
                        format!("{result} {:?}", (lock.l_type, lock.l_start, lock.l_len, lock.l_pid.signum()))
                    })
                }
                23 => call!("poll", slot => {
                    let mut entry = pollfd { fd, events: POLLIN | POLLOUT, revents: 0 };
                    format!("{} {:#x}", told(poll(&mut entry, 1, 0)), entry.revents)
                }),
                24 if count > 1 => {
                    call!("copy", slot, other, count => told(copy_file_range(fd, null_mut(), self.slots[other], null_mut(), count, 0)))
                }
                25 if slot != other => call!("pipe", slot, other => {
                    let mut ends = [0; 2];
                    pipe2(ends.as_mut_ptr(), O_NONBLOCK);
                    self.keep(slot, ends[0]) + &self.keep(other, ends[1])
                }),
                _ => call!("fstat", slot => described(fstat(fd, &mut status), &status)),
            }
        }
    }

    unsafe fn set(&mut self) -> (sigset_t, Vec<c_int>) {
        let picked = Vec::from_iter(SIGNALS.into_iter().filter(|_| self.draw.gen_bool(0.4)));
        // SAFETY: all zeroes is an empty set.
        unsafe {
            let mut set = zeroed();
            picked.iter().for_each(|&signal| _ = sigaddset(&mut set, signal));
            (set, picked)
        }
    }

    unsafe fn on_signals(&mut self) -> String {
        // SAFETY: each pointer is to a local, all zeroes is valid for each structure, and the signals go to this process.
        unsafe {
            let (signal, (mut set, shown)) = (self.pick(&SIGNALS), self.set());
            let members = |set: &sigset_t| format!("{:?}", SIGNALS.map(|signal| sigismember(set, signal)));
            match self.draw.gen_range(0..10) {
                0 | 1 => call!("raise", signal => told(raise(signal))),
                2 | 3 => call!("kill", signal => told(kill(getpid(), signal))),
                4 | 5 => {
                    let (how, mut old) = (self.pick(&[SIG_BLOCK, SIG_UNBLOCK, SIG_SETMASK]), zeroed());
                    call!("mask", how, shown => told(sigprocmask(how, &set, &mut old)) + &members(&old))
                }
                6 => {
                    // Only this one can be left to its default, which is to ignore it.
                    let other = if signal == SIGWINCH { SIG_DFL } else { SIG_IGN };
                    let (is_handled, sa_flags) =
                        (self.draw.gen_bool(0.7), self.some_of(&[SA_NODEFER, SA_RESTART], 0.3));
                    let sa_sigaction = if is_handled { hear as extern "C" fn(c_int) as usize } else { other };
                    let (action, mut old) =
                        (sigaction { sa_sigaction, sa_mask: set, sa_flags, sa_restorer: None }, zeroed());
                    call!("sigaction", signal, is_handled, shown => told(sigaction(signal, &action, &mut old)) + &members(&old.sa_mask))
                }
                7 => call!("pending" => told(sigpending(&mut set)) + &members(&set)),
                8 => call!("sigtimedwait", shown => told(sigtimedwait(&set, null_mut(), &zeroed()))),
                _ => call!("signalfd", shown => {
                    let mut info: signalfd_siginfo = zeroed();
                    signalfd(self.reader, &set, 0);
                    let count = read(self.reader, (&raw mut info).cast(), size_of_val(&info));
                    format!("{} {} {}", told(count), info.ssi_signo, info.ssi_code)
                }),
            }
        }
    }

    /// The watcher's events, each as its watch, its mask and its name.
    fn events(&self) -> Vec<(u8, String, char)> {
        let mut buffer = [0_u8; 4096];
        // SAFETY: the buffer is as long as the call is told.
        let count = unsafe { read(self.watcher, buffer.as_mut_ptr().cast(), buffer.len()) };
        let (mut records, mut events) = (&buffer[..count.max(0) as usize], Vec::new());
        while let [watch, _, _, _, a, b, c, d, _, _, _, _, length, _, _, _, rest @ ..] = records {
            let name = rest.first().filter(|_| *length > 0).map_or('-', |&byte| byte.into());
            events.push((*watch, format!("{:x}", u32::from_ne_bytes([*a, *b, *c, *d])), name));
            records = &rest[usize::from(*length)..];
        }
        // A nameless file goes by its inode number, which differs.
        events.retain(|(.., name)| *name != '#');
        events
    }
}

fn list(path: &CStr) -> String {
    let entries = fs::read_dir(path.to_str().unwrap()).and_then(|entries| entries.collect::<io::Result<Vec<_>>>());
    let mut names =
        entries.map(|all| Vec::from_iter(all.iter().map(|it| (it.file_name(), it.file_type().unwrap().is_dir()))));
    names.iter_mut().for_each(|names| names.sort());
    format!("{:?}", names.map_err(|error| error.raw_os_error()))
}

/// Plays one sequence in a new folder below the working one, as an ordinary user if its number is odd.
fn play(number: u64, lines: &mut Vec<String>) {
    let (top, own) = (env::current_dir().unwrap(), format!("{number}/in"));
    fs::create_dir_all(&own).and_then(|()| env::set_current_dir(&own)).unwrap();
    fs::set_permissions("..", fs::Permissions::from_mode(0o755)).unwrap();
    // SAFETY: each pointer is to a local or a terminated string, and each descriptor is the player's own.
    unsafe {
        let (user, none) = (geteuid(), zeroed());
        if user == 0 && number % 2 == 1 {
            assert_eq!([chown(c".".as_ptr(), 1234, getegid()), seteuid(1234)], [0, 0]);
        }
        umask(if number.is_multiple_of(3) { 0o022 } else { 0 });
        chmod(c".".as_ptr(), 0o755);
        SIGNALS.into_iter().for_each(|it| _ = (signal(it, SIG_IGN), signal(it, hear as extern "C" fn(c_int) as usize)));
        sigprocmask(SIG_SETMASK, &none, null_mut());
        let (watcher, reader) = (inotify_init1(IN_NONBLOCK), signalfd(-1, &none, SFD_NONBLOCK));
        let mut player = Player { draw: StdRng::seed_from_u64(number), slots: [-1; 6], watcher, reader };
        for _ in 0..CALLS {
            let call = match player.draw.gen_range(0..10) {
                0..5 => player.on_names(),
                5..9 => player.on_descriptors(),
                _ => player.on_signals(),
            };
            lines.push(format!("{number}: {call}; heard {:x}; saw {:?}", HEARD.swap(0, SeqCst), player.events()));
            // Nothing more could be done in a folder that has been closed to its owner.
            if access(c".".as_ptr(), F_OK) != 0 || faccessat(AT_FDCWD, c".".as_ptr(), 7, AT_EACCESS) != 0 {
                assert_eq!([seteuid(user), chmod(c"/proc/self/cwd".as_ptr(), 0o755)], [0, 0]);
            }
        }
        player.slots.into_iter().chain([watcher, reader]).for_each(|fd| _ = close(fd));
        assert_eq!(seteuid(user), 0);
    }
    env::set_current_dir(top).unwrap();
}

/// Plays a seed's sequences, and writes their results to the file `results`.
fn play_all(seed: u64) {
    let mut lines = Vec::new();
    (seed * SEQUENCES..(seed + 1) * SEQUENCES).for_each(|number| play(number, &mut lines));
    fs::write("results", lines.join("\n")).unwrap();
}

fn play_as_told() {
    play_all(env::var(SEED).unwrap().parse().unwrap());
}

/// It is how [`on_linux`] plays. Run by itself, it checks that the calls are varied enough to mean something.
#[test]
fn on_linux_most_kinds_of_result_come_up() {
    if env::var_os(crate::IS_ALONE).is_some() {
        return play_as_told();
    }
    let results = on_linux(0);
    for part in [
        "= 0;",
        "No such file",
        "Not a directory",
        "Is a directory",
        "File exists",
        "Bad file",
        "temporarily",
        "heard a",
        "saw [(",
    ] {
        assert!(results.contains(part), "no result has {part:?}");
    }
}

fn unlock(folder: &Path) {
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700)).unwrap();
    let inner = fs::read_dir(folder).unwrap().map(Result::unwrap).filter(|entry| entry.file_type().unwrap().is_dir());
    inner.for_each(|entry| unlock(&entry.path()));
}

fn on_linux(seed: u64) -> String {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut command = crate::only(concat!(module_path!(), "::on_linux_most_kinds_of_result_come_up"));
    let output = command.env(SEED, seed.to_string()).current_dir(folder.path()).output().unwrap();
    unlock(folder.path());
    assert!(output.status.success(), "{output:?}");
    fs::read_to_string(folder.path().join("results")).unwrap()
}

/// Fails at the first line that differs, with the calls that came just before it.
fn compare(place: &str, real: &str, simulated: &str) {
    let (real, simulated) = (Vec::from_iter(real.lines()), Vec::from_iter(simulated.lines()));
    assert_eq!([real.len(), simulated.len()], [SEQUENCES as usize * CALLS; 2]);
    if let Some(at) = (0..real.len()).find(|&at| real[at] != simulated[at]) {
        let before = Vec::from_iter(real[..at].iter().rev().take(30).copied()).join("\n");
        panic!("\non Linux  {}\nin a {place} {}\nafter these, the latest first:\n{before}", real[at], simulated[at]);
    }
}

#[rerace::test(seeds = 3)]
fn every_result_agrees_with_linux(sim: Sim) -> io::Result<()> {
    let real = real_io("Linux", || on_linux(sim.seed()));
    // Half of the seeds play on a disk, whose calls take other paths.
    let top = if sim.seed().is_multiple_of(2) { sim.scratch() } else { sim.node("store").disk().path() };
    let [for_program, for_node] = ["program", "node"].map(|name| top.join(name));
    fs::create_dir(&for_program).and(fs::create_dir(&for_node))?;
    crate::run_program(&sim, rerace::command(play_as_told).env(SEED, sim.seed().to_string()).current_dir(&for_program));
    compare("program", &real, &fs::read_to_string(for_program.join("results"))?);
    env::set_current_dir(for_node)?;
    play_all(sim.seed());
    compare("node", &real, &fs::read_to_string("results")?);
    Ok(())
}

#[test]
#[should_panic(expected = "in a node 0: changed")]
fn one_result_that_differs_is_noticed() {
    let real = on_linux(0);
    compare("node", &real, &real.replacen("0: ", "0: changed ", 1));
}
