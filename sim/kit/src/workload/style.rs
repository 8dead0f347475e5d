//! How a seed draws its workload.
//!
//! No one mix suits every bug, and a mix of everything hides those that need a queue to fill up or stay empty. So each seed
//! first draws a style: which operations it uses at all, how long and how bursty it is, and what its numbers are like. That
//! follows Groce and others, "Swarm Testing" (ISSTA 2012). A value that stands twice in a list is twice as likely.

use std::time::Duration;

use super::operation::{Manner, Spec};
use super::plan::{Kind, SLOTS, Step};
use super::random::Random;

/// Most races need two clients, and a pool needs more than it has room for. Zero stands for a crowd.
const CLIENTS: [u64; 12] = [1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 4, 0];
/// The most steps, of which a seed takes at least a third. The last two lengths are for crowds too.
const LENGTHS: [u64; 6] = [6, 9, 12, 18, 27, 48];
/// The shares of seeds, in percent, whose bursts are of up to so many calls. Buffers mostly begin with 4 to 256 slots. A
/// burst of thousands costs as much as a hundred other seeds.
const SCALES: [(u64, u64, u64); 5] = [(47, 1, 1), (22, 2, 7), (18, 8, 63), (10, 64, 255), (3, 256, 4095)];
/// The share of seeds, in percent, in which one client fills and drains while others call.
const TIDES: u64 = 30;
/// How often a step is a burst, in a seed that has any.
const BURSTS: [u64; 4] = [25, 50, 90, 90];
/// How often all clients come to rest after a step.
const RESTS: [u64; 4] = [0, 0, 8, 25];
/// How often a step runs alone or is a crash, in a seed that has those.
const INTERRUPTIONS: [u64; 4] = [5, 15, 30, 60];
/// How often a step begins with a pause.
const PAUSES: [u64; 5] = [0, 0, 0, 25, 80];
/// The chance that a pending poll is a cancellable call's last.
const CANCELLATIONS: [f64; 8] = [0.0, 0.0, 0.05, 0.15, 0.3, 0.5, 0.5, 0.9];

/// See [`Proposal::freezes`].
const FREEZES: [u64; 4] = [0, 0, 0, 50];
const FREEZES_IN_TIDES: [u64; 4] = [0, 70, 100, 100];

/// Finding an order of the calls is exponential in how many overlap, so a judged workload is small.
const JUDGED_CLIENTS: u64 = 3;
const JUDGED_OVERLAPPING: u64 = 9;
pub(super) const JUDGED_CALLS: u64 = 200;
/// A call whose outcome is unknown overlaps all that follow.
const JUDGED_CALLS_WITH_DOUBT: u64 = 24;
pub(super) const JUDGED_CANCELLATIONS: u64 = 2;

/// What a call's numbers are like.
#[derive(Clone, Copy)]
pub(super) enum Numbers {
    Uniform,
    /// Among so many of the least, so that keys collide.
    Few(u64),
    /// Of any magnitude, as sizes are.
    Magnitudes,
    /// At an end of the range, or beside a power of two.
    Edges,
}

impl Numbers {
    const ALL: [Numbers; 7] =
        [Self::Uniform, Self::Uniform, Self::Few(1), Self::Few(2), Self::Few(4), Self::Magnitudes, Self::Edges];

    pub fn draw(self, random: &mut Random, first: u64, last: u64) -> u64 {
        match if random.percent(80) { self } else { random.one_of(&Self::ALL) } {
            Numbers::Uniform => random.between(first, last),
            Numbers::Few(count) => random.between(first, last.min(first.saturating_add(count - 1))),
            Numbers::Magnitudes => first + (random.magnitude(1, (last - first).saturating_add(1)) - 1),
            Numbers::Edges => {
                let power = 1 << random.magnitude(first.max(1), last.max(1)).ilog2();
                random.one_of(&[first, last, last, power - 1, power, power + 1]).clamp(first, last)
            }
        }
    }
}

/// What one seed proposes.
#[derive(Clone, Copy)]
pub(super) struct Proposal {
    pub steps: [Option<Step>; SLOTS],
    pub has_threads: bool,
    pub numbers: Numbers,
    pub cancellation_odds: f64,
    /// How often, in percent, a thread is stopped inside a single call until the other clients have finished.
    pub freezes: u64,
}

