//! Socket options. A few change how a socket behaves; the rest are only remembered.

use libc::*;

use super::{memory, refuse};
use crate::kernel::fd::{Fd, ready};
use crate::kernel::net::{Direction, Family, Transport};
use crate::kernel::{Errno, Kernel, Result};
use crate::sys::kernel;

/// Linux's default for `net.core.rmem_default`, `wmem_default`, `rmem_max` and `wmem_max`.
const BUFFER: i32 = 212_992;
/// The options of TCP's keepalive, each with its default and its largest value.
const KEEPALIVE: [(i32, i32, i32); 3] =
    [(TCP_KEEPIDLE, 7200, 32_767), (TCP_KEEPINTVL, 75, 32_767), (TCP_KEEPCNT, 9, 127)];
/// What a segment holds before a connection is made, and then on Ethernet.
const SEGMENT: [i32; 2] = [536, 1448];

/// Fails if the socket has no options of this level.
fn check_level(kernel: &Kernel, fd: Fd, level: i32, is_setting: bool) -> Result<()> {
    match (kernel.socket_kind(fd)?, level) {
        _ if level == SOL_SOCKET => Ok(()),
        ((Family::Unix, ..), _) => Err(Errno::OPNOTSUPP),
        ((_, Transport::Datagram, _), IPPROTO_TCP)
        | ((_, Transport::Stream, _), SOL_UDP)
        | ((Family::V4, ..), IPPROTO_IPV6) => Err(if is_setting { Errno::new(ENOPROTOOPT) } else { Errno::OPNOTSUPP }),
        _ => Ok(()),
    }
}

/// The start of a `tcp_info`. The model has no acknowledgements, so all that counts or times them is zero.
fn tcp_info(state: u8, segment: i32) -> Vec<u8> {
    let mut info = vec![0; 104];
    info[0] = state;
    // The segment sizes for sending and receiving, and the congestion window.
    for (at, value) in [(16, segment), (20, segment), (80, 10)] {
        info[at..at + 4].copy_from_slice(&value.to_ne_bytes());
    }
    info
}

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
        check_level(kernel, fd, option.0, true)?;
        let options = kernel.socket_options(fd)?;
        match option {
            (IPPROTO_TCP, name) => {
                let keepalive = KEEPALIVE.iter().find(|it| it.0 == name).map(|&(.., most)| 1..=most);
                let range = keepalive.or((name == TCP_MAXSEG && int(0)? != 0).then_some(88..=32_767));
                range.map_or(Ok(()), |range| range.contains(&int(0)?).then_some(()).ok_or(Errno::INVAL))?;
            }
            (SOL_SOCKET, SO_REUSEADDR) => options.reuses_address = int(0)? != 0,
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
        check_level(kernel, fd, option.0, false)?;
        let file = kernel.file_of(fd)?;
        let is_connected = kernel.network().peer_address(file).is_ok();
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
            ((SOL_SOCKET, name @ (SO_RCVBUF | SO_SNDBUF)), Some(bytes)) => {
                // Linux doubles what was asked for, within its limits.
                let asked = bytes.first_chunk().map_or(0, |&int| u32::from_ne_bytes(int)).min(BUFFER as u32) as i32;
                int((2 * asked).max(if name == SO_RCVBUF { 2304 } else { 4608 }))
            }
            (_, Some(bytes)) => bytes,
            ((IPPROTO_TCP, TCP_MAXSEG), None) => int(SEGMENT[usize::from(is_connected)]),
            ((IPPROTO_TCP, TCP_INFO), None) => {
                let [established, close_wait, closed, listens] = [1, 8, 7, 10];
                let state = match is_connected {
                    true if kernel.readiness(file) & ready::RDHUP != 0 => close_wait,
                    true => established,
                    false if listening => listens,
                    false => closed,
                };
                tcp_info(state, SEGMENT[usize::from(is_connected)])
            }
            ((IPPROTO_TCP, name @ TCP_KEEPIDLE..=TCP_KEEPCNT), None) => {
                int(KEEPALIVE[(name - TCP_KEEPIDLE) as usize].1)
            }
            ((SOL_SOCKET, SO_RCVBUF | SO_SNDBUF), None) => int(BUFFER),
            ((IPPROTO_IP, IP_TTL) | (IPPROTO_IPV6, IPV6_UNICAST_HOPS), None) => int(64),
            (_, None) => vec![0; room.min(256)],
        };
        // SAFETY: these are the call's value and its length.
        unsafe { memory::write_sized(out, length, &bytes[..bytes.len().min(room)]) }
    })
}
