//! Opening, naming and connecting sockets.

use libc::*;

use super::addresses::{decode_address, encode_address};
use super::arguments::{Open, Ptr};
use super::descriptors::open_with;
use super::transfer::blocking;
use super::{Caller, decline, note_lack};
use crate::kernel::fd::Fd;
use crate::kernel::net::{Direction, Family, Transport};
use crate::kernel::{Call, Errno, FileId, Kernel, Result};
use crate::model::source::PointKind;
use crate::sys::linux::base::mode::privately;
use crate::sys::{kernel, reach_point};

const KIND: c_int = 0xf;

/// The name of a constant, if it is among these, or else its number.
fn spell(number: c_int, names: &[(c_int, &str)]) -> String {
    names.iter().find(|(known, _)| *known == number).map_or_else(|| number.to_string(), |(_, name)| (*name).to_owned())
}

fn describe(call: &str, family: c_int, kind: c_int, protocol: c_int) -> String {
    let families = [(AF_UNIX, "AF_UNIX"), (AF_INET, "AF_INET"), (AF_INET6, "AF_INET6")];
    let lacking = [(AF_NETLINK, "AF_NETLINK"), (AF_PACKET, "AF_PACKET"), (AF_VSOCK, "AF_VSOCK")];
    let kinds = [
        (SOCK_STREAM, "SOCK_STREAM"),
        (SOCK_DGRAM, "SOCK_DGRAM"),
        (SOCK_RAW, "SOCK_RAW"),
        (SOCK_SEQPACKET, "SOCK_SEQPACKET"),
    ];
    format!("{call}({}, {}, {protocol})", spell(family, &[families, lacking].concat()), spell(kind, &kinds))
}

fn kind_of(
    caller: &dyn Caller,
    call: &str,
    family: c_int,
    kind: c_int,
    protocol: c_int,
) -> Result<(Family, Transport)> {
    let transport = match (kind, protocol) {
        (SOCK_STREAM, 0 | IPPROTO_TCP) => Some(Transport::Stream),
        (SOCK_DGRAM, 0 | IPPROTO_UDP) => Some(Transport::Datagram),
        _ => None,
    };
    let known = [(AF_INET, Family::V4), (AF_INET6, Family::V6), (AF_UNIX, Family::Unix)];
    let found = known.iter().find(|(number, _)| *number == family).map(|&(_, family)| family);
    found.zip(transport).ok_or_else(|| {
        let what = privately(|| describe(call, family, kind, protocol));
        let errno = if found.is_some() { Errno::new(EPROTONOSUPPORT) } else { Errno::AFNOSUPPORT };
        // A program has its own resolver, which tries netlink and does without.
        if family == AF_NETLINK && caller.is_a_program() {
            (note_lack(what), errno).1
        } else {
            decline(caller, what, errno)
        }
    })
}

/// The current process's id, user and group.
fn credentials(kernel: &mut Kernel) -> [u32; 3] {
    let (user, group) = kernel.process().identity.effective();
    [kernel.process_id() as u32, user, group]
}

/// The peer of a unix socket learns who it was that made it listen or connect.
fn sign(kernel: &mut Kernel, file: FileId) -> Result<()> {
    if kernel.socket_kind(file)?.0 == Family::Unix {
        kernel.socket_options(file)?.credentials = Some(credentials(kernel));
    }
    Ok(())
}

pub(super) fn socket(caller: &mut dyn Caller, family: c_int, flags: c_int, protocol: c_int) -> Result<Fd> {
    let (family, transport) = kind_of(caller, "socket", family, flags & KIND, protocol)?;
    open_with(flags, KIND, |kernel, nonblocking| Ok(kernel.network().open_socket(family, transport, nonblocking)))
}

pub(super) fn socketpair(
    caller: &mut dyn Caller,
    family: c_int,
    flags: c_int,
    protocol: c_int,
    out: Ptr<[Fd; 2]>,
) -> Result<()> {
    let keeps_records = (family, flags & KIND) == (AF_UNIX, SOCK_SEQPACKET);
    let kind = if keeps_records { SOCK_STREAM } else { flags & KIND };
    let (Family::Unix, transport) = kind_of(caller, "socketpair", family, kind, protocol)? else {
        return Err(Errno::OPNOTSUPP);
    };
    out.write(kernel(|kernel| {
        let credentials = credentials(kernel);
        let pair = kernel.network().open_socket_pair(transport, flags & SOCK_NONBLOCK != 0, credentials);
        if keeps_records {
            kernel.network().keep_records(pair);
        }
        kernel.install_pair(pair, flags & SOCK_CLOEXEC != 0)
    })?)
}

pub(super) fn bind(Open(file): Open, address: Ptr<u8>, length: u32) -> Result<()> {
    let bytes = address.slice(length as usize)?;
    kernel(|kernel| kernel.socket_kind(file).and_then(|_| kernel.bind(file, decode_address(bytes)?)))
}

pub(super) fn connect(Open(file): Open, address: Ptr<u8>, length: u32) -> Result<()> {
    let bytes = address.slice(length as usize)?;
    if bytes.starts_with(&(AF_UNSPEC as u16).to_ne_bytes()) {
        return kernel(|kernel| kernel.network().disconnect(file));
    }
    reach_point("connect", PointKind::Call);
    let (started, nonblocking) = kernel(|kernel| {
        kernel.file_table.nature(file).and_then(|_| sign(kernel, file))?;
        let address = kernel.peer_named(decode_address(bytes)?)?;
        Ok((kernel.network().connect(file, address), kernel.file_table.is_nonblocking(file)))
    })?;
    match started {
        Err(Errno::INPROGRESS | Errno::ALREADY) if !nonblocking => {
            let ended =
                blocking(file, Call::Connect, Direction::Send, false, |kernel| kernel.network().connected(file));
            ended.map_err(|error| if error == Errno::AGAIN { Errno::INPROGRESS } else { error })
        }
        started => started,
    }
}

pub(super) fn accept(Open(file): Open, address: Ptr<u8>, length: Ptr<u32>, flags: c_int) -> Result<Fd> {
    blocking(file, Call::Accept, Direction::Receive, false, |kernel| {
        kernel.check_free_descriptors(1)?;
        let (accepted, peer) = kernel.network().accept(file, flags & SOCK_NONBLOCK != 0)?;
        if !address.is_null() {
            address.fill_sized(length, &encode_address(&peer)).inspect_err(|_| kernel.discard(accepted))?;
        }
        kernel.install(accepted, flags & SOCK_CLOEXEC != 0)
    })
}

pub(super) fn shutdown(Open(file): Open, how: c_int) -> Result<()> {
    if !(SHUT_RD..=SHUT_RDWR).contains(&how) {
        return Err(Errno::INVAL);
    }
    kernel(|kernel| kernel.network().shutdown(file, how != SHUT_WR, how != SHUT_RD))
}

pub(super) fn listen(Open(file): Open, backlog: u32) -> Result<()> {
    kernel(|kernel| sign(kernel, file).and_then(|()| kernel.network().listen(file, backlog)))
}

pub(super) fn name(Open(file): Open, out: Ptr<u8>, length: Ptr<u32>, of_peer: bool) -> Result<()> {
    kernel(|kernel| {
        let address = if of_peer { kernel.network().peer_address(file) } else { kernel.network().local_address(file) }?;
        out.fill_sized(length, &encode_address(&address))
    })
}
