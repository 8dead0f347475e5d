//! The rules that are judged once the queue is empty, when it is known what each acknowledge left behind.

use std::collections::{BTreeMap, BTreeSet};

use super::findings::{Breach, Findings, Judged};
use super::{History, Outcome, Record, Rule};

impl History {
    pub(super) fn judge_drained(&mut self, mut present: BTreeSet<String>) -> Judged {
        // In a drained queue, a message existed only if it was delivered.
        present.extend(self.leases.iter().flat_map(|lease| lease.messages.clone()));
        self.judge_deliveries(&present)?;

        let mut authors: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for (index, record) in self.records.iter().enumerate() {
            for effect in record.call.effects() {
                if record.may_take_effect() {
                    authors.entry(effect).or_default().push(index);
                }
            }
        }
        let mut outcomes = Vec::new();
        for (index, record) in self.records.iter().enumerate() {
            // A retry repeats its effects, so finding one says nothing about which attempt made it.
            let shared = |effect| authors.get(effect).is_some_and(|all| all.iter().any(|&i| i != index));
            let (found, missing): (Vec<_>, Vec<_>) =
                record.call.effects().into_iter().partition(|effect| present.contains(*effect));
            let own: Vec<_> = found.into_iter().filter(|effect| !shared(*effect)).collect();
            outcomes.push(settle(&self.findings, record, &own, &missing)?);
        }
        for (record, outcome) in self.records.iter_mut().zip(outcomes) {
            record.outcome = outcome;
        }

        (0..self.leases.len()).try_for_each(|lease| self.judge_lease(lease))?;
        self.leases.iter().try_for_each(|lease| self.judge_origins(lease))?;
        self.judge_consumption()
    }

    fn judge_deliveries(&self, present: &BTreeSet<String>) -> Judged {
        for record in self.records.iter().filter(|record| record.took_effect()) {
            for message in record.call.sends().iter().filter(|sent| !present.contains(*sent)) {
                let text =
                    format!("{record} succeeded and the queue is now empty, but no fetch ever returned {message}");
                self.lost(message, text)?;
            }
        }
        Ok(())
    }

    fn judge_consumption(&self) -> Judged {
        let consumed: BTreeSet<&String> = (self.leases.iter())
            .filter(|lease| self.uses(lease).any(|record| record.is_ack() && record.may_take_effect()))
            .flat_map(|lease| &lease.messages)
            .collect();
        for lease in self.leases.iter().rev() {
            for message in lease.messages.iter().filter(|message| !consumed.contains(message)) {
                let text = format!(
                    "message {message} was last delivered to {} under {}. No acknowledge consumed it, \
                     and it never came back",
                    lease.client, lease.token
                );
                self.lost(message, text)?;
            }
        }
        Ok(())
    }

    /// Without tokens, a message can be acknowledged by name with no fetch before it.
    fn lost(&self, message: &str, explanation: String) -> Judged {
        let deletes =
            |record: &Record| record.is_ack() && record.may_take_effect() && record.call.token() == Some(message);
        if self.tokenless && self.records.iter().any(deletes) {
            return Ok(());
        }
        self.findings.of_message(Rule::NothingLost, message, explanation)
    }
}

/// What became of a call, given which of its effects exist.
fn settle(findings: &Findings, record: &Record, found: &[&str], missing: &[&str]) -> Result<Outcome, Breach> {
    let (left, lost) = (found.join(", "), missing.join(", "));
    let verdict = match (record.outcome, found, missing) {
        (_, [_, ..], [_, ..]) => findings.by_call(
            Rule::AtomicAck,
            record,
            format!("{record} committed in part: it left {left} but not {lost}"),
        ),
        (Outcome::Done(_), _, [_, ..]) => {
            findings.by_call(Rule::AtomicAck, record, format!("{record} succeeded, but the store lacks {lost}"))
        }
        (Outcome::Refused, [_, ..], _) => {
            findings.by_call(Rule::FencedAck, record, format!("{record} was refused, but it left {left} behind"))
        }
        (Outcome::Unknown, [_, ..], _) => return Ok(Outcome::Landed),
        (Outcome::Unknown, _, [_, ..]) => return Ok(Outcome::Vanished),
        _ => Ok(()),
    };
    verdict.map(|()| record.outcome)
}
