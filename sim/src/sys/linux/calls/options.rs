//! Socket options. A few change how a socket behaves; the rest are only remembered.

use libc::*;

use super::{memory, refuse};
use crate::kernel::fd::Fd;
use crate::kernel::net::{Direction, Family, Transport};
use crate::kernel::{Errno, Result};
use crate::model::Edition;
use crate::sys::kernel;

/// Linux's default for `net.core.rmem_default`, `wmem_default`, `rmem_max` and `wmem_max`.
const BUFFER: i32 = 212_992;

pub(super) unsafe fn set(fd: Fd, option: (i32, i32), value: usize, length: u32) -> Result<usize> {
    if matches!(option, (IPPROTO_IP, IP_ADD_MEMBERSHIP) | (IPPROTO_IPV6, IPV6_ADD_MEMBERSHIP)) {
        refuse("multicast");
    }
    // SAFETY: this is the call's value.
    let bytes = unsafe { memory::slice::<u8>(value, length as usize) };
    let int = |at: usize| {
        bytes.get(at..).and_then(<[u8]>::first_chunk).map(|&int| i32::from_ne_bytes(int)).ok_or(Errno::INVAL)
    };
    kernel(|kernel| {
        let options = kernel.socket_options(fd)?;
        match option {
            (SOL_SOCKET, name @ (SO_RCVTIMEO | SO_SNDTIMEO)) => {
                int(size_of::<timeval>() - 4)?;
                let direction = if name == SO_RCVTIMEO { Direction::Receive } else { Direction::Send };
                // SAFETY: the value has just been found long enough for a `timeval`.
                options.timeouts[direction as usize] =
                    Some(unsafe { memory::interval(value) }).filter(|time| !time.is_zero());
            }
            (SOL_SOCKET, SO_LINGER) => options.resets_on_close = int(0)? != 0 && int(4)? == 0,
            (SOL_SOCKET, SO_REUSEPORT) => options.shares_port = int(0)? != 0,
            (IPPROTO_IPV6, IPV6_V6ONLY) => options.v6_only = int(0)? != 0,
            _ => {}
        }
        options.stored.retain(|(other, _)| *other != option);
        options.stored.push((option, bytes.to_vec()));
        Ok(0)
    })
}

pub(super) unsafe fn get(fd: Fd, option: (i32, i32), out: usize, length: usize) -> Result<usize> {
    // SAFETY: this is the call's length.
    let room = unsafe { memory::read::<u32>(length) }? as usize;
    kernel(|kernel| {
        let file = kernel.file_of(fd)?;
        let (family, transport, listening) = kernel.socket_kind(fd)?;
        let stored = kernel
            .socket_options(fd)?
            .stored
            .iter()
            .find(|(other, _)| *other == option)
            .map(|(_, bytes)| bytes.clone());
        let int = |value: i32| value.to_ne_bytes().to_vec();
        let bytes = match (option, stored) {
            ((SOL_SOCKET, SO_ERROR), _) => int(kernel.network().take_error(file)?.map_or(0, Errno::number)),
            ((SOL_SOCKET, SO_TYPE), _) => int(if transport == Transport::Stream { SOCK_STREAM } else { SOCK_DGRAM }),
            ((SOL_SOCKET, SO_PROTOCOL), _) if family != Family::Unix => {
                int(if transport == Transport::Stream { IPPROTO_TCP } else { IPPROTO_UDP })
            }
            ((SOL_SOCKET, SO_ACCEPTCONN), _) => int(listening.into()),
            ((SOL_SOCKET, SO_DOMAIN), _) => int(match family {
                Family::V4 => AF_INET,
                Family::V6 => AF_INET6,
                Family::Unix => AF_UNIX,
            }),
            ((SOL_SOCKET, SO_PEERCRED), _) => {
                // SAFETY: neither call takes an argument.
                let (user, group) = unsafe { (getuid(), getgid()) };
                [kernel.process_id(), user as i32, group as i32].map(int).concat()
            }
            ((SOL_SOCKET, name @ (SO_RCVBUF | SO_SNDBUF)), Some(bytes)) if kernel.run.edition != Edition::First => {
                // Linux doubles what was asked for, within its limits.
                let asked = bytes.first_chunk().map_or(0, |&int| u32::from_ne_bytes(int)).min(BUFFER as u32) as i32;
                int((2 * asked).max(if name == SO_RCVBUF { 2304 } else { 4608 }))
            }
            (_, Some(bytes)) => bytes,
            ((SOL_SOCKET, SO_RCVBUF | SO_SNDBUF), None) => int(BUFFER),
            ((IPPROTO_IP, IP_TTL) | (IPPROTO_IPV6, IPV6_UNICAST_HOPS), None) => int(64),
            (_, None) => vec![0; room.min(256)],
        };
        // SAFETY: these are the call's value and its length.
        unsafe { memory::write_sized(out, length, &bytes[..bytes.len().min(room)]) }
    })
}
