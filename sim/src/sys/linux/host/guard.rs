//! Catching a use after free, or a second free, where it happens.
//!
//! In some seeds an allocation gets pages of its own, which are never used again and are made unreadable when it is freed.
//! That costs a system call for each, so only the first allocations of a run get them, and then ever fewer. It raises no
//! false alarm. It misses blocks that are large, not picked or older than a fork, and a node's if it has its own allocator.

use std::ops::Range;

use super::ending::{self, finish};
use super::observer::{self, Happening};
use super::rewind::tripwire;
use super::upcalls::IS_RECORDED;
use super::{backtrace, heap};
use crate::kernel::process::Pid;
use crate::kernel::{Kernel, ThreadId};
use crate::model::{Failure, FailureKind};
use crate::sys::linux::base::elf::PAGE;
use crate::sys::linux::base::mode::{self, KERNEL, SeedCell};
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::base::{arch, meter};

/// Every guarded address has these bits above the lowest [`ARENA_BITS`].
pub(in crate::sys) const ARENA_PREFIX: usize = 0x1c;
pub(in crate::sys) const ARENA_BITS: u32 = 40;
const ARENA: usize = ARENA_PREFIX << ARENA_BITS;
/// A worker maps this much, which is enough for the most blocks of the largest size. Only a `realloc` needs more.
const RESERVED: usize = 32 << 20;

const LARGEST: usize = 15 << 10;
/// So many blocks in a row are guarded. After each half as many again, the rate is halved.
const FIRST_BLOCKS: usize = 192;
const MOST_BLOCKS: usize = 1536;
/// One seed in this many guards the blocks of nodes, of nodes that have threads and some work to do, and of programs. The
/// dearer a run is in any case, the less the guard adds.
const NODE_SEEDS: u64 = 32;
const THREADED_SEEDS: u64 = 8;
const PROGRAM_SEEDS: u64 = 2;
const MOST_FRAMES: usize = 12;

struct Block {
    pages: Range<usize>,
    bytes: Range<usize>,
    freed: Option<Freeing>,
    /// The process that allocated it, if that is known.
    owner: Option<Pid>,
    /// Several processes have bytes of their own in it, so it is never sealed or resized.
    is_forked: bool,
}

struct Freeing {
    /// `None` if the simulator freed it.
    thread: Option<ThreadId>,
    /// Empty unless the run keeps a trace.
    stack: Vec<u32>,
}

/// In the order of their addresses.
static BLOCKS: SeedCell<Vec<Block>> = SeedCell::new(Vec::new());
/// Where the next block's pages begin, and where the mapped ones end. That is at the start if there are none.
static NEXT: Plain<usize> = Plain::new(ARENA);
static MAPPED: Plain<usize> = Plain::new(ARENA);
/// Where in its page the first block begins. The seed picks it, as it does for the heap.
static FIRST_OFFSET: Plain<usize> = Plain::new(0);

static GUARDS_NODES: Plain<bool> = Plain::new(false);
static GUARDS_PROGRAMS: Plain<bool> = Plain::new(false);
/// How many more allocations pass before one is guarded.
pub(in crate::sys) static PASSING: Plain<i32> = Plain::new(0);

/// Call it in a worker. If Linux refuses the addresses, nothing is guarded.
pub(super) fn reserve() {
    if heap::map_at(ARENA, RESERVED) {
        MAPPED.set(ARENA + RESERVED);
    }
}

/// Call it as a run begins.
pub(super) fn open(heap_offset: usize) {
    FIRST_OFFSET.set(heap_offset);
}

/// Lets the seed pick what is guarded from here on.
pub(super) fn begin(kernel: &Kernel) {
    let (seed, has_arena) = (kernel.run.seed, MAPPED.get() > ARENA);
    // A run that logs its accesses must be told of a program's frees, and sees them only here.
    let is_logged = kernel.run.surveyor.as_ref().map(|surveyor| surveyor.logging.is_some());
    GUARDS_NODES.set(has_arena && is_logged.is_none() && seed % NODE_SEEDS == 1);
    GUARDS_PROGRAMS.set(has_arena && is_logged.unwrap_or(seed.is_multiple_of(PROGRAM_SEEDS)));
    if meter::IS_THREADED.get() {
        widen(kernel);
    }
}

