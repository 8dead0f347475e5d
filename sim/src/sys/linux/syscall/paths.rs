//! The calls that resolve links, and so would give away the real name of a seed's [own folders](folders), and
//! the paths that hold a node's process id.

use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStringExt;
use std::{fs, io, ptr};

use super::{memory, on_files, pass};
use crate::kernel::{Errno, Result};
use crate::sys::linux::base::mode::{kernel, privately};
use crate::sys::linux::base::real::set_errno;
use crate::sys::linux::host::{folders, heap};
use crate::sys::linux::libc::entries::real;

const LONGEST: usize = libc::PATH_MAX as usize;

pub(in crate::sys) unsafe fn bytes<'a>(address: usize) -> &'a [u8] {
    // SAFETY: the caller passes a call's path, which is null or terminated.
    if address == 0 { &[] } else { unsafe { CStr::from_ptr(address as _) }.to_bytes() }
}

/// Linux knows no node's process id, so a path in `/proc/ID` is turned into one in `/proc/self`. A crashed node's old id
/// names nothing, which is how a lock file is seen to be stale.
fn in_own_process(path: &[u8]) -> Option<CString> {
    let rest = path.strip_prefix(b"/proc/")?;
    let (id, rest) = rest.split_at(rest.iter().position(|&byte| byte == b'/').unwrap_or(rest.len()));
    let id = str::from_utf8(id).ok()?.parse().ok()?;
    kernel(|kernel| {
        let is_known = kernel.has_process(id);
        // With a slash at its end, `/proc/self` is no link.
        is_known.then(|| CString::new([&b"/proc/self"[..], if rest.is_empty() { b"/" } else { rest }].concat()).ok())?
    })
}

/// The arguments of any call, with such a path replaced by one that lives as long as the second result.
///
/// # Safety
/// They must suit the call.
#[inline(always)]
pub(super) unsafe fn without_process_id(number: i64, mut arguments: [usize; 6]) -> ([usize; 6], Option<CString>) {
    let at = match number {
        libc::SYS_open | libc::SYS_stat | libc::SYS_lstat | libc::SYS_access | libc::SYS_readlink => 0,
        libc::SYS_openat | libc::SYS_newfstatat | libc::SYS_statx | libc::SYS_faccessat | libc::SYS_readlinkat => 1,
        _ => return (arguments, None),
    };
    // SAFETY: that is the call's path.
    let path = in_own_process(unsafe { bytes(arguments[at]) });
    arguments[at] = path.as_ref().map_or(arguments[at], |path| path.as_ptr() as usize);
    (arguments, path)
}

/// Defines functions that take a path and one more argument, and whose calls are made inside glibc.
macro_rules! with_a_path {
    ($($name:ident)*) => {$(
        pub(in crate::sys) unsafe extern "C" fn $name(path: usize, other: usize) -> usize {
            // SAFETY: these are the arguments of the real function of the same name.
            unsafe {
                let own = in_own_process(bytes(path));
                let real = real::$name.get::<unsafe extern "C" fn(usize, usize) -> usize>();
                real(own.as_ref().map_or(path, |own| own.as_ptr() as usize), other)
            }
        }
    )*};
}

with_a_path!(access opendir fopen fopen64 stat stat64);

pub(super) unsafe fn read_link(arguments @ [folder, path, out, room, ..]: [usize; 6]) -> Result<usize> {
    let mut whole = [0_u8; LONGEST];
    // SAFETY: these are the arguments of `readlinkat`, and `whole` has the room that is claimed for it.
    unsafe {
        if room as i32 <= 0 {
            return pass(libc::SYS_readlinkat, arguments);
        }
        let length = pass(libc::SYS_readlinkat, [folder, path, whole.as_mut_ptr() as usize, LONGEST, 0, 0])?;
        let target = privately(|| folders::hide(&whole[..length]));
        if target == bytes(path) && folders::leads_to_root(&target) {
            return Err(Errno::INVAL);
        }
        let length = target.len().min(room);
        memory::slice_mut(out, length).copy_from_slice(&target[..length]);
        Ok(length)
    }
}

/// `newfstatat` or `statx`, whose flags are the argument at `flags`.
pub(super) unsafe fn status(number: i64, mut arguments: [usize; 6], flags: usize) -> Result<usize> {
    // SAFETY: both calls have their path second, and these are their arguments.
    unsafe {
        if folders::leads_to_root(bytes(arguments[1])) {
            arguments[flags] &= !(libc::AT_SYMLINK_NOFOLLOW as usize);
        }
        on_files(number, arguments)
    }
}

/// The system call, which counts the zero byte.
pub(super) unsafe fn working_folder(out: usize, room: usize) -> Result<usize> {
    let path = privately(|| hidden(std::env::current_dir()))?;
    if path.len() > room {
        return Err(Errno::new(libc::ERANGE));
    }
    // SAFETY: this is the call's buffer.
    unsafe { memory::slice_mut(out, path.len()) }.copy_from_slice(&path);
    Ok(path.len())
}

/// With a zero byte at its end.
fn hidden(found: io::Result<std::path::PathBuf>) -> Result<Vec<u8>> {
    let real = found.map_err(|error| Errno::new(error.raw_os_error().unwrap_or(libc::EINVAL)))?;
    Ok([folders::hide(&real.into_os_string().into_vec()), vec![0]].concat())
}

/// Returns a path as libc does: in the caller's buffer, or without one, in an allocation of at least `room` bytes.
unsafe fn hand_over(path: Result<Vec<u8>>, out: *mut c_char, room: usize) -> *mut c_char {
    let fitting = path.and_then(|path| match room {
        1.. if path.len() > room => Err(Errno::new(libc::ERANGE)),
        0 if !out.is_null() => Err(Errno::INVAL),
        _ => Ok(path),
    });
    let Ok(path) = fitting.inspect_err(|errno| set_errno(errno.number())) else { return ptr::null_mut() };
    let out = if out.is_null() { heap::malloc(room.max(path.len()), 0, 0, 0).cast() } else { out };
    if !out.is_null() {
        // SAFETY: the buffer has room for the path.
        unsafe { out.copy_from_nonoverlapping(path.as_ptr().cast(), path.len()) };
    }
    out
}

pub(in crate::sys) unsafe extern "C" fn realpath(path: *const c_char, out: *mut c_char) -> *mut c_char {
    // SAFETY: these are the arguments of `realpath`, whose buffer has room for any path.
    unsafe {
        if path.is_null() {
            return real::realpath.get::<unsafe extern "C" fn(*const c_char, *mut c_char) -> *mut c_char>()(path, out);
        }
        let resolved = privately(|| hidden(fs::canonicalize(std::ffi::OsString::from_vec(bytes(path as _).to_vec()))));
        hand_over(resolved, out, if out.is_null() { 0 } else { LONGEST })
    }
}

pub(in crate::sys) unsafe extern "C" fn canonicalize_file_name(path: *const c_char) -> *mut c_char {
    // SAFETY: this is `realpath` without a buffer.
    unsafe { realpath(path, ptr::null_mut()) }
}

pub(in crate::sys) unsafe extern "C" fn getcwd(out: *mut c_char, room: usize) -> *mut c_char {
    // SAFETY: these are the arguments of `getcwd`.
    unsafe { hand_over(privately(|| hidden(std::env::current_dir())), out, room) }
}
