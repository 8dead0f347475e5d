//! `malloc` for a seed's process.
//!
//! The program has a heap to itself, at a fixed address, so the addresses that it sees depend on the seed and on
//! nothing else. The simulator and `real_io` use a second one, so keeping a trace moves nothing. Memory from before the
//! fork is never freed.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::ops::Range;
use std::{io, ptr};

use rand_chacha::rand_core::RngCore;
use xxhash_rust::xxh3::xxh3_64;

use super::observer::{self, Happening};
use super::rewind::tripwire;
use super::{ending, guard, threads};
use crate::kernel::Kernel;
use crate::model::source::generator;
use crate::model::{Failure, FailureKind};
use crate::sys::linux::base::mode::{self, Mode};
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::base::{arch, code, real};
use crate::sys::local;

const BASES: [usize; 2] = [0x1000_0000_0000, 0x1100_0000_0000];
/// The heaps lie among these addresses, and so does all else that the simulator maps for itself alone.
pub(in crate::sys) const SIMULATORS_OWN: Range<usize> = BASES[0]..0x2000_0000_0000;
const PROGRAM: usize = 0;
const SIMULATOR: usize = 1;
/// A freed block is used again only for its own class, so a heap may need many times the addresses that it has in use.
const SPAN: usize = 1 << 40;
const LARGEST: usize = 64 << 30;
const HUGE_PAGE: usize = 2 << 20;

/// The seed picks one of so many places for the program's heap to start, a smallest block apart. They are few enough to
/// stay in the processor's cache from one run to the next.
const STARTS: usize = 2048;
/// Almost any run uses this much.
const FIRST_BYTES: usize = 64 << 10;
/// How far each relocation moves the heap, in its smallest blocks. Any odd number that changes many bits would do.
const RELOCATION: usize = 24_593;

/// Two words before each allocation: the start of its block, and the size that was asked for above the block's class.
const HEADER: usize = 16;
const CLASSES: usize = 160;
const CLASS_BITS: u32 = 8;
/// The class in the header of a block that has been freed.
const FREED: usize = (1 << CLASS_BITS) - 1;
/// Blocks of this size and above go back to the system when freed.
const LARGE: usize = 4 << 20;

/// What freed memory is filled with, in some seeds. As a pointer it is not canonical, so following it faults.
const POISON: u8 = 0xdf;
/// A use after free mostly reads the first few fields.
const POISONED_BYTES: usize = 256;
/// One seed in this many does it. The rest leave the bytes as a real allocator would, and are a little faster.
const POISONING_SEEDS: u32 = 4;

/// What more a `free` does in this run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OnFree {
    Nothing,
    Poison,
    TellSurvey,
}

static ON_FREE: Plain<OnFree> = Plain::new(OnFree::Nothing);
static IS_POPULATED: Plain<bool> = Plain::new(false);
/// The size of the last allocation that was refused for want of room, or zero.
static REFUSED: Plain<usize> = Plain::new(0);

/// `max_memory`.
static LIMIT: Plain<u64> = Plain::new(0);

pub(in crate::sys) fn limit() -> u64 {
    LIMIT.get()
}

struct Heap {
    start: usize,
    next: usize,
    limit: usize,
    /// How many more bytes may be in use at once.
    room: isize,
    /// For each class, the first free block. Its first word leads to the next.
    free: [usize; CLASSES],
}

struct Heaps(UnsafeCell<[Heap; 2]>);

// SAFETY: the heaps are used only in a seed's process, which runs on one OS thread.
unsafe impl Sync for Heaps {}

static HEAPS: Heaps =
    Heaps(UnsafeCell::new([const { Heap { start: 0, next: 0, limit: 0, room: isize::MAX, free: [0; CLASSES] } }; 2]));

/// # Safety
/// The reference must be dropped before anything else allocates.
#[inline(always)]
unsafe fn heap(which: usize) -> &'static mut Heap {
    // SAFETY: there is one OS thread, and by the caller's promise no other reference.
    unsafe { &mut (*HEAPS.0.get())[which] }
}

/// Classes are multiples of 16 up to 512 bytes, and then four to each doubling.
#[inline(always)]
fn class_of(size: usize) -> usize {
    if size <= 512 {
        return size.div_ceil(16);
    }
    let power = (size - 1).ilog2() as usize;
    29 + 4 * (power - 9) + ((size - 1) >> (power - 2))
}

#[inline(always)]
fn size_of_class(class: usize) -> usize {
    if class <= 32 { class * 16 } else { (5 + (class - 33) % 4) << (7 + (class - 33) / 4) }
}

