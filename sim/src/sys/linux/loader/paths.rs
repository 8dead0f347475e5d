//! What a program's paths lead to.
//!
//! `/proc` and `/sys` describe the real machine and its processes, so a program finds in them only what is made up here.
//! The files that its resolver reads are made up too, from the names of the nodes.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::sync::OnceLock;
use std::{fs, io};

use super::files::link_to;
use super::overlay::Usage;
use super::process::Process;
use super::store;
use crate::kernel::net::ipv4_of;
use crate::kernel::{Errno, Kernel, Result};
use crate::sys::linux::base::mode::{SeedCell, kernel};
use crate::sys::linux::host::folders::{self, ROOT};
use crate::sys::linux::syscall::identity::PROCESSORS;

/// What a program is told that its machine has, in bytes.
pub(super) const MEMORY: u64 = 16 << 30;

/// What each made-up file holds now, by its real path.
static WRITTEN: SeedCell<BTreeMap<String, Vec<u8>>> = SeedCell::new(BTreeMap::new());

/// A folder's own name, as a program must know it.
pub(super) fn folder_at(path: &Path) -> io::Result<Vec<u8>> {
    let found = path.canonicalize()?;
    if found.is_dir() {
        Ok(folders::hide(found.as_os_str().as_bytes()))
    } else {
        Err(io::Error::from_raw_os_error(libc::ENOTDIR))
    }
}

pub(super) fn errno_of(error: io::Error) -> Errno {
    Errno::new(error.raw_os_error().unwrap_or(libc::ENOENT))
}

/// Whether this is the seed's root or one of the folders on the way to it, some of which are really links.
pub(super) fn leads_to_root(path: &[u8]) -> bool {
    path.len() > 1 && ROOT.as_bytes().strip_prefix(path).is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
}

/// The descriptor that a path names.
pub(super) fn descriptor_at(path: &[u8]) -> Option<usize> {
    let path = str::from_utf8(path).ok().filter(|&path| path != ROOT)?;
    let standard = ["/dev/stdin", "/dev/stdout", "/dev/stderr"].iter().position(|name| *name == path);
    standard.or_else(|| path.strip_prefix("/dev/fd/").or(path.strip_prefix("/proc/self/fd/"))?.parse().ok())
}

/// What a link leads to, if that is in `/dev`, as a container's logs do.
pub(super) fn device_behind(link: &Path) -> Option<CString> {
    let target =
        fs::read_link(link).ok().filter(|target| target.starts_with("/dev") || target.starts_with("/proc/self/fd"));
    CString::new(
        target
            .filter(|_| !link.starts_with("/dev") && descriptor_at(link.as_os_str().as_bytes()).is_none())?
            .as_os_str()
            .as_bytes(),
    )
    .ok()
}

/// The devices of `/proc`, of `/sys`, and of files that live in memory.
fn made_by_linux() -> &'static [Option<u64>; 3] {
    static DEVICES: OnceLock<[Option<u64>; 3]> = OnceLock::new();
    DEVICES.get_or_init(|| {
        ["/proc", "/sys", &link_to(store::DESCRIPTOR)].map(|it| fs::metadata(it).ok().map(|it| it.dev()))
    })
}

pub(super) fn is_made_by_linux(device: u64) -> bool {
    made_by_linux().contains(&Some(device))
}

/// Fails for what could lead to another process, or tell of the real machine. `None` is a pipe or a device.
pub(super) fn check_ordinary(path: &Path) -> Option<Result<()>> {
    const HARMLESS: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
    let Ok(found) = fs::metadata(path) else { return Some(Ok(())) };
    match found.file_type() {
        _ if made_by_linux()[..2].contains(&Some(found.dev())) => Some(Err(Errno::NOENT)),
        kind if kind.is_file() || kind.is_dir() || HARMLESS.iter().any(|it| path == Path::new(it)) => Some(Ok(())),
        kind if kind.is_socket() || path == Path::new("/dev/tty") => Some(Err(Errno::new(libc::ENXIO))),
        _ => None,
    }
}

