//! The plan, as plain data. Addresses in it are offsets from the start of the executable's image.

use std::ffi::CStr;

use object::pod::{Pod, bytes_of, bytes_of_slice, from_bytes, slice_from_bytes};

/// No reason for having no plan begins with it, since it is not text.
const MAGIC: u64 = u64::MAX;

/// What happens at a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sys) enum Kind {
    /// The entries of the two functions that an unoptimised build calls.
    Load,
    Store,
    Swap,
    CompareAndSwap,
    Update,
    /// A `pause`, or a loop that only loads.
    Spin,
    /// The entry of the function that polls one type of tokio task.
    Poll,
    /// The entries of the program's own global allocator.
    Allocate,
    /// Or reallocates.
    Free,
    /// A program's call to one of its libc's locks, condition variables or semaphores.
    Lock,
    /// A compare-and-swap that std allows to fail for no reason.
    WeakCompareAndSwap,
    /// An update in `thread::park`, which std allows to return for no reason.
    Park,
    /// The unlock in `Condvar::wait`, which may too.
    Wait,
    /// Plain accesses, which only a [supplement](super::supplement) has.
    Read,
    Write,
    /// One that loads and then stores, without locking the bus.
    Modify,
}

impl Kind {
    /// By number, as a plan has them.
    #[rustfmt::skip]
    const ALL: [Kind; 16] = {
        use Kind::*;
        [Load, Store, Swap, CompareAndSwap, Update, Spin, Poll, Allocate, Free, Lock, WeakCompareAndSwap, Park, Wait, Read,
         Write, Modify]
    };

    pub fn is_plain(self) -> bool {
        matches!(self, Kind::Read | Kind::Write | Kind::Modify)
    }
}

/// What more is known of a site.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(in crate::sys) struct Traits {
    /// The bytes that a [`Kind::Modify`] changes.
    pub size: u8,
    pub flags: u8,
}

impl Traits {
    /// Locks or atomics seemed to order it with the accesses that it conflicts with.
    pub const ORDERED: u8 = 1;
    /// It does not move the work clock, because the simulator may call its function too, and not alike in every run.
    pub const UNCOUNTED: u8 = 2;
    /// It is taken for the program's own code, whatever its function is called.
    pub const IN_THE_PROGRAM: u8 = 4;
    /// What a [`Kind::Lock`] does. One with neither is a call to a condition variable.
    pub const TAKES: u8 = 8;
    pub const RELEASES: u8 = 16;

    #[inline(always)]
    pub fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(in crate::sys) struct Site {
    pub at: u32,
    kind: u16,
    pub traits: Traits,
}

impl Site {
    pub fn new(at: u32, kind: Kind, traits: Traits) -> Site {
        debug_assert_eq!(Kind::ALL[kind as usize], kind);
        Site { at, kind: kind as u16, traits }
    }

