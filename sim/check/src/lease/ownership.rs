//! The rules that can be judged as calls end: who owned a lease, and what its token was allowed to do.
//!
//! Each rule concerns one lease or a pair, so no search over orders is needed. A call in flight only ever
//! excuses; a violation therefore stays one, whatever is recorded later.

use std::time::Duration;

use super::call::Kind;
use super::findings::{Judged, Subject};
use super::{History, Lease, Moment, Outcome, Record, Rule};
use crate::words::seconds;

/// The least end that a renewal asks for.
pub(super) fn renewed_until(record: &Record) -> Option<Duration> {
    match record.call {
        Kind::Renew { extension, .. } => Some(record.begun.time.saturating_add(extension)),
        _ => None,
    }
}

fn shared_message<'a>(one: &'a Lease, other: &Lease) -> Option<&'a String> {
    one.messages.iter().find(|message| other.messages.contains(message))
}

impl History {
    pub(super) fn judge_without_lease(&self, record: &Record) -> Judged {
        let rule = match &record.call {
            Kind::Enqueue { message } if matches!(record.outcome, Outcome::Refused) => {
                return self.judge_refused_enqueue(message);
            }
            _ if self.tokenless => return Ok(()),
            Kind::Ack { .. } if record.took_effect() => Rule::FencedAck,
            Kind::Renew { .. } if record.took_effect() => Rule::DeadRenewal,
            _ => return Ok(()),
        };
        self.findings.by_call(rule, record, format!("{record} succeeded, but no fetch was given that token"))
    }

    pub(super) fn judge_lease(&self, index: usize) -> Judged {
        let lease = &self.leases[index];
        if self.tokenless { self.judge_redelivery(lease) } else { self.judge_use_after_release(lease) }?;
        for (other_index, other) in self.leases.iter().enumerate() {
            if other_index < index && other.key == lease.key {
                self.judge_pair(other, lease)?;
            } else if other_index > index && other.key == lease.key {
                self.judge_pair(lease, other)?;
            }
        }
        Ok(())
    }

    fn judge_use_after_release(&self, lease: &Lease) -> Judged {
        let successes = self.uses(lease).filter(|record| record.took_effect());
        let mut acks = successes.clone().filter(|record| record.is_ack());
        if let (Some(first), Some(second)) = (acks.next(), acks.next()) {
            let messages = lease.messages.join(", ");
            let text = format!("{first} consumed {messages}, and so did {second}");
            self.findings.of_message(Rule::ConsumedOnce, &messages, text)?;
        }
        for release in successes.clone().filter(|record| record.releases()) {
            let Outcome::Done(released) = release.outcome else { continue };
            for late in successes.clone().filter(|record| released.before(record.begun)) {
                let rule = match late.call {
                    Kind::Ack { .. } if release.is_ack() => continue,
                    Kind::Ack { .. } => Rule::FencedAck,
                    Kind::Renew { .. } => Rule::DeadRenewal,
                    _ => continue,
                };
                self.findings.by_call(
                    rule,
                    late,
                    format!("{late} succeeded after {release} had given up the lease"),
                )?;
            }
        }
        Ok(())
    }

    /// `first` was answered before `second`, which need not be the order in which they took effect.
    fn judge_pair(&self, first: &Lease, second: &Lease) -> Judged {
        match (self.may_precede(first, second), self.may_precede(second, first)) {
            (false, false) => self.explain_overlap(first, second)?,
            _ if self.tokenless => {}
            (true, false) => self.judge_succession(first, second)?,
            (false, true) => self.judge_succession(second, first)?,
            (true, true) => {}
        }
        let ack = |lease| self.uses(lease).find(|record| record.is_ack() && record.took_effect());
        match (shared_message(first, second), ack(first), ack(second)) {
            (Some(message), Some(one), Some(other)) if !self.tokenless => {
                let text = format!("message {message} was consumed twice, by {one} and by {other}");
                self.findings.of_message(Rule::ConsumedOnce, message, text)
            }
            _ => Ok(()),
        }
    }

