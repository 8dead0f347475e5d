//! Walking up a program's stack, with the unwind tables that it has in memory.
//!
//! The process's own unwinder knows nothing of what a program has mapped. A walk ends at a frame that needs more than the
//! stack pointer and the frame pointer, such as a signal's.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule, UnwindContext, UnwindSection};
use libc::{Elf64_Ehdr, Elf64_Phdr, PT_GNU_EH_FRAME, PT_LOAD};
use rustc_hash::FxHashMap;

use crate::sys::linux::base::arch::guest::Position;
use crate::sys::linux::base::mode::SeedCell;

/// A program's executable, in memory.
#[derive(Clone, Copy)]
pub(in crate::sys) struct Executable {
    pub start: usize,
    pub end: usize,
    /// `None` for a copy of the seed's own executable.
    pub path: Option<&'static Path>,
}

thread_local! {
    /// Where a program's thread last stopped, and its executable if that is patched. `None` on any other thread.
    pub(in crate::sys) static STOPPED: Cell<Option<(Position, Option<Executable>)>> = const { Cell::new(None) };
}

/// The return addresses of the current thread, innermost first, if it is a program's. The first is where it has stopped.
pub(super) fn of_this_thread() -> Option<(impl Iterator<Item = usize>, Option<Executable>)> {
    STOPPED.get().map(|(position, executable)| (returns(position), executable))
}

/// How a frame leads to its caller's.
#[derive(Clone, Copy)]
struct Rule {
    /// The caller's stack pointer is this far above the frame pointer, or else above the stack pointer.
    uses_frame_pointer: bool,
    distance: isize,
    /// Where the caller's frame pointer is saved, counted from its stack pointer.
    saved_frame_pointer: Option<isize>,
}

/// An ELF file in memory.
struct Module {
    end: usize,
    rules: FxHashMap<usize, Option<Rule>>,
}

/// By start.
static MODULES: SeedCell<BTreeMap<usize, Module>> = SeedCell::new(BTreeMap::new());

/// A loader has mapped an ELF file here, from its first byte.
pub(in crate::sys) fn add(pages: Range<usize>) {
    MODULES.with(|modules| modules.insert(pages.start, Module { end: pages.end, rules: FxHashMap::default() }));
}

pub(super) fn modules() -> Vec<Range<usize>> {
    MODULES.with(|modules| modules.iter().map(|(&start, module)| start..module.end).collect())
}

/// The pages of the ELF file that begins here.
pub(in crate::sys) fn module_at(start: usize) -> Option<Range<usize>> {
    MODULES.with(|modules| modules.get(&start).map(|module| start..module.end))
}

pub(in crate::sys) fn forget(pages: Range<usize>) {
    take(pages);
}

/// These pages have been moved.
pub(in crate::sys) fn shift(pages: Range<usize>, to: usize) {
    for (start, Module { end, rules }) in take(pages.clone()) {
        let moved = to + (start - pages.start);
        MODULES.with(|modules| modules.insert(moved, Module { end: moved + (end - start), rules }));
    }
}

/// Removes those that begin in these pages.
fn take(pages: Range<usize>) -> Vec<(usize, Module)> {
    MODULES.with(|modules| {
        let starts = Vec::from_iter(modules.range(pages).map(|(&start, _)| start));
        starts.iter().filter_map(|start| modules.remove_entry(start)).collect()
    })
}

/// The address that the ELF file which begins here gives its first segment of this kind.
///
/// # Safety
/// The file must be mapped, and its headers must be sound.
pub(super) unsafe fn segment(start: usize, kind: u32) -> Option<usize> {
    // SAFETY: by the caller's promise.
    let headers = unsafe {
        let header = Some(&*(start as *const Elf64_Ehdr)).filter(|it| it.e_ident.starts_with(b"\x7fELF"))?;
        std::slice::from_raw_parts((start + header.e_phoff as usize) as *const Elf64_Phdr, header.e_phnum.into())
    };
    headers.iter().find(|it| it.p_type == kind).map(|it| it.p_vaddr as usize)
}

/// # Safety
/// The module must be mapped, and its headers and tables must be sound.
unsafe fn find_rule(module: Range<usize>, address: usize) -> Option<Rule> {
    // SAFETY: by the caller's promise. Only what the tables lead to is read of each slice.
    let (address_of, rest_from) = unsafe {
        let rest_from =
            |at: usize| module.contains(&at).then(|| std::slice::from_raw_parts(at as *const u8, module.end - at));
        (|kind| segment(module.start, kind), rest_from)
    };
    let index_at = module.start + address_of(PT_GNU_EH_FRAME)? - address_of(PT_LOAD)?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index_at as u64);
    let index = EhFrameHdr::new(rest_from(index_at)?, LittleEndian).parse(&bases, 8).ok()?;
    let frames_at = index.eh_frame_ptr().direct().ok()?;
    let (frames, bases) = (EhFrame::new(rest_from(frames_at as usize)?, LittleEndian), bases.set_eh_frame(frames_at));
    let mut context = UnwindContext::new();
    let row =
        index.table()?.unwind_info_for_address(&frames, &bases, &mut context, address as u64, EhFrame::cie_from_offset);
    let (row, saved) =
        (row.ok()?, |rule| if let Some(RegisterRule::Offset(at)) = rule { Some(at as isize) } else { None });
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
    let is_plain =
        [Position::STACK, Position::FRAME].contains(&register) && saved(row.register(gimli::X86_64::RA)) == Some(-8);
    let saved_frame_pointer = saved(row.register(Position::FRAME));
    is_plain.then_some(Rule {
        uses_frame_pointer: register == Position::FRAME,
        distance: offset as isize,
        saved_frame_pointer,
    })
}

fn caller_of(position: Position, is_first: bool) -> Option<Position> {
    /// The rule at the start of a function. It holds for a stub that leads to a library, which may have no table.
    const AT_ENTRY: Rule = Rule { uses_frame_pointer: false, distance: 8, saved_frame_pointer: None };
    const LARGEST_FRAME: usize = 8 << 20;
    let Position { address, stack, frame } = position;
    let rule = MODULES.with(|modules| {
        let (&start, module) = modules.range_mut(..address).next_back().filter(|(_, module)| address < module.end)?;
        // SAFETY: a module is forgotten when it is unmapped, and the program vouches for its own tables.
        *module.rules.entry(address).or_insert_with(|| unsafe { find_rule(start..module.end, address - 1) })
    });
    // SAFETY: the thread has stopped one byte before this address, or just after a system call.
    let is_stub = is_first && rule.is_none() && unsafe { crate::sys::linux::base::arch::is_stub(address - 1) };
    let rule = rule.or(is_stub.then_some(AT_ENTRY))?;
    let above = if rule.uses_frame_pointer { frame } else { stack }.wrapping_add_signed(rule.distance);
    // SAFETY: the tables say that the frame has these words.
    let word = |offset: isize| unsafe { (above.wrapping_add_signed(offset) as *const usize).read_unaligned() };
    (8..LARGEST_FRAME).contains(&above.wrapping_sub(stack)).then(|| Position {
        address: word(-8),
        stack: above,
        frame: rule.saved_frame_pointer.map_or(frame, word),
    })
}

/// The position's own address, and then each return address. The thread must not run until the walk is over.
pub(in crate::sys) fn returns(from: Position) -> impl Iterator<Item = usize> {
    let (mut next, mut depth) = (Some(from), 0);
    std::iter::from_fn(move || {
        next = if depth == 0 { next } else { caller_of(next?, depth == 1) };
        depth += 1;
        next.map(|position| position.address)
    })
}
