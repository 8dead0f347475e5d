//! Finding an executable, and making sure that it can be loaded. An error says what is wrong with it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use object::LittleEndian as Le;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::FileHeader;

/// What `execvp` searches when there is no `PATH`.
const USUAL_PATH: &str = "/bin:/usr/bin";
/// As on Linux.
const MOST_INTERPRETERS: usize = 4;
const LONGEST_FIRST_LINE: usize = 256;

fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}

/// A name with a slash is a path from `folder`. Any other is looked for in the folders of `search`.
pub(super) fn find(name: &OsStr, search: Option<&OsStr>, folder: &Path) -> Result<PathBuf, String> {
    if name.as_bytes().contains(&b'/') {
        let path = folder.join(name);
        return match path.metadata() {
            Err(error) => Err(error.to_string()),
            Ok(found) if found.is_dir() => Err("it is a folder".to_owned()),
            Ok(_) if !is_executable(&path) => Err("it is not marked as executable".to_owned()),
            Ok(_) => Ok(path),
        };
    }
    let mut places = std::env::split_paths(search.unwrap_or(USUAL_PATH.as_ref())).map(|it| folder.join(it).join(name));
    places.find(|path| is_executable(path)).ok_or_else(|| "no program of that name is on PATH".to_owned())
}

/// Whether a node could be given a program of this name.
pub(crate) fn is_installed(name: &str) -> bool {
    find(name.as_ref(), std::env::var_os("PATH").as_deref(), Path::new(".")).is_ok()
}

/// An ELF file whose segments all lie within it.
pub(super) struct Elf {
    pub file: File,
    pub path: PathBuf,
    pub is_fixed: bool,
    pub entry: usize,
    /// Where the file has its headers.
    pub headers_at: usize,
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
    pub fn segments(&self) -> impl Iterator<Item = Segment> {
        self.headers.iter().filter(|it| it.p_type.get(Le) == elf::PT_LOAD).map(Segment::of)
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
pub(super) struct Segment {
    pub address: usize,
    pub size: usize,
    pub offset: usize,
    pub in_file: usize,
    pub protection: i32,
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

/// Opens a program. A script gives way to its interpreter, which is put before it among the arguments.
pub(super) fn open(mut path: PathBuf, arguments: &mut Vec<Vec<u8>>, folder: &Path) -> Result<Elf, String> {
    for _ in 0..=MOST_INTERPRETERS {
        let mut start = Vec::new();
        let read = File::open(&path).and_then(|file| file.take(LONGEST_FIRST_LINE as u64).read_to_end(&mut start));
        read.map_err(|error| error.to_string())?;
        let Some(rest) = start.strip_prefix(b"#!") else { return Elf::open(&path) };
        let line = rest.split(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii();
        let (name, option) = line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len()));
        let before = [name, option.trim_ascii(), path.as_os_str().as_bytes()];
        arguments.splice(..arguments.len().min(1), before.into_iter().filter(|it| !it.is_empty()).map(<[u8]>::to_vec));
        let name = OsStr::from_bytes(name);
        let found = find(Path::new(".").join(name).as_os_str(), None, folder);
        path = found.map_err(|cause| format!("its interpreter {}: {cause}", name.display()))?;
    }
    Err("its interpreters are scripts, one after another".to_owned())
}
