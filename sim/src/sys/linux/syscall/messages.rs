//! `sendmsg` and `recvmsg`, their forms for several messages, and ancillary data: descriptors, and what UDP libraries use.
//!
//! A datagram's type of service and its hop limit are accepted and then lost, as some real networks lose them. A node has
//! one address, so a source that is asked for is ignored.

use std::mem::offset_of;
use std::net::IpAddr;

use libc::*;

use super::arguments::{Open, Ptr};
use super::transfer::{Vector, blocking, check_flags, gather, into_vectors, receive, report, send, vectors_at};
use super::{clocks, refuse};
use crate::kernel::net::{Direction, Family, Received, Transport};
use crate::kernel::{Call, Errno, FileId, Kernel, Result};
use crate::sys::linux::base::mode::{kernel, privately};

const HEADER: usize = size_of::<cmsghdr>();
/// `SCM_MAX_FD`.
const MOST_FILES: usize = 253;

/// A `msghdr`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Message {
    name: Ptr<u8>,
    name_length: u32,
    vectors: Ptr<Vector>,
    count: usize,
    control: Ptr<u8>,
    control_length: usize,
    flags: c_int,
}

/// A socket option that is an int, or zero if it is not set.
fn option(file: FileId, name: (c_int, c_int)) -> c_int {
    kernel(|kernel| kernel.socket_options(file).ok().and_then(|options| options.int(name)).unwrap_or(0))
}

/// What a message's ancillary data asks for.
#[derive(Default)]
struct Ancillary {
    /// The size of the datagrams that it is to be cut into.
    segment_size: Option<usize>,
    files: Vec<FileId>,
}

fn ancillary(mut control: &[u8]) -> Result<Ancillary> {
    let mut asked = Ancillary::default();
    while control.len() >= HEADER {
        // SAFETY: there are that many bytes, and any are valid for it.
        let header = unsafe { control.as_ptr().cast::<cmsghdr>().read_unaligned() };
        let data = control.get(HEADER..header.cmsg_len).ok_or(Errno::INVAL)?;
        match (header.cmsg_level, header.cmsg_type) {
            (SOL_UDP, UDP_SEGMENT) => {
                asked.segment_size = Some(u16::from_ne_bytes(data.try_into().map_err(|_| Errno::INVAL)?).into())
            }
            (IPPROTO_IP, IP_TOS | IP_TTL | IP_PKTINFO) | (IPPROTO_IPV6, IPV6_TCLASS | IPV6_HOPLIMIT | IPV6_PKTINFO) => {
            }
            (SOL_SOCKET, SCM_RIGHTS) => {
                for number in data.as_chunks().0 {
                    let Open(file) = Open::of(c_int::from_ne_bytes(*number))?;
                    privately(|| asked.files.push(file));
                }
            }
            (level, kind) => refuse(format_args!("sendmsg with ancillary data of level {level} and type {kind}")),
        }
        control = control.get(header.cmsg_len.next_multiple_of(size_of::<usize>())..).unwrap_or_default();
    }
    if asked.files.len() > MOST_FILES { Err(Errno::INVAL) } else { Ok(asked) }
}

fn send_files(file: FileId, bytes: &[u8], files: &[FileId], flags: c_int) -> Result<usize> {
    check_flags(file, flags)?;
    let attempt = |kernel: &mut Kernel| kernel.network().send_with_files(file, bytes, files);
    match blocking(file, Call::Write, Direction::Send, flags & MSG_DONTWAIT != 0, attempt) {
        Ok(count) if count < bytes.len() => Ok(count + send(file, &bytes[count..], Some(flags), &[]).unwrap_or(0)),
        // A plain send raises the signal.
        Err(Errno::PIPE) => send(file, bytes, Some(flags), &[]),
        result => result,
    }
}

pub(super) fn sendmsg(Open(file): Open, message: Ptr<Message>, flags: c_int) -> Result<usize> {
    let message = message.read()?;
    let mut buffer = gather(vectors_at(message.vectors, message.count)?)?;
    let (bytes, address) = (buffer.bytes(), message.name.slice(message.name_length as usize).unwrap_or_default());
    let Ancillary { segment_size, files } = ancillary(message.control.slice(message.control_length)?)?;
    if !files.is_empty() {
        match kernel(|kernel| kernel.socket_kind(file))? {
            (Family::Unix, Transport::Datagram, _) => refuse("sending a descriptor in a datagram"),
            (Family::Unix, ..) if bytes.is_empty() => refuse("sending a descriptor with no bytes"),
            (Family::Unix, ..) => return send_files(file, bytes, &files, flags),
            // Linux ignores them.
            _ => {}
        }
    }
    match segment_size.unwrap_or_else(|| option(file, (SOL_UDP, UDP_SEGMENT)) as usize) {
        size if (1..bytes.len()).contains(&size) => {
            bytes.chunks(size).map(|it| send(file, it, Some(flags), address)).sum()
        }
        _ => send(file, bytes, Some(flags), address),
    }
}

