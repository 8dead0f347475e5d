//! Finding an executable among the run's files, or the interpreter of a script. An error says what is wrong with it.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use crate::kernel::files::flags::X_OK;
use crate::kernel::files::{Backing, InodeId, Kind, Place};
use crate::kernel::{Errno, Kernel};
use crate::sys::linux::base::elf::Elf;
use crate::sys::linux::base::mode::kernel;

/// What `execvp` searches when there is no `PATH`.
const USUAL_PATH: &str = "/bin:/usr/bin";
/// As on Linux.
const MOST_INTERPRETERS: usize = 4;
const LONGEST_FIRST_LINE: usize = 256;

/// Why a program cannot be run: what `execve` gives, and what a report says.
pub(super) struct Unfit(pub Errno, pub String);

impl From<Errno> for Unfit {
    fn from(errno: Errno) -> Unfit {
        Unfit(errno, io::Error::from_raw_os_error(errno.number()).to_string())
    }
}

/// A file that may be executed.
pub(super) struct Executable {
    /// As it was named.
    pub path: PathBuf,
    inode: InodeId,
}

fn executable_at(kernel: &mut Kernel, path: PathBuf) -> Result<Executable, Unfit> {
    let inode = kernel.find(Place::here(path.as_os_str().as_bytes()), 0)?.inode().ok_or(Errno::ACCES)?;
    match kernel.kind_of(inode) {
        Kind::Folder => Err(Unfit(Errno::ACCES, "it is a folder".to_owned())),
        Kind::File if kernel.check_access(inode, X_OK).is_ok() => Ok(Executable { path, inode }),
        _ => Err(Unfit(Errno::ACCES, "it is not marked as executable".to_owned())),
    }
}

pub(super) fn at(path: PathBuf) -> Result<Executable, Unfit> {
    kernel(|kernel| executable_at(kernel, path))
}

/// The paths that a name may stand for. One with no slash is looked for in the folders of `search`.
fn candidates(name: &OsStr, search: Option<&OsStr>, folder: &Path) -> Vec<PathBuf> {
    match name.as_bytes().contains(&b'/') {
        true => vec![folder.join(name)],
        false => {
            std::env::split_paths(search.unwrap_or(USUAL_PATH.as_ref())).map(|it| folder.join(it).join(name)).collect()
        }
    }
}

pub(super) fn find(name: &OsStr, search: Option<&OsStr>, folder: &Path) -> Result<Executable, Unfit> {
    if name.as_bytes().contains(&b'/') {
        return at(folder.join(name));
    }
    let found = candidates(name, search, folder).into_iter().find_map(|path| at(path).ok());
    found.ok_or_else(|| Unfit(Errno::NOENT, "no program of that name is on PATH".to_owned()))
}

/// Whether the machine has a program of this name.
pub(crate) fn is_installed(name: &str) -> bool {
    let paths = candidates(name.as_ref(), std::env::var_os("PATH").as_deref(), Path::new("."));
    paths.iter().any(|path| path.is_file() && access(path, AccessFlags::X_OK).is_ok())
}

/// Opens a program, and gives its own path too. A script gives way to its interpreter, which is put before it among the
/// arguments.
pub(super) fn open(
    mut found: Executable,
    arguments: &mut Vec<Vec<u8>>,
    folder: &Path,
) -> Result<(Elf, Vec<u8>), Unfit> {
    let unfit = |cause: String| Unfit(Errno::NOEXEC, cause);
    for _ in 0..=MOST_INTERPRETERS {
        let (backing, own) =
            kernel(|kernel| (kernel.backing_of(found.inode, false, false), kernel.path_of(found.inode)));
        let real = match backing? {
            Backing::Real(_, path) => PathBuf::from(OsStr::from_bytes(&path)),
            Backing::Memory(_, memory) => format!("/proc/self/fd/{}", memory.0).into(),
            Backing::Zeros => unreachable!("it is a regular file"),
        };
        let mut start = Vec::new();
        let read =
            std::fs::File::open(&real).and_then(|file| file.take(LONGEST_FIRST_LINE as u64).read_to_end(&mut start));
        read.map_err(|error| Unfit(Errno::ACCES, error.to_string()))?;
        let Some(rest) = start.strip_prefix(b"#!") else {
            let own = own.unwrap_or_else(|| found.path.as_os_str().as_bytes().to_vec());
            let mut elf = Elf::open(&real).map_err(unfit)?;
            elf.path = OsStr::from_bytes(&own).into();
            return Ok((elf, own));
        };
        let line = rest.split(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii();
        let (name, option) = line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len()));
        let before = [name, option.trim_ascii(), found.path.as_os_str().as_bytes()];
        arguments.splice(..arguments.len().min(1), before.into_iter().filter(|it| !it.is_empty()).map(<[u8]>::to_vec));
        let name = OsStr::from_bytes(name);
        found = at(folder.join(name))
            .map_err(|Unfit(errno, cause)| Unfit(errno, format!("its interpreter {}: {cause}", name.display())))?;
    }
    Err(Unfit(Errno::LOOP, "its interpreters are scripts, one after another".to_owned()))
}
