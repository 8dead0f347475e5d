//! Looking up the addresses that a recorder has kept, in the executable or in a program's.
//!
//! An address in the executable is counted from the start of its image. One in a program's has the top bit set, and then
//! the program's place in a list that goes with the addresses.

use std::fs::File;
use std::path::{Path, PathBuf};

use addr2line::Context;
use gimli::{Dwarf, EndianSlice, LittleEndian};
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

use crate::model::Frame;
use crate::sys::linux::base::code;
use crate::sys::linux::base::mode::SeedCell;
use crate::sys::linux::base::names::Name;

const IN_PROGRAM: u32 = 1 << 31;
const OFFSET_BITS: u32 = 28;
/// A timeout may stop at an instruction that has line 0, of whichever file came before. One within so many bytes stands in.
const NEARBY: u32 = 32;

static PROGRAMS: SeedCell<Vec<&Path>> = SeedCell::new(Vec::new());

/// The address that stands for this offset in a program. `None` if the run has too many, or this one is too large.
pub(in crate::sys) fn in_program(path: &'static Path, offset: u32) -> Option<u32> {
    let index = PROGRAMS.with(|known| {
        known.iter().position(|&other| other == path).unwrap_or_else(|| {
            known.push(path);
            known.len() - 1
        })
    }) as u32;
    (offset >> OFFSET_BITS == 0 && index < IN_PROGRAM >> OFFSET_BITS)
        .then_some(IN_PROGRAM | index << OFFSET_BITS | offset)
}

/// The list that goes with this run's addresses.
pub(in crate::sys) fn programs() -> Vec<PathBuf> {
    PROGRAMS.with(|known| known.iter().map(PathBuf::from).collect())
}

fn frame(symbol: &str, line: Option<(String, u32)>) -> Frame {
    Frame { function: Name::of(symbol).unwrap_or_else(|| Name::of_plain(symbol)).as_str().to_owned(), line }
}

/// The functions that each return address lies in, innermost first. Any process of the same executable can tell.
pub(crate) fn resolve(addresses: &[u32], programs: &[PathBuf]) -> Vec<Vec<Frame>> {
    let mut found =
        Vec::from_iter(addresses.iter().map(|&address| if address < IN_PROGRAM { own(address) } else { Vec::new() }));
    for (index, path) in (IN_PROGRAM >> OFFSET_BITS..).zip(programs) {
        let wanted = addresses.iter().zip(&mut found).filter(|(address, _)| *address >> OFFSET_BITS == index);
        let wanted = Vec::from_iter(wanted.map(|(address, frames)| (address % (1 << OFFSET_BITS), frames)));
        // A program that is gone, or has no symbols, leaves its frames empty.
        if !wanted.is_empty() {
            look_up(path, wanted);
        }
    }
    found
}

fn own(address: u32) -> Vec<Frame> {
    let has_line = |frames: &Vec<Frame>| !matches!(frames.first(), Some(Frame { line: Some((_, 0)), .. }));
    (address..address + NEARBY).map(own_exactly).find(has_line).unwrap_or_else(|| own_exactly(address))
}

fn own_exactly(address: u32) -> Vec<Frame> {
    let mut frames = Vec::new();
    backtrace::resolve((code::image() + address as usize) as _, |symbol| {
        let line = symbol.filename().map(|file| (file.to_string_lossy().into_owned(), symbol.lineno().unwrap_or(0)));
        frames.push(frame(symbol.name().and_then(|name| name.as_str()).unwrap_or_default(), line));
    });
    frames
}

fn look_up(path: &Path, wanted: Vec<(u32, &mut Vec<Frame>)>) -> Option<()> {
    // SAFETY: whoever changes a program while its run is being reported gets a wrong report.
    let bytes = unsafe { Mmap::map(&File::open(path).ok()?) }.ok()?;
    let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&*bytes).ok()?;
    let section = |id: gimli::SectionId| {
        let data = file.section_by_name(id.name()).and_then(|section| section.compressed_data().ok());
        let plain = data.filter(|data| data.format == object::CompressionFormat::None);
        gimli::Result::Ok(EndianSlice::new(plain.map_or(&[][..], |data| data.data), LittleEndian))
    };
    let (context, start) = (Context::from_dwarf(Dwarf::load(section).ok()?).ok()?, file.segments().next()?.address());
    for (offset, frames) in wanted {
        let address = start + u64::from(offset) - 1;
        let has_line = |&at: &u64| !matches!(context.find_location(at), Ok(Some(place)) if place.line.is_none());
        let address = (address..address + u64::from(NEARBY)).find(has_line).unwrap_or(address);
        let mut inlined = context.find_frames(address).skip_all_loads().ok()?;
        while let Ok(Some(found)) = inlined.next() {
            let name = found.function.as_ref().and_then(|function| function.raw_name().ok()).unwrap_or_default();
            frames.push(frame(&name, found.location.and_then(|at| Some((at.file?.to_owned(), at.line?)))));
        }
        // Line tables alone have no path in a function's name.
        let holds = |it: &object::read::elf::ElfSymbol64<'_, '_, _>| {
            it.kind() == SymbolKind::Text && address.wrapping_sub(it.address()) < it.size()
        };
        if let Some(name) = file.symbols().find(holds).and_then(|symbol| symbol.name().ok()) {
            let line = frames.pop().and_then(|outermost| outermost.line);
            frames.push(frame(name, line));
        }
    }
    Some(())
}
