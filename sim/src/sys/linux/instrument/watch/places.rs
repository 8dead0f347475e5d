//! Saying whose atomic operation this is.
//!
//! An unoptimised build makes all its atomic operations in a few functions of std. So a [`Place`] is the instruction
//! together with the calls that lead to it from the first function that is neither std's nor a lock's.
//!
//! Those calls are found without an unwinder, which is slow, once it has told the size of each frame. What is known of
//! a return address depends on the executable alone, so a worker's seeds share it, and none can tell.

use std::collections::BTreeMap;
use std::io;

use xxhash_rust::xxh3::xxh3_64;

use super::{Patched, labels};
use crate::kernel::Describe;
use crate::model::{Instruction, Place, Priority, Touch};
use crate::sys::linux::base::mode::SeedCell;
use crate::sys::linux::base::names::Name;
use crate::sys::linux::base::plain::{self, Plain};
use crate::sys::linux::base::{arch, code};
use crate::sys::linux::host::backtrace;
use crate::sys::linux::instrument::patch::{Kind, MOST_SITES, Table};

/// How many frames are passed over at most.
const DEEPEST: usize = 24;
const CACHED_FRAMES: usize = 1 << 13;

/// Whose function it is. The first three end a trail.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Program,
    /// Of the simulator's interface, into which an optimised build may inline the program's closures.
    Interface,
    /// Of the simulator's insides.
    Simulator,
    /// Of `core::sync::atomic`.
    Atomic,
    /// Of a lock or a channel of std's, or of a library that stands in for them.
    Lock,
    /// One of those that releases a lock.
    Unlock,
    /// Bookkeeping.
    Routine,
    /// Any other of std's.
    Library,
}

impl Role {
    const ALL: [Role; 8] = [
        Role::Program,
        Role::Interface,
        Role::Simulator,
        Role::Atomic,
        Role::Lock,
        Role::Unlock,
        Role::Routine,
        Role::Library,
    ];

    fn of(name: &Name) -> Role {
        const ROUTINE: [&str; 15] = [
            "alloc::sync::Arc::clone",
            "alloc::sync::Arc::drop",
            "alloc::sync::Weak::drop",
            "std::sync::once",
            "std::sync::lazy_lock",
            "std::sync::poison::once",
            "std::sync::poison::Flag",
            "std::sys::sync::once",
            "std::panicking",
            "std::io::stdio",
            "std_detect::",
            "tracing",
            "log::",
            "sharded_slab::",
            "thread_local::",
        ];
        const LOCKS: [&str; 7] = [
            "std::sync::",
            "std::sys::sync::",
            "alloc::sync::",
            "std::thread::",
            "parking_lot",
            "lock_api::",
            "tokio::loom::",
        ];
        let text = name.as_str();
        match () {
            // An optimised build has a thread's whole body inside it.
            () if text.ends_with("__rust_begin_short_backtrace") => Role::Program,
            () if text.starts_with("rerace::sys::") => Role::Simulator,
            () if name.starts_with_any(&["rerace::", "rerace_hooks::"]) => Role::Interface,
            () if text.starts_with("core::sync::atomic::") => Role::Atomic,
            () if text.starts_with("std::thread::local::") => Role::Library,
            () if name.starts_with_any(&ROUTINE) || (text.starts_with("std::thread::") && !text.contains("park")) => {
                Role::Routine
            }
            () if name.starts_with_any(&LOCKS) => {
                if text.ends_with("Guard::drop") || name.tail().contains("unlock") {
                    Role::Unlock
                } else {
                    Role::Lock
                }
            }
            () if text.starts_with("std::sys::") => Role::Routine,
            () if name.starts_with_any(&["core::", "alloc::", "std::"]) => Role::Library,
            () => Role::Program,
        }
    }
}

/// What is known of an address in the code.
#[derive(Clone, Copy)]
struct Frame {
    /// Counted from the image's start. It is a return address, or one byte into a site.
    at: u32,
    role: Role,
    /// From its stack pointer there to its caller's. Zero if that varies, or is not needed.
    size: u32,
}

impl Frame {
    const SIZE_BITS: u32 = 29;

