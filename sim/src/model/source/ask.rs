//! The kinds of decision, and how their answers are written down.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Pull;
use crate::model::{FaultKind, Value};

/// The kinds of point, from the most to the least promising as a place to hold a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum PointKind {
    /// No locks are held, or the next step commits: a named point, or a statement outside a transaction.
    Boundary,
    /// Inside a transaction, where the others can mostly only wait.
    Inside,
    /// A send on a socket. Code with no other points has only these.
    Send,
    /// A call that connects or blocks, or a statement that only sets up a session.
    Call,
}

/// How long a thread that is switched at an atomic operation stays away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stall {
    /// Until no other thread can run. It takes no time.
    UntilOthersWait,
    /// It goes back into the queue.
    OneTurn,
    /// For this many nanoseconds of simulated time, and at least one.
    For(u64),
}

impl Stall {
    /// The answers that take no time.
    const NAMES: [&str; 2] = ["until the others wait", "for one turn"];

    /// The stall that a non-zero answer to [`Ask::Switch`] stands for.
    pub fn of(answer: u64) -> Stall {
        match answer {
            1 => Stall::UntilOthersWait,
            2 => Stall::OneTurn,
            _ => Stall::For(answer - 2),
        }
    }

    pub(super) fn answer(self) -> u64 {
        match self {
            Stall::UntilOthersWait => 1,
            Stall::OneTurn => 2,
            Stall::For(nanos) => nanos + 2,
        }
    }
}

/// A decision to make. Its answers are numbered from zero, which is the quiet one.
pub(crate) enum Ask<'a> {
    /// Yes with this probability.
    Flag(f64),
    Number {
        first: u64,
        last: u64,
    },
    /// In nanoseconds. `aim` is the time left until the next deadline.
    Duration {
        first: u64,
        last: u64,
        aim: Option<u64>,
    },
    Pick(&'a [&'a str]),
    /// Like `Pick`, but each answer after the first is a fault, and a search leaves some kinds out of each seed.
    Fault {
        names: &'a [&'a str],
        /// An answer's kind, and how likely it is beside others.
        kind_of: &'a dyn Fn(usize) -> (FaultKind, f64),
    },
    /// A number up to `last` that is seldom anything but zero.
    Noise {
        last: u64,
    },
    /// Where a thread joins the ready queue. The answer is how many threads it overtakes.
    Order {
        thread: u32,
        yielding: bool,
        queue: &'a VecDeque<u32>,
        labels: &'a [String],
    },
    /// Whether the running thread gives way to `next`.
    Preempt {
        thread: u32,
        next: u32,
        at_allocation: bool,
    },
    /// Whether the running thread [stalls](Stall) before an atomic operation.
    Switch {
        /// What the search has decided, which it does before the label is known.
        drawn: Option<Stall>,
        /// The most nanoseconds that a stall may take.
        longest: u64,
        /// The work clock. It stands in the fingerprint for the occurrence, which a sweep does not count.
        clock: u64,
    },
    /// Whether a weak compare-and-swap fails, or a wait ends, for no reason.
    Fail {
        drawn: bool,
        /// As for a switch.
        clock: u64,
    },
    /// Which of several stalled threads goes on, as a place in their queue.
    Resume {
        stalled: &'a VecDeque<u32>,
        labels: &'a [String],
    },
    /// Whether a task goes to the back of its runtime's queue, in place of being polled.
    Defer {
        drawn: bool,
    },
    /// How much is lost, up to `most`. Something is with this probability, which a script ignores.
    Loss {
        chance: f64,
        most: u64,
    },
    /// Whether a crash or a failing call falls here.
    Strike {
        kind: PointKind,
        pull: Pull,
    },
    /// Whether to hold a node here, until just before, exactly at or just after the deadline.
    Hold {
        deadline: &'a str,
        kind: PointKind,
        /// No point has offered this hold yet, so taking it would only delay the whole operation.
        first: bool,
        pull: Pull,
    },
}

const HOLD_OFFSETS: [&str; 3] = [" - 1 ms", "", " + 1 ms"];

/// Up to this many answers are listed in full.
const LISTED: u64 = 16;

