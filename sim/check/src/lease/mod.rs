//! Judges a queue's recorded calls by the lease contract. Plain data: any queue can record into it.
//!
//! Tell a [`History`] when each call begins and ends. It reports a [`Violation`] only when no order of
//! the overlapping calls, and no fate of the unanswered ones, would keep the rules. It reports each once.
//!
//! ```
//! use rerace_check::lease::{Call, History, Reply, Rule};
//! use std::time::Duration;
//!
//! let s = Duration::from_secs;
//! let mut history = History::new();
//! let fetch = history.begin("a", s(0), Call::fetch(s(5)));
//! history.end(fetch, s(0), Reply::leased("order", "t1", ["m1"]))?;
//!
//! let fetch = history.begin("b", s(2), Call::fetch(s(5)));
//! let violation = history.end(fetch, s(2), Reply::leased("order", "t2", ["m1"])).unwrap_err();
//! assert_eq!(violation.rule, Rule::OneOwner);
//! # Ok::<(), rerace_check::lease::Violation>(())
//! ```

mod call;
mod drained;
mod findings;
mod origins;
mod ownership;
mod tokenless;
mod violation;

use std::time::Duration;

use call::Kind;
pub use call::{Call, Reply};
use findings::Findings;
pub use violation::{Rule, Violation};

/// The calls made on one queue, in the order that they began and ended.
///
/// Times are measured from any one origin on one true clock. Calls at the same time are ordered as they
/// were recorded, so record `begin` before making a call and `end` after its reply.
#[derive(Debug, Clone, Default)]
pub struct History {
    skew: Duration,
    tokenless: bool,
    findings: Findings,
    records: Vec<Record>,
    leases: Vec<Lease>,
    moments: usize,
}

/// A call that has begun. Dropping it, as a crash does, leaves the outcome unknown.
#[derive(Debug)]
#[must_use = "a call that never ends has an unknown outcome"]
pub struct Pending(usize);

#[derive(Debug, Clone, Copy)]
struct Moment {
    order: usize,
    time: Duration,
}

impl Moment {
    fn before(self, other: Moment) -> bool {
        self.order < other.order
    }
}

#[derive(Debug, Clone, Copy)]
enum Outcome {
    /// In flight, or its reply was lost: it may take effect at any time, or never.
    Unknown,
    Done(Moment),
    /// Its reply was lost, but its effects were found afterwards.
    Landed,
    /// Its reply was lost, and its effects were missing afterwards.
    Vanished,
    Refused,
}

#[derive(Debug, Clone)]
struct Record {
    client: String,
    call: Kind,
    begun: Moment,
    outcome: Outcome,
    /// The lease whose token the call presented.
    lease: Option<usize>,
}

impl Record {
    fn took_effect(&self) -> bool {
        matches!(self.outcome, Outcome::Done(_) | Outcome::Landed)
    }

    fn may_take_effect(&self) -> bool {
        !matches!(self.outcome, Outcome::Refused | Outcome::Vanished)
    }

    fn ended_before(&self, moment: Moment) -> bool {
        matches!(self.outcome, Outcome::Done(ended) if ended.before(moment))
    }

    fn is_ack(&self) -> bool {
        matches!(self.call, Kind::Ack { .. })
    }

    fn releases(&self) -> bool {
        matches!(self.call, Kind::Ack { .. } | Kind::Abandon { .. })
    }
}

impl std::fmt::Display for Record {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}'s {}", self.client, self.call)
    }
}

/// What one successful fetch was given. It took effect somewhere between `asked` and `granted`.
#[derive(Debug, Clone)]
struct Lease {
    client: String,
    key: String,
    token: String,
    messages: Vec<String>,
    length: Duration,
    /// What the call that asked for it is called.
    verb: &'static str,
    asked: Moment,
    granted: Moment,
    /// The records that presented its token.
    uses: Vec<usize>,
}

impl History {
    /// An empty history of a queue whose clocks agree exactly.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty history of a queue that may end a lease up to `skew` early: the most that two of its
    /// clocks differ, plus their resolution.
    pub fn with_skew(skew: Duration) -> Self {
        Self { skew, ..Self::default() }
    }

