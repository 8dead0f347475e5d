//! Checking and mapping an ELF file, and laying out its first stack, as Linux does when it starts a program.

use std::ffi::{OsStr, c_int, c_ulong};
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::AT_NULL;
use object::LittleEndian as Le;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::FileHeader;

pub(in crate::sys) const PAGE: usize = 4096;

fn round_down(address: usize) -> usize {
    address / PAGE * PAGE
}

/// An ELF file whose segments all lie within it.
pub(in crate::sys) struct Elf {
    pub file: File,
    pub path: PathBuf,
    pub is_fixed: bool,
    pub entry: usize,
    /// Where the file has its headers.
    headers_at: usize,
    pub headers: Vec<ProgramHeader64<Le>>,
}

impl Elf {
    pub fn open(path: &Path) -> Result<Elf, String> {
        let cut_short = |_| "the file is cut short".to_owned();
        let file = File::open(path).map_err(|error| error.to_string())?;
        let mut start = Vec::new();
        (&file).take(size_of::<FileHeader64<Le>>() as u64).read_to_end(&mut start).map_err(|it| it.to_string())?;
        if !start.starts_with(b"\x7fELF") {
            return Err("it is neither an ELF executable nor a script that begins with #!".to_owned());
        } else if start.len() < size_of::<FileHeader64<Le>>() {
            return Err("the file is cut short".to_owned());
        }
        let header = FileHeader64::<Le>::parse(&*start).ok().filter(|it| it.e_machine(Le) == elf::EM_X86_64);
        let header = header.ok_or("it is not for 64-bit x86")?;
        let (headers_at, count) = (header.e_phoff(Le), header.e_phnum(Le).into());
        let mut bytes = vec![0; count * size_of::<ProgramHeader64<Le>>()];
        file.read_exact_at(&mut bytes, headers_at).map_err(cut_short)?;
        let headers = object::pod::slice_from_bytes(&bytes, count).expect("the bytes are as many").0.to_vec();
        let (entry, is_fixed) = (header.e_entry(Le) as usize, header.e_type(Le) == elf::ET_EXEC);
        let found = Elf { file, path: path.to_owned(), is_fixed, entry, headers_at: headers_at as usize, headers };
        if entry == 0 || found.segments().next().is_none() {
            return Err("it is a library or an object file, and not a program".to_owned());
        }
        let length = found.file.metadata().map_err(cut_short)?.len() as usize;
        if found.segments().any(|it| it.offset.saturating_add(it.in_file) > length) {
            return Err("the file is cut short".to_owned());
        }
        let is_sound = |it: Segment| it.in_file <= it.size && (it.address | it.size) < 1 << 46;
        if found.segments().all(is_sound) { Ok(found) } else { Err("its program headers are malformed".to_owned()) }
    }

    /// Those that are loaded.
    fn segments(&self) -> impl Iterator<Item = Segment> {
        self.headers.iter().filter(|it| it.p_type.get(Le) == elf::PT_LOAD).map(Segment::of)
    }

    /// The pages that it takes, as the file counts addresses.
    pub fn pages(&self) -> Range<usize> {
        let start = self.segments().map(|it| it.address).min().expect("it has a segment");
        let end = self.segments().map(|it| it.address + it.size).max().expect("it has a segment");
        round_down(start)..end.next_multiple_of(PAGE)
    }

    /// How much of the file must be read to have all its code.
    pub fn code_end(&self) -> usize {
        let code = self.segments().filter(|it| it.protection & libc::PROT_EXEC != 0);
        code.map(|it| it.offset + it.in_file).max().unwrap_or(0)
    }

    /// Where its headers lie among those.
    pub fn headers_address(&self) -> usize {
        let first = self.segments().next().expect("it has a segment");
        first.address - first.offset + self.headers_at
    }

