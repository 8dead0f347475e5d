//! A test's own view of the machine's files, so that what it writes at a fixed path reaches no other run.
//!
//! The view is the machine's tree under an upper one, which lies in the seed's own folders. Before anything is changed, it
//! is copied to the upper tree and hidden in the machine's.
//!
//! | A path that is | Leads to |
//! |---|---|
//! | Hidden, or below one that is | The upper tree, whether or not that has it |
//! | In the upper tree, and no stub | The upper tree |
//! | Anything else | The machine's |
//!
//! A stub is an empty entry that stands for one of the machine's, so that the listing of an upper folder has both.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use libc::*;

use super::files::link_to;
use crate::kernel::fd::Fd;
use crate::sys::linux::host::folders::{self, ROOT};

/// As on Linux.
const MOST_LINKS: usize = 40;

/// What a call does to the entry that its path names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    Looks,
    /// It may go on to list a folder.
    Opens,
    Changes,
    Removes,
    /// With all that is below it.
    Moves,
}

/// How a call uses a path.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    effect: Effect,
    follows_link: bool,
}

impl Usage {
    #[expect(non_upper_case_globals)]
    pub fn of(number: c_long, arguments: [usize; 6]) -> Usage {
        let has = |at: usize, flags: c_int| arguments[at] as c_int & flags != 0;
        let (effect, follows_link) = match number {
            SYS_openat => (
                if has(2, O_ACCMODE | O_CREAT | O_TRUNC) { Effect::Changes } else { Effect::Opens },
                !has(2, O_NOFOLLOW | O_EXCL),
            ),
            SYS_statx => (Effect::Looks, !has(2, AT_SYMLINK_NOFOLLOW)),
            SYS_newfstatat | SYS_faccessat2 => (Effect::Looks, !has(3, AT_SYMLINK_NOFOLLOW)),
            SYS_readlinkat | SYS_lgetxattr | SYS_llistxattr => (Effect::Looks, false),
            SYS_access | SYS_faccessat | SYS_getxattr | SYS_listxattr | SYS_statfs | SYS_execve => {
                (Effect::Looks, true)
            }
            SYS_mkdirat | SYS_symlinkat | SYS_linkat | SYS_lchown | SYS_lsetxattr => (Effect::Changes, false),
            SYS_utimensat => (Effect::Changes, !has(3, AT_SYMLINK_NOFOLLOW)),
            SYS_fchownat => (Effect::Changes, !has(4, AT_SYMLINK_NOFOLLOW)),
            SYS_unlinkat => (Effect::Removes, false),
            SYS_renameat2 => (Effect::Moves, false),
            _ => (Effect::Changes, true),
        };
        Usage { effect, follows_link }
    }
}

/// All its paths are the view's, and are absolute with no link in them.
#[derive(Default)]
pub(super) struct Overlay {
    hidden: BTreeSet<PathBuf>,
    /// Invariant: each is in the upper tree, and is not hidden.
    stubs: BTreeSet<PathBuf>,
    has_upper_tree: bool,
}

fn upper(path: &Path) -> PathBuf {
    Path::new(ROOT).join("machine").join(path.strip_prefix("/").expect("the path is absolute"))
}

/// Whether Linux makes it up, or it lies in the seed's own folders.
fn is_exempt(path: &Path) -> bool {
    let is_device = path.parent().is_some_and(|folder| folder.starts_with("/dev")) && !path.starts_with("/dev/shm");
    is_device || path.starts_with("/proc") || path.starts_with("/sys")
}

/// Last first.
fn names_in(path: &Path) -> impl Iterator<Item = OsString> {
    let is_name = |part: &Component<'_>| matches!(part, Component::Normal(_) | Component::ParentDir);
    path.components().rev().filter(is_name).map(|part| part.as_os_str().to_owned())
}

/// What an open descriptor is called in the view. `None` if it is on one of the seed's own folders.
pub(super) fn path_of(ours: Fd) -> Option<Vec<u8>> {
    let path =
        PathBuf::from(OsString::from_vec(folders::hide(fs::read_link(link_to(ours)).ok()?.as_os_str().as_bytes())));
    let path = path.strip_prefix(upper(Path::new("/"))).map_or_else(|_| path.clone(), |rest| Path::new("/").join(rest));
    Some(path).filter(|path| path.is_absolute() && !is_exempt(path)).map(|path| path.into_os_string().into_vec())
}

