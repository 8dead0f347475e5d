//! Carrying a stream's segments between nodes: in order, after a latency, and not at all while the link is cut.

use std::time::Duration;

use super::Network;
use super::link::LinkId;
use super::stream::{Connection, Medium, Phase};
use crate::kernel::errno::Errno;
use crate::kernel::fd::ready;
use crate::kernel::ids::{EndId, NodeId};
use crate::kernel::time::{Due, Time};
use crate::kernel::trace::{Step, mix};
use crate::model::{EventKind, preview};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    Connect,
    Accept,
    Bytes(usize),
    Finish,
    Reset,
}

impl Content {
    fn digest(self) -> u64 {
        match self {
            Content::Connect => 0,
            Content::Accept => 1,
            Content::Finish => 2,
            Content::Reset => 3,
            Content::Bytes(count) => 4 + count as u64,
        }
    }

    fn describe(self) -> String {
        match self {
            Content::Connect => "connect".to_owned(),
            Content::Accept => "accept".to_owned(),
            Content::Finish => "end of stream".to_owned(),
            Content::Reset => "reset".to_owned(),
            Content::Bytes(1) => "1 byte".to_owned(),
            Content::Bytes(count) => format!("{count} bytes"),
        }
    }
}

pub(super) struct Segment {
    content: Content,
    at: Time,
    /// The step of its send.
    sent: u64,
}

/// One direction of a connection.
#[derive(Clone, Copy)]
struct Path {
    sender: NodeId,
    receiver: NodeId,
    link: LinkId,
    is_tcp: bool,
}

impl Path {
    fn has_latency(self) -> bool {
        self.is_tcp && self.sender != self.receiver
    }
}

impl Connection {
    #[inline(always)]
    fn path(&self, from: usize) -> Path {
        let (sender, receiver) = (self.ends[from].node, self.ends[1 - from].node);
        Path { sender, receiver, link: self.links[from], is_tcp: self.medium == Medium::Tcp }
    }
}

