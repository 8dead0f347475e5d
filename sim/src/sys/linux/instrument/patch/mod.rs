//! Making the program's own atomic instructions places to switch threads, with no flag and no rebuild.
//!
//! The first process [plans](plan) the patches once, from its own executable. Each worker [applies](apply) them to its
//! memory before `main`, while it has one thread. The file on disk is never changed.
//!
//! | Module | Job |
//! |---|---|
//! | [`executable`] | Reads the functions of an ELF file |
//! | [`planning`] | Picks the functions to patch, and has the architecture's code write their pads |
//! | [`foreign`] | Does the same for the executable of a program that a node runs |
//! | [`supplement`] | Adds the sites of plain accesses, once a run has found which are shared |
//! | [`patched`] | An executable in memory, with both kinds of site |
//! | [`unlocked`] | Swaps in the pads that take no bus locks |
//! | [`table`] | The plan, as plain data that a worker uses where it lies |
//!
//! | Problem | Answer |
//! |---|---|
//! | A jump is longer than most atomic instructions | Their neighbours move to the pad too, unless a branch or a jump table leads to them. A call that moves still pushes its own return address |
//! | An unoptimised build makes all its atomics in a few functions | The stack is followed up to the program's own frame, with frame sizes that are cached |
//! | The simulator shares those functions | Its own statics use no atomics, and the count stands still outside Simulated mode |
//! | A key that counts atomics moves whenever an earlier switch is dropped | It counts only one thread's operations under one function's name. Only runs that read or write keys count at all |
//! | The simulator allocates from a program's own allocator, which may have a lock | Its entries are wrapped, and nothing inside it is counted or switched. Nor is a read of the clock in a thread's destructors, where the allocator tidies up |
//! | A runtime polls its tasks first in, first out | tokio's poll function is wrapped, and may call the task's own schedule function instead |
//! | quanta and its kin read the processor's time-stamp counter | `cpuid` moves to a pad too, and reports the counter as unsteady. They then ask for the time |
//! | Coverage counters are atomic | Instructions that name one are left alone |
//! | Backtraces and gdb know nothing of pads | The call from a pad has unwind information that leads back to the instruction's own place |

mod executable;
pub(in crate::sys) mod foreign;
mod patched;
mod planning;
pub(super) mod supplement;
mod table;
mod unlocked;

use std::ffi::OsStr;
use std::fs::File;
use std::io;

pub(in crate::sys) use executable::{Executable, find_functions};
use memmap2::Mmap;
pub(in crate::sys) use patched::Patched;
pub(in crate::sys) use table::{Function, Kind, Patch, Site, Table, Traits};
pub(in crate::sys) use unlocked::{lock, prepare, unlock};

use super::x86_64::pads::jump;
use super::x86_64::sites::JUMP;
use crate::sys::linux::base::code;
use crate::sys::linux::base::elf::PAGE;
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::host::relaunch::PLAN_VARIABLE;

/// Enough for over 100,000 sites. It takes no memory until it is used.
const ROOM: usize = 16 << 20;
pub(in crate::sys) const MOST_SITES: usize = 1 << 18;

/// A static, so that a jump from the program's code can always reach it.
#[repr(align(4096))]
struct Room<const SIZE: usize>(Plain<[u8; SIZE]>);

static PADS: Room<ROOM> = Room(Plain::new([0; ROOM]));
static SUPPLEMENT: Room<{ supplement::ROOM }> = Room(Plain::new([0; supplement::ROOM]));
/// By site: whether each of its executions calls the simulator.
static WATCHED: [Plain<bool>; MOST_SITES] = [const { Plain::new(false) }; MOST_SITES];
/// By plain site: how often it has been executed.
static HITS: [Plain<u32>; supplement::MOST_PLAIN_SITES] = [const { Plain::new(0) }; supplement::MOST_PLAIN_SITES];
static SCRATCH: Plain<u64> = Plain::new(0);
static COUNTER_FEATURES: Plain<u32> = Plain::new(u32::MAX);
static APPLIED: Plain<Result<&'static Table<'static>, &'static str>> = Plain::new(Err("no plan reached the worker"));
static OWN: Plain<Option<&Patched>> = Plain::new(None);

/// The plan for this executable, or the reason why there is none.
pub(crate) fn plan() -> Vec<u8> {
    let file = map(OsStr::new("/proc/self/exe")).map_err(|error| error.to_string());
    file.and_then(|file| planning::plan(&file)).unwrap_or_else(String::into_bytes)
}

/// What this process has been patched by, or why it has not been.
#[inline(always)]
pub(in crate::sys) fn applied() -> Result<&'static Table<'static>, &'static str> {
    APPLIED.get()
}

/// This process's executable, if it has been patched.
#[inline(always)]
pub(in crate::sys) fn own() -> Option<&'static Patched> {
    OWN.get()
}