impl Ask<'_> {
    /// The highest answer.
    #[inline]
    pub fn last(&self) -> u64 {
        match *self {
            Ask::Flag(probability) => u64::from(probability > 0.0),
            Ask::Preempt { .. } | Ask::Defer { .. } | Ask::Strike { .. } => 1,
            Ask::Fail { .. } => 1,
            Ask::Loss { most, .. } => most,
            Ask::Switch { longest, .. } => Stall::For(longest).answer(),
            Ask::Number { first, last } | Ask::Duration { first, last, .. } => last - first,
            Ask::Pick(names) | Ask::Fault { names, .. } => names.len() as u64 - 1,
            Ask::Noise { last } => last,
            Ask::Order { queue, .. } => queue.len() as u64,
            Ask::Resume { stalled, .. } => stalled.len() as u64 - 1,
            Ask::Hold { .. } => HOLD_OFFSETS.len() as u64,
        }
    }

    /// A non-zero answer as a seed file records it.
    pub fn value(&self, answer: u64) -> Value {
        let index = answer as usize;
        match *self {
            Ask::Flag(_) | Ask::Preempt { .. } | Ask::Defer { .. } | Ask::Strike { .. } => Value::Yes,
            Ask::Fail { .. } => Value::Yes,
            Ask::Switch { .. } => match Stall::of(answer) {
                Stall::For(nanos) => Value::Duration(Duration::from_nanos(nanos)),
                _ => Value::Name(Stall::NAMES[index - 1].to_owned()),
            },
            Ask::Number { first, .. } => Value::Number(first + answer),
            Ask::Noise { .. } | Ask::Loss { .. } => Value::Number(answer),
            Ask::Duration { first, .. } => Value::Duration(Duration::from_nanos(first + answer)),
            Ask::Pick(names) | Ask::Fault { names, .. } => Value::Name(distinct_name(names, index)),
            Ask::Order { queue, labels, .. } => {
                Value::Name(format!("before {}", labels[queue[queue.len() - index] as usize]))
            }
            Ask::Resume { stalled, labels } => Value::Name(format!("{} first", labels[stalled[index] as usize])),
            Ask::Hold { deadline, .. } => Value::Name(format!("until {deadline}{}", HOLD_OFFSETS[index - 1])),
        }
    }

    /// The quiet value of a range.
    pub fn floor(&self) -> Option<Value> {
        match self {
            Ask::Number { .. } | Ask::Duration { .. } | Ask::Noise { .. } | Ask::Loss { most: 2.., .. } => {
                Some(self.value(0))
            }
            Ask::Switch { longest: 1.., .. } => Some(Value::Duration(Duration::ZERO)),
            _ => None,
        }
    }

    /// The answer that a recorded value stands for, if it is still on offer.
    pub fn answer(&self, value: &Value) -> Option<u64> {
        let answer = match (self, value) {
            (Ask::Number { first, .. }, Value::Number(number)) => number.checked_sub(*first)?,
            (Ask::Noise { .. } | Ask::Loss { .. }, Value::Number(number)) => *number,
            (Ask::Duration { first, .. }, Value::Duration(duration)) => {
                u64::try_from(duration.as_nanos()).ok()?.checked_sub(*first)?
            }
            (Ask::Switch { .. }, Value::Duration(duration)) => {
                Stall::For(u64::try_from(duration.as_nanos()).ok().filter(|it| (1..u64::MAX / 2).contains(it))?)
                    .answer()
            }
            (Ask::Switch { .. }, Value::Name(name)) => 1 + Stall::NAMES.iter().position(|it| it == name)? as u64,
            (
                Ask::Number { .. } | Ask::Noise { .. } | Ask::Loss { .. } | Ask::Duration { .. } | Ask::Switch { .. },
                _,
            ) => return None,
            (Ask::Pick(names) | Ask::Fault { names, .. }, Value::Name(name)) => {
                let repeat = || (0..names.len()).find(|&index| distinct_name(names, index) == *name);
                names.iter().position(|n| n == name).or_else(repeat)? as u64
            }
            _ => (1..=self.last()).find(|&answer| self.value(answer) == *value)?,
        };
        (answer <= self.last()).then_some(answer)
    }

    /// The values to try in an exhaustive search, and whether they are all that there are.
    pub fn options(&self) -> (Vec<Value>, bool) {
        let last = self.last();
        if last > LISTED && self.floor().is_some() {
            let untimed = if matches!(self, Ask::Switch { .. }) { Stall::NAMES.len() as u64 } else { 0 };
            ((1..=untimed).chain([untimed + (last - untimed) / 2, last]).map(|it| self.value(it)).collect(), false)
        } else {
            ((1..=last).map(|answer| self.value(answer)).collect(), true)
        }
    }
}

/// One of the names. A repeat gets a number, as in `write (2)`, that makes it unlike any other.
fn distinct_name(names: &[&str], index: usize) -> String {
    let name = names[index];
    let Some(repeat) = names[..index].iter().filter(|&&other| other == name).count().checked_sub(1) else {
        return name.to_owned();
    };
    let mut free = (2_u64..).map(|number| format!("{name} ({number})")).filter(|it| !names.contains(&it.as_str()));
    free.nth(repeat).expect("the numbers outlast the names")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_answer_survives_being_written_down() {
        let queue = VecDeque::from([2, 0]);
        let labels = ["a.0", "a.1", "b.0"].map(String::from);
        for ask in [
            Ask::Flag(0.5),
            Ask::Number { first: 3, last: 9 },
            Ask::Duration { first: 5, last: 50, aim: None },
            Ask::Pick(&["x", "y", "z"]),
            Ask::Pick(&["x", "x", "x (2)", "x", "x (2)"]),
            Ask::Order { thread: 1, yielding: false, queue: &queue, labels: &labels },
            Ask::Hold { deadline: "lease end", kind: PointKind::Call, first: true, pull: Pull::Usual },
            Ask::Switch { drawn: None, longest: 30, clock: 0 },
            Ask::Defer { drawn: false },
            Ask::Fail { drawn: false, clock: 0 },
            Ask::Loss { chance: 0.0, most: 3 },
            Ask::Strike { kind: PointKind::Send, pull: Pull::None },
            Ask::Resume { stalled: &queue, labels: &labels },
        ] {
            for answer in 1..=ask.last() {
                assert_eq!(ask.answer(&ask.value(answer)), Some(answer));
            }
        }
    }

    #[test]
    fn a_name_keeps_its_meaning_when_the_list_changes() {
        let value = Ask::Pick(&["x", "y"]).value(1);
        assert_eq!(Ask::Pick(&["x", "new", "y"]).answer(&value), Some(2));
        assert_eq!(Ask::Pick(&["x", "new"]).answer(&value), None);
        assert_eq!(Ask::Number { first: 3, last: 9 }.answer(&Value::Number(10)), None);
    }
}