    /// Whether `earlier` can have begun and ended before `later` took effect.
    fn may_precede(&self, earlier: &Lease, later: &Lease) -> bool {
        let released = self
            .uses(earlier)
            .any(|record| record.releases() && record.may_take_effect() && record.begun.before(later.granted));
        let (end, _) = self.promised_end(earlier, later);
        let ended = released || self.may_have_passed(end, later.granted);
        earlier.asked.before(later.granted) && (ended || self.tokenless && self.may_be_ended_by_another(earlier, later))
    }

    pub(super) fn may_have_passed(&self, end: Duration, by: Moment) -> bool {
        end.saturating_sub(self.skew) <= by.time
    }

    /// The latest end promised by calls that came before `later`, and the renewal that promised it, if any.
    fn promised_end<'a>(&'a self, lease: &'a Lease, later: &Lease) -> (Duration, Option<&'a Record>) {
        let mut promise = (lease.asked.time.saturating_add(lease.length), None);
        for record in self.uses(lease) {
            if let Some(end) = renewed_until(record)
                && record.took_effect()
                && record.begun.before(later.granted)
                // Without a token, a renewal succeeds even after the takeover that it overlaps.
                && (!self.tokenless || record.ended_before(later.asked))
                && end > promise.0
            {
                promise = (end, Some(record));
            }
        }
        promise
    }

    /// `new` certainly took effect after `old`.
    fn judge_succession(&self, old: &Lease, new: &Lease) -> Judged {
        let Lease { client, key, token, .. } = new;
        for record in self.uses(old).filter(|record| record.took_effect()) {
            let displaced = new.granted.before(record.begun);
            let rule = match (&record.call, shared_message(old, new)) {
                (Kind::Ack { .. }, _) if displaced => Rule::FencedAck,
                (Kind::Renew { .. }, _) if displaced => Rule::DeadRenewal,
                // If the two overlap, either the fetch followed the commit or the commit followed
                // the takeover. Both deliver a consumed message.
                (Kind::Ack { .. }, Some(message)) => {
                    let text = format!(
                        "message {message} was consumed by {record}, yet also delivered to {client} \
                         under the later token {token}"
                    );
                    self.findings.of_message(Rule::ConsumedOnce, message, text)?;
                    continue;
                }
                _ => continue,
            };
            let text =
                format!("{record} succeeded, though {client} had taken {key} over at {}", seconds(new.granted.time));
            self.findings.by_call(rule, record, text)?;
        }
        Ok(())
    }

    /// `second` was granted while `first` still ran. Names the call that is likeliest to have ended it.
    fn explain_overlap(&self, first: &Lease, second: &Lease) -> Judged {
        let (end, renewal) = self.promised_end(first, second);
        let promiser = match renewal {
            Some(renewal) => renewal.to_string(),
            None => format!("{}'s {}", first.client, first.verb),
        };
        let overlap = format!(
            "{} was given {} at {}, though {promiser} had secured it until {}",
            second.client,
            second.key,
            seconds(second.granted.time),
            seconds(end)
        );
        let breach = |rule, text| self.findings.breach(rule, Subject::Call(second.asked.order), text);
        let promised = renewal.map_or(first.asked, |renewal| renewal.begun);
        let between = |record: &&Record| promised.before(record.begun) && record.begun.before(second.granted);

        let shorter = self.uses(first).filter(between).find(|record| {
            record.may_take_effect()
                && renewed_until(record).is_some_and(|end| self.may_have_passed(end, second.granted))
        });
        if let Some(shorter) = shorter {
            return breach(
                Rule::RenewalNeverShortens,
                format!("{overlap}. In between, {shorter} asked for an earlier end"),
            );
        }
        let older = |lease: &&Lease| lease.key == first.key && lease.granted.before(first.asked);
        let stale = self.leases.iter().filter(older).flat_map(|lease| self.uses(lease));
        match stale.filter(between).max_by_key(|record| record.took_effect()) {
            Some(stale) => breach(Rule::OneOwner, format!("{overlap}. In between came {stale}, with a dead token")),
            None => breach(Rule::OneOwner, overlap),
        }
    }
}