#[inline(always)]
fn owner(pointer: *mut c_void) -> Option<usize> {
    BASES.iter().position(|&base| (pointer as usize).wrapping_sub(base) < SPAN)
}

pub(in crate::sys) fn reserve() -> io::Result<()> {
    for (which, base) in BASES.into_iter().enumerate() {
        // Strict overcommit or a limit on address space may refuse the whole span.
        let mut sizes = (0..14).map(|halvings| SPAN >> halvings);
        let size = sizes.find(|&size| map_at(base, size)).ok_or_else(io::Error::last_os_error)?;
        // Many nodes touch more pages than the processor can map at once. A small run never gets this far, and so is
        // spared clearing a huge page.
        // SAFETY: this advice changes no byte, and Linux may ignore it.
        unsafe { libc::madvise((base + HUGE_PAGE) as _, size - HUGE_PAGE, libc::MADV_HUGEPAGE) };
        // SAFETY: nothing allocates from these heaps yet.
        let heap = unsafe { heap(which) };
        (heap.start, heap.next, heap.limit) = (base, base, base + size);
    }
    guard::reserve();
    Ok(())
}

/// Maps fresh memory at an address where there is none.
pub(in crate::sys) fn map_at(address: usize, size: usize) -> bool {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED_NOREPLACE;
    // SAFETY: with these flags no existing mapping is touched.
    unsafe { libc::mmap(address as _, size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) as usize == address }
}

/// Sets the program's cap, and lets the seed pick where its heap starts, since hashers take seeds from addresses.
pub(in crate::sys) fn open(kernel: &Kernel, cap: u64) {
    LIMIT.set(cap);
    let drawn = generator(kernel.run.seed, 0, "heap", 0).next_u32();
    let offset = 16 * ((drawn as usize + RELOCATION * kernel.run.relocation as usize) % STARTS);
    guard::open(offset);
    // SAFETY: the reference ends with this function, which allocates nothing more.
    let heap = unsafe { heap(PROGRAM) };
    heap.start += offset;
    heap.next = heap.start;
    heap.room = (cap as usize).min(LARGEST) as isize;
    if !IS_POPULATED.get() {
        tripwire::set_trapping(false);
        fault_in(heap.start & !4095, FIRST_BYTES);
        tripwire::set_trapping(true);
    }
}

/// Lets the seed pick how freed memory is watched. Call it as a run begins, or else at its checkpoint.
pub(in crate::sys) fn begin_watching(kernel: &Kernel) {
    if kernel.run.surveyor.is_some() {
        ON_FREE.set(OnFree::TellSurvey);
    } else if (xxh3_64(&kernel.run.seed.to_le_bytes()) as u32).is_multiple_of(POISONING_SEEDS) {
        ON_FREE.set(OnFree::Poison);
    }
    guard::begin(kernel);
}

/// One call is quicker than a fault for each page. Linux before 5.14 refuses.
fn fault_in(start: usize, length: usize) {
    // SAFETY: this advice changes no byte.
    unsafe { libc::madvise(start as _, length, libc::MADV_POPULATE_WRITE) };
}

/// Readies every place at which a seed may have the heap start, in a process that is to make many runs.
pub(in crate::sys) fn populate() {
    IS_POPULATED.set(true);
    fault_in(BASES[PROGRAM], 16 * STARTS + FIRST_BYTES);
}

/// What the run may have written in each heap, with a margin for a program that overruns a block.
pub(in crate::sys) fn used() -> [Range<usize>; 2] {
    const MARGIN: usize = 4096;
    [PROGRAM, SIMULATOR].map(|which| {
        // SAFETY: nothing allocates here.
        let heap = unsafe { heap(which) };
        (heap.start - MARGIN).max(BASES[which])..(heap.next + MARGIN).min(heap.limit)
    })
}

pub(in crate::sys) fn is_surveyed() -> bool {
    ON_FREE.get() == OnFree::TellSurvey
}

/// Tells a survey that this memory has been freed.
pub(in crate::sys) fn forget(start: usize, size: usize) {
    // The simulator frees memory too, while it has the kernel in hand.
    if mode::get() == Mode::Simulated {
        observer::tell(|| Happening::Freed(start..start.saturating_add(size)));
        mode::kernel(|kernel| {
            kernel.run.surveyor.iter_mut().for_each(|it| it.forget(start..start.saturating_add(size)))
        });
    }
}

/// Whether this address lies in the heap that the simulator has for itself.
pub(in crate::sys) fn is_simulators(address: usize) -> bool {
    owner(address as *mut c_void) == Some(SIMULATOR)
}

