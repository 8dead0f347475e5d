//! Opening, naming and connecting sockets.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::transfer::blocking;
use super::{memory, pass, refuse};
use crate::kernel::fd::Fd;
use crate::kernel::net::{Address, Direction, Family, Transport};
use crate::kernel::{Call, Errno, Result};
use crate::model::source::PointKind;
use crate::sys::linux::host::folders;
use crate::sys::linux::loader;
use crate::sys::{checkpoint, kernel};

/// The name of a constant, if it is among these, or else its number.
fn spell(number: i32, names: &[(i32, &str)]) -> String {
    names.iter().find(|(known, _)| *known == number).map_or_else(|| number.to_string(), |(_, name)| (*name).to_owned())
}

fn refuse_kind(call: &str, family: i32, kind: i32, protocol: i32) -> ! {
    use libc::*;
    let families = [(AF_UNIX, "AF_UNIX"), (AF_INET, "AF_INET"), (AF_INET6, "AF_INET6")];
    let lacking = [(AF_NETLINK, "AF_NETLINK"), (AF_PACKET, "AF_PACKET"), (AF_VSOCK, "AF_VSOCK")];
    let kinds = [
        (SOCK_STREAM, "SOCK_STREAM"),
        (SOCK_DGRAM, "SOCK_DGRAM"),
        (SOCK_RAW, "SOCK_RAW"),
        (SOCK_SEQPACKET, "SOCK_SEQPACKET"),
    ];
    let is_before_fork = (call, family, kind) == ("socketpair", AF_UNIX, SOCK_SEQPACKET);
    let hint = if is_before_fork { ", with which Rust begins to start a process," } else { "" };
    let (family, kind) = (spell(family, &[families, lacking].concat()), spell(kind, &kinds));
    refuse(&format!("{call}({family}, {kind}, {protocol}){hint}"))
}

