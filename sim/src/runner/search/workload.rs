//! Making a workload small: the fewest steps, clients and calls, and the least numbers.
//!
//! A thread switch is known by how often its place had been reached, so a race's script seldom outlives the loss of a call.
//! Each smaller workload is therefore tried with the old schedule, then with its switches earlier, and then with fresh ones.

use super::{Found, Probe};
use crate::model::{
    Choice, Class, Plan, Value, WORKLOAD, WORKLOAD_CALLS, WORKLOAD_CLIENT, WORKLOAD_HOSTS, WORKLOAD_OPERATION,
    WORKLOAD_STEP,
};

/// How many fresh schedules a smaller workload gets. A race that one in 30 shows is then kept 9 times in 10.
const SCHEDULES: u64 = 64;
/// How many there may be for one failure.
const ALL_SCHEDULES: u64 = 6_000;
/// How many earlier occurrences are tried for a switch, and for how many switches.
const EARLIER: u64 = 8;
const MOVED_SWITCHES: usize = 3;
/// Numbers are lowered in pairs if there are no more than this many.
const PAIRED: usize = 8;

fn is_planned(choice: &Choice) -> bool {
    choice.key.label.starts_with(WORKLOAD)
}

/// A number's value, and how far that is above its floor.
fn number(choice: &Choice) -> Option<(u64, u64)> {
    match (&choice.value, &choice.floor) {
        (&Value::Number(value), &Some(Value::Number(floor))) => Some((value, value - floor)),
        _ => None,
    }
}

/// Gives a choice of the one step to the other. Others stay as they are.
fn renumbered(choice: &Choice, from: u64, to: u64) -> Option<Choice> {
    let mut choice = choice.clone();
    match choice.key.label.strip_prefix(WORKLOAD_STEP) {
        Some(rest) => choice.key.label = format!("{WORKLOAD_STEP}{to} {}", rest.strip_prefix(&format!("{from} "))?),
        None if choice.key.occurrence == from && choice.key.label != WORKLOAD_HOSTS => choice.key.occurrence = to,
        None => return None,
    }
    Some(choice)
}

/// The calls that a run's workload makes, or zero if it has none.
pub(super) fn calls(choices: &[Choice]) -> u64 {
    let calls = |choice: &Choice| match choice.key.label.as_str() {
        WORKLOAD_OPERATION => 1,
        WORKLOAD_CALLS => number(choice).map_or(0, |(_, extra)| extra),
        _ => 0,
    };
    choices.iter().map(calls).sum()
}

struct Shrinker<'p, 'a> {
    probe: &'p mut Probe<'a>,
    best: Found,
    /// How many fresh schedules have been tried.
    schedules: u64,
    has_shrunk: bool,
}

impl Probe<'_> {
    pub(super) fn shrink_workload(&mut self, best: Found) -> Found {
        let mut shrinker = Shrinker { probe: self, best, schedules: 0, has_shrunk: true };
        while std::mem::take(&mut shrinker.has_shrunk) && !shrinker.probe.cut_short {
            shrinker.drop_chunks(|choice| choice.key.label == WORKLOAD_OPERATION);
            shrinker.drop_chunks(|choice| choice.key.label != WORKLOAD_OPERATION);
            shrinker.serialise();
            shrinker.join_bursts();
            shrinker.skip_first_calls();
            shrinker.lower_numbers();
        }
        shrinker.best
    }
}

impl Shrinker<'_, '_> {
    fn workload(&self, is_wanted: impl Fn(&Choice) -> bool) -> Vec<Choice> {
        self.best.outcome.choices.iter().filter(|it| is_planned(it) && is_wanted(it)).cloned().collect()
    }

    /// Whether the workload still fails once it is so changed. If so, that run is now the best.
    fn attempt(&mut self, change: impl FnOnce(&mut Vec<Choice>)) -> bool {
        let (mut workload, schedule): (Vec<_>, Vec<_>) =
            self.best.outcome.choices.iter().cloned().partition(is_planned);
        let before = workload.clone();
        change(&mut workload);
        if workload == before {
            return false;
        }
        let (seed, same) = (self.best.seed, [&schedule[..], &workload].concat());
        let switches = (0..schedule.len()).filter(|&at| schedule[at].class == Class::Atomic).take(MOVED_SWITCHES);
        let moved = switches.flat_map(|at| {
            let was = schedule[at].key.occurrence;
            (0..was).filter(move |&it| it < EARLIER / 2 || it + EARLIER / 2 >= was).map(move |it| (at, it))
        });
        let moved = moved.map(|(at, occurrence)| {
            let mut script = same.clone();
            script[at].key.occurrence = occurrence;
            script
        });
        let mut found = self.probe.first_script(seed, [same.clone()].into_iter().chain(moved)).map(|it| it.1);
        if found.is_none() && !schedule.is_empty() && self.schedules < ALL_SCHEDULES {
            let salts = self.schedules..self.schedules + SCHEDULES;
            let fresh =
                self.probe.first(salts.map(|salt| (seed, Plan::Reschedule { workload: workload.clone(), salt })));
            self.schedules += fresh.as_ref().map_or(SCHEDULES, |(place, _)| *place as u64 + 1);
            found = fresh.map(|(_, fresh)| self.probe.minimise(fresh));
        }
        let Some(found) = found else { return false };
        (self.best, self.has_shrunk) = (found, true);
        true
    }

