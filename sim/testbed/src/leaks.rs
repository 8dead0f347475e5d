//! Runs that leave something behind in their process. Each first checks that no earlier run's is there.

use std::cell::Cell;
use std::ffi::c_void;
use std::hint::black_box;
use std::mem::{MaybeUninit, zeroed};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::{env, fs, thread};

use libc::*;
use rerace::{Scenario, Sim, always, real_io};

const MARK: u64 = 0x5eed_5eed_5eed_5eed;
const FIRST_DESCRIPTOR: c_int = 256;

/// Each says whether it finds its leak, and then makes it if it is told to.
type Leak = fn(bool) -> bool;

pub(crate) fn scenarios() -> Vec<Scenario> {
    let leaks: [(&str, Leak); 13] = [
        ("descriptor", descriptor),
        ("descriptor-in-libc", descriptor_in_libc),
        ("mapping", mapping),
        ("handler", handler),
        ("library", library),
        ("file", file),
        ("mapped-file", mapped_file),
        ("variable", variable),
        ("static", a_static),
        ("distant-static", distant_static),
        ("thread-local", thread_local),
        ("stack", stack),
        ("heap", heap),
    ];
    let scenario = |(name, leak): (&str, Leak)| {
        let body = move |sim: Sim| {
            // The seeds in between are what has a process rewound.
            let leaks = sim.seed() % 6 == 5;
            let first = leak(leaks);
            let second = sim.param("runs") == "two" && leak(false);
            always!("nothing-left", !first && !second);
        };
        Scenario::blocking(format!("leak/{name}"), body).param("runs", ["one", "two"])
    };
    leaks.into_iter().map(scenario).chain([Scenario::blocking("shared-memory", shared_memory)]).collect()
}

fn is_open(descriptor: c_int) -> bool {
    // SAFETY: all zeroes is a valid `stat`.
    unsafe { fstat(descriptor, &mut zeroed()) == 0 }
}

fn descriptor(leaks: bool) -> bool {
    let found = is_open(FIRST_DESCRIPTOR);
    std::mem::forget(leaks.then(|| fs::File::open("/dev/null").unwrap()));
    found
}

fn descriptor_in_libc(leaks: bool) -> bool {
    let found = is_open(FIRST_DESCRIPTOR);
    // SAFETY: the call takes no argument.
    leaks.then(|| assert!(!unsafe { tmpfile() }.is_null()));
    found
}

fn mapping(leaks: bool) -> bool {
    let (at, flags) = (0x4000_0000 as *mut c_void, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE);
    // SAFETY: the advice is for a page that only this function maps. The mapping replaces nothing.
    unsafe {
        let found = looks() && madvise(at, 4096, MADV_DONTNEED) == 0;
        leaks.then(|| assert_eq!(mmap(at, 4096, PROT_READ | PROT_WRITE, flags, -1, 0), at));
        found
    }
}

/// Looking is a system call too, so only one more seed in six does.
fn looks() -> bool {
    Sim::current().unwrap().seed().is_multiple_of(6) || Sim::current().unwrap().param("runs") == "two"
}

fn handler(leaks: bool) -> bool {
    // SAFETY: neither action is a function.
    (leaks || looks()) && unsafe { signal(SIGUSR1, if leaks { SIG_IGN } else { SIG_DFL }) } == SIG_IGN
}

fn library(leaks: bool) -> bool {
    let found =
        looks() && real_io("the mappings", || fs::read_to_string("/proc/self/maps").unwrap().contains("libresolv"));
    // SAFETY: the name is terminated, and the library is part of glibc.
    leaks.then(|| assert!(!unsafe { dlopen(c"libresolv.so.2".as_ptr(), RTLD_NOW) }.is_null()));
    found
}

fn file(leaks: bool) -> bool {
    let path = env::temp_dir().join("left");
    let found = looks() && path.exists();
    leaks.then(|| fs::write(path, "").unwrap());
    found
}