    /// Maps it over reserved [pages](Elf::pages), moved by `bias`. `mmap` takes that call's arguments. Its code comes from
    /// `patched`, a descriptor and an offset, if there is such a copy.
    pub fn map<E>(
        &self,
        bias: usize,
        patched: Option<(c_int, usize)>,
        mut mmap: impl FnMut([usize; 6]) -> Result<(), E>,
    ) -> Result<(), E> {
        for Segment { address, size, offset, in_file, protection } in self.segments() {
            let (from, data_end) = (round_down(bias + address), bias + address + in_file);
            let (fd, shift) =
                patched.filter(|_| protection & libc::PROT_EXEC != 0).unwrap_or((self.file.as_raw_fd(), 0));
            let mut map = |from: usize, to: usize, flags: c_int, fd: c_int, offset: usize| {
                let flags = (flags | libc::MAP_PRIVATE | libc::MAP_FIXED) as usize;
                if to > from {
                    mmap([from, to - from, protection as usize, flags, fd as usize, offset])
                } else {
                    Ok(())
                }
            };
            let zeroes = if in_file == 0 { from } else { data_end.next_multiple_of(PAGE) };
            map(from, zeroes, 0, fd, shift + round_down(offset))?;
            map(zeroes, bias + address + size, libc::MAP_ANONYMOUS, -1, 0)?;
            if size > in_file && in_file > 0 && protection & libc::PROT_WRITE != 0 {
                // SAFETY: this is the rest of a page that has just been mapped for writing.
                unsafe { (data_end as *mut u8).write_bytes(0, zeroes - data_end) };
            }
        }
        Ok(())
    }

    /// The dynamic loader that it asks for.
    pub fn interpreter(&self) -> Result<Option<Elf>, String> {
        let Some(header) = self.headers.iter().find(|it| it.p_type.get(Le) == elf::PT_INTERP) else { return Ok(None) };
        let Segment { offset, in_file, .. } = Segment::of(header);
        let mut name = vec![0; in_file.saturating_sub(1).min(libc::PATH_MAX as usize)];
        self.file.read_exact_at(&mut name, offset as u64).map_err(|_| "the file is cut short")?;
        let path = Path::new(OsStr::from_bytes(&name));
        Elf::open(path).map(Some).map_err(|cause| format!("its loader {}: {cause}", path.display()))
    }
}

#[derive(Clone, Copy)]
struct Segment {
    address: usize,
    size: usize,
    offset: usize,
    in_file: usize,
    protection: i32,
}

impl Segment {
    fn of(header: &ProgramHeader64<Le>) -> Segment {
        let rights = [(elf::PF_R, libc::PROT_READ), (elf::PF_W, libc::PROT_WRITE), (elf::PF_X, libc::PROT_EXEC)];
        let protection = rights.iter().filter(|(flag, _)| header.p_flags.get(Le) & *flag == *flag).map(|it| it.1).sum();
        let [address, size, offset, in_file] =
            [header.p_vaddr, header.p_memsz, header.p_offset, header.p_filesz].map(|it| it.get(Le) as usize);
        Segment { address, size, offset, in_file, protection }
    }
}

/// What lies at the stack pointer `at`: the count of arguments, the three vectors, and their strings. Those ascend, as on
/// Linux, since servers write their titles over them.
pub(in crate::sys) fn first_frame(
    at: usize,
    arguments: &[Vec<u8>],
    environment: &[Vec<u8>],
    facts: &[(c_ulong, usize)],
    strings: &[(c_ulong, Vec<u8>)],
) -> Vec<u8> {
    let count = 3 + arguments.len() + environment.len() + 2 * (facts.len() + strings.len() + 1);
    let mut text = Vec::new();
    let mut add = |string: &Vec<u8>| {
        let address = at + count * size_of::<usize>() + text.len();
        text.extend(string.iter().chain(&[0]));
        address
    };
    let mut words = vec![arguments.len()];
    for list in [arguments, environment] {
        words.extend(list.iter().map(&mut add).chain([0]));
    }
    let pairs = facts.iter().copied().chain(strings.iter().map(|(key, string)| (*key, add(string))));
    words.extend(pairs.chain([(AT_NULL, 0)]).flat_map(|(key, value)| [key as usize, value]));
    assert_eq!(words.len(), count, "the strings begin where the vectors end");
    words.into_iter().flat_map(usize::to_ne_bytes).chain(text).collect()
}