/// Call it as a run gets its second thread. Until then it must not depend on what it has been told of its sites.
pub(super) fn widen(kernel: &Kernel) {
    let is_dear = kernel.run.surveyor.is_none() && kernel.run.plain_sites.as_ref().is_some_and(|sites| !sites.is_tiny);
    if is_dear && kernel.run.checkpoint.is_none() && MAPPED.get() > ARENA && kernel.run.seed % THREADED_SEEDS == 1 {
        GUARDS_NODES.set(true);
    }
}

pub(in crate::sys) fn guards_programs() -> bool {
    GUARDS_PROGRAMS.get()
}

/// Counts an allocation of a node's.
#[inline(always)]
pub(super) fn is_due() -> bool {
    GUARDS_NODES.get() && {
        PASSING.set(PASSING.get().max(0) - 1);
        PASSING.get() < 0
    }
}

#[inline(always)]
pub(super) fn contains(address: usize) -> bool {
    address >> ARENA_BITS == ARENA_PREFIX
}

/// A block of zeroes, aligned as `malloc` aligns. `None` if this one is not to be guarded.
#[cold]
pub(in crate::sys) fn allocate(size: usize) -> Option<usize> {
    let count = BLOCKS.peek(Vec::len);
    let halvings = (2 * count / FIRST_BLOCKS).saturating_sub(1);
    PASSING.set(if count < MOST_BLOCKS { (1 << halvings) - 1 } else { i32::MAX });
    (size <= LARGEST && count < MOST_BLOCKS).then(|| add(size, size)).flatten()
}

fn add(size: usize, capacity: usize) -> Option<usize> {
    BLOCKS.with(|blocks| {
        // Blocks at one offset within their pages would all compete for the same few sets of the cache.
        let start = NEXT.get() + (FIRST_OFFSET.get() + 80 * blocks.len()) % (PAGE / 4);
        let end = start.checked_add(capacity.max(1))?.checked_next_multiple_of(PAGE).filter(|&end| contains(end))?;
        if end > MAPPED.get() {
            heap::map_at(MAPPED.get(), end - MAPPED.get()).then_some(())?;
            MAPPED.set(end);
        }
        let owner = (GUARDS_PROGRAMS.get() && KERNEL.is_free()).then(|| mode::peek(Kernel::process_id));
        blocks.push(Block { pages: NEXT.get()..end, bytes: start..start + size, freed: None, owner, is_forked: false });
        NEXT.set(end);
        Some(start)
    })
}

/// Stops guarding the blocks of a process that forks, and gives their bytes.
pub(in crate::sys) fn give_up(process: Pid) -> Vec<Range<usize>> {
    BLOCKS.with(|blocks| {
        let own = blocks.iter_mut().filter(|it| it.owner == Some(process) && it.freed.is_none() && !it.is_forked);
        own.map(|block| (block.is_forked = true, block.bytes.clone()).1).collect()
    })
}

fn index_of(blocks: &[Block], address: usize) -> Option<usize> {
    let index = blocks.partition_point(|block| block.pages.end <= address);
    blocks.get(index).filter(|block| block.pages.contains(&address)).map(|_| index)
}

/// The place of the block that begins at this address. The run fails if there is none, or it has been freed.
fn live_block(address: usize, misuse: &str) -> usize {
    let begins_there = |blocks: &Vec<Block>| index_of(blocks, address).filter(|&at| blocks[at].bytes.start == address);
    let Some(index) = BLOCKS.peek(begins_there) else {
        ending::fail(FailureKind::Crash, |thread| {
            format!("{thread} gave the allocator an address that it never returned")
        })
    };
    if BLOCKS.peek(|blocks| blocks[index].freed.is_some()) {
        fail(index, misuse);
    }
    index
}

pub(in crate::sys) fn size_of(address: usize) -> usize {
    let index = live_block(address, USE_AFTER_FREE);
    BLOCKS.peek(|blocks| blocks[index].bytes.len())
}

