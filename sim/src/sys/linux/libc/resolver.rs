//! `getaddrinfo`, answered from the names of the nodes.

use std::ffi::{CStr, CString, c_char};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ptr;

use libc::addrinfo;

use crate::kernel::Kernel;
use crate::kernel::net::{self, Address};
use crate::sys::linux::syscall::addresses::encode_address;
use crate::sys::{Unpreempted, kernel};

/// A machine's own `/etc/services` would make a run depend on it, and many containers have none.
#[rustfmt::skip]
const SERVICES: [(&str, u16); 30] = [
    ("echo", 7), ("ftp", 21), ("ssh", 22), ("telnet", 23), ("smtp", 25), ("domain", 53), ("tftp", 69), ("http", 80),
    ("www", 80), ("kerberos", 88), ("pop3", 110), ("ntp", 123), ("imap", 143), ("snmp", 161), ("ldap", 389), ("https", 443),
    ("syslog", 514), ("submission", 587), ("ldaps", 636), ("rsync", 873), ("imaps", 993), ("socks", 1080), ("nfs", 2049),
    ("mysql", 3306), ("postgres", 5432), ("postgresql", 5432), ("amqps", 5671), ("amqp", 5672), ("redis", 6379),
    ("http-alt", 8080),
];

/// An address, in any form that glibc takes, such as `127.1`.
fn numeric(host: &str) -> Option<IpAddr> {
    unsafe extern "C" {
        fn inet_aton(text: *const c_char, address: &mut [u8; 4]) -> i32;
    }
    host.parse().ok().or_else(|| {
        // That function would stop at a space.
        let (text, mut octets) = (CString::new(host).ok().filter(|_| !host.contains(char::is_whitespace))?, [0; 4]);
        // SAFETY: the text is terminated.
        (unsafe { inet_aton(text.as_ptr(), &mut octets) } != 0).then(|| octets.into())
    })
}

/// The `sockaddr` of each answer, or an `EAI_` code.
fn look_up(kernel: &Kernel, host: Option<&str>, service: Option<&str>, hints: &addrinfo) -> Result<Vec<Vec<u8>>, i32> {
    let port: u16 = match service {
        None if host.is_none() => return Err(libc::EAI_NONAME),
        None => 0,
        Some(service) => match (service.parse(), SERVICES.iter().find(|(name, _)| *name == service)) {
            (Ok(number), _) => number,
            _ if hints.ai_flags & libc::AI_NUMERICSERV != 0 => return Err(libc::EAI_NONAME),
            (_, known) => known.ok_or(libc::EAI_SERVICE)?.1,
        },
    };
    let ips: Vec<IpAddr> = match (host, host.and_then(numeric)) {
        (_, Some(ip)) => vec![ip],
        (None, _) if hints.ai_flags & libc::AI_PASSIVE != 0 => {
            vec![Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()]
        }
        (Some(_), _) if hints.ai_flags & libc::AI_NUMERICHOST != 0 => vec![],
        (host, _) => match net::resolve(&kernel.run.nodes, host.unwrap_or("localhost")) {
            // A node gives its IPv6 address only when asked for it, so that a client tries a dead node once.
            Some((v4, v6)) if v6.is_loopback() || hints.ai_family == libc::AF_INET6 => vec![v4.into(), v6.into()],
            Some((v4, _)) => vec![v4.into()],
            None => vec![],
        },
    };
    let wanted = |ip: &IpAddr| hints.ai_family != if ip.is_ipv4() { libc::AF_INET6 } else { libc::AF_INET };
    let found: Vec<_> =
        ips.into_iter().filter(wanted).map(|ip| encode_address(&Address::Ip((ip, port).into()))).collect();
    if found.is_empty() { Err(libc::EAI_NONAME) } else { Ok(found) }
}

pub(super) unsafe extern "C" fn getaddrinfo(
    host: *const c_char,
    service: *const c_char,
    hints: Option<&addrinfo>,
    list: &mut *mut addrinfo,
) -> i32 {
    let _whole = Unpreempted::begin();
    // SAFETY: the strings are null or terminated, and all zeroes is a valid `addrinfo`. Each answer is one block from
    // `malloc` with the address after the header, which is what glibc's `freeaddrinfo` expects.
    unsafe {
        let text = |text: *const c_char| (!text.is_null()).then(|| CStr::from_ptr(text).to_str().unwrap_or_default());
        let hints = hints.copied().unwrap_or(std::mem::zeroed());
        let addresses = match kernel(|kernel| look_up(kernel, text(host), text(service), &hints)) {
            Ok(addresses) => addresses,
            Err(code) => return code,
        };
        let is_udp = hints.ai_socktype == libc::SOCK_DGRAM || hints.ai_protocol == libc::IPPROTO_UDP;
        *list = ptr::null_mut();
        for address in addresses.iter().rev() {
            let entry = libc::malloc(size_of::<addrinfo>() + address.len()).cast::<addrinfo>();
            entry.add(1).cast::<u8>().copy_from_nonoverlapping(address.as_ptr(), address.len());
            entry.write(addrinfo {
                ai_family: address[0].into(),
                ai_socktype: if is_udp { libc::SOCK_DGRAM } else { libc::SOCK_STREAM },
                ai_protocol: if is_udp { libc::IPPROTO_UDP } else { libc::IPPROTO_TCP },
                ai_addrlen: address.len() as u32,
                ai_addr: entry.add(1).cast(),
                ai_canonname: ptr::null_mut(),
                ai_next: *list,
                ..hints
            });
            *list = entry;
        }
    }
    0
}