/// A rewind must take away the page, and the memory behind it.
fn mapped_file(leaks: bool) -> bool {
    let file = fs::File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(env::temp_dir().join("mapped"))
        .unwrap();
    file.set_len(4096).unwrap();
    // SAFETY: the mapping is new, and has a word.
    unsafe {
        let word =
            mmap(null_mut(), 4096, PROT_READ | PROT_WRITE, MAP_SHARED, std::os::fd::AsRawFd::as_raw_fd(&file), 0)
                .cast::<u64>();
        word.replace(if leaks { MARK } else { 0 }) == MARK
    }
}

fn variable(leaks: bool) -> bool {
    // The first is new, and the second is changed where it lies.
    let found = env::var_os("LEFT").is_some() || env::var("RUST_BACKTRACE").unwrap() != "0";
    // SAFETY: the run has one thread.
    leaks.then(|| ["LEFT", "RUST_BACKTRACE"].map(|name| unsafe { env::set_var(name, "1") }));
    found
}

fn a_static(leaks: bool) -> bool {
    static IS_CLEAN: AtomicBool = AtomicBool::new(true);
    !IS_CLEAN.fetch_and(!leaks, SeqCst)
}

/// Each seed that leaks writes to a page that no run has touched before.
fn distant_static(leaks: bool) -> bool {
    static WORDS: [AtomicU64; 64 * 512] = [const { AtomicU64::new(0) }; 64 * 512];
    let found = WORDS.iter().step_by(512).any(|word| word.load(SeqCst) != 0);
    leaks.then(|| WORDS[Sim::current().unwrap().seed() as usize % 64 * 512].store(MARK, SeqCst));
    found
}

fn thread_local(leaks: bool) -> bool {
    thread_local!(static IS_LEFT: Cell<bool> = const { Cell::new(false) });
    // The second of these threads runs on the first one's stack.
    let on_new_thread = || thread::spawn(|| IS_LEFT.replace(true)).join().unwrap();
    IS_LEFT.replace(leaks) | on_new_thread() | on_new_thread()
}

/// # Safety
/// There must be this many words, whatever they hold.
unsafe fn unwritten(words: *mut u64, count: usize, leaks: bool) -> bool {
    // SAFETY: by the caller's promise. The instruction reads them, since Rust may not.
    let read = |at: usize| unsafe {
        let word: u64;
        std::arch::asm!("mov {}, [{}]", out(reg) word, in(reg) words.add(at), options(nostack, readonly));
        word
    };
    let found = (0..count).step_by(64).filter(|&at| read(at) == MARK).count() > count / 256;
    // SAFETY: likewise.
    (0..count).filter(|_| leaks).for_each(|at| unsafe { words.add(at).write_volatile(MARK) });
    found
}

/// It is longer than the range within which a seed moves the stack.
#[inline(never)]
fn stack(leaks: bool) -> bool {
    let mut words = MaybeUninit::<[u64; 32 << 10]>::uninit();
    // SAFETY: the array is that long.
    unsafe { unwritten(black_box(words.as_mut_ptr()).cast(), 32 << 10, leaks) }
}

fn heap(leaks: bool) -> bool {
    let mut words = Vec::with_capacity(256 << 10);
    // SAFETY: the vector has that much room.
    unsafe { unwritten(words.as_mut_ptr(), 256 << 10, leaks) }
}

/// In one seed, two real processes add to one word, which loses no update only if their instructions lock the bus.
fn shared_memory(sim: Sim) {
    const ADDITIONS: u64 = 2_000_000;
    let total = (sim.seed() == 8).then(|| {
        // SAFETY: the mapping is new, and the child only adds and exits.
        real_io("a child", || unsafe {
            let memory = mmap(null_mut(), 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
            let (word, child) = (AtomicU64::from_ptr(memory.cast()), fork());
            (0..ADDITIONS).for_each(|_| _ = word.fetch_add(1, SeqCst));
            if child == 0 {
                _exit(0);
            }
            waitpid(child, null_mut(), 0);
            word.load(SeqCst)
        })
    });
    always!("no-lost-update", total.is_none_or(|total| total == 2 * ADDITIONS), "{total:?}");
}
