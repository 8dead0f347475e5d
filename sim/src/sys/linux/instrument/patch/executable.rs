//! Reading the functions of an ELF file: from its symbols, or if it is stripped from its unwind tables.

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, UnwindSection};
use object::read::elf::{ElfFile64, ProgramHeader, Sym};
use object::{LittleEndian as Le, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget, elf};

use super::table::Function;
use crate::sys::linux::base::arch::STUB;
use crate::sys::linux::instrument::libraries::go;

pub(in crate::sys) struct Executable<'a> {
    /// What is loaded from the file, by address.
    segments: Vec<(u64, &'a [u8])>,
    /// The address at which the image starts, as the file counts.
    pub(super) start: u64,
    /// All that the image takes in memory.
    pub(super) pages: Range<u64>,
    pub(super) is_go: bool,
    /// Those of the `.text` section.
    pub(super) text: Range<u64>,
    /// Those of the counters of `-C instrument-coverage`, whose updates are atomic but none of the program's business.
    pub counters: Range<u64>,
    /// In order. One that has several names stands once for each.
    pub(super) functions: Vec<Function>,
    pub(super) names: &'a [u8],
}

impl<'a> Executable<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Executable<'a>, String> {
        let mut executable = Executable::without_functions(bytes)?;
        let file = ElfFile64::<Le>::parse(bytes).map_err(|error| error.to_string())?;
        let symbols = file.elf_symbol_table();
        for symbol in symbols.symbols().iter().filter(|symbol| symbol.st_type() == elf::STT_FUNC) {
            executable.add(symbol.st_value(Le), symbol.st_size(Le), symbol.st_name(Le));
        }
        if executable.functions.is_empty() && !executable.is_go {
            described(bytes)?
                .into_iter()
                .for_each(|function| executable.add(function.start, function.end - function.start, 0));
        } else if !executable.is_go {
            let names = file.section_by_index(symbols.string_section()).and_then(|section| section.data());
            executable.names = names.map_err(|error| error.to_string())?;
        }
        executable
            .functions
            .sort_unstable_by_key(|function| u64::from(function.start) << 32 | u64::from(function.name));
        Ok(executable)
    }

    /// Far quicker, for whoever has its functions already.
    pub(super) fn without_functions(bytes: &'a [u8]) -> Result<Executable<'a>, String> {
        let file = ElfFile64::<Le>::parse(bytes).map_err(|error| error.to_string())?;
        let loaded = file.elf_program_headers().iter().filter(|header| header.p_type(Le) == elf::PT_LOAD);
        let end = loaded.clone().map(|it| it.p_vaddr(Le) + it.p_memsz(Le)).max().unwrap_or(0).next_multiple_of(4096);
        let segments = Vec::from_iter(loaded.map(|it| (it.p_vaddr(Le), it.data(Le, bytes).unwrap_or_default())));
        let text = file.section_by_name(".text").ok_or("the executable has no .text section")?;
        let start = segments.first().map_or(0, |segment| segment.0 / 4096 * 4096);
        Ok(Executable {
            start,
            pages: start..end,
            is_go: file.section_by_name(go::SECTION).is_some(),
            segments,
            text: text.address()..text.address() + text.size(),
            counters: file.section_by_name("__llvm_prf_cnts").map_or(0..0, |it| it.address()..it.address() + it.size()),
            functions: Vec::new(),
            names: &[],
        })
    }

    fn add(&mut self, address: u64, size: u64, name: u32) {
        if size > 0 && self.text.contains(&address) {
            self.functions.push(Function { start: self.offset(address), end: self.offset(address + size), name });
        }
    }

    /// From the start of the image.
    pub fn offset(&self, address: u64) -> u32 {
        (address - self.start) as u32
    }

    pub fn address(&self, offset: u32) -> u64 {
        self.start + u64::from(offset)
    }

    /// `None` unless the file has them all.
    pub fn bytes(&self, addresses: Range<u64>) -> Option<&'a [u8]> {
        let (start, bytes) = self.segments.iter().rfind(|segment| segment.0 <= addresses.start)?;
        bytes.get((addresses.start - start) as usize..addresses.end.checked_sub(*start)? as usize)
    }

    /// The addresses, in order, of the stubs through which it calls these functions of a shared library, each with its tag.
    pub(super) fn stubs_of(&self, bytes: &[u8], functions: &[(&str, u8)]) -> Vec<(u64, u8)> {
        let Ok(file) = ElfFile64::<Le>::parse(bytes) else { return Vec::new() };
        let tag_of = |target| {
            let RelocationTarget::Symbol(index) = target else { return None };
            let name = file.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name().ok()?;
            functions.iter().find(|(wanted, _)| *wanted == name).map(|&(_, tag)| tag)
        };
        let relocations = file.dynamic_relocations().into_iter().flatten();
        let words = BTreeMap::from_iter(relocations.filter_map(|(word, it)| Some((word, tag_of(it.target())?))));
        let mut stubs = Vec::new();
        for section in file.sections().filter(|section| section.name().is_ok_and(|name| name.starts_with(".plt"))) {
            for (at, code) in (section.address()..).zip(section.data().unwrap_or_default().windows(6)) {
                let distance = i32::from_le_bytes(*code.last_chunk().expect("it has six bytes"));
                if code.starts_with(&STUB) {
                    stubs.extend(words.get(&(at + 6).wrapping_add_signed(distance.into())).map(|&tag| (at, tag)));
                }
            }
        }
        stubs
    }

    /// A made-up one, with this code at this address.
    #[cfg(test)]
    pub fn of(address: u64, code: &'a [u8]) -> Executable<'a> {
        let text = address..address + code.len() as u64;
        Executable {
            segments: vec![(address, code)],
            start: 0,
            pages: 0..0,
            is_go: false,
            text,
            counters: 0..0,
            functions: Vec::new(),
            names: &[],
        }
    }
}

