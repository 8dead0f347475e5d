//! Saying whose operation this is.
//!
//! An unoptimised build makes all its atomic operations in a few functions of std. So a [`Place`] is the instruction
//! together with the calls that lead to it from the first function that is neither std's nor a lock's.
//!
//! Those calls are found without an unwinder, which is slow, once it has told the size of each frame. What is known of
//! a return address depends on the executable alone, so a worker's seeds share it, and none can tell.

use std::collections::BTreeMap;
use std::io;

use xxhash_rust::xxh3::xxh3_64;

use super::labels;
use crate::kernel::Describe;
use crate::model::{Instruction, Place, Priority, Touch};
use crate::sys::linux::base::mode::SeedCell;
use crate::sys::linux::base::names::Name;
use crate::sys::linux::base::plain::{self, Plain};
use crate::sys::linux::base::{arch, code};
use crate::sys::linux::host::backtrace;
use crate::sys::linux::instrument::libraries::std::{PARKER_EMPTY, Role};
use crate::sys::linux::instrument::libraries::tokio;
use crate::sys::linux::instrument::patch::{Function, Kind, MOST_SITES, Patched, Site, Table, Traits};

/// How many frames are passed over at most.
const DEEPEST: usize = 24;
const CACHED_FRAMES: usize = 1 << 13;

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
    const SIZE_BITS: u32 = 28;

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
    if Frame::unpack(slot.get()).at == at {
        return Frame::unpack(slot.get());
    }
    let (frame, is_final) = study(table, at, stack);
    if is_final {
        slot.set(frame.pack());
    }
    frame
}

fn role_of(table: &Table<'_>, function: Function) -> Role {
    Name::of(table.name_of(function)).map_or(Role::Program, |name| Role::of(&name))
}

/// With the frame comes false if its size could not be found this time.
///
/// It allocates nothing, since a program's own allocator would then depend on what earlier seeds had looked up.
#[cold]
fn study(table: &Table<'_>, at: u32, stack: usize) -> (Frame, bool) {
    let Some(function) = table.function_at(at - 1) else { return (Frame { at, role: Role::Program, size: 0 }, true) };
    let role = role_of(table, function);
    // SAFETY: these are the function's own bytes.
    let code = unsafe {
        std::slice::from_raw_parts(
            (code::image() + function.start as usize) as *const u8,
            (function.end - function.start) as usize,
        )
    };
    let is_needed = role > Role::Simulator && !arch::aligns_its_stack(code);
    let size = is_needed.then(|| backtrace::frame_size(stack)).flatten().filter(|size| size >> Frame::SIZE_BITS == 0);
    (Frame { at, role, size: size.unwrap_or(0) as u32 }, is_needed == size.is_some())
}

/// The way from a site up to the program's own code.
pub(super) struct Trail {
    table: &'static Table<'static>,
    place: Place,
    site: Site,
    word: usize,
    is_outlined: bool,
    /// Whether it is more than bookkeeping, and so puts this thread after those that came to the word before.
    acquires: bool,
    /// Whether the program called the atomic's method itself, and not through a lock.
    is_direct: bool,
    /// The outermost frame of a lock or an atomic, which is what the program called.
    operation: Option<u32>,
    /// The frame that ended the trail.
    caller: u32,
}

impl Trail {
    /// `None` if the operation is the simulator's own.
    #[inline(always)]
    pub fn follow(own: &Patched, site: u32, word: usize, mut stack: usize) -> Option<Trail> {
        let table = own.table;
        Trail::walk(own, site, word, frame_at(table, own.site(site).at + 1, stack), |frame| {
            stack += (frame.size > 0).then_some(frame.size as usize).or_else(|| backtrace::frame_size(stack))?;
            // SAFETY: a call has put its return address just below its caller's stack pointer.
            let address = unsafe { *((stack - size_of::<usize>()) as *const usize) };
            code::of_executable().contains(&address).then(|| frame_at(table, (address - code::image()) as u32, stack))
        })
    }

    /// `returns` are the addresses of the program's frames, from the site's own.
    pub fn follow_in_program(
        patched: &Patched,
        site: u32,
        word: usize,
        returns: impl Iterator<Item = usize>,
    ) -> Option<Trail> {
        static ROLES: SeedCell<BTreeMap<(usize, u32), Role>> = SeedCell::new(BTreeMap::new());
        let &Patched { table, start, end, .. } = patched;
        let frame = |address: usize| {
            let at = (address - start) as u32;
            let role = || table.function_at(at - 1).map_or(Role::Program, |function| role_of(table, function));
            Frame {
                at,
                role: ROLES.with(|roles| *roles.entry((std::ptr::from_ref(table).addr(), at)).or_insert_with(role)),
                size: 0,
            }
        };
        let mut frames = returns.take_while(|address| (start..end).contains(address)).map(frame);
        let first = frames.next()?;
        let role = if patched.site(site).kind() == Kind::Lock { Role::Lock } else { first.role };
        Trail::walk(patched, site, word, Frame { role, ..first }, |_| frames.next())
    }

    /// That of a plain site which races, if it is the same whoever has called its function.
    pub fn foresee(patched: &Patched, number: u32) -> Option<Trail> {
        let site = Some(patched.site(number)).filter(|site| !site.traits.has(Traits::ORDERED))?;
        let role = role_of(patched.table, patched.table.function_at(site.at)?);
        let frame = Frame { at: site.at + 1, role, size: 0 };
        (role == Role::Program || site.traits.has(Traits::IN_THE_PROGRAM))
            .then(|| Trail::walk(patched, number, 0, frame, |_| None))?
    }

