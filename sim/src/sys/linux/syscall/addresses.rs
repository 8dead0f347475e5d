//! Socket addresses, as C lays them out.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::kernel::net::Address;
use crate::kernel::{Errno, Result};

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
            let name = address.path().unwrap_or(name);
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