    #[inline(always)]
    pub fn kind(self) -> Kind {
        Kind::ALL[self.kind as usize]
    }
}

/// A jump to write.
#[derive(Clone, Copy)]
#[repr(C)]
pub(in crate::sys) struct Patch {
    pub at: u32,
    /// Counted from the first pad.
    pub pad: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(in crate::sys) struct Function {
    pub start: u32,
    pub end: u32,
    /// Counted from the start of the executable's names. Zero if it has none.
    pub name: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Header {
    magic: u64,
    hides_loads: u64,
    /// Where the executable's file has its names.
    names: [u64; 2],
    /// Of the lists that follow.
    lengths: [u64; 6],
}

// SAFETY: each is `repr(C)` with only integer fields, which leave no padding, so it has no invalid value.
unsafe impl Pod for Site {}
// SAFETY: as above.
unsafe impl Pod for Patch {}
// SAFETY: as above.
unsafe impl Pod for Function {}
// SAFETY: as above.
unsafe impl Pod for Header {}

/// Each list is in the order of its addresses.
pub(in crate::sys) struct Table<'a> {
    pub sites: &'a [Site],
    pub patches: &'a [Patch],
    pub functions: &'a [Function],
    /// The functions that put a tokio task in its runtime's queue.
    pub schedulers: &'a [u32],
    pub pads: &'a [u8],
    /// The same pads with no bus locks.
    pub unlocked: &'a [u8],
    /// Empty if the executable is stripped.
    pub names: &'a [u8],
    /// What the user must be told of it, a line each.
    pub notes: &'a str,
    /// It is Rust, and so optimised that it has no site for an atomic load.
    pub hides_loads: bool,
    /// All of the executable.
    pub file: &'a [u8],
}

impl<'a> Table<'a> {
    /// `names` must lie within the file.
    pub(super) fn write(&self) -> Vec<u8> {
        let Table { sites, patches, functions, schedulers, pads, unlocked, names, notes, hides_loads, file } = *self;
        let start = if names.is_empty() { 0 } else { names.as_ptr() as usize - file.as_ptr() as usize };
        let lengths = [sites.len(), patches.len(), functions.len(), schedulers.len(), pads.len(), notes.len()]
            .map(|it| it as u64);
        let header = Header {
            magic: MAGIC,
            hides_loads: hides_loads.into(),
            names: [start, start + names.len()].map(|it| it as u64),
            lengths,
        };
        [
            bytes_of(&header),
            bytes_of_slice(sites),
            bytes_of_slice(patches),
            bytes_of_slice(functions),
            bytes_of_slice(schedulers),
            pads,
            unlocked,
            notes.as_bytes(),
        ]
        .concat()
    }

    /// Whatever is not a plan is the reason why there is none.
    pub fn read(plan: &'a [u8], file: &'a [u8]) -> Result<Table<'a>, String> {
        let parse = || {
            let (Header { names: [start, end], lengths, hides_loads, .. }, rest) =
                from_bytes::<Header>(plan).ok().filter(|it| it.0.magic == MAGIC)?;
            let (sites, rest) = slice_from_bytes(rest, lengths[0] as usize).ok()?;
            let (patches, rest) = slice_from_bytes(rest, lengths[1] as usize).ok()?;
            let (functions, rest) = slice_from_bytes(rest, lengths[2] as usize).ok()?;
            let (schedulers, rest) = slice_from_bytes(rest, lengths[3] as usize).ok()?;
            let (pads, rest) = rest.split_at_checked(lengths[4] as usize)?;
            let (unlocked, rest) = rest.split_at_checked(pads.len())?;
            let notes = str::from_utf8(rest.get(..lengths[5] as usize)?).ok()?;
            let names = file.get(*start as usize..*end as usize)?;
            Some(Table {
                sites,
                patches,
                functions,
                schedulers,
                pads,
                unlocked,
                names,
                notes,
                hides_loads: *hides_loads != 0,
                file,
            })
        };
        parse().ok_or_else(|| String::from_utf8_lossy(&plan[..plan.len().min(200)]).into_owned())
    }

    pub fn function_at(&self, offset: u32) -> Option<Function> {
        let index = self.functions.partition_point(|function| function.start <= offset).checked_sub(1)?;
        Some(self.functions[index]).filter(|function| offset < function.end)
    }

    pub fn has_name_with(&self, part: &str) -> bool {
        position_of(part, self.names).is_some()
    }

    pub fn name_of(&self, function: Function) -> &'a str {
        name_at(self.names, function.name)
    }
}

/// A mangled name. Empty if there is none.
pub(super) fn name_at(names: &[u8], at: u32) -> &str {
    let name = names.get(at as usize..).and_then(|rest| CStr::from_bytes_until_nul(rest).ok());
    name.and_then(|name| name.to_str().ok()).unwrap_or_default()
}

/// libc's search is fast even when this crate is not optimised.
pub(super) fn position_of(part: &str, names: &[u8]) -> Option<usize> {
    // SAFETY: the search stays within the two slices.
    let found = unsafe { libc::memmem(names.as_ptr().cast(), names.len(), part.as_ptr().cast(), part.len()) };
    (!found.is_null()).then(|| found as usize - names.as_ptr() as usize)
}
