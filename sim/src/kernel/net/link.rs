//! The path from one node to another: its latency, and the faults on it.

use std::time::Duration;

use super::{Net, Network};
use crate::kernel::choices::StreamId;
use crate::kernel::ids::{EndId, NodeId};
use crate::kernel::time::Due;
use crate::model::Class;
use crate::model::source::Ask;

/// In nanoseconds.
const USUAL_LATENCY: (u64, u64) = (1_000_000, 10_000_000);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Impairment {
    Cut,
    /// The least and the most, in nanoseconds.
    Latency(u64, u64),
    /// The probability that a datagram is lost, and also that it is repeated.
    Loss(f64),
}

pub(super) type LinkId = u32;

pub(super) struct Link {
    from: NodeId,
    to: NodeId,
    /// Each with the step of its fault. Of two of a kind, the later applies.
    impairments: Vec<(u64, Impairment)>,
    /// Ends whose next segment is waiting for a cut to heal.
    pub stalled: Vec<EndId>,
    /// The streams of choices for latency and for splitting segments.
    streams: Option<[StreamId; 2]>,
}

impl Link {
    #[inline]
    pub fn is_cut(&self) -> bool {
        self.impairments.iter().any(|(_, impairment)| *impairment == Impairment::Cut)
    }

    pub fn loss(&self) -> f64 {
        let loss = |&(_, impairment): &(u64, Impairment)| match impairment {
            Impairment::Loss(probability) => Some(probability),
            _ => None,
        };
        self.impairments.iter().rev().find_map(loss).unwrap_or(0.0)
    }

    #[inline]
    fn latency(&self) -> (u64, u64) {
        let latency = |&(_, impairment): &(u64, Impairment)| match impairment {
            Impairment::Latency(least, most) => Some((least, most)),
            _ => None,
        };
        self.impairments.iter().rev().find_map(latency).unwrap_or(USUAL_LATENCY)
    }
}

impl Net {
    pub(super) fn is_cut(&self, link: LinkId) -> bool {
        self.links[link as usize].is_cut()
    }
}

impl Network<'_> {
    /// Finds the link, or adds it. A connection keeps the ids of its two, and so is spared this lookup.
    pub(super) fn link_id(&mut self, from: NodeId, to: NodeId) -> LinkId {
        let links = &mut self.net.links;
        *self.net.link_ids.entry((from, to)).or_insert_with(|| {
            links.push(Link { from, to, impairments: Vec::new(), stalled: Vec::new(), streams: None });
            links.len() as LinkId - 1
        })
    }

    pub(super) fn link(&mut self, from: NodeId, to: NodeId) -> &mut Link {
        let id = self.link_id(from, to);
        &mut self.net.links[id as usize]
    }

    pub fn impair(&mut self, from: NodeId, to: NodeId, fault: u64, impairment: Impairment) {
        self.link(from, to).impairments.push((fault, impairment));
        if impairment == Impairment::Cut {
            self.net.has_had_cuts = true;
            self.review_connections(from, to);
        }
    }

    /// The links from every other node to this one.
    pub fn links_to(&mut self, node: NodeId) -> Vec<(NodeId, NodeId)> {
        (0..self.run().nodes.count() as u16).map(NodeId).filter(|&from| from != node).map(|from| (from, node)).collect()
    }

    pub fn repair(&mut self, from: NodeId, to: NodeId, fault: u64) {
        let now = self.now();
        let link = self.link(from, to);
        link.impairments.retain(|&(other, _)| other != fault);
        if link.is_cut() {
            return;
        }
        let at = now + Duration::from_nanos(link.latency().0);
        for end in std::mem::take(&mut link.stalled) {
            self.schedule(at, Due::Segment(end));
        }
        self.review_connections(from, to);
    }

    /// The link's streams of choices for latency and for splitting segments.
    #[inline(always)]
    fn link_streams(&mut self, id: LinkId) -> [StreamId; 2] {
        self.net.links[id as usize].streams.unwrap_or_else(|| self.open_link_streams(id))
    }

    #[cold]
    fn open_link_streams(&mut self, id: LinkId) -> [StreamId; 2] {
        let Link { from, to, .. } = self.net.links[id as usize];
        let streams = ["latency", "split"].map(|what| {
            let label = format!("net {what} to {}", self.nodes().name(to));
            self.run().stream(from, Class::Network, &label)
        });
        *self.net.links[id as usize].streams.insert(streams)
    }

    #[inline(always)]
    pub(super) fn draw_latency(&mut self, id: LinkId) -> Duration {
        let ((first, last), [stream, _]) = (self.net.links[id as usize].latency(), self.link_streams(id));
        Duration::from_nanos(first + self.run().choose_in(stream, &Ask::Duration { first, last, aim: None }))
    }

    /// How many bytes of a write travel ahead of the rest, which gives the reader a short read. Usually none.
    #[inline]
    pub(super) fn draw_split(&mut self, id: LinkId, length: usize) -> usize {
        let [_, stream] = self.link_streams(id);
        self.run().choose_in(stream, &Ask::Noise { last: length as u64 - 1 }) as usize
    }
}
