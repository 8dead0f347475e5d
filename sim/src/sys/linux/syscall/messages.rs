//! `sendmsg` and `recvmsg`, their forms for several messages, and the ancillary data that UDP libraries use.
//!
//! A datagram's type of service and its hop limit are accepted and then lost, as some real networks lose them. A node has
//! one address, so a source that is asked for is ignored.

use std::net::IpAddr;

use libc::*;

use super::transfer::{check_flags, gather, report, scatter, send};
use super::{memory, refuse};
use crate::kernel::fd::Fd;
use crate::kernel::net::Family;
use crate::kernel::{Errno, Result};
use crate::sys::linux::base::mode::{kernel, privately};

const HEADER: usize = size_of::<cmsghdr>();

/// A socket option that is an int, or zero if it is not set.
fn option(fd: Fd, name: (c_int, c_int)) -> c_int {
    kernel(|kernel| kernel.socket_options(fd).ok().and_then(|options| options.int(name)).unwrap_or(0))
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
            (level, kind) => refuse(&format!("sendmsg with ancillary data of level {level} and type {kind}")),
        }
        control = control.get(header.cmsg_len.next_multiple_of(size_of::<usize>())..).unwrap_or_default();
    }
    Ok(size)
}

pub(super) unsafe fn send_one(fd: Fd, header: usize, flags: c_int) -> Result<usize> {
    // SAFETY: this is the call's header, with the vectors, the address and the data that it points to.
    let (bytes, address, control) = unsafe {
        let header = memory::read::<msghdr>(header)?;
        (
            gather(header.msg_iov as usize, header.msg_iovlen),
            memory::slice(header.msg_name as usize, header.msg_namelen as usize),
            memory::slice(header.msg_control as usize, header.msg_controllen),
        )
    };
    match segment_size(control)?.unwrap_or_else(|| option(fd, (SOL_UDP, UDP_SEGMENT)) as usize) {
        size if (1..bytes.len()).contains(&size) => {
            bytes.chunks(size).map(|it| send(fd, it, Some(flags), address)).sum()
        }
        _ => send(fd, &bytes, Some(flags), address),
    }
}

/// The ancillary data that tells where a datagram was sent to, if the socket has asked for it.
fn destination(fd: Fd, ip: IpAddr) -> Vec<u8> {
    /// Linux's number for loopback.
    const INTERFACE: [u8; 4] = 1_u32.to_ne_bytes();
    let is_dual = kernel(|kernel| matches!(kernel.socket_kind(fd), Ok((Family::V6, ..))));
    let v6 = if let IpAddr::V4(v4) = ip { v4.to_ipv6_mapped().into() } else { ip };
    let (level, kind, data) = match (ip, v6) {
        (_, IpAddr::V6(v6)) if is_dual && option(fd, (IPPROTO_IPV6, IPV6_RECVPKTINFO)) != 0 => {
            (IPPROTO_IPV6, IPV6_PKTINFO, [&v6.octets()[..], &INTERFACE].concat())
        }
        (IpAddr::V4(v4), _) if option(fd, (IPPROTO_IP, IP_PKTINFO)) != 0 => {
            (IPPROTO_IP, IP_PKTINFO, [INTERFACE, v4.octets(), v4.octets()].concat())
        }
        _ => return Vec::new(),
    };
    [&(HEADER + data.len()).to_ne_bytes()[..], &level.to_ne_bytes(), &kind.to_ne_bytes(), &data].concat()
}

pub(super) unsafe fn receive_one(fd: Fd, header: usize, flags: c_int) -> Result<usize> {
    check_flags(fd, Some(flags))?;
    // SAFETY: this is the call's header, with the vectors, the address and the room for data that it points to.
    unsafe {
        let header = (header as *mut msghdr).as_mut().ok_or(Errno::FAULT)?;
        let received = scatter(fd, memory::slice(header.msg_iov as usize, header.msg_iovlen), flags)?;
        header.msg_flags = if received.length > received.count { MSG_TRUNC } else { 0 };
        let control = privately(|| received.to.map(|ip| destination(fd, ip)).unwrap_or_default());
        let room = memory::slice_mut(header.msg_control as usize, header.msg_controllen).get_mut(..control.len());
        header.msg_flags |= if room.is_none() { MSG_CTRUNC } else { 0 };
        header.msg_controllen = room.map_or(0, |room| (room.copy_from_slice(&control), control.len()).1);
        report(&received, flags, header.msg_name as usize, &raw mut header.msg_namelen as usize)
    }
}

/// Gives how many were sent or received. An error after the first only ends the call.
unsafe fn each(messages: usize, count: u32, mut one: impl FnMut(usize, bool) -> Result<usize>) -> Result<usize> {
    for index in 0..count.min(UIO_MAXIOV as u32) as usize {
        let message = messages + index * size_of::<mmsghdr>();
        match one(message, index == 0) {
            // SAFETY: the caller passes the call's messages.
            Ok(length) => unsafe { memory::write(message + std::mem::offset_of!(mmsghdr, msg_len), length as u32) }?,
            Err(error) if index == 0 => return Err(error),
            Err(_) => return Ok(index),
        };
    }
    Ok(count.min(UIO_MAXIOV as u32) as usize)
}

pub(super) unsafe fn send_many(fd: Fd, messages: usize, count: u32, flags: c_int) -> Result<usize> {
    // SAFETY: these are the call's messages, each of which begins with its header.
    unsafe { each(messages, count, |message, _| send_one(fd, message, flags)) }
}

/// As on Linux, the timeout is looked at only between messages.
pub(super) unsafe fn receive_many(fd: Fd, messages: usize, count: u32, flags: c_int, timeout: usize) -> Result<usize> {
    // SAFETY: these are the call's timeout and its messages.
    unsafe {
        let until = memory::timeout(timeout)?.map(super::clocks::after);
        each(messages, count, |message, is_first| {
            if !is_first && until.is_some_and(|until| kernel(|kernel| kernel.now()) >= until) {
                return Err(Errno::AGAIN);
            }
            let hurry = if !is_first && flags & MSG_WAITFORONE != 0 { MSG_DONTWAIT } else { 0 };
            receive_one(fd, message, flags & !MSG_WAITFORONE | hurry)
        })
    }
}
