//! Which breaches are reported: those of the chosen rules, once each.

use super::{Record, Rule, Violation};

/// What a breach is about. However often it is found, one subject is reported once.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Subject {
    /// The call that began at this place in the order.
    Call(usize),
    /// A message, under this rule.
    Message(Rule, String),
}

pub(super) struct Breach {
    subject: Subject,
    violation: Violation,
}

pub(super) type Judged = Result<(), Breach>;

#[derive(Debug, Clone, Default)]
pub(super) struct Findings {
    /// A bit for each rule that is not judged.
    ignored: u32,
    reported: Vec<Subject>,
}

fn bits(rules: impl IntoIterator<Item = Rule>) -> u32 {
    rules.into_iter().fold(0, |bits, rule| bits | 1 << rule as u32)
}

impl Findings {
    pub fn ignore(&mut self, rules: impl IntoIterator<Item = Rule>) {
        self.ignored |= bits(rules);
    }

    pub fn ignore_all_but(&mut self, rules: impl IntoIterator<Item = Rule>) {
        self.ignored = !bits(rules);
    }

    /// An error if the breach is to be reported. Otherwise the judging goes on, so that it hides no other.
    pub fn breach(&self, rule: Rule, subject: Subject, explanation: String) -> Judged {
        if self.ignored & bits([rule]) != 0 || self.reported.contains(&subject) {
            return Ok(());
        }
        Err(Breach { subject, violation: Violation { rule, explanation } })
    }

    pub fn by_call(&self, rule: Rule, call: &Record, explanation: String) -> Judged {
        self.breach(rule, Subject::Call(call.begun.order), explanation)
    }

    pub fn of_message(&self, rule: Rule, message: &str, explanation: String) -> Judged {
        self.breach(rule, Subject::Message(rule, message.to_owned()), explanation)
    }

    pub fn report(&mut self, judged: Judged) -> Result<(), Violation> {
        judged.map_err(|Breach { subject, violation }| {
            self.reported.push(subject);
            violation
        })
    }
}