/// Whether Rust's global allocator comes here.
pub(in crate::sys) fn serves_rust() -> bool {
    let mut probe = std::hint::black_box(Box::new(0_u8));
    let pointer = ptr::from_mut(&mut *probe).cast();
    owner(pointer).is_some() || guard::contains(pointer as usize)
}

/// Returns the allocation, and whether its memory has never been used and so is zero.
#[inline(always)]
fn allocate(size: usize, align: usize, caller: usize) -> (*mut c_void, bool) {
    let simulated = mode::get() == Mode::Simulated;
    // Shared libraries, glibc above all, allocate under locks that we cannot see.
    if simulated && code::of_executable().contains(&caller) {
        offer_preemption();
        if align <= HEADER
            && guard::is_due()
            && let Some(address) = guard::allocate(size)
        {
            return (address as *mut c_void, true);
        }
    }
    if size > LARGEST || align > LARGEST {
        real::set_errno(libc::ENOMEM);
        return (ptr::null_mut(), false);
    }
    let class = class_of(size.max(1) + align.max(HEADER));
    // SAFETY: nothing allocates while the reference is in use. A block is the heap's own, and is `align` or `HEADER`
    // bytes longer than asked, which leaves room for the header and for rounding up.
    unsafe {
        let heap = heap(if simulated { PROGRAM } else { SIMULATOR });
        let mut block = heap.free[class];
        let fresh = block == 0;
        if size as isize > heap.room || (fresh && size_of_class(class) > heap.limit - heap.next) {
            return (exhausted(size), false);
        }
        heap.room -= size as isize;
        if fresh {
            block = heap.next;
            heap.next += size_of_class(class);
        } else {
            heap.free[class] = *(block as *const usize);
        }
        let pointer = (block + HEADER + align - 1) & !(align - 1);
        *((pointer - HEADER) as *mut [usize; 2]) = [block, size << CLASS_BITS | class];
        (pointer as *mut c_void, fresh)
    }
}

#[cold]
fn exhausted(size: usize) -> *mut c_void {
    if mode::get() == Mode::Simulated {
        REFUSED.set(size);
        mode::kernel(|kernel| {
            kernel.run.findings.notice("an allocation failed because it would have passed max_memory")
        });
    }
    real::set_errno(libc::ENOMEM);
    ptr::null_mut()
}

pub(in crate::sys) fn refused() -> usize {
    REFUSED.get()
}

pub(in crate::sys) fn out_of_memory(size: usize) -> String {
    format!("out of memory while allocating {size} bytes. If the run needs this much, raise max_memory")
}

/// The block, the class and the size of an allocation.
///
/// # Safety
/// The pointer must have come from [`allocate`].
#[inline(always)]
unsafe fn header(pointer: *mut c_void) -> (usize, usize, usize) {
    // SAFETY: `allocate` wrote these two words.
    let [block, word] = unsafe { *pointer.cast::<[usize; 2]>().sub(1) };
    (block, word % (1 << CLASS_BITS), word >> CLASS_BITS)
}

/// Changes the size that a live allocation counts for, and returns the one that it did.
///
/// # Safety
/// The pointer must have come from [`allocate`], for this heap.
unsafe fn recount(which: usize, pointer: *mut c_void, size: usize) -> usize {
    // SAFETY: the header is the allocation's own, and nothing allocates while the heap is in use.
    unsafe {
        let (_, class, before) = header(pointer);
        *pointer.cast::<usize>().sub(1) = size << CLASS_BITS | class;
        heap(which).room += before as isize - size as isize;
        before
    }
}

#[inline(always)]
pub(in crate::sys) fn offer_preemption() {
    let preempted = local::with(|local| {
        if local.unpreempted.get() > 0 {
            return false;
        }
        let (count, mut quiet_until) = (local.allocations.get() + 1, local.quiet_until.get());
        local.allocations.set(count);
        if !mode::peek(|kernel| {
            kernel.threads.others_are_queued() && (count >= quiet_until || kernel.run.lists_preemptions())
        }) {
            return false;
        }
        let preempted = mode::kernel(|kernel| kernel.sched().preempt_at_allocation(count, &mut quiet_until));
        local.quiet_until.set(quiet_until);
        preempted
    });
    if preempted {
        threads::suspend();
    }
}

pub(in crate::sys) extern "C" fn malloc(size: usize, _: usize, _: usize, caller: usize) -> *mut c_void {
    allocate(size, 16, caller).0
}

