//! Swapping the pads for their form that takes no bus locks, for as long as no other process can see this one's memory.

use libc::{MREMAP_FIXED, MREMAP_MAYMOVE, PROT_EXEC, PROT_READ, SYS_mremap};

use super::{PADS, ROOM, applied};
use crate::sys::linux::base::arch;
use crate::sys::linux::base::elf::PAGE;
use crate::sys::linux::base::maps::{self, Mapping};
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::host::heap;

/// Where the unlocked pads are made ready, and where the others wait meanwhile.
const READY: usize = 0x1d00_0000_0000;
const PARKED: usize = READY + 2 * ROOM;

static IS_ALLOWED: Plain<bool> = Plain::new(false);
/// The length of what is parked.
static PARKED_LENGTH: Plain<usize> = Plain::new(0);

/// Call it in a worker. Code that ran before may have mapped memory that it shares.
pub(in crate::sys) fn prepare() {
    let is_shared = |it: Mapping<'_>| it.is_writable && it.is_shared && !it.name.starts_with("/memfd:rerace");
    IS_ALLOWED.set(maps::read(&mut vec![0; 128 << 10]).is_some_and(|mut mappings| !mappings.any(is_shared)));
}

/// Whether the pages have moved. No patched code runs in here, so the pads may be missing meanwhile.
///
/// # Safety
/// Nothing may need what is at `to`.
unsafe fn shift(from: usize, length: usize, to: usize) -> bool {
    let arguments = [from, length, length, (MREMAP_MAYMOVE | MREMAP_FIXED) as usize, to, 0];
    // SAFETY: by the caller's promise.
    unsafe { arch::system_call(SYS_mremap, arguments) == to as isize }
}

/// Call it in a seed's process, and [`lock`] before that can share any memory. It allocates nothing.
pub(in crate::sys) fn unlock() {
    let Ok(table) = applied() else { return };
    let length = table.unlocked.len().next_multiple_of(PAGE);
    if IS_ALLOWED.get() && heap::map_at(READY, length) {
        // SAFETY: that much has just been mapped, and the two forms have the same layout.
        unsafe {
            (READY as *mut u8).copy_from_nonoverlapping(table.unlocked.as_ptr(), table.unlocked.len());
            if libc::mprotect(READY as _, length, PROT_READ | PROT_EXEC) == 0 && shift(PADS.0.address(), length, PARKED)
            {
                PARKED_LENGTH.set(length);
                if !shift(READY, length, PADS.0.address()) {
                    lock();
                }
            }
        }
    }
}

pub(in crate::sys) fn lock() {
    if let length @ 1.. = PARKED_LENGTH.get() {
        PARKED_LENGTH.set(0);
        // SAFETY: the two forms have the same layout, and no thread stops in the middle of an unlocked exchange.
        assert!(unsafe { shift(PARKED, length, PADS.0.address()) }, "the pads can go back to where they were");
    }
}