/// Call it as a run begins. Libraries such as quanta read the time-stamp counter only if the processor says that it is
/// steady, and otherwise ask for the time, which is simulated.
pub(in crate::sys) fn begin() {
    COUNTER_FEATURES.set(0);
}

/// What to add to the numbers of another executable's sites, given a hash of its name. It is never zero.
pub(in crate::sys) fn tag_of(hash: u64) -> u32 {
    const TAGS: u64 = (1 << 32) / MOST_SITES as u64;
    (1 + hash % (TAGS - 1)) as u32 * MOST_SITES as u32
}

/// The address of the static whose mangled name has all these parts.
pub(in crate::sys) fn find_static(parts: &[&str]) -> Option<usize> {
    let file = map(OsStr::new("/proc/self/exe")).ok()?;
    executable::find_static(&file, parts).map(|offset| code::image() + offset as usize)
}

fn map(path: &OsStr) -> io::Result<Mmap> {
    // SAFETY: Linux lets nobody write to a running executable, and a plan lies in its worker's private folder.
    unsafe { Mmap::map(&File::open(path)?) }
}

/// Patches this process, if it is a worker.
///
/// # Safety
/// The process must have one thread.
pub(in crate::sys) unsafe fn apply() {
    let Some(path) = std::env::var_os(PLAN_VARIABLE) else { return };
    let keep = |path: &OsStr| map(path).map(|file| &**Box::leak(Box::new(file))).map_err(|error| error.to_string());
    let table = keep(&path).and_then(|plan| Table::read(plan, keep(OsStr::new("/proc/self/exe"))?));
    // SAFETY: there is no other thread to read the environment, or to be halfway through the code.
    let table = unsafe {
        // A program that a seed starts inside `real_io` may link this crate too.
        std::env::remove_var(PLAN_VARIABLE);
        table
            .and_then(|table| write(&table).map(|()| table).map_err(|error| format!("cannot change the code: {error}")))
    };
    APPLIED.set(table.map(|table| &*Box::leak(Box::new(table))).map_err(|reason| &*reason.leak()));
    OWN.set(applied().ok().map(|table| &*Box::leak(Box::new(Patched::own(table)))));
}

/// # Safety
/// The table must be this executable's, and the process must have one thread.
unsafe fn write(table: &Table<'_>) -> io::Result<()> {
    let pads = PADS.0.address();
    // SAFETY: the plan fits the room, which nothing else uses, and the code stays executable throughout.
    unsafe {
        // A rewind restores whatever could be written at the start, and a supplement must outlive that.
        protect(SUPPLEMENT.0.address(), supplement::ROOM, libc::PROT_EXEC)?;
        (pads as *mut u8).copy_from_nonoverlapping(table.pads.as_ptr(), table.pads.len());
        protect(pads, table.pads.len(), libc::PROT_EXEC)?;
        overwrite(code::image(), table.patches, |_, at, patch| jump(at, pads + patch.pad as usize))
    }
}

/// Lets these bytes be read, and gives them these other rights.
///
/// # Safety
/// Nothing may need the rights that they lose.
unsafe fn protect(start: usize, length: usize, rights: i32) -> io::Result<()> {
    let (first, rights) = (start / PAGE * PAGE, libc::PROT_READ | rights);
    // SAFETY: by the caller's promise.
    let result = unsafe { libc::mprotect(first as _, start + length - first, rights) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Writes over the code at each patch, given its index and its address.
///
/// # Safety
/// The new bytes must do all that the old ones did.
unsafe fn overwrite(
    image: usize,
    patches: &[Patch],
    bytes: impl Fn(usize, usize, &Patch) -> [u8; JUMP],
) -> io::Result<()> {
    /// Changing the rights of this much code between two patches costs about what two more calls do.
    const GAP: u32 = 256 << 10;
    let mut index = 0;
    for group in patches.chunk_by(|one, next| next.at.wrapping_sub(one.at) < GAP) {
        let (start, length) = (image + group[0].at as usize, (group[group.len() - 1].at - group[0].at) as usize + JUMP);
        // SAFETY: the code stays executable throughout. It may be that of a function that is about to be called, so each
        // jump is written in one piece.
        unsafe {
            protect(start, length, libc::PROT_WRITE | libc::PROT_EXEC)?;
            for patch in group {
                let at = image + patch.at as usize;
                *(at as *mut [u8; JUMP]) = bytes(index, at, patch);
                index += 1;
            }
            protect(start, length, libc::PROT_EXEC)?;
        }
    }
    Ok(())
}

/// The place in the program's code that an address in a pad stands for. A pad has no unwind table of its own.
pub(in crate::sys) fn origin_of(address: usize) -> Option<usize> {
    own()?.origin_of(address)
}