    /// For a queue that hands out no token, and whose calls name the message instead: give its name wherever a token is
    /// asked for, and answer a fetch with [`Reply::delivered`].
    ///
    /// Such a queue delivers at least once. Whoever has been given a message may acknowledge, renew or abandon it, even
    /// after a takeover. A message must still stay hidden while its lease runs, and stay gone once it is acknowledged.
    #[must_use]
    pub fn without_tokens(self) -> Self {
        Self { tokenless: true, ..self }
    }

    /// Leaves these rules unjudged.
    #[must_use]
    pub fn except(mut self, rules: impl IntoIterator<Item = Rule>) -> Self {
        self.findings.ignore(rules);
        self
    }

    /// Judges these rules, and no others.
    #[must_use]
    pub fn only(mut self, rules: impl IntoIterator<Item = Rule>) -> Self {
        self.findings.ignore_all_but(rules);
        self
    }

    /// Records that `client` is about to make a call.
    pub fn begin(&mut self, client: &str, time: Duration, call: Call) -> Pending {
        let index = self.records.len();
        let lease = call.0.token().and_then(|token| self.lease_of(client, token));
        if let Some(lease) = lease {
            self.leases[lease].uses.push(index);
        }
        let begun = self.moment(time);
        self.records.push(Record { client: client.to_owned(), call: call.0, begun, outcome: Outcome::Unknown, lease });
        Pending(index)
    }

    /// Records a call's reply, and judges it against all that is known so far. Recording may go on after a violation.
    ///
    /// # Panics
    ///
    /// If the reply does not fit the call, such as [`Reply::Empty`] for an ack.
    pub fn end(&mut self, call: Pending, time: Duration, reply: Reply) -> Result<(), Violation> {
        let ended = self.moment(time);
        let record = &mut self.records[call.0];
        record.outcome = match (&record.call, reply) {
            (_, Reply::Unknown) => Outcome::Unknown,
            (_, Reply::Refused) => Outcome::Refused,
            (Kind::Fetch { .. }, Reply::Empty) => Outcome::Done(ended),
            (&Kind::Fetch { length, verb }, Reply::Leased { key, token, messages }) => {
                record.lease = Some(self.leases.len());
                self.leases.push(Lease {
                    client: record.client.clone(),
                    key,
                    token,
                    messages,
                    length,
                    verb,
                    asked: record.begun,
                    granted: ended,
                    uses: Vec::new(),
                });
                Outcome::Done(ended)
            }
            (Kind::Fetch { .. }, reply) | (_, reply @ (Reply::Empty | Reply::Leased { .. })) => {
                panic!("{reply:?} is not a possible reply to {record}")
            }
            (_, Reply::Done) => Outcome::Done(ended),
        };
        let record = &self.records[call.0];
        let judged = match record.lease {
            Some(lease) if matches!(record.call, Kind::Fetch { .. }) => {
                self.judge_lease(lease).and_then(|()| self.judge_origins(&self.leases[lease]))
            }
            Some(lease) => self.judge_lease(lease),
            None => self.judge_without_lease(record),
        };
        self.findings.report(judged)
    }

    /// Judges what only the end can show: `atomic-ack`, `nothing-lost`, and the traces of refused
    /// acknowledges. It gives the first violation that has not been reported yet.
    ///
    /// Call it once faults have ended, every lease has run out and the queue has been drained by recorded
    /// calls. `stored` names every write that the store now holds.
    pub fn finish<S: AsRef<str>>(mut self, stored: impl IntoIterator<Item = S>) -> Result<(), Violation> {
        let stored = stored.into_iter().map(|name| name.as_ref().to_owned());
        let judged = self.judge_drained(stored.collect());
        self.findings.report(judged)
    }

    fn moment(&mut self, time: Duration) -> Moment {
        self.moments += 1;
        Moment { order: self.moments, time }
    }

    /// A faulty queue may hand one token out twice, so a client's own lease comes before anyone else's.
    fn lease_of(&self, client: &str, token: &str) -> Option<usize> {
        let own = |lease: &Lease| lease.token == token && lease.client == client;
        let any = |lease: &Lease| lease.token == token;
        (self.leases.iter().rposition(own)).or_else(|| self.leases.iter().rposition(any))
    }

    fn uses<'a>(&'a self, lease: &'a Lease) -> impl Iterator<Item = &'a Record> + Clone {
        lease.uses.iter().map(|&index| &self.records[index])
    }
}
