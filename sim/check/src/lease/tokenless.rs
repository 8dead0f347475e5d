//! What takes the place of fencing in a queue whose calls name a message, and no token.

use super::findings::Judged;
use super::ownership::renewed_until;
use super::{History, Lease, Record, Rule};

impl History {
    /// Whether a call from outside `earlier` can have ended it before `later` took effect.
    pub(super) fn may_be_ended_by_another(&self, earlier: &Lease, later: &Lease) -> bool {
        let others = self.leases.iter().filter(|other| other.key == earlier.key && !std::ptr::eq(*other, earlier));
        others.flat_map(|other| self.uses(other)).any(|record| {
            let shortens = renewed_until(record).is_some_and(|end| self.may_have_passed(end, later.granted));
            record.may_take_effect()
                && !record.ended_before(earlier.asked)
                && record.begun.before(later.granted)
                && (record.releases() || shortens)
        })
    }

    /// A message is gone once any acknowledge of it has succeeded.
    pub(super) fn judge_redelivery(&self, lease: &Lease) -> Judged {
        let deleted_it = |record: &&Record| {
            let names_it = match record.lease {
                Some(old) => self.leases[old].messages == lease.messages,
                None => record.call.token() == Some(&lease.token),
            };
            record.is_ack() && record.ended_before(lease.asked) && names_it
        };
        match (self.records.iter().find(deleted_it), lease.messages.first()) {
            (Some(ack), Some(message)) => {
                let text = format!("message {message} was consumed by {ack}, yet later delivered to {}", lease.client);
                self.findings.of_message(Rule::ConsumedOnce, message, text)
            }
            _ => Ok(()),
        }
    }
}