fn kind(call: &str, family: i32, flags: i32, protocol: i32) -> (Family, Transport, bool) {
    let transport = match (flags & 0xf, protocol) {
        (libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => Some(Transport::Stream),
        (libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => Some(Transport::Datagram),
        _ => None,
    };
    let known = [(libc::AF_INET, Family::V4), (libc::AF_INET6, Family::V6), (libc::AF_UNIX, Family::Unix)];
    match (known.iter().find(|(number, _)| *number == family), transport) {
        (Some(&(_, family)), Some(transport)) => (family, transport, flags & libc::SOCK_NONBLOCK != 0),
        _ => refuse_kind(call, family, flags & 0xf, protocol),
    }
}

pub(super) fn socket(family: i32, flags: i32, protocol: i32) -> usize {
    let (family, transport, nonblocking) = kind("socket", family, flags, protocol);
    kernel(|kernel| kernel.network().open_socket(family, transport, nonblocking)) as usize
}

pub(super) unsafe fn pair(family: i32, flags: i32, out: usize) -> Result<usize> {
    let (Family::Unix, transport, nonblocking) = kind("socketpair", family, flags, 0) else {
        return Err(Errno::OPNOTSUPP);
    };
    // SAFETY: `out` is the call's pair of descriptors.
    unsafe { memory::write(out, kernel(|kernel| kernel.network().open_socket_pair(transport, nonblocking))) }
}

/// A socket call on a descriptor that is not ours. It fails as it would for real, unless that is a real socket.
pub(super) fn on_real_descriptor(fd: Fd) -> Result<usize> {
    let (mut kind, mut length) = (0_i32, 4_u32);
    let (level, name) = (libc::SOL_SOCKET as usize, libc::SO_TYPE as usize);
    // SAFETY: the option is an int, and both pointers are to locals.
    unsafe {
        pass(libc::SYS_getsockopt, [fd as usize, level, name, &raw mut kind as usize, &raw mut length as usize, 0])
    }?;
    refuse("using a real socket outside real_io")
}

/// Refuses a plain read or write that would reach a real socket.
pub(super) fn ensure_not_real(fd: Fd) {
    let _not_a_socket = on_real_descriptor(fd);
}

/// The file that stands for a unix socket. Only names in the seed's own folders have one: parallel seeds would collide
/// on any other.
fn file_for(address: &Address) -> Option<CString> {
    match address {
        Address::Unix(name) if folders::contains(name) => CString::new(name.clone()).ok(),
        _ => None,
    }
}

/// Whether this is a unix socket's path, in a folder that does not exist. A program may have folders that only it sees.
fn lacks_folder(address: &Address) -> bool {
    let Address::Unix(name) = address else { return false };
    let folder = Path::new(OsStr::from_bytes(name)).parent().filter(|it| !it.as_os_str().is_empty());
    !name.starts_with(&[0]) && folder.is_some_and(|folder| !folder.is_dir()) && !loader::has_private_files()
}

pub(super) unsafe fn bind(fd: Fd, address: usize, length: u32) -> Result<usize> {
    // SAFETY: this is the call's address.
    let bytes = unsafe { memory::slice(address, length as usize) };
    kernel(|kernel| {
        let (file, address) = (kernel.file_of(fd)?, memory::decode_address(bytes)?);
        if let Some(path) = file_for(&address) {
            let arguments = [path.as_ptr() as usize, libc::S_IFSOCK as usize | 0o755, 0, 0, 0, 0];
            // SAFETY: the path is terminated.
            let made = unsafe { pass(libc::SYS_mknod, arguments) };
            made.map_err(|error| if error == Errno::EXIST { Errno::ADDRINUSE } else { error })?;
            kernel.network().unlink_name(path.as_bytes());
        } else if lacks_folder(&address) {
            return Err(Errno::NOENT);
        }
        kernel.network().bind(file, address).map(|()| 0)
    })
}

pub(super) unsafe fn connect(fd: Fd, address: usize, length: u32) -> Result<usize> {
    // SAFETY: this is the call's address.
    let bytes = unsafe { memory::slice(address, length as usize) };
    if bytes.starts_with(&(libc::AF_UNSPEC as u16).to_ne_bytes()) {
        return kernel(|kernel| kernel.file_of(fd).and_then(|file| kernel.network().disconnect(file))).map(|()| 0);
    }
    checkpoint("connect", PointKind::Call);
    let (started, nonblocking) = kernel(|kernel| {
        let (file, address) = (kernel.file_of(fd)?, memory::decode_address(bytes)?);
        let path = file_for(&address);
        let started = match kernel.network().connect(file, address) {
            // SAFETY: the path is terminated.
            Err(Errno::NOENT) if path.is_some_and(|path| unsafe { libc::access(path.as_ptr(), libc::F_OK) } == 0) => {
                Err(Errno::CONNREFUSED)
            }
            started => started,
        };
        Ok((started, kernel.file_table.is_nonblocking(file)))
    })?;
    match started {
        Err(Errno::INPROGRESS | Errno::ALREADY) if !nonblocking => {
            let ended =
                blocking(fd, Call::Connect, Direction::Send, false, |kernel, file| kernel.network().connected(file));
            ended.map_err(|error| if error == Errno::AGAIN { Errno::INPROGRESS } else { error })
        }
        started => started,
    }
    .map(|()| 0)
}

pub(super) unsafe fn accept(fd: Fd, address: usize, length: usize, flags: i32) -> Result<usize> {
    blocking(fd, Call::Accept, Direction::Receive, false, |kernel, file| {
        let (accepted, peer) = kernel.network().accept(file, flags & libc::SOCK_NONBLOCK != 0)?;
        if address != 0 {
            // SAFETY: these are the call's address and its length.
            unsafe { memory::write_sized(address, length, &memory::encode_address(&peer)) }?;
        }
        Ok(accepted as usize)
    })
}

pub(super) fn shutdown(fd: Fd, how: i32) -> Result<usize> {
    if !(libc::SHUT_RD..=libc::SHUT_RDWR).contains(&how) {
        return Err(Errno::INVAL);
    }
    let file = kernel(|kernel| kernel.file_of(fd))?;
    kernel(|kernel| kernel.network().shutdown(file, how != libc::SHUT_WR, how != libc::SHUT_RD)).map(|()| 0)
}

pub(super) fn listen(fd: Fd, backlog: u32) -> Result<usize> {
    let file = kernel(|kernel| kernel.file_of(fd))?;
    kernel(|kernel| kernel.network().listen(file, backlog)).map(|()| 0)
}

pub(super) unsafe fn name(fd: Fd, of_peer: bool, out: usize, length: usize) -> Result<usize> {
    kernel(|kernel| {
        let file = kernel.file_of(fd)?;
        let address = if of_peer { kernel.network().peer_address(file) } else { kernel.network().local_address(file) }?;
        // SAFETY: these are the call's address and its length.
        unsafe { memory::write_sized(out, length, &memory::encode_address(&address)) }
    })
}