    fn pack(self) -> u64 {
        u64::from(self.at) << 32 | (self.role as u64) << Frame::SIZE_BITS | u64::from(self.size)
    }

    #[inline(always)]
    fn unpack(word: u64) -> Frame {
        let role = Role::ALL[(word as u32 >> Frame::SIZE_BITS) as usize];
        Frame { at: (word >> 32) as u32, role, size: word as u32 % (1 << Frame::SIZE_BITS) }
    }
}

/// Packed frames, by a hash of their address. A later one takes an earlier one's slot.
static CACHE: Plain<&[Plain<u64>]> = Plain::new(&[]);

pub(super) fn prepare() -> io::Result<()> {
    // SAFETY: they are integers.
    CACHE.set(unsafe { plain::shared(c"rerace-frames", CACHED_FRAMES) }?);
    labels::prepare()
}

/// The frame at this address, whose stack pointer is this.
#[inline(always)]
fn frame_at(table: &Table<'_>, at: u32, stack: usize) -> Frame {
    let slot = &CACHE.get()[(at.wrapping_mul(0x9e37_79b9) >> (32 - CACHED_FRAMES.ilog2())) as usize];
    if Frame::unpack(slot.get()).at != at {
        slot.set(study(table, at, stack).pack());
    }
    Frame::unpack(slot.get())
}

/// It allocates nothing, since a program's own allocator would then depend on what earlier seeds had looked up.
#[cold]
fn study(table: &Table<'_>, at: u32, stack: usize) -> Frame {
    let Some(function) = table.function_at(at - 1) else { return Frame { at, role: Role::Program, size: 0 } };
    let role = Name::of(table.name_of(function)).map_or(Role::Program, |name| Role::of(&name));
    // SAFETY: these are the function's own bytes.
    let code = unsafe {
        std::slice::from_raw_parts(
            (code::image() + function.start as usize) as *const u8,
            (function.end - function.start) as usize,
        )
    };
    let is_needed = role > Role::Simulator && !arch::aligns_its_stack(code);
    let size = is_needed.then(|| backtrace::frame_size(stack)).flatten().filter(|size| size >> Frame::SIZE_BITS == 0);
    Frame { at, role, size: size.unwrap_or(0) as u32 }
}

/// The way from an atomic instruction up to the program's own code.
pub(super) struct Trail {
    table: &'static Table<'static>,
    place: Place,
    kind: Kind,
    is_outlined: bool,
    /// The outermost frame of a lock or an atomic, which is what the program called.
    operation: Option<u32>,
    /// The frame that ended the trail.
    caller: u32,
}

impl Trail {
    /// `None` if the operation is the simulator's own.
    #[inline(always)]
    pub fn follow(table: &'static Table<'static>, site: u32, mut stack: usize) -> Option<Trail> {
        Trail::walk(table, site, 0, frame_at(table, table.sites[site as usize].at + 1, stack), |frame| {
            stack += (frame.size > 0).then_some(frame.size as usize).or_else(|| backtrace::frame_size(stack))?;
            // SAFETY: a call has put its return address just below its caller's stack pointer.
            let address = unsafe { *((stack - size_of::<usize>()) as *const usize) };
            code::of_executable().contains(&address).then(|| frame_at(table, (address - code::image()) as u32, stack))
        })
    }

    /// `returns` are the addresses of the program's frames, from the site's own.
    pub fn follow_in_program(patched: &Patched, site: u32, returns: impl Iterator<Item = usize>) -> Option<Trail> {
        static ROLES: SeedCell<BTreeMap<(usize, u32), Role>> = SeedCell::new(BTreeMap::new());
        let &Patched { table, tag, start, end, .. } = patched;
        let frame = |address: usize| {
            let at = (address - start) as u32;
            let role = || {
                table
                    .function_at(at - 1)
                    .and_then(|it| Name::of(table.name_of(it)))
                    .map_or(Role::Program, |it| Role::of(&it))
            };
            Frame {
                at,
                role: ROLES.with(|roles| *roles.entry((std::ptr::from_ref(table).addr(), at)).or_insert_with(role)),
                size: 0,
            }
        };
        let mut frames = returns.take_while(|address| (start..end).contains(address)).map(frame);
        let first = frames.next()?;
        let role = if table.sites[site as usize].kind() == Kind::Lock { Role::Lock } else { first.role };
        Trail::walk(table, site, tag, Frame { role, ..first }, |_| frames.next())
    }

