//! Reading and writing the C values that the program's arguments point to.
//!
//! Each function here is unsafe for one reason: a non-null address must point to what the call says that it does.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use crate::kernel::net::Address;
use crate::kernel::{Errno, Result};

pub(in crate::sys) unsafe fn read<T: Copy>(address: usize) -> Result<T> {
    // SAFETY: see the module's note.
    (address != 0).then(|| unsafe { (address as *const T).read_unaligned() }).ok_or(Errno::FAULT)
}

pub(in crate::sys) unsafe fn write<T>(address: usize, value: T) -> Result<usize> {
    // SAFETY: see the module's note.
    (address != 0).then(|| unsafe { (address as *mut T).write_unaligned(value) }).map(|()| 0).ok_or(Errno::FAULT)
}

pub(in crate::sys) unsafe fn slice<'a, T>(address: usize, length: usize) -> &'a [T] {
    // SAFETY: see the module's note.
    if address == 0 || length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(address as *const T, length) } }
}

pub(in crate::sys) unsafe fn slice_mut<'a, T>(address: usize, length: usize) -> &'a mut [T] {
    if address == 0 || length == 0 {
        &mut []
    } else {
        // SAFETY: see the module's note.
        unsafe { std::slice::from_raw_parts_mut(address as *mut T, length) }
    }
}

/// A `timespec`. Null means no limit.
pub(in crate::sys) unsafe fn timeout(address: usize) -> Result<Option<Duration>> {
    // SAFETY: see the module's note.
    match unsafe { read::<libc::timespec>(address) } {
        Err(_) => Ok(None),
        Ok(libc::timespec { tv_sec: seconds @ 0.., tv_nsec: nanos @ 0..1_000_000_000 }) => {
            Ok(Some(Duration::new(seconds as u64, nanos as u32)))
        }
        Ok(_) => Err(Errno::INVAL),
    }
}

/// A `timeval`.
pub(in crate::sys) unsafe fn interval(address: usize) -> Duration {
    // SAFETY: see the module's note.
    let [seconds, micros] = unsafe { read::<[i64; 2]>(address) }.unwrap_or_default().map(|part| part.max(0) as u64);
    Duration::from_secs(seconds).saturating_add(Duration::from_micros(micros))
}

/// Copies out as much as fits the room that `length` gives, and stores there the length of the whole.
pub(in crate::sys) unsafe fn write_sized(address: usize, length: usize, bytes: &[u8]) -> Result<usize> {
    // SAFETY: see the module's note.
    unsafe {
        let into = slice_mut(address, bytes.len().min(read::<u32>(length)? as usize));
        into.copy_from_slice(&bytes[..into.len()]);
        write(length, bytes.len() as u32)
    }
}

/// Parses a `sockaddr`.
pub(in crate::sys) fn decode_address(bytes: &[u8]) -> Result<Address> {
    fn field<const N: usize>(bytes: &[u8], at: usize) -> Result<[u8; N]> {
        bytes.get(at..).and_then(<[u8]>::first_chunk).copied().ok_or(Errno::INVAL)
    }
    let port = || field(bytes, 2).map(u16::from_be_bytes);
    Ok(match i32::from(u16::from_ne_bytes(field(bytes, 0)?)) {
        libc::AF_INET => Address::Ip((Ipv4Addr::from(field::<4>(bytes, 4)?), port()?).into()),
        libc::AF_INET6 => Address::Ip((Ipv6Addr::from(field::<16>(bytes, 8)?), port()?).into()),
        libc::AF_UNIX if bytes.get(2) == Some(&0) => Address::Unix(bytes[2..].to_vec()),
        libc::AF_UNIX => Address::Unix(bytes[2..].iter().copied().take_while(|&byte| byte != 0).collect()),
        _ => return Err(Errno::AFNOSUPPORT),
    })
}

/// Lays out a `sockaddr`.
pub(in crate::sys) fn encode_address(address: &Address) -> Vec<u8> {
    let family = |family: i32| (family as u16).to_ne_bytes();
    match address {
        Address::Ip(SocketAddr::V4(ip)) => {
            [&family(libc::AF_INET)[..], &ip.port().to_be_bytes(), &ip.ip().octets(), &[0; 8]].concat()
        }
        Address::Ip(SocketAddr::V6(ip)) => {
            [&family(libc::AF_INET6)[..], &ip.port().to_be_bytes(), &[0; 4], &ip.ip().octets(), &[0; 4]].concat()
        }
        Address::Unix(name) => {
            let terminator: &[u8] = if name.first().is_some_and(|&byte| byte != 0) { &[0] } else { &[] };
            [&family(libc::AF_UNIX)[..], name, terminator].concat()
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_bytes_are_refused_or_survive_a_round_trip(family in 0_u16..12, rest in prop::collection::vec(any::<u8>(), 0..40)) {
            if let Ok(address) = decode_address(&[&family.to_ne_bytes()[..], &rest].concat()) {
                prop_assert_eq!(decode_address(&encode_address(&address)), Ok(address));
            }
        }
    }
}
