//! The rules on where a delivered message came from.

use super::call::Kind;
use super::findings::Judged;
use super::{History, Lease, Outcome, Record, Rule};

fn is_enqueue(record: &Record) -> bool {
    matches!(record.call, Kind::Enqueue { .. })
}

impl History {
    /// Judges the messages of one fetch. A refused acknowledge's messages are left to `fenced-ack`.
    pub(super) fn judge_origins(&self, lease: &Lease) -> Judged {
        for message in &lease.messages {
            let sent = |record: &&Record| record.begun.before(lease.granted) && record.call.sends().contains(message);
            let mut senders = self.records.iter().rev().filter(sent);
            let is_refused = |record: &Record| is_enqueue(record) && matches!(record.outcome, Outcome::Refused);
            match senders.next() {
                None if self.records.iter().any(is_enqueue) => {
                    let text = format!("{} was given {message}, which no call had enqueued", lease.client);
                    self.findings.of_message(Rule::NothingInvented, message, text)?;
                }
                Some(last) if is_refused(last) && senders.all(is_refused) => {
                    let text = format!("{last} was refused, but {} was given that message", lease.client);
                    self.findings.of_message(Rule::RefusedEnqueue, message, text)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// An enqueue's refusal may come after its message has been delivered.
    pub(super) fn judge_refused_enqueue(&self, message: &String) -> Judged {
        let mut deliveries = self.leases.iter().filter(|lease| lease.messages.contains(message));
        deliveries.try_for_each(|lease| self.judge_origins(lease))
    }
}