struct Writer<'a, T> {
    spec: &'a Spec<T>,
    random: &'a mut Random,
    /// The operations that may overlap, in the order in which they were added.
    overlapping: Vec<usize>,
    /// Those of them that the seed uses, and the steps that interrupt them. Each stands as often as it is likely.
    shared: Vec<usize>,
    interruptions: Vec<Kind>,
    clients: u64,
    scale: u64,
    last_burst: u64,
    calls_left: u64,
    /// How often a step pauses, and for how many milliseconds at most.
    pauses: (u64, u64),
    steps: Vec<Step>,
}

/// A survey's run is what others aim their switches by, so it has every operation, on threads that overlap.
pub(super) fn propose<T>(spec: &Spec<T>, random: &mut Random, is_judged: bool, is_survey: bool) -> Proposal {
    let has_tides = !is_judged && !is_survey && random.percent(TIDES);
    let may_cancel = spec.operations.iter().any(|operation| operation.manner.may_be_dropped());
    let cancellation_odds = if is_survey { 0.15 } else { random.one_of(&CANCELLATIONS) };
    let mut writer = Writer::new(spec, random, is_judged, is_survey);
    if is_judged && !is_survey && (!spec.nodes.is_empty() || (may_cancel && cancellation_odds > 0.0)) {
        (writer.calls_left, writer.scale) = (writer.calls_left.min(JUDGED_CALLS_WITH_DOUBT), writer.scale.min(4));
    }
    match () {
        () if is_survey => writer.tour(is_judged),
        () if is_judged => writer.brief_overlap(),
        () if has_tides && writer.overlapping.len() > 1 => writer.tides(),
        () => writer.freely(),
    }
    Proposal {
        steps: std::array::from_fn(|slot| writer.steps.get(slot).copied()),
        has_threads: random.percent(50) || is_survey,
        numbers: random.one_of(&Numbers::ALL),
        cancellation_odds,
        freezes: match () {
            () if is_survey => 0,
            () if has_tides => random.one_of(&FREEZES_IN_TIDES),
            () => random.one_of(&FREEZES),
        },
    }
}

/// Before which of its atomic operations a call is stopped. Zero is none.
pub(super) fn freeze(random: &mut Random, often: u64) -> u64 {
    let nth = if random.percent(50) { random.between(1, 48) } else { random.magnitude(1, 255) };
    if random.percent(often) { nth } else { 0 }
}

/// Some of these, and at least one, each once or several times.
fn some_of<K: Copy>(random: &mut Random, all: &[K]) -> Vec<K> {
    let (share, mut some) = (random.one_of(&[50, 75, 100]), Vec::new());
    while some.is_empty() && !all.is_empty() {
        for &kind in all {
            let weight = if random.percent(share) { random.one_of(&[1, 1, 1, 3]) } else { 0 };
            some.extend(std::iter::repeat_n(kind, weight));
        }
    }
    some
}

impl<'a, T> Writer<'a, T> {
    fn new(spec: &'a Spec<T>, random: &'a mut Random, is_judged: bool, is_survey: bool) -> Self {
        let (alone, mut shared): (Vec<_>, Vec<_>) =
            (0..spec.operations.len()).partition(|&it| spec.operations[it].manner == Manner::Alone);
        let crashes = spec.crash_kinds().iter().map(|&kind| Kind::Crash(kind));
        let mut interruptions = Vec::from_iter(alone.into_iter().map(Kind::Call).chain(crashes));
        let overlapping = shared.clone();
        if !is_survey {
            shared = some_of(random, &shared);
            let has_any = shared.is_empty() || random.percent(75);
            interruptions = if has_any { some_of(random, &interruptions) } else { Vec::new() };
        }
        let max_clients = if is_judged { spec.max_clients.min(JUDGED_CLIENTS) } else { spec.max_clients };
        let clients = match random.one_of(&CLIENTS) {
            0 => random.between(max_clients.min(5), max_clients),
            1 if is_survey || is_judged => 2,
            clients => clients,
        };
        let max_calls = if is_judged { spec.max_calls.min(JUDGED_CALLS) } else { spec.max_calls };
        let mut share = random.between(0, 99);
        let is_drawn = |it: &(u64, u64, u64)| share.checked_sub(it.0).map(|left| share = left).is_none();
        let (_, least, most) = SCALES.into_iter().find(is_drawn).expect("the shares add up to 100");
        let longest = u64::try_from(spec.longest_pause.as_millis()).unwrap_or(u64::MAX);
        let longest = if random.percent(40) { longest } else { random.magnitude(1, longest.max(1)).min(longest) };
        Writer {
            clients: clients.max(spec.owners + u64::from(random.percent(80))).min(max_clients.max(spec.owners)),
            scale: random.magnitude(least, most).min(max_calls.div_ceil(2)),
            last_burst: 0,
            calls_left: max_calls,
            pauses: (random.one_of(&PAUSES), longest),
            steps: Vec::new(),
            spec,
            random,
            overlapping,
            shared,
            interruptions,
        }
    }

