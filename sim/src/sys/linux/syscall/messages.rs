//! `sendmsg` and `recvmsg`, their forms for several messages, and the ancillary data that UDP libraries use.
//!
//! A datagram's type of service and its hop limit are accepted and then lost, as some real networks lose them. A node has
//! one address, so a source that is asked for is ignored.

use std::mem::offset_of;
use std::net::IpAddr;

use libc::*;

use super::arguments::{Open, Ptr};
use super::transfer::{Vector, check_flags, gather, receive_vectors, report, send, vectors_at};
use super::{clocks, refuse};
use crate::kernel::net::Family;
use crate::kernel::{Errno, FileId, Result};
use crate::sys::linux::base::mode::{kernel, privately};

const HEADER: usize = size_of::<cmsghdr>();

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

/// The size of the datagrams that a message is to be cut into, if its ancillary data gives one.
fn segment_size(mut control: &[u8]) -> Result<Option<usize>> {
    let mut size = None;
    while control.len() >= HEADER {
        // SAFETY: there are that many bytes, and any are valid for it.
        let header = unsafe { control.as_ptr().cast::<cmsghdr>().read_unaligned() };
        let data = control.get(HEADER..header.cmsg_len).ok_or(Errno::INVAL)?;
        match (header.cmsg_level, header.cmsg_type) {
            (SOL_UDP, UDP_SEGMENT) => {
                size = Some(u16::from_ne_bytes(data.try_into().map_err(|_| Errno::INVAL)?).into())
            }
            (IPPROTO_IP, IP_TOS | IP_TTL | IP_PKTINFO) | (IPPROTO_IPV6, IPV6_TCLASS | IPV6_HOPLIMIT | IPV6_PKTINFO) => {
            }
            (SOL_SOCKET, SCM_RIGHTS) => refuse("sending a descriptor over a socket"),
            (level, kind) => refuse(format_args!("sendmsg with ancillary data of level {level} and type {kind}")),
        }
        control = control.get(header.cmsg_len.next_multiple_of(size_of::<usize>())..).unwrap_or_default();
    }
    Ok(size)
}

pub(super) fn sendmsg(Open(file): Open, message: Ptr<Message>, flags: c_int) -> Result<usize> {
    let message = message.read()?;
    let mut buffer = gather(vectors_at(message.vectors, message.count)?)?;
    let (bytes, address) = (buffer.bytes(), message.name.slice(message.name_length as usize).unwrap_or_default());
    let size = segment_size(message.control.slice(message.control_length)?)?;
    match size.unwrap_or_else(|| option(file, (SOL_UDP, UDP_SEGMENT)) as usize) {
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
    [&(HEADER + data.len()).to_ne_bytes()[..], &level.to_ne_bytes(), &kind.to_ne_bytes(), &data].concat()
}

pub(super) fn recvmsg(Open(file): Open, at: Ptr<Message>, flags: c_int) -> Result<usize> {
    check_flags(file, flags)?;
    let message = at.read()?;
    let received = receive_vectors(file, vectors_at(message.vectors, message.count)?, flags)?;
    let control = privately(|| received.to.map(|ip| destination(file, ip)).unwrap_or_default());
    let fits = control.len() <= message.control.slice(message.control_length).map_or(0, <[u8]>::len);
    let control_length = message.control.fill(if fits { control.len() } else { 0 }, &control)?;
    let lost = if received.length > received.count { MSG_TRUNC } else { 0 } | if fits { 0 } else { MSG_CTRUNC };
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
