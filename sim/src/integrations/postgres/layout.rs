//! The server's structures that are read, as they lie in versions 15 to 18. Each reading checks itself, and says so aloud
//! if it no longer holds.

use std::ffi::CStr;

use crate::sys::kernel;

/// Objects with a lower id are the server's own.
const FIRST_USER_ID: u32 = 16_384;
/// The schema of the tables that hold long values.
const TOAST: u32 = 99;

/// The start of `RelationData`.
#[repr(C)]
struct Relation {
    _before: [usize; 7],
    class: *const Class,
    _attributes: usize,
    id: u32,
}

/// The start of a row of `pg_class`.
#[repr(C)]
struct Class {
    id: u32,
    name: [u8; 64],
    schema: u32,
}

/// The start of `ResultRelInfo`.
#[repr(C)]
struct Target {
    _tag_and_index: u64,
    relation: usize,
}

#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
struct Tag {
    fields: [u32; 3],
    _more: u16,
    kind: u8,
    _method: u8,
}

#[repr(C)]
struct Links {
    _previous: usize,
    next: usize,
}

/// The starts of `LOCALLOCK`, `LOCK` and `PROCLOCK`.
#[repr(C)]
struct LocalLock {
    tag: Tag,
    _mode_and_hash: [u32; 2],
    lock: *const Lock,
    own: usize,
}

#[repr(C)]
struct Lock {
    tag: Tag,
    _masks: [u32; 2],
    holders: Links,
}

#[repr(C)]
struct Holder {
    lock: *const Lock,
    backend: usize,
    _leader: usize,
    held: u32,
    _released: u32,
    links: Links,
}

fn unreadable<T>(what: &str) -> Option<T> {
    kernel(|kernel| kernel.run.findings.notice(&format!("the {what} of this version of PostgreSQL cannot be read")));
    None
}

/// The id and the name of a table, if it is the user's.
///
/// # Safety
/// The address must be that of a `RelationData`.
pub(super) unsafe fn table(relation: usize) -> Option<(u32, String)> {
    // SAFETY: by the caller's promise.
    let Relation { class, id, .. } = unsafe { &*(relation as *const Relation) };
    if *id < FIRST_USER_ID {
        return None;
    }
    // SAFETY: an open relation has its row.
    let class = if class.is_aligned() { unsafe { class.as_ref() } } else { None };
    let Some(class) = class.filter(|it| it.id == *id) else {
        return unreadable("tables");
    };
    let name = CStr::from_bytes_until_nul(&class.name).ok().filter(|_| class.schema != TOAST)?;
    Some((*id, name.to_string_lossy().into_owned()))
}

/// # Safety
/// The address must be that of a `ResultRelInfo`.
pub(super) unsafe fn target(target: usize) -> Option<(u32, String)> {
    // SAFETY: by the caller's promise.
    unsafe { table((*(target as *const Target)).relation) }
}

/// What a backend waits for, and the places in shared memory of those that hold it.
///
/// # Safety
/// The address must be that of a `LOCALLOCK` that is about to be waited for.
pub(super) unsafe fn awaited(local: usize) -> Option<(&'static str, Vec<usize>)> {
    // SAFETY: by the caller's promise. Nothing changes the list meanwhile, since no other thread runs.
    unsafe {
        let LocalLock { tag, lock, own, .. } = *(local as *const LocalLock);
        if lock.is_null() || (*lock).tag != tag {
            return unreadable("locks");
        }
        let (head, mut holders) = ((&raw const (*lock).holders).addr(), Vec::new());
        let mut next = (*lock).holders.next;
        while next != head {
            let holder = &*((next - std::mem::offset_of!(Holder, links)) as *const Holder);
            if holder.lock != lock {
                return unreadable("locks");
            }
            holders.extend((holder.held != 0 && (&raw const *holder).addr() != own).then_some(holder.backend));
            next = holder.links.next;
        }
        let what = match tag.kind {
            0 => "a table",
            4 => "a row",
            5..=7 => "a transaction",
            10 => "an advisory lock",
            _ => "a lock",
        };
        Some((what, holders))
    }
}
