//! Finding an executable, or the interpreter of a script. An error says what is wrong with it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use crate::sys::linux::base::elf::Elf;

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