impl Overlay {
    /// The real path for a call to use in place of an absolute one of the view's.
    pub fn translate(&mut self, given: Vec<u8>, Usage { effect, follows_link }: Usage) -> io::Result<Vec<u8>> {
        if !self.has_upper_tree && effect < Effect::Changes {
            return Ok(given);
        }
        let names_a_folder = given.ends_with(b"/") || given.ends_with(b"/.");
        let path = self.resolve(Path::new(OsStr::from_bytes(&given)), follows_link || names_a_folder)?;
        match effect {
            _ if is_exempt(&path) => {}
            Effect::Opens if self.backing(&path) != path => self.add_stubs(&path)?,
            Effect::Looks | Effect::Opens => {}
            _ => self.copy_up(&path, effect)?,
        }
        let real = self.backing(&path);
        Ok(if names_a_folder { real.join("") } else { real }.into_os_string().into_vec())
    }

    /// A folder's own name in the view.
    pub fn folder_at(&self, path: &Path) -> io::Result<Vec<u8>> {
        let path = self.resolve(path, true)?;
        let real = super::paths::folder_at(&self.backing(&path))?;
        Ok(if is_exempt(&path) { real } else { path.into_os_string().into_vec() })
    }

    fn is_hidden(&self, path: &Path) -> bool {
        path.ancestors().any(|it| self.hidden.contains(it))
    }

    fn backing(&self, path: &Path) -> PathBuf {
        let is_upper =
            || self.is_hidden(path) || (!self.stubs.contains(path) && upper(path).symlink_metadata().is_ok());
        if self.has_upper_tree && !is_exempt(path) && is_upper() { upper(path) } else { path.to_owned() }
    }

    /// Follows links here, since Linux would follow them out of the view.
    fn resolve(&self, path: &Path, follows_link: bool) -> io::Result<PathBuf> {
        let (mut done, mut left, mut links) = (PathBuf::from("/"), Vec::from_iter(names_in(path)), 0);
        while let Some(name) = left.pop() {
            if name == ".." && !is_exempt(&done) {
                fs::metadata(self.backing(&done).join(""))?;
                done.pop();
                continue;
            }
            done.push(name);
            if !is_exempt(&done)
                && (follows_link || !left.is_empty())
                && let Ok(target) = fs::read_link(self.backing(&done))
            {
                links += 1;
                if links > MOST_LINKS {
                    return Err(io::Error::from_raw_os_error(ELOOP));
                }
                done = if target.is_absolute() { "/".into() } else { done.with_file_name("") };
                left.extend(names_in(&target));
            }
        }
        Ok(done.components().collect())
    }

    /// Gives the upper tree a folder that the view has, and those above it.
    fn raise(&mut self, folder: &Path) -> io::Result<()> {
        fs::metadata(self.backing(folder).join(""))?;
        self.has_upper_tree = true;
        folder.ancestors().for_each(|above| _ = self.stubs.remove(above));
        fs::create_dir_all(upper(folder))
    }

    fn add_stubs(&mut self, folder: &Path) -> io::Result<()> {
        if self.is_hidden(folder) {
            return Ok(());
        }
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let (path, kind) = (entry.path(), entry.file_type()?);
            if !self.hidden.contains(&path) && upper(&path).symlink_metadata().is_err() {
                match kind {
                    _ if kind.is_dir() => fs::create_dir(upper(&path)),
                    _ if kind.is_symlink() => symlink(fs::read_link(&path)?, upper(&path)),
                    _ => fs::write(upper(&path), ""),
                }?;
                self.stubs.insert(path);
            }
        }
        Ok(())
    }

    fn copy_up(&mut self, path: &Path, effect: Effect) -> io::Result<()> {
        self.raise(path.parent().unwrap_or(path))?;
        if self.is_hidden(path) {
            return Ok(());
        }
        match path.symlink_metadata().map(|it| it.file_type()) {
            Ok(kind) if kind.is_dir() => {
                self.raise(path)?;
                if effect == Effect::Moves {
                    fs::read_dir(path)?.try_for_each(|entry| self.copy_up(&entry?.path(), effect))?;
                } else if effect == Effect::Changes || {
                    self.add_stubs(path)?;
                    upper(path).read_dir()?.next().is_some()
                } {
                    return Ok(());
                }
            }
            Ok(kind) if kind.is_file() && effect == Effect::Removes => fs::write(upper(path), "")?,
            Ok(kind) if kind.is_file() => _ = fs::copy(path, upper(path))?,
            Ok(kind) if kind.is_symlink() && !self.stubs.contains(path) => symlink(fs::read_link(path)?, upper(path))?,
            // Another process's socket or pipe just goes out of sight.
            _ => {}
        }
        self.stubs.remove(path);
        self.hidden.insert(path.to_owned());
        Ok(())
    }
}