    #[inline(always)]
    fn walk(
        table: &'static Table<'static>,
        site: u32,
        tag: u32,
        mut frame: Frame,
        mut caller_of: impl FnMut(Frame) -> Option<Frame>,
    ) -> Option<Trail> {
        let kind = table.sites[site as usize].kind();
        let (is_outlined, mut id, mut owner, mut operation) = (frame.role == Role::Atomic, u64::from(tag), None, None);
        for _ in 0..DEEPEST {
            id = (id.rotate_left(26) ^ u64::from(frame.at)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            // The innermost frame that has a purpose says what the operation is for.
            if owner.is_none_or(|owner| owner == Role::Lock && frame.role == Role::Unlock) {
                owner = Some(frame.role).filter(|role| !matches!(role, Role::Atomic | Role::Library));
            }
            match frame.role {
                Role::Program | Role::Interface | Role::Simulator => break,
                Role::Library => {}
                Role::Atomic | Role::Lock | Role::Unlock | Role::Routine => operation = Some(frame.at),
            }
            let Some(caller) = caller_of(frame) else { break };
            frame = caller;
        }
        let priority = match owner {
            Some(Role::Routine) => Priority::Routine,
            Some(Role::Unlock) => Priority::Low,
            _ => Priority::Full,
        };
        let is_ours = frame.role == Role::Simulator || (frame.role == Role::Interface && is_outlined);
        (!is_ours).then_some(Trail {
            table,
            place: Place { id, site: tag + site, priority },
            kind,
            is_outlined: is_outlined || kind == Kind::Lock,
            operation,
            caller: frame.at,
        })
    }

    pub fn place(&self) -> Place {
        self.place
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Whether many places share the instruction, as all of an unoptimised build does.
    pub fn is_outlined(&self) -> bool {
        self.is_outlined
    }

    /// The operation, as a recorder tells of it.
    pub fn touch(&self, word: usize) -> Touch {
        let instruction = match self.kind {
            Kind::Load => Instruction::Load,
            Kind::Store => Instruction::Store,
            Kind::Swap => Instruction::Swap,
            Kind::CompareAndSwap => Instruction::CompareAndSwap,
            _ => Instruction::Update,
        };
        Touch { word, instruction, is_routine: self.place.priority == Priority::Routine }
    }

    fn name(&self, at: u32) -> Option<Name> {
        let symbol = Some(self.table.name_of(self.table.function_at(at - 1)?)).filter(|it| !it.is_empty())?;
        Name::of(symbol).or_else(|| Some(Name::of_plain(symbol)))
    }
}

impl Describe for Trail {
    fn label(&self) -> String {
        // A program's places are numbered by its name, which another may have too.
        let id = Some(self.place.id).filter(|_| (self.place.site as usize) < MOST_SITES);
        if let Some(label) = id.and_then(labels::recall) {
            return label;
        }
        let called = self.operation.and_then(|at| self.name(at));
        let instruction = match self.kind {
            Kind::Swap => "swap",
            Kind::CompareAndSwap => "compare-and-swap",
            Kind::Lock => "a pthread lock",
            _ => "update",
        };
        let operation = called.as_ref().map_or(instruction, Name::tail);
        match self.name(self.caller) {
            Some(caller) => {
                let label = [operation, " in ", caller.as_str()].concat();
                if let Some(id) =
                    id.filter(|_| !caller.has_allocated() && !called.as_ref().is_some_and(Name::has_allocated))
                {
                    labels::remember(id, &label);
                }
                label
            }
            None => format!("{operation} in the code at {:#x}", self.caller - 1),
        }
    }

    fn owner(&self) -> u64 {
        let name = self.name(self.caller).unwrap_or_default();
        // tokio's scheduler is seldom what a test is about, and its channels and locks often are.
        let is_runtime = name.starts_with_any(&["tokio::runtime::"]);
        xxh3_64(name.as_str().split("::").next().unwrap_or_default().as_bytes()) ^ u64::from(is_runtime)
    }
}