/// The functions that have unwind tables, in order.
pub(super) fn described(bytes: &[u8]) -> Result<Vec<Range<u64>>, String> {
    let file = ElfFile64::<Le>::parse(bytes).map_err(|error| error.to_string())?;
    let section = file.section_by_name(".eh_frame").ok_or("the executable has no unwind tables")?;
    let frames = EhFrame::new(section.data().map_err(|error| error.to_string())?, gimli::LittleEndian);
    let (bases, mut functions) = (BaseAddresses::default().set_eh_frame(section.address()), Vec::new());
    let mut entries = frames.entries(&bases);
    while let Some(entry) = entries.next().map_err(|error| error.to_string())? {
        if let CieOrFde::Fde(partial) = entry {
            let function = partial.parse(EhFrame::cie_from_offset).map_err(|error| error.to_string())?;
            functions.push(function.initial_address()..function.end_address());
        }
    }
    functions.sort_unstable_by_key(|function| function.start);
    Ok(functions)
}

/// Where the static lies whose mangled name has all these parts, counted from the start of the image.
pub(super) fn find_static(bytes: &[u8], parts: &[&str]) -> Option<u64> {
    let file = ElfFile64::<Le>::parse(bytes).ok()?;
    let start = file.elf_program_headers().iter().find(|header| header.p_type(Le) == elf::PT_LOAD)?.p_vaddr(Le);
    let symbols = file.elf_symbol_table();
    let mut statics = symbols.symbols().iter().filter(|symbol| symbol.st_type() == elf::STT_OBJECT);
    let is_wanted = |name: &[u8]| str::from_utf8(name).is_ok_and(|name| parts.iter().all(|part| name.contains(part)));
    statics.find(|symbol| symbol.name(Le, symbols.strings()).is_ok_and(is_wanted))?.st_value(Le).checked_sub(start)
}

/// Where each of these C functions lies, counted from the start of the image. Zero if the file lacks one.
pub(in crate::sys) fn find_functions(bytes: &[u8], names: &[&str]) -> Vec<u64> {
    let mut found = vec![0; names.len()];
    let Ok(file) = ElfFile64::<Le>::parse(bytes) else { return found };
    let start =
        file.elf_program_headers().iter().find(|it| it.p_type(Le) == elf::PT_LOAD).map_or(0, |it| it.p_vaddr(Le));
    for symbols in [file.elf_dynamic_symbol_table(), file.elf_symbol_table()] {
        for symbol in symbols.symbols().iter().filter(|it| it.st_type() == elf::STT_FUNC && it.st_size(Le) > 0) {
            let rest = symbols.strings().get(symbol.st_name(Le)).unwrap_or_default();
            if let Some(index) = names.iter().position(|name| name.as_bytes() == rest) {
                found[index] = symbol.st_value(Le) - start;
            }
        }
    }
    found
}