/// The ancillary data that tells where a datagram was sent to, if the socket has asked for it.
fn destination(file: FileId, ip: IpAddr) -> Vec<u8> {
    /// Linux's number for loopback.
    const INTERFACE: [u8; 4] = 1_u32.to_ne_bytes();
    let is_dual = kernel(|kernel| matches!(kernel.socket_kind(file), Ok((Family::V6, ..))));
    let v6 = if let IpAddr::V4(v4) = ip { v4.to_ipv6_mapped().into() } else { ip };
    let (level, kind, data) = match (ip, v6) {
        (_, IpAddr::V6(v6)) if is_dual && option(file, (IPPROTO_IPV6, IPV6_RECVPKTINFO)) != 0 => {
            (IPPROTO_IPV6, IPV6_PKTINFO, [&v6.octets()[..], &INTERFACE].concat())
        }
        (IpAddr::V4(v4), _) if option(file, (IPPROTO_IP, IP_PKTINFO)) != 0 => {
            (IPPROTO_IP, IP_PKTINFO, [INTERFACE, v4.octets(), v4.octets()].concat())
        }
        _ => return Vec::new(),
    };
    encode(level, kind, &data)
}

fn encode(level: c_int, kind: c_int, data: &[u8]) -> Vec<u8> {
    [&(HEADER + data.len()).to_ne_bytes()[..], &level.to_ne_bytes(), &kind.to_ne_bytes(), data].concat()
}

/// Also gives the ancillary data for the descriptors that came, which fits in `room`, and whether any was lost.
fn receive_files(file: FileId, into: &mut [u8], flags: c_int, room: usize) -> Result<(Received, Vec<u8>, bool)> {
    let wanted = (room.saturating_sub(HEADER) / size_of::<c_int>(), flags & MSG_CMSG_CLOEXEC != 0);
    let (mut received, mut control, mut has_lost) = (Received::bytes(0), Vec::new(), false);
    loop {
        let result = blocking(file, Call::Read, Direction::Receive, flags & MSG_DONTWAIT != 0, |kernel| {
            let (more, numbers, lost) =
                kernel.receive_files(file, &mut into[received.count..], flags & MSG_PEEK != 0, wanted)?;
            if !numbers.is_empty() {
                control =
                    encode(SOL_SOCKET, SCM_RIGHTS, &Vec::from_iter(numbers.iter().flat_map(|it| it.to_ne_bytes())));
                control.resize(control.len().next_multiple_of(size_of::<usize>()).min(room), 0);
            }
            has_lost = lost;
            Ok(more)
        });
        let more = if received.count == 0 { result? } else { result.unwrap_or(Received::bytes(0)) };
        received = Received { count: received.count + more.count, length: received.length + more.length, ..more };
        let waits_for_all = flags & (MSG_WAITALL | MSG_PEEK) == MSG_WAITALL && control.is_empty() && !has_lost;
        if !waits_for_all || more.count == 0 || received.count == into.len() {
            return Ok((received, control, has_lost));
        }
    }
}

pub(super) fn recvmsg(Open(file): Open, at: Ptr<Message>, flags: c_int) -> Result<usize> {
    check_flags(file, flags)?;
    let message = at.read()?;
    let room = message.control.slice(message.control_length).map_or(0, <[u8]>::len);
    let (family, transport, _) = kernel(|kernel| kernel.socket_kind(file))?;
    let (received, control, has_lost) = into_vectors(vectors_at(message.vectors, message.count)?, |into| {
        let all = if family == Family::Unix && transport != Transport::Datagram {
            receive_files(file, into, flags, room)?
        } else {
            let received = receive(file, into, flags)?;
            let control = privately(|| received.to.map(|ip| destination(file, ip)).unwrap_or_default());
            (received, control, false)
        };
        Ok((all.0.count, all))
    })?;
    let fits = control.len() <= room;
    let control_length = message.control.fill(if fits { control.len() } else { 0 }, &control)?;
    let lost =
        if received.length > received.count { MSG_TRUNC } else { 0 } | if fits && !has_lost { 0 } else { MSG_CTRUNC };
    at.write(Message { control_length, flags: lost, ..message })?;
    report(&received, flags, message.name, at.field(offset_of!(Message, name_length)))
}

/// Gives how many were sent or received. An error after the first only ends the call.
fn each(messages: Ptr<mmsghdr>, count: u32, mut one: impl FnMut(Ptr<Message>, bool) -> Result<usize>) -> Result<usize> {
    let count = count.min(UIO_MAXIOV as u32) as usize;
    for index in 0..count {
        let message = messages.field(index * size_of::<mmsghdr>());
        match one(message, index == 0) {
            Ok(length) => message.field(offset_of!(mmsghdr, msg_len)).write(length as u32)?,
            Err(error) if index == 0 => return Err(error),
            Err(_) => return Ok(index),
        }
    }
    Ok(count)
}

pub(super) fn sendmmsg(socket: Open, messages: Ptr<mmsghdr>, count: u32, flags: c_int) -> Result<usize> {
    each(messages, count, |message, _| sendmsg(socket, message, flags))
}

/// As on Linux, the timeout is looked at only between messages.
pub(super) fn recvmmsg(
    socket: Open,
    messages: Ptr<mmsghdr>,
    count: u32,
    flags: c_int,
    timeout: Ptr<timespec>,
) -> Result<usize> {
    let until = timeout.timeout()?.map(clocks::after);
    each(messages, count, |message, is_first| {
        if !is_first && until.is_some_and(|until| kernel(|kernel| kernel.now()) >= until) {
            return Err(Errno::AGAIN);
        }
        let hurry = if !is_first && flags & MSG_WAITFORONE != 0 { MSG_DONTWAIT } else { 0 };
        recvmsg(socket, message, flags & !MSG_WAITFORONE | hurry)
    })
}
