//! The addresses of nodes and sockets.
//!
//! Nodes live in 127.77.0.0/16, which is loopback, and in 100::/64, which routers discard. So even a call that escaped
//! the simulation could not reach another machine.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::Network;
use crate::kernel::ids::NodeId;
use crate::kernel::nodes::Nodes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    V4,
    V6,
    Unix,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    /// Inside the model an IPv4 address is never in its IPv6-mapped form.
    Ip(SocketAddr),
    /// Empty when unnamed. An abstract name begins with a zero byte. Inside the model a path is followed by one, and by the
    /// number of its file.
    Unix(Vec<u8>),
}

impl Address {
    pub(super) const UNNAMED: Address = Address::Unix(Vec::new());

    /// The path that a program has given, if that is what this is.
    pub fn path(&self) -> Option<&[u8]> {
        if let Address::Unix(name) = self {
            name.split(|&byte| byte == 0).next().filter(|path| !path.is_empty())
        } else {
            None
        }
    }

    /// The name of the socket that is bound to the file with this path and number.
    pub(in crate::kernel) fn name_for_file(path: &[u8], file: u32) -> Vec<u8> {
        [path, &[0], &file.to_ne_bytes()].concat()
    }

    pub(super) fn unspecified(family: Family) -> Address {
        match family {
            Family::V4 => Address::Ip((Ipv4Addr::UNSPECIFIED, 0).into()),
            Family::V6 => Address::Ip((Ipv6Addr::UNSPECIFIED, 0).into()),
            Family::Unix => Address::UNNAMED,
        }
    }

    /// As a socket of this family reports it.
    pub(super) fn seen_by(&self, family: Family) -> Address {
        match (self, family) {
            (Address::Ip(SocketAddr::V4(v4)), Family::V6) => Address::Ip((v4.ip().to_ipv6_mapped(), v4.port()).into()),
            _ => self.clone(),
        }
    }
}

pub(crate) fn ipv4_of(node: NodeId) -> Ipv4Addr {
    let [high, low] = (node.0 + 1).to_be_bytes();
    Ipv4Addr::new(127, 77, high, low)
}

pub(crate) fn ipv6_of(node: NodeId) -> Ipv6Addr {
    Ipv6Addr::new(0x100, 0, 0, 0, 0, 0, 0x77, node.0 + 1)
}

/// The node that has this address.
pub(crate) fn node_at(nodes: &Nodes, ip: IpAddr) -> Option<NodeId> {
    let number = match ip.to_canonical() {
        IpAddr::V4(ip) if ip.octets()[..2] == [127, 77] => ip.to_bits() as u16,
        IpAddr::V6(ip) if ip.segments()[..7] == [0x100, 0, 0, 0, 0, 0, 0x77] => ip.segments()[7],
        _ => return None,
    };
    number.checked_sub(1).filter(|&index| usize::from(index) < nodes.count()).map(NodeId)
}

/// The addresses of a host name: `localhost`, a node's name, or that name under `.test`.
pub(crate) fn resolve(nodes: &Nodes, host: &str) -> Option<(Ipv4Addr, Ipv6Addr)> {
    let host = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
    if host == "localhost" {
        return Some((Ipv4Addr::LOCALHOST, Ipv6Addr::LOCALHOST));
    }
    let node = nodes.find(&host).or_else(|| nodes.find(host.strip_suffix(".test")?))?;
    Some((ipv4_of(node), ipv6_of(node)))
}

impl Network<'_> {
    /// The node that `from` reaches at this address. Loopback is the node itself.
    pub(super) fn route(&self, from: NodeId, ip: IpAddr) -> Option<NodeId> {
        let reserved = matches!(ip, IpAddr::V4(ip) if ip.octets()[..2] == [127, 77]);
        node_at(self.nodes(), ip).or((ip.is_loopback() && !reserved).then_some(from))
    }

    /// The address that a packet from this node to `to` carries as its source.
    pub(super) fn source_ip(&self, node: NodeId, to: IpAddr) -> IpAddr {
        match (to, node_at(self.nodes(), to)) {
            (IpAddr::V4(_), Some(_)) => ipv4_of(node).into(),
            (IpAddr::V6(_), Some(_)) => ipv6_of(node).into(),
            (IpAddr::V4(_), None) => Ipv4Addr::LOCALHOST.into(),
            (IpAddr::V6(_), None) => Ipv6Addr::LOCALHOST.into(),
        }
    }
}