    #[inline(always)]
    fn walk(
        patched: &Patched,
        number: u32,
        word: usize,
        mut frame: Frame,
        mut caller_of: impl FnMut(Frame) -> Option<Frame>,
    ) -> Option<Trail> {
        let site = patched.site(number);
        if site.traits.has(Traits::IN_THE_PROGRAM) {
            frame.role = Role::Program;
        }
        let is_outlined = frame.role == Role::Atomic || (frame.role == Role::Library && site.kind().is_plain());
        let (mut id, mut owner, mut operation) = (u64::from(patched.tag), None, None);
        let (mut acquires, mut is_direct) = (true, true);
        for _ in 0..DEEPEST {
            id = (id.rotate_left(26) ^ u64::from(frame.at)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            // The innermost frame that has a purpose says what the operation is for, unless bookkeeping has called it.
            let overrules = matches!((owner, frame.role), (Some(Role::Lock), Role::Unlock) | (_, Role::Routine));
            if owner.is_none() || overrules {
                owner = Some(frame.role).filter(|role| !matches!(role, Role::Atomic | Role::Library));
            }
            match frame.role {
                Role::Program | Role::Wrapper | Role::Interface | Role::Simulator => break,
                Role::Library => {}
                Role::Atomic => operation = Some(frame.at),
                Role::Lock | Role::Unlock | Role::Routine | Role::Release => {
                    (operation, is_direct) = (Some(frame.at), false)
                }
            }
            acquires &= frame.role != Role::Routine;
            let Some(caller) = caller_of(frame) else { break };
            frame = caller;
        }
        let priority = match owner {
            Some(Role::Routine | Role::Release) => Priority::Routine,
            _ if frame.role == Role::Interface => Priority::Routine,
            Some(Role::Unlock) => Priority::Low,
            _ if site.traits.has(Traits::ORDERED) => Priority::Low,
            _ => Priority::Full,
        };
        let is_ours =
            frame.role == Role::Simulator || (matches!(frame.role, Role::Wrapper | Role::Interface) && is_outlined);
        (!is_ours).then_some(Trail {
            table: patched.table,
            place: Place { id, site: patched.tag + number, priority },
            site,
            word,
            is_outlined: is_outlined || site.kind() == Kind::Lock,
            acquires,
            is_direct,
            operation,
            caller: frame.at,
        })
    }

    pub fn place(&self) -> Place {
        self.place
    }

    pub fn acquires(&self) -> bool {
        self.acquires
    }

    /// Whether many places share the instruction, as all of an unoptimised build does.
    pub fn is_outlined(&self) -> bool {
        self.is_outlined
    }

    /// The operation, as a recorder tells of it.
    pub fn touch(&self) -> Touch {
        let instruction = match self.site.kind() {
            Kind::Read => Instruction::Read,
            Kind::Write | Kind::Modify => Instruction::Write,
            Kind::Lock if self.site.traits.has(Traits::TAKES) => Instruction::Lock,
            Kind::Lock if self.site.traits.has(Traits::RELEASES) => Instruction::Unlock,
            Kind::Lock => Instruction::Condition,
            Kind::Load => Instruction::Load,
            Kind::Store => Instruction::Store,
            Kind::Swap | Kind::Wait => Instruction::Swap,
            Kind::CompareAndSwap | Kind::WeakCompareAndSwap => Instruction::CompareAndSwap,
            _ => Instruction::Update,
        };
        // The lock that guards an access tells a reader more than the access does.
        let is_routine = self.place.priority == Priority::Routine || self.site.traits.has(Traits::ORDERED);
        Touch { word: self.word, instruction, is_routine }
    }

    fn name(&self, at: u32) -> Option<Name> {
        let symbol = Some(self.table.name_of(self.table.function_at(at - 1)?)).filter(|it| !it.is_empty())?;
        Name::of(symbol).or_else(|| Some(Name::of_plain(symbol)))
    }
}

impl Describe for Trail {
    fn sort(&self) -> &'static str {
        if self.site.kind().is_plain() { "plain" } else { "atomic" }
    }

    fn is_shared(&self) -> bool {
        self.site.kind().is_plain() && !self.is_outlined
    }

    fn waits(&self) -> bool {
        matches!(self.site.kind(), Kind::Park | Kind::Wait)
    }

    fn may_fail(&self) -> bool {
        // An optimised build inlines the program's closure into `thread::scope`, where its waits look like std's own.
        let is_the_programs = self.place.priority == Priority::Full || self.table.hides_loads;
        match self.site.kind() {
            // std's own locks all retry.
            Kind::WeakCompareAndSwap => self.word != 0 && self.is_direct,
            Kind::Wait => is_the_programs,
            // SAFETY: the program is about to update the word, which has at least 32 bits.
            Kind::Park => is_the_programs && self.word != 0 && unsafe { *(self.word as *const u32) } == PARKER_EMPTY,
            _ => false,
        }
    }

    fn label(&self) -> String {
        // A program's places are numbered by its name, which another may have too.
        let id = Some(self.place.id).filter(|_| (self.place.site as usize) < MOST_SITES);
        if let Some(label) = id.and_then(labels::recall) {
            return label;
        }
        let called = self.operation.and_then(|at| self.name(at));
        let instruction = match self.site.kind() {
            Kind::Read => "read",
            Kind::Write => "write",
            Kind::Swap | Kind::Wait => "swap",
            Kind::CompareAndSwap | Kind::WeakCompareAndSwap => "compare-and-swap",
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
        let is_runtime = name.starts_with_any(&[tokio::RUNTIME]);
        xxh3_64(name.as_str().split("::").next().unwrap_or_default().as_bytes()) ^ u64::from(is_runtime)
    }
}
