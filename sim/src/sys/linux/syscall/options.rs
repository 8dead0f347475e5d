//! Socket options. A few change how a socket behaves; the rest are only remembered.

use libc::*;

use super::arguments::{Open, Ptr, Span};
use super::refuse;
use crate::kernel::fd::ready;
use crate::kernel::net::{Direction, Family, KEEPALIVE, Transport};
use crate::kernel::{Errno, FileId, Kernel, Result};
use crate::sys::kernel;

/// Linux's default for `net.core.rmem_default`, `wmem_default`, `rmem_max` and `wmem_max`.
const BUFFER: i32 = 212_992;
/// What a segment holds before a connection is made, and then on Ethernet.
const SEGMENT: [i32; 2] = [536, 1448];

/// Fails if the socket has no options of this level.
fn check_level(kernel: &Kernel, file: FileId, level: i32, is_setting: bool) -> Result<()> {
    match (kernel.socket_kind(file)?, level) {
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

/// The name of an option that would change a result, and that is not modelled.
fn lacking(option: (i32, i32), is_on: bool) -> Option<&'static str> {
    Some(match option {
        (IPPROTO_IP, IP_ADD_MEMBERSHIP | IP_ADD_SOURCE_MEMBERSHIP | MCAST_JOIN_GROUP)
        | (IPPROTO_IPV6, IPV6_ADD_MEMBERSHIP | MCAST_JOIN_GROUP) => "multicast",
        (SOL_SOCKET, SO_ATTACH_FILTER | SO_ATTACH_BPF | SO_ATTACH_REUSEPORT_CBPF | SO_ATTACH_REUSEPORT_EBPF) => {
            "a filter on a socket"
        }
        (SOL_SOCKET, SO_PEEK_OFF) => "SO_PEEK_OFF",
        (SOL_SOCKET, SO_RCVLOWAT) if is_on => "SO_RCVLOWAT",
        (SOL_SOCKET, SO_PASSCRED) if is_on => "SO_PASSCRED",
        (IPPROTO_TCP, TCP_ULP) => "TCP_ULP",
        (IPPROTO_IP, IP_FREEBIND | IP_TRANSPARENT) | (IPPROTO_IPV6, IPV6_FREEBIND | IPV6_TRANSPARENT) if is_on => {
            "binding a foreign address"
        }
        _ => return None,
    })
}

pub(super) fn set(Open(file): Open, level: i32, name: i32, value: Ptr<u8>, length: u32) -> Result<()> {
    let (option, bytes) = ((level, name), value.slice(length as usize)?);
    let int = |at: usize| {
        bytes.get(at..).and_then(<[u8]>::first_chunk).map(|&int| i32::from_ne_bytes(int)).ok_or(Errno::INVAL)
    };
    // A low-water mark of one is the usual one.
    let is_on = int(0).is_ok_and(|value| value != 0 && (option, value) != ((SOL_SOCKET, SO_RCVLOWAT), 1));
    lacking(option, is_on).inspect(|name| refuse(name));
    kernel(|kernel| {
        check_level(kernel, file, option.0, true)?;
        let options = kernel.socket_options(file)?;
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
                let timeout = value.cast::<timeval>().read()?.duration().unwrap_or_default();
                options.timeouts[direction as usize] = Some(timeout).filter(|time| !time.is_zero());
            }
            (SOL_SOCKET, SO_LINGER) => options.resets_on_close = int(0)? != 0 && int(4)? == 0,
            (SOL_SOCKET, SO_REUSEPORT) => options.shares_port = int(0)? != 0,
            (IPPROTO_IP, IP_RECVERR) | (IPPROTO_IPV6, IPV6_RECVERR) => options.reports_errors = int(0)? != 0,
            (IPPROTO_IPV6, IPV6_V6ONLY) => options.v6_only = int(0)? != 0,
            _ => {}
        }
        options.stored.retain(|(other, _)| *other != option);
        options.stored.push((option, bytes.to_vec()));
        if matches!(option, (SOL_SOCKET, SO_KEEPALIVE) | (IPPROTO_TCP, TCP_KEEPIDLE..=TCP_KEEPCNT | TCP_USER_TIMEOUT)) {
            kernel.network().review_timeouts(file);
        }
        Ok(())
    })
}

pub(super) fn get(Open(file): Open, level: i32, name: i32, out: Ptr<u8>, length: Ptr<u32>) -> Result<()> {
    let (option, room) = ((level, name), length.read()? as usize);
    kernel(|kernel| {
        check_level(kernel, file, option.0, false)?;

        let is_connected = kernel.network().peer_address(file).is_ok();
        let (family, transport, listening) = kernel.socket_kind(file)?;
        let stored = kernel
            .socket_options(file)?
            .stored
            .iter()
            .find(|(other, _)| *other == option)
            .map(|(_, bytes)| bytes.clone());
        let int = |value: i32| value.to_ne_bytes().to_vec();
        let bytes = match (option, stored) {
            ((SOL_SOCKET, SO_ERROR), _) => int(kernel.network().take_error(file)?.map_or(0, Errno::number)),
            ((SOL_SOCKET, SO_TYPE), _) if kernel.network().keeps_records(file) => int(SOCK_SEQPACKET),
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
            ((SOL_SOCKET, SO_PEERCRED), _) => kernel
                .network()
                .peer_credentials(file)
                .unwrap_or([0, u32::MAX, u32::MAX])
                .map(u32::to_ne_bytes)
                .concat(),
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
        out.fill_sized(length, &bytes[..bytes.len().min(room)])
    })
}