    fn push(&mut self, kind: Kind, client: u64, calls: u64) {
        let (often, longest) = self.pauses;
        let pause = if self.random.percent(often) { self.random.between(longest.min(1), longest) } else { 0 };
        let calls = if matches!(kind, Kind::Call(_)) { calls.min(self.calls_left) } else { calls };
        if calls > 0 {
            self.calls_left -= if matches!(kind, Kind::Call(_)) { calls } else { 0 };
            self.steps.push(Step { kind, client, calls, pause: Duration::from_millis(pause), slot: 0 });
        }
    }

    /// Many bugs lie where one burst all but undoes another, so a burst is often a little shorter than the last.
    fn burst(&mut self) -> u64 {
        let Writer { scale, last_burst, .. } = *self;
        self.last_burst = match self.random.between(0, 7) {
            0..=2 if last_burst > 1 => last_burst + 1 - self.random.magnitude(1, last_burst.div_ceil(3)),
            0..=4 => scale,
            5 => self.random.between(scale.div_ceil(2), scale),
            _ => return self.random.magnitude(1, scale),
        };
        self.last_burst
    }

    /// One client's steps, while no other runs. They bring the value into some state, or show what state it is in.
    fn solo(&mut self, steps: u64) {
        for _ in 0..steps {
            let Some(operation) = self.any_shared() else { return };
            let calls = self.burst();
            self.push(Kind::Call(operation), 1, calls);
            if self.spec.owners > 0 {
                self.push(Kind::Rest, 1, 1);
            }
        }
        if steps > 0 && self.spec.owners == 0 {
            self.push(Kind::Rest, 1, 1);
        }
    }

    fn any_shared(&mut self) -> Option<usize> {
        (!self.shared.is_empty()).then(|| self.random.one_of(&self.shared))
    }

    fn may_interrupt(&mut self, chance: u64) -> bool {
        let interrupts = !self.interruptions.is_empty() && (self.shared.is_empty() || self.random.percent(chance));
        if interrupts {
            let kind = self.random.one_of(&self.interruptions);
            self.push(kind, 1, 1);
        }
        interrupts
    }

    fn freely(&mut self) {
        let most_steps = self.random.one_of(&LENGTHS[if self.clients > 4 { 4 } else { 0 }..]);
        let steps = self.random.between(most_steps / 3, most_steps);
        let [bursts, rests, interruptions] = [BURSTS, RESTS, INTERRUPTIONS].map(|it| self.random.one_of(&it));
        self.calls_left = self.calls_left.min(steps + self.scale * if self.scale > 255 { 2 } else { 6 });
        // In half of the seeds, each client keeps to operations of its own.
        let has_roles = self.random.percent(50);
        let role = |_| if has_roles { some_of(self.random, &self.shared) } else { self.shared.clone() };
        let roles = Vec::from_iter((0..self.clients.min(SLOTS as u64)).map(role));
        let only_first_bursts = self.random.percent(50);
        let preparations = self.random.one_of(&[0, 0, 1, 2]);
        self.solo(preparations);
        for _ in 0..steps {
            if self.may_interrupt(interruptions) {
                continue;
            }
            let client = self.random.between(1, roles.len() as u64);
            let operation = self.random.one_of(&roles[client as usize - 1]);
            let client = self.spec.operations[operation].owner.unwrap_or(client);
            let is_burst = (client == 1 || !only_first_bursts) && self.random.percent(bursts);
            let calls = if is_burst { self.burst() } else { 1 };
            self.push(Kind::Call(operation), client, calls);
            if self.random.percent(rests) {
                self.push(Kind::Rest, 1, 1);
            }
        }
    }