pub(in crate::sys) extern "C" fn calloc(count: usize, size: usize, _: usize, caller: usize) -> *mut c_void {
    let size = count.saturating_mul(size);
    let (pointer, fresh) = allocate(size, 16, caller);
    if !fresh && !pointer.is_null() {
        // SAFETY: the allocation has this size.
        unsafe { pointer.write_bytes(0, size) };
    }
    pointer
}

pub(in crate::sys) extern "C" fn memalign(align: usize, size: usize, _: usize, caller: usize) -> *mut c_void {
    allocate(size, align.checked_next_power_of_two().unwrap_or(usize::MAX).max(16), caller).0
}

pub(in crate::sys) extern "C" fn posix_memalign(
    out: &mut *mut c_void,
    align: usize,
    size: usize,
    caller: usize,
) -> i32 {
    if !align.is_power_of_two() || align < size_of::<usize>() {
        return libc::EINVAL;
    }
    *out = memalign(align, size, 0, caller);
    if out.is_null() { libc::ENOMEM } else { 0 }
}

pub(in crate::sys) unsafe extern "C" fn free(pointer: *mut c_void) {
    let Some(which) = owner(pointer) else {
        if guard::contains(pointer as usize) {
            guard::free(pointer as usize);
        }
        return;
    };
    // SAFETY: the pointer came from `allocate`, which wrote its header, and the block is no longer in use.
    unsafe {
        let (block, class, counted) = header(pointer);
        if class == FREED {
            freed_twice();
        }
        *pointer.cast::<usize>().sub(1) = FREED;
        heap(which).room += counted as isize;
        if !matches!(ON_FREE.get(), OnFree::Nothing) && which == PROGRAM {
            let size = block + size_of_class(class) - pointer as usize;
            if is_surveyed() {
                forget(pointer as usize, size)
            } else {
                pointer.write_bytes(POISON, size.min(POISONED_BYTES))
            }
        }
        if size_of_class(class) >= LARGE {
            let pages =
                [block.next_multiple_of(4096), size_of_class(class) - 4096, libc::MADV_DONTNEED as usize, 0, 0, 0];
            mode::privately(|| arch::system_call(libc::SYS_madvise, pages));
        }
        *(block as *mut usize) = std::mem::replace(&mut heap(which).free[class], block);
    }
}

#[cold]
fn freed_twice() -> ! {
    // SAFETY: the run ends here.
    let thread = unsafe { ending::last_thread() };
    let message = format!("{}: {thread} freed a block that had been freed", guard::DOUBLE_FREE);
    ending::finish(Some(Failure {
        place: Some(guard::DOUBLE_FREE.to_owned()),
        ..Failure::new(FailureKind::Crash, message)
    }))
}

pub(in crate::sys) unsafe extern "C" fn malloc_usable_size(pointer: *mut c_void) -> usize {
    if guard::contains(pointer as usize) {
        return guard::size_of(pointer as usize);
    }
    if owner(pointer).is_none() {
        let before = mode::set(Mode::Outside);
        // SAFETY: the pointer is null, or came from libc's allocator before the fork.
        let size = unsafe { libc::malloc_usable_size(pointer) };
        mode::set(before);
        return size;
    }
    // SAFETY: the pointer came from `allocate`, which wrote its header.
    let (block, class, _) = unsafe { header(pointer) };
    if class == FREED {
        freed_twice();
    }
    block + size_of_class(class) - pointer as usize
}

pub(in crate::sys) unsafe extern "C" fn realloc(old: *mut c_void, size: usize, _: usize, caller: usize) -> *mut c_void {
    // SAFETY: `old` is null or a live allocation, and the copy fits both it and the new one.
    unsafe {
        let capacity = malloc_usable_size(old);
        let ours = if mode::get() == Mode::Simulated { PROGRAM } else { SIMULATOR };
        let is_ours = owner(old) == Some(ours);
        if is_ours && (capacity / 4..=capacity).contains(&size) {
            recount(ours, old, size);
            return old;
        }
        // Linux would move the pages, and never need room for both.
        let counted = if is_ours { recount(ours, old, 0) } else { 0 };
        let new = malloc(size, 0, 0, caller);
        if new.is_null() && is_ours {
            recount(ours, old, counted);
        }
        if !new.is_null() && !old.is_null() {
            new.copy_from_nonoverlapping(old, capacity.min(size));
            free(old);
        }
        new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_gets_the_smallest_class_that_holds_it() {
        let around_powers = (10..=37).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
        for size in (17..20_000).chain(around_powers) {
            let class = class_of(size);
            assert!(class < CLASSES && size_of_class(class).is_multiple_of(16));
            assert!(size_of_class(class - 1) < size && size <= size_of_class(class), "{size}");
        }
    }
}