/// `realloc`, for a program, whose own allocator cannot take the block over. `None` if there is no room.
pub(in crate::sys) fn resize(address: usize, size: usize) -> Option<usize> {
    let index = live_block(address, DOUBLE_FREE);
    let (old, room) = BLOCKS.peek(|blocks| (blocks[index].bytes.len(), blocks[index].pages.end - address));
    if size <= room && !BLOCKS.peek(|blocks| blocks[index].is_forked) {
        BLOCKS.with(|blocks| blocks[index].bytes.end = address + size);
        return Some(address);
    }
    let new = add(size, size.saturating_mul(2))?;
    // SAFETY: both blocks are live, and have that many bytes.
    unsafe { (new as *mut u8).copy_from_nonoverlapping(address as *const u8, old.min(size)) };
    free(address);
    Some(new)
}

#[cold]
pub(in crate::sys) fn free(address: usize) {
    let index = live_block(address, DOUBLE_FREE);
    if BLOCKS.peek(|blocks| blocks[index].is_forked) {
        return;
    }
    let (pages, bytes) = BLOCKS.with(|blocks| {
        let run = KERNEL.is_free().then(|| mode::peek(|it| (it.threads.current(), it.run.trace.is_kept())));
        let stack = if run.is_some_and(|(_, is_traced)| is_traced) { backtrace::addresses() } else { Vec::new() };
        let block = &mut blocks[index];
        block.freed = Some(Freeing { thread: run.map(|(thread, _)| thread), stack });
        (block.pages.clone(), block.bytes.clone())
    });
    observer::tell(|| Happening::Freed(bytes));
    // SAFETY: nothing may use the pages again.
    let seal = || unsafe {
        protect(pages.clone(), libc::PROT_NONE);
        if pages.len() > 2 * LARGEST {
            libc::madvise(pages.start as _, pages.len(), libc::MADV_DONTNEED);
        }
    };
    mode::privately(|| tripwire::step_over(seal));
}

/// # Safety
/// The pages must be the arena's.
unsafe fn protect(pages: Range<usize>, rights: i32) {
    // SAFETY: by the caller's promise. If Linux has no room for another mapping, the block just goes unguarded.
    unsafe { arch::system_call(libc::SYS_mprotect, [pages.start, pages.len(), rights as usize, 0, 0, 0]) };
}

/// Makes the arena as a fork would have it, for a rewind.
pub(super) fn clear() {
    if NEXT.get() > ARENA {
        // SAFETY: the run is over, and that much is mapped.
        unsafe {
            protect(ARENA..NEXT.get(), libc::PROT_READ | libc::PROT_WRITE);
            (ARENA as *mut u8).write_bytes(0, NEXT.get() - ARENA);
        }
    }
}

const USE_AFTER_FREE: &str = "use after free";
pub(super) const DOUBLE_FREE: &str = "double free";

/// Fails the run, if a fault at this address is a use after free. It works from any state.
pub(in crate::sys) fn check_fault(address: usize) {
    if contains(address) {
        // SAFETY: a fault in the arena ends the run, here or in the caller.
        let blocks = unsafe { BLOCKS.seize() };
        index_of(blocks, address)
            .filter(|&index| blocks[index].freed.is_some())
            .inspect(|&it| fail(it, USE_AFTER_FREE));
    }
}

fn fail(index: usize, misuse: &str) -> ! {
    // SAFETY: the run ends here.
    let (thread, block, kernel) = unsafe { (ending::last_thread(), &BLOCKS.seize()[index], KERNEL.seize()) };
    let (kernel, freeing) = (kernel.as_ref().expect("a run is on"), block.freed.as_ref().expect("it has been freed"));
    let freer = freeing.thread.map_or_else(|| "the simulator".to_owned(), |it| kernel.describe_thread(it));
    let verb = if misuse == DOUBLE_FREE { "freed" } else { "touched" };
    let message = format!("{misuse}: {thread} {verb} a block of {} bytes that {freer} had freed", block.bytes.len());
    let mut failure = Failure { place: Some(misuse.to_owned()), ..Failure::new(FailureKind::Crash, message) };
    if kernel.run.trace.is_kept() && !IS_RECORDED.get() {
        let [now, then] = [&backtrace::addresses(), &freeing.stack].map(|it| backtrace::describe(it, MOST_FRAMES));
        failure.detail = format!("{thread} {verb} it in\n{now}{freer} had freed it in\n{then}");
    }
    finish(Some(failure))
}