    /// Drops runs of these choices, halving their length down to one.
    fn drop_chunks(&mut self, is_wanted: fn(&Choice) -> bool) {
        let mut size = self.workload(is_wanted).len().div_ceil(2);
        while size > 0 && !self.probe.cut_short {
            for chunk in self.workload(is_wanted).rchunks(size) {
                let is_dropped = |choice: &Choice| chunk.iter().any(|it| it.key == choice.key);
                if !self.probe.cut_short && self.best.outcome.choices.iter().any(is_dropped) {
                    self.attempt(|workload| workload.retain(|choice| !is_dropped(choice)));
                }
            }
            size = if size == 1 { 0 } else { size.min(self.workload(is_wanted).len()).div_ceil(2) };
        }
    }

    /// Has the first client take a step of another's, just after its own next step. The two may have run in that order.
    fn serialise(&mut self) {
        for moved in self.workload(|choice| choice.key.label == WORKLOAD_CLIENT) {
            let (one, steps) = (moved.key.occurrence, self.workload(|choice| choice.key.label == WORKLOAD_OPERATION));
            let Some(other) = steps.iter().map(|step| step.key.occurrence).find(|&other| other > one) else { continue };
            if self.best.outcome.choices.iter().any(|choice| choice.key == moved.key) {
                self.attempt(|workload| {
                    workload.retain(|choice| choice.key != moved.key);
                    for choice in workload {
                        let swapped = renumbered(choice, one, other).or_else(|| renumbered(choice, other, one));
                        swapped.into_iter().for_each(|swapped| *choice = swapped);
                    }
                });
            }
        }
    }

    /// Moves a burst's numbers and cancellations to its first calls, so that the others can go.
    fn skip_first_calls(&mut self) {
        let mut firsts = self.workload(|choice| choice.key.label.starts_with(WORKLOAD_STEP));
        firsts.sort_by(|a, b| a.key.cmp(&b.key));
        firsts.dedup_by(|later, first| later.key.label == first.key.label);
        for first in firsts {
            // A call may draw several numbers, and each must stay the one that it was among them.
            (0..first.key.occurrence.min(EARLIER)).any(|place| {
                self.attempt(|workload| {
                    let own = workload.iter_mut().filter(|choice| choice.key.label == first.key.label);
                    own.for_each(|it| {
                        it.key.occurrence = it.key.occurrence.saturating_sub(first.key.occurrence - place)
                    });
                })
            });
        }
    }

    /// Makes one step of two in which a client calls the same operation.
    fn join_bursts(&mut self) {
        let steps = self.workload(|choice| choice.key.label == WORKLOAD_OPERATION);
        for (at, earlier) in steps.iter().enumerate() {
            let part = |label: &str, step: &Choice| {
                self.workload(|it| it.key.label == label && it.key.occurrence == step.key.occurrence).pop()
            };
            let amount =
                |label: &str, step: &Choice| part(label, step).as_ref().and_then(number).map_or(1, |(value, _)| value);
            let is_theirs = |it: &&Choice| amount(WORKLOAD_CLIENT, it) == amount(WORKLOAD_CLIENT, earlier);
            let later = steps[at + 1..].iter().find(is_theirs).filter(|later| later.value == earlier.value);
            let Some(later) = later.filter(|_| part(WORKLOAD_OPERATION, earlier).is_some()) else { continue };
            let value = Value::Number(amount(WORKLOAD_CALLS, earlier) + amount(WORKLOAD_CALLS, later));
            let mut joined = Choice { value, ..later.clone() };
            WORKLOAD_CALLS.clone_into(&mut joined.key.label);
            self.attempt(|workload| {
                workload.retain(|choice| choice.key != earlier.key && choice.key != joined.key);
                workload.push(joined);
            });
        }
    }

    /// Lowers each number alone, and then those that may have to move together: equal ones, and two bursts.
    fn lower_numbers(&mut self) {
        let numbers = self.workload(|choice| number(choice).is_some());
        numbers.iter().for_each(|choice| self.lower(&[choice]));
        let numbers = self.workload(|choice| number(choice).is_some());
        let (bursts, others): (Vec<_>, Vec<_>) = numbers.iter().partition(|it| it.key.label == WORKLOAD_CALLS);
        let is_client = |choice: &Choice| choice.key.label == WORKLOAD_CLIENT;
        for (at, first) in others.iter().enumerate() {
            let is_equal = |it: &&Choice| it.value == first.value && is_client(it) == is_client(first);
            let equal = Vec::from_iter(others.iter().copied().filter(is_equal));
            if equal.len() > 1 && !others[..at].iter().any(is_equal) {
                self.lower(&equal);
            }
        }
        for (at, first) in bursts.iter().enumerate().filter(|_| bursts.len() <= PAIRED) {
            bursts[at + 1..].iter().for_each(|second| self.lower(&[first, second]));
        }
    }

    /// Takes as much as it can off each of these numbers, the same off each.
    fn lower(&mut self, together: &[&Choice]) {
        let is_among = |choice: &Choice| together.iter().any(|it| it.key == choice.key);
        let start = self.workload(is_among);
        let room = start.iter().filter_map(number).map(|(_, room)| room).min();
        let Some(room) = room.filter(|_| start.len() == together.len()) else { return };
        // A number at its floor has been tried by dropping it.
        let (mut fails, mut passes) = (0, room.saturating_add(u64::from(together.len() > 1)));
        // Most numbers are either at their least already, or do not matter.
        let mut guesses = [passes - 1, 1].into_iter();
        while fails + 1 < passes && !self.probe.cut_short {
            let less = guesses.next().unwrap_or(fails + (passes - fails) / 2);
            let still_fails = self.attempt(|workload| {
                for choice in workload.iter_mut() {
                    let was = start.iter().find(|it| it.key == choice.key).and_then(number);
                    if let Some(((was, _), (now, _))) = was.zip(number(choice)) {
                        choice.value = Value::Number(now.min(was - less));
                    }
                }
            });
            *if still_fails { &mut fails } else { &mut passes } = less;
        }
    }
}
