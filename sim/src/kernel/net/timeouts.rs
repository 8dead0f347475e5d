//! Giving up on a TCP connection whose peer does not answer: retransmission, keepalive and `TCP_USER_TIMEOUT`.
//!
//! Acknowledgements and probes are not sent. While both links are whole they would always be answered, so an end has an
//! alarm only while one is cut or its peer has vanished. The alarm is for the instant at which Linux would give up.
//! A full window is not timed, though `TCP_USER_TIMEOUT` covers that on Linux.

use std::time::Duration;

use super::Network;
use super::socket::Options;
use super::stream::{Medium, Phase};
use crate::kernel::errno::Errno;
use crate::kernel::ids::{EndId, FileId, NodeId};
use crate::kernel::time::{AlarmId, Due, Time, nanos};
use crate::model::EventKind;

/// What Linux's default of 15 for `tcp_retries2` comes to.
const RETRANSMISSION: Duration = Duration::from_millis(924_600);

const SO_KEEPALIVE: (i32, i32) = (1, 9);
const TCP_USER_TIMEOUT: (i32, i32) = (6, 18);
/// `TCP_KEEPIDLE`, `TCP_KEEPINTVL` and `TCP_KEEPCNT`, each with its default and its largest value.
pub(crate) const KEEPALIVE: [(i32, i32, i32); 3] = [(4, 7200, 32_767), (5, 75, 32_767), (6, 9, 127)];

/// What one end knows of its peer's silence.
#[derive(Default)]
pub(super) struct Silence {
    /// When anything last arrived.
    pub heard: Option<Time>,
    /// When either link was cut. Invariant: `None` while both are whole.
    cut: Option<Time>,
    /// When the oldest bytes were sent that the cut has kept from being acknowledged.
    unacknowledged: Option<Time>,
    alarm: Option<AlarmId>,
    /// This end has gone without a word, so its peer learns of that only by sending or probing.
    pub has_vanished: bool,
}

struct Keepalive {
    idle: Duration,
    interval: Duration,
    count: u32,
}

impl Keepalive {
    fn of(options: &Options) -> Option<Keepalive> {
        let [idle, interval, count] = KEEPALIVE.map(|(name, usual, _)| options.int((6, name)).unwrap_or(usual) as u32);
        let [idle, interval] = [idle, interval].map(|seconds| Duration::from_secs(seconds.into()));
        options.int(SO_KEEPALIVE).filter(|&is_on| is_on != 0).map(|_| Keepalive { idle, interval, count })
    }

    /// The last instant up to `until` at which a probe was answered, or else anything was heard.
    fn last_answer(&self, heard: Time, until: Time) -> Time {
        heard + Duration::from_nanos(nanos(until.since(heard)) / nanos(self.idle) * nanos(self.idle))
    }

    /// How long it goes without an answer. A user's timeout takes the place of the count.
    fn patience(&self, timeout: Option<Duration>) -> Duration {
        let enough = |timeout: Duration| nanos(timeout.saturating_sub(self.idle)).div_ceil(nanos(self.interval)).max(1);
        self.idle + self.interval * timeout.map_or(self.count, |timeout| enough(timeout) as u32)
    }
}

impl Network<'_> {
    /// A link between these nodes has been cut or healed.
    pub(super) fn review_connections(&mut self, a: NodeId, b: NodeId) {
        for connection in self.net.connections_between(a, b) {
            [0, 1].into_iter().for_each(|side| self.review_silence(EndId { connection, side }, false));
        }
    }

    /// One of a socket's options has been set.
    pub fn review_timeouts(&mut self, file: FileId) {
        if let Ok(&super::Socket { state: super::socket::State::Stream(end), .. }) = self.socket(file) {
            self.review_silence(end, false);
        }
    }

    /// This end has sent bytes.
    #[inline(always)]
    pub(super) fn await_acknowledgement(&mut self, id: EndId) {
        if self.net.end(id).silence.cut.is_some() {
            self.review_silence(id, true);
        }
    }

    /// Sets this end's alarm anew.
    #[cold]
    pub(super) fn review_silence(&mut self, id: EndId, has_sent: bool) {
        let (now, connection) = (self.now(), &self.net.connections[id.connection]);
        let is_cut = connection.medium == Medium::Tcp && connection.links.iter().any(|&it| self.net.is_cut(it));
        let is_in_flight = has_sent || !connection.ends[1 - id.side].flight.is_empty();
        let silence = &mut self.net.end_mut(id).silence;
        silence.cut = is_cut.then(|| silence.cut.unwrap_or(now));
        silence.unacknowledged = silence.unacknowledged.or(is_in_flight.then_some(now)).filter(|_| is_cut);
        let old = silence.alarm.take();
        self.run().clock.cancel_alarm(old);
        self.net.end_mut(id).silence.alarm = self.deadline_of(id).map(|at| self.schedule(at, Due::Silence(id)));
    }

    fn deadline_of(&self, id: EndId) -> Option<Time> {
        let end = Some(self.net.end(id)).filter(|end| end.phase == Phase::Open)?;
        let options = &self.socket(end.file?).ok()?.options;
        let timeout = options.int(TCP_USER_TIMEOUT).filter(|&it| it > 0).map(|it| Duration::from_millis(it as u64));
        if let Some(sent) = end.silence.unacknowledged {
            return Some(sent + timeout.unwrap_or(RETRANSMISSION));
        }
        let (keepalive, heard) = (Keepalive::of(options)?, end.silence.heard.unwrap_or(Time::START));
        match end.silence.cut {
            Some(cut) => Some(keepalive.last_answer(heard, cut) + keepalive.patience(timeout)),
            None if self.net.end(id.peer()).silence.has_vanished => {
                Some(keepalive.last_answer(heard, self.now()) + keepalive.idle)
            }
            None => None,
        }
    }

    /// This end's alarm has rung. It may have been closed or broken since that was set.
    pub(super) fn end_silence(&mut self, id: EndId) {
        if self.net.connections.get(id.connection).is_none() {
            return;
        }
        self.net.end_mut(id).silence.alarm = None;
        match self.deadline_of(id) {
            None => {}
            // A probe has reached a peer that knows nothing of the connection.
            Some(_) if self.net.end(id).silence.cut.is_none() => self.break_end(id, Errno::CONNRESET),
            Some(at) if at > self.now() => self.review_silence(id, false),
            Some(_) => {
                let (node, peer) = (self.net.end(id).node, self.net.end(id.peer()).node);
                let text = format!("its connection to {} times out", self.nodes().name(peer));
                self.run().say(node, EventKind::Note, None, &text);
                self.break_end(id, Errno::TIMEDOUT);
                self.net.end_mut(id).silence.has_vanished = true;
                let peer = self.net.end_mut(id.peer());
                peer.flight.clear();
                peer.buffer.truncate(peer.arrived);
            }
        }
    }
}