    /// One client alone, then a few calls that overlap or one beside a burst, and then one client again.
    fn brief_overlap(&mut self) {
        let interruptions = self.random.one_of(&INTERRUPTIONS);
        let (max_calls, before) = (self.calls_left, self.random.one_of(&[0, 1, 1, 2, 3]));
        self.calls_left = max_calls / 2;
        self.solo(before);
        self.may_interrupt(interruptions);
        self.calls_left += max_calls - max_calls / 2;
        let has_burst = self.scale > 1 && self.spec.owners == 0 && self.random.percent(25);
        for nth in 0..if has_burst { 2 } else { self.random.between(2, JUDGED_OVERLAPPING) } {
            let Some(operation) = self.any_shared() else { break };
            let calls = if has_burst && nth == 1 { self.burst() } else { 1 };
            self.push(Kind::Call(operation), 1 + nth % self.clients, calls);
        }
        self.push(Kind::Rest, 1, 1);
        for _ in 0..self.random.between(1, 5) {
            self.may_interrupt(interruptions);
            self.solo(1);
        }
    }

    /// One client makes a burst of one operation. Then it all but undoes that with another, and turns back, while others
    /// make a few calls. That takes a buffer or a table through its growing and its shrinking under their hands.
    fn tides(&mut self) {
        let (all, random) = (self.overlapping.clone(), &mut *self.random);
        let height = if random.percent(65) { random.between(65, 140) } else { random.magnitude(3, 64) };
        let (height, others) = (height.min(self.calls_left / 3).max(1), random.one_of(&[1, 1, 2]));
        let clients = (others + 1).min(self.spec.max_clients);
        let (mut pair, mut left) = (None, 0);
        for _ in 0..self.random.between(2, 4) {
            if pair.is_none() || self.random.percent(25) {
                // An operation and its opposite are mostly added one after the other.
                let first = self.random.between(0, all.len() as u64 - 2) as usize;
                let other = (first + self.random.between(1, all.len() as u64 - 1) as usize) % all.len();
                pair =
                    Some(self.random.one_of(&[(first, first + 1), (first, first + 1), (first, other), (other, first)]));
            }
            let (fill, drain) = pair.map(|(fill, drain)| (all[fill], all[drain])).expect("it has been drawn");
            let client = self.spec.operations[fill].owner.unwrap_or(clients);
            self.push(Kind::Call(drain), client, left);
            self.push(Kind::Rest, 1, u64::from(left > 0));
            self.push(Kind::Call(fill), client, height);
            self.push(Kind::Rest, 1, 1);
            let rest = Vec::from_iter(all.iter().copied().filter(|&it| it != fill && it != drain));
            for other in (1..=clients).filter(|&other| other != client) {
                for _ in 0..self.random.one_of(&[1, 1, 2]) {
                    let among = if rest.is_empty() || self.random.percent(20) { &all } else { &rest };
                    let operation = self.random.one_of(among);
                    self.push(Kind::Call(operation), other, 1);
                }
            }
            let [short, again] = [(); 2].map(|()| self.random.magnitude(1, height.div_ceil(4)));
            self.push(Kind::Call(drain), client, height - short);
            self.push(Kind::Call(fill), client, again);
            self.push(Kind::Rest, 1, 1);
            self.may_interrupt(15);
            left = short + again;
        }
    }

    /// After a burst of each operation in turn, two clients call every operation. A long list is toured in part.
    fn tour(&mut self, is_judged: bool) {
        let mut all = self.overlapping.clone();
        let first = if self.random.percent(60) { 0 } else { self.random.between(0, all.len().max(1) as u64 - 1) };
        all.rotate_left(first as usize);
        let mut calls = self.scale.clamp(12, if is_judged { 12 } else { 150 }).min(self.calls_left.div_ceil(4));
        for &burst in &all {
            self.push(Kind::Call(burst), 1, std::mem::replace(&mut calls, 4));
            self.push(Kind::Rest, 1, 1);
            for (&one, &other) in all.iter().zip(all.iter().rev()) {
                self.push(Kind::Call(one), 1, 1);
                self.push(Kind::Call(other), self.clients.min(2), 1);
                if self.clients > 2 && one == burst {
                    self.push(Kind::Call(one), 3, 1);
                }
            }
            self.may_interrupt(100);
            self.push(Kind::Rest, 1, 1);
        }
        if all.is_empty() {
            self.freely();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_stay_in_their_range_and_reach_both_ends() {
        for (first, last) in [(0, 0), (0, 1), (5, 5), (3, 1000), (0, u64::MAX), (u64::MAX - 1, u64::MAX)] {
            let random = &mut Random(1);
            let drawn = Vec::from_iter((0..2000).map(|_| random.one_of(&Numbers::ALL).draw(random, first, last)));
            assert_eq!((drawn.iter().min(), drawn.iter().max()), (Some(&first), Some(&last)));
        }
    }
}