fn hosts(kernel: &Kernel) -> String {
    let mut text = "127.0.0.1 localhost\n::1 localhost\n".to_owned();
    for (node, name) in kernel.nodes() {
        let _ = writeln!(text, "{} {name} {name}.test", ipv4_of(node));
    }
    text
}

impl Process {
    pub fn absolute(&self, path: &[u8]) -> Vec<u8> {
        if path.starts_with(b"/") {
            path.to_vec()
        } else {
            [self.folder.strip_suffix(b"/").unwrap_or(&self.folder), path].join(&b'/')
        }
    }

    /// The real path for an absolute one of the program's.
    pub fn real_path(&mut self, path: Vec<u8>, usage: Usage) -> Result<CString> {
        const ABSENT: [&str; 4] = ["/proc", "/sys", "/etc/host.conf", "/etc/gai.conf"];
        let real = if folders::contains(&path) || leads_to_root(&path) {
            path
        } else if let Some(fd) = descriptor_at(&path) {
            link_to(self.files.ours(fd).map_err(|_| Errno::NOENT)?).into()
        } else if path == b"/proc/self/exe" {
            self.image.path.clone()
        } else if let Some(content) = str::from_utf8(&path).ok().and_then(|path| self.make_up(path)) {
            self.write(&path, content)?.into()
        } else if ABSENT.iter().any(|absent| Path::new(OsStr::from_bytes(&path)).starts_with(absent)) {
            return Err(Errno::NOENT);
        } else if let Some(harness) = &mut self.harness
            && !kernel(|kernel| kernel.network().has_name(&path))
        {
            harness.overlay.translate(path, usage).map_err(errno_of)?
        } else {
            path
        };
        CString::new(real).map_err(|_| Errno::INVAL)
    }

    fn make_up(&self, path: &str) -> Option<Vec<u8>> {
        let Process { image, name, pid, node, .. } = self;
        let text = match path {
            "/etc/hosts" => kernel(|kernel| hosts(kernel)),
            "/etc/nsswitch.conf" => {
                "passwd: files\ngroup: files\nhosts: files\nservices: files\nprotocols: files\n".into()
            }
            "/etc/resolv.conf" => "nameserver 127.0.0.1\n".into(),
            "/etc/hostname" | "/proc/sys/kernel/hostname" => kernel(|it| format!("{}\n", it.run.nodes.name(*node))),
            "/proc/self/cmdline" => {
                return Some(image.arguments.iter().flat_map(|it| it.iter().chain(&[0])).copied().collect());
            }
            "/proc/self/comm" => format!("{name}\n"),
            "/proc/self/maps" => {
                format!("{:x}-{:x} rw-p 00000000 00:00 0 [stack]\n", image.stack.start, image.stack.end)
            }
            "/proc/self/status" => format!("Name:\t{name}\nPid:\t{pid}\nPPid:\t1\nThreads:\t{}\n", self.tasks.len()),
            "/proc/cpuinfo" => (0..PROCESSORS).map(|number| format!("processor\t: {number}\n\n")).collect(),
            "/proc/meminfo" => {
                ["Total", "Free", "Available"].map(|it| format!("Mem{it}: {} kB\n", MEMORY >> 10)).concat()
            }
            "/proc/sys/net/core/somaxconn" => "4096\n".into(),
            "/proc/sys/vm/overcommit_memory" => "1\n".into(),
            "/sys/devices/system/cpu/online" | "/sys/devices/system/cpu/possible" => format!("0-{}\n", PROCESSORS - 1),
            _ => return None,
        };
        Some(text.into_bytes())
    }

    /// Gives the path of a real file that holds this.
    fn write(&self, path: &[u8], content: Vec<u8>) -> Result<String> {
        let folder = format!("{ROOT}/.machine-{}", self.node.0);
        let real = format!("{folder}/{}", String::from_utf8_lossy(path).replace('/', "-"));
        WRITTEN.with(|written| {
            if written.get(&real) != Some(&content) {
                fs::create_dir_all(&folder).and_then(|()| fs::write(&real, &content)).map_err(|_| Errno::IO)?;
                written.insert(real.clone(), content);
            }
            Ok(real)
        })
    }
}
