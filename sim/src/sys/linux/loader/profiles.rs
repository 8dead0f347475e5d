//! The counts of a program that was built with `-C instrument-coverage`.
//!
//! The profile that it writes as it exits lies among its run's files, and one that is still running writes none. So each
//! executable has a raw profile in the [store], to which every process adds its counters, and which the worker writes out.

use std::ops::Range;
use std::path::PathBuf;

use memmap2::Mmap;
use object::pod::{bytes_of_slice, bytes_of_slice_mut};
use object::{Object, ObjectSection, ObjectSymbol};

use super::store::{self, Stamp};
use crate::sys::linux::base::elf::Elf;
use crate::sys::linux::base::mode::kernel;
use crate::sys::linux::host::coverage;

const VARIABLE: &str = "LLVM_PROFILE_FILE";
const MAGIC: u64 = u64::from_be_bytes(*b"\xfflprofr\x81");
/// The raw format of LLVM 19 and later: its number, the words of its header, and the bytes of a function's record.
const VERSION: u32 = 10;
const HEADER: usize = 16;
const RECORD: usize = 64;

/// One process's counters.
#[derive(Clone)]
pub(super) struct Counters {
    addresses: Range<usize>,
    /// Where the store has their totals.
    totals: usize,
}

impl Counters {
    /// `None` unless it counts, and a tool has asked for profiles. `bias` is added to its own addresses.
    pub fn of(elf: &Elf, bias: usize) -> Option<Counters> {
        std::env::var_os(VARIABLE)?;
        let key = Stamp::of(&elf.file.metadata().ok()?).with_purpose(2);
        let [profile, facts, ..] = store::keep(key, || {
            let (profile, facts) = blank_profile(elf).unwrap_or_default();
            [profile, bytes_of_slice(&facts).to_vec(), Vec::new(), Vec::new()]
        })
        .ok()?;
        let mut words = [0_u64; 3];
        bytes_of_slice_mut(&mut words).copy_from_slice(facts.bytes);
        let [address, size, offset] = words.map(|it| it as usize);
        if size > 0 && profile.bytes.is_empty() {
            let text = format!(
                "{} is left out of coverage, since it is stripped or has an unknown format of profile",
                elf.path.display()
            );
            kernel(|kernel| kernel.run.findings.notice(&text));
        }
        let addresses = bias + address..bias + address + size;
        (!profile.bytes.is_empty()).then_some(Counters { addresses, totals: profile.offset + offset })
    }

    /// Adds them to the totals.
    ///
    /// # Safety
    /// The process's memory must be resident.
    pub unsafe fn collect(&self) {
        let count = self.addresses.len() / size_of::<u64>();
        // SAFETY: by the caller's promise.
        let counts = unsafe { std::slice::from_raw_parts(self.addresses.start as *const u64, count) };
        store::add_to(self.totals, counts);
    }
}

/// Its profile with nothing counted, which is empty if it cannot be made. Then the address and the size of its counters,
/// and where the profile has them.
fn blank_profile(elf: &Elf) -> Option<(Vec<u8>, [u64; 3])> {
    // SAFETY: whoever changes a program while it runs breaks it on any machine.
    let bytes = unsafe { Mmap::map(&elf.file) }.ok()?;
    let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&*bytes).ok()?;
    let [records, counters, names] =
        ["__llvm_prf_data", "__llvm_prf_cnts", "__llvm_prf_names"].map(|name| file.section_by_name(name));
    let (records, counters, names) = (records?, counters?, names?);
    let facts = [counters.address(), counters.size(), (HEADER * size_of::<u64>()) as u64 + records.size()];
    let version = file.symbol_by_name("__llvm_profile_raw_version").and_then(|symbol| {
        let bytes = file.section_by_index(symbol.section_index()?).ok()?.data_range(symbol.address(), 8).ok()??;
        Some(u64::from_le_bytes(bytes.try_into().ok()?))
    });
    let Some(version) = version.filter(|&it| it as u32 == VERSION) else { return Some((Vec::new(), facts)) };

    let mut header = [0; HEADER];
    (header[0], header[1], header[3]) = (MAGIC, version, records.size() / RECORD as u64);
    (header[5], header[9]) = (counters.size() / size_of::<u64>() as u64, names.size());
    // A record finds its counters by their distance from it. The last word is the highest kind of value.
    (header[10], header[12], header[15]) = (counters.address().wrapping_sub(records.address()), names.address(), 2);
    let zeroes = vec![0; counters.size() as usize];
    let mut profile = [bytes_of_slice(&header), records.data().ok()?, &zeroes, names.data().ok()?].concat();
    profile.resize(profile.len().next_multiple_of(size_of::<u64>()), 0);
    Some((profile, facts))
}

/// Call it in a worker that is about to exit. Its own profile is written as it does.
pub(crate) fn conclude() -> std::io::Result<()> {
    coverage::conclude();
    let Some(pattern) = std::env::var_os(VARIABLE).map(PathBuf::from) else { return Ok(()) };
    let profiles = store::first_parts()?.into_iter().filter(|part| part.starts_with(&MAGIC.to_le_bytes()));
    for (number, profile) in profiles.enumerate() {
        let path = pattern.with_file_name(format!("rerace-{}-{number}.profraw", std::process::id()));
        path.parent().map(std::fs::create_dir_all).transpose()?;
        std::fs::write(path, profile)?;
    }
    Ok(())
}