impl Network<'_> {
    /// Records a message leaving, with a preview of these bytes.
    #[inline(always)]
    pub(super) fn record_send(&mut self, from: NodeId, to: NodeId, content: Content, bytes: &[u8]) -> u64 {
        let (secrets, digest) = (self.run().trace.secrets, self.run().trace.digest(bytes));
        let digest = mix(mix(self.nodes().hash(to), content.digest()), digest);
        self.run().record(Step { node: from, kind: EventKind::Send, link: None, digest }, |nodes| {
            let (text, preview) =
                (format!("{} to {}", content.describe(), nodes.name(to)), preview(&secrets.hide_values(bytes)));
            if preview.is_empty() { text } else { format!("{text}: {preview}") }
        })
    }

    #[inline(always)]
    pub(super) fn record_receive(&mut self, from: NodeId, to: NodeId, content: Content, sent: u64) {
        let step = Step { node: to, kind: EventKind::Receive, link: Some(sent), digest: content.digest() };
        self.run().record(step, |nodes| format!("{} from {}", content.describe(), nodes.name(from)));
    }

    #[inline(always)]
    pub(super) fn transmit_bytes(&mut self, from: EndId, bytes: &[u8]) {
        let connection = &mut self.net.connections[from.connection];
        connection.ends[1 - from.side].buffer.extend(bytes);
        let path = connection.path(from.side);
        let ahead = if path.is_tcp { self.draw_split(path.link, bytes.len()) } else { 0 };
        // The first piece shows the whole, since a piece alone may not be known for part of a secret.
        if ahead > 0 {
            self.send_segment(from, path, Content::Bytes(ahead), bytes, false);
        }
        self.send_segment(
            from,
            path,
            Content::Bytes(bytes.len() - ahead),
            if ahead > 0 { &[] } else { bytes },
            ahead > 0,
        );
    }

    pub(super) fn transmit(&mut self, from: EndId, content: Content) {
        let path = self.net.connections[from.connection].path(from.side);
        self.send_segment(from, path, content, &[], false);
    }

    /// A segment that `lags` arrives a moment after the previous one at the earliest, and not together with it.
    fn send_segment(&mut self, from: EndId, path: Path, content: Content, bytes: &[u8], lags: bool) {
        let Path { sender, receiver, link, is_tcp } = path;
        if !is_tcp && sender == receiver {
            return self.accept_segment(from.peer(), content);
        }
        let sent = self.record_send(sender, receiver, content, bytes);
        // Within a node, only the rest of a write that was split takes time, and whatever is sent behind it.
        if !path.has_latency() && !lags && self.net.end(from.peer()).flight.is_empty() {
            self.record_receive(sender, receiver, content, sent);
            return self.accept_segment(from.peer(), content);
        }
        let at =
            self.now() + if path.has_latency() { self.draw_latency(link) } else { Duration::from_micros(lags.into()) };
        let end = self.net.end_mut(from.peer());
        let at = end.flight.back().map_or(at, |previous| at.max(previous.at + Duration::from_micros(lags.into())));
        end.flight.push_back(Segment { content, at, sent });
        let was_due = std::mem::replace(&mut end.delivery_is_due, true);
        debug_assert!(was_due || end.flight.len() == 1, "a segment in flight had nothing to deliver it");
        if !was_due {
            self.schedule(at, Due::Segment(from.peer()));
        }
    }

    pub(super) fn deliver_segments(&mut self, to: EndId) {
        let Some(connection) = self.net.connections.get(to.connection) else { return };
        let Path { sender, receiver, link, .. } = connection.path(1 - to.side);
        let link = &mut self.net.links[link as usize];
        if link.is_cut() {
            return link.stalled.push(to);
        }
        loop {
            let now = self.now();
            let end = self.net.end_mut(to);
            let next = end.flight.front().map(|segment| segment.at);
            let Some(segment) = next.filter(|&at| at <= now).and_then(|_| end.flight.pop_front()) else {
                end.delivery_is_due = next.is_some();
                end.debug_check();
                let closed = end.closed;
                if let Some(at) = next {
                    self.schedule(at, Due::Segment(to));
                }
                if closed {
                    self.release_if_done(to.connection);
                }
                return;
            };
            debug_assert!(end.flight.front().is_none_or(|next| next.at >= segment.at), "segments are out of order");
            self.record_receive(sender, receiver, segment.content, segment.sent);
            self.accept_segment(to, segment.content);
        }
    }

    fn accept_segment(&mut self, id: EndId, content: Content) {
        let now = self.now();
        let end = self.net.end_mut(id);
        end.silence.heard = Some(now);
        match content {
            // A broken end is shut both ways too.
            Content::Bytes(count) if end.closed || (end.read_shut && end.write_shut) => {
                end.buffer.drain(end.arrived..end.arrived + count);
                if std::mem::take(&mut end.silence.has_vanished) || end.phase != Phase::Broken {
                    self.abort_end(id, Errno::CONNRESET);
                }
            }
            Content::Bytes(count) => {
                end.arrived += count;
                self.notify_end(id, ready::IN);
            }
            _ if end.phase == Phase::Broken => {}
            Content::Connect => self.answer_connect(id),
            Content::Accept => {
                end.phase = Phase::Open;
                let timeout = end.connect_timeout.take();
                self.run().clock.cancel_alarm(timeout);
                self.notify_end(id, ready::OUT);
                if self.net.has_had_cuts {
                    self.review_silence(id, false);
                }
            }
            Content::Finish => {
                end.finished = true;
                self.notify_end(id, ready::ANY);
            }
            Content::Reset if end.phase == Phase::Connecting => self.break_end(id, Errno::CONNREFUSED),
            Content::Reset if end.finished => self.break_end(id, Errno::PIPE),
            Content::Reset => self.break_end(id, Errno::CONNRESET),
        }
    }

    /// Fails this end. What has arrived stays readable, and what is on its way is lost.
    pub(super) fn break_end(&mut self, id: EndId, error: Errno) {
        let end = self.net.end_mut(id);
        // An end that its listener never heard of has no owner to close it.
        end.closed |= end.phase == Phase::Connecting && id.side == 1;
        (end.phase, end.error, end.read_shut, end.write_shut) = (Phase::Broken, Some(error), true, true);
        end.buffer.truncate(end.arrived);
        end.flight.clear();
        end.debug_check();
        let timeout = end.connect_timeout.take();
        self.run().clock.cancel_alarm(timeout);
        self.notify_end(id, ready::ANY);
    }

    /// Fails this end and tells the other.
    pub(super) fn abort_end(&mut self, id: EndId, error: Errno) {
        self.break_end(id, error);
        if id.side == 0 && self.net.end(id.peer()).phase == Phase::Connecting {
            self.break_end(id.peer(), error);
        } else {
            self.transmit(id, Content::Reset);
        }
    }

    /// Resets, at both ends at once, every TCP connection between two nodes.
    pub fn reset_connections(&mut self, a: NodeId, b: NodeId) {
        for connection in self.net.connections_between(a, b) {
            for end in [0, 1].map(|side| EndId { connection, side }) {
                if self.net.end(end).phase != Phase::Broken {
                    self.break_end(end, Errno::CONNRESET);
                }
            }
            self.release_if_done(connection);
        }
    }
}
