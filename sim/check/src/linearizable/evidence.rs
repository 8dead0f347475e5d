//! Narrows a history that has no order down to the few operations that rule every order out.
//!
//! Deleting an operation could create a violation: a read is wrong once its write is gone. So an operation is *excused*
//! instead. It may then take effect within its span or not at all, with any reply. That only adds orders, so what
//! remains unexcused is a contradiction whatever the others did.

use super::Model;
use super::machine::{MOST_WATCHED, Machine, Numbered, Span};
use super::search::{Allowance, Progress, Search};

/// The steps that one trial may take beyond twice those of the search that found the violation.
const TRIAL_STEPS: u64 = 20_000;
/// The steps after which no more trials begin.
const NARROWING_STEPS: u64 = 600_000;
/// The most operations that are tried as the origin of the culprit's reply.
const MOST_ORIGINS: usize = 3;

/// Why a history has no order. Operations go by their numbers in the machine.
pub(super) struct Evidence {
    /// The first operation whose reply cannot be explained.
    pub culprit: usize,
    /// The others that the contradiction needs, by their beginning. Excusing any one of them would end it.
    pub witnesses: Vec<usize>,
    /// How many more may be needed: their trials ran out of steps.
    pub undecided: usize,
    /// An operation that would explain the culprit's reply if it had taken effect after its own end.
    pub origin: Option<usize>,
    /// The history up to the culprit's end, with nothing excused.
    prefix: Vec<Span>,
    per_trial: Allowance,
}

impl Evidence {
    /// For operations that a model knows to contradict each other. The last is the culprit.
    pub fn foreseen(mut witnesses: Vec<usize>) -> Evidence {
        let (culprit, per_trial) = (witnesses.pop().expect("it has a culprit"), Allowance { steps: 0, bytes: 0 });
        Evidence { culprit, witnesses, undecided: 0, origin: None, prefix: Vec::new(), per_trial }
    }
}

struct Trials<'a> {
    machine: &'a mut dyn Machine,
    per_trial: Allowance,
    steps_left: u64,
}

impl Trials<'_> {
    fn run(&mut self, spans: Vec<Span>) -> Progress {
        if self.steps_left == 0 {
            return Progress::Unfinished;
        }
        let length = spans.len() as u64;
        let mut search = Search::new(self.machine, spans);
        let progress = search.run(self.machine, self.per_trial);
        self.steps_left = self.steps_left.saturating_sub(search.steps() + length);
        progress
    }

    /// Excuses as many of the suspects as it can, the latest first. They are places in `spans`.
    fn excuse(&mut self, spans: &mut Vec<Span>, suspects: &[usize], evidence: &mut Evidence) {
        if suspects.is_empty() || self.steps_left == 0 {
            evidence.undecided += suspects.len();
            return;
        }
        let mut trial = spans.clone();
        for &place in suspects {
            (trial[place].required, trial[place].checked) = (false, false);
        }
        match (self.run(trial.clone()), suspects) {
            (Progress::Impossible { .. }, _) => *spans = trial,
            (Progress::Ordered, &[place]) => evidence.witnesses.push(spans[place].operation),
            (Progress::Unfinished, [_]) => evidence.undecided += 1,
            _ => {
                let (earlier, later) = suspects.split_at(suspects.len() / 2);
                self.excuse(spans, later, evidence);
                self.excuse(spans, earlier, evidence);
            }
        }
    }

    fn origin(&mut self, spans: &[Span], culprit: &Span) -> Option<usize> {
        if self.machine.step(0, culprit, false).is_some() {
            return None;
        }
        let mut tried = 0;
        for (place, span) in spans.iter().enumerate().rev() {
            let span = Span { required: false, checked: false, ..*span };
            let is_over = span.ended.is_some_and(|ended| ended < culprit.begun);
            let state = if is_over && tried < MOST_ORIGINS { self.machine.step(0, &span, false) } else { None };
            if state.is_some_and(|state| self.machine.step(state, culprit, false).is_some()) {
                tried += 1;
                let mut trial = spans.to_vec();
                trial[place] = Span { ended: None, ..span };
                if matches!(self.run(trial), Progress::Ordered) {
                    return Some(span.operation);
                }
            }
        }
        None
    }
}

/// `spans` are in the order of their operations' numbers, and `cost` is the steps that it took to find the culprit.
/// No trial takes more than so many `bytes`.
pub(super) fn narrow(machine: &mut dyn Machine, spans: &[Span], culprit: usize, cost: u64, bytes: u64) -> Evidence {
    let last = spans[culprit];
    let mut prefix: Vec<Span> = spans.iter().copied().filter(|span| Some(span.begun) < last.ended).collect();
    prefix.sort_by_key(|span| span.begun);
    // One that is still in flight may take effect after the culprit's end.
    prefix.iter_mut().filter(|span| span.ended > last.ended).for_each(|span| span.required = false);

    let per_trial = Allowance { steps: 2 * cost + TRIAL_STEPS, bytes };
    let mut trials = Trials { machine, per_trial, steps_left: NARROWING_STEPS.max(2 * per_trial.steps) };
    let is_suspect = |&place: &usize| prefix[place].checked && prefix[place].operation != culprit;
    let suspects: Vec<usize> = (0..prefix.len()).filter(is_suspect).collect();
    let mut narrowed = prefix.clone();
    let mut evidence = Evidence { culprit, witnesses: Vec::new(), undecided: 0, origin: None, prefix, per_trial };
    trials.excuse(&mut narrowed, &suspects, &mut evidence);
    evidence.witnesses.reverse();
    evidence.origin = trials.origin(&narrowed, &last);
    evidence
}

/// Replies that the culprit could have given.
pub(super) struct OtherReplies<R> {
    pub allowed: Vec<R>,
    /// Whether it could have given no others.
    pub are_all: bool,
}

pub(super) fn other_replies<M: Model>(machine: &mut Numbered<M>, evidence: &Evidence) -> OtherReplies<M::Reply> {
    let run =
        |machine: &mut Numbered<M>| Search::new(machine, evidence.prefix.clone()).run(machine, evidence.per_trial);
    machine.watched = Some((evidence.culprit, Vec::new()));
    let exhausted = matches!(run(machine), Progress::Impossible { .. });
    let (_, candidates) = machine.watched.take().expect("it was set above");
    let mut replies = OtherReplies { allowed: Vec::new(), are_all: exhausted && candidates.len() < MOST_WATCHED };
    // Some were given in orders that went wrong afterwards.
    for candidate in candidates {
        machine.supposed = Some((evidence.culprit, candidate));
        let progress = run(machine);
        let (_, candidate) = machine.supposed.take().expect("it was set above");
        match progress {
            Progress::Ordered => replies.allowed.push(candidate),
            Progress::Unfinished => replies.are_all = false,
            Progress::Impossible { .. } => {}
        }
    }
    replies
}
