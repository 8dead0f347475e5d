//! Deciding, as a run goes, at which operations a thread is switched, and which fail for no reason.
//!
//! There are three reasons to switch. The operation is at one of the run's [targets](Target). Or the work clock has
//! reached a scattered instant. Or the thread has just touched the word before which another was stopped, which is
//! the idea of Sen, "Race Directed Random Testing of Concurrent Programs" (PLDI 2008). Unlike that paper, this finds
//! out about the conflict only after the first switch. Under [partial order sampling](super::pos), a target is only a
//! reason to compare priorities. A run with a [`Crowd`] switches at that one place and nowhere else.
//!
//! Invariant: an operation for which none of these holds changes nothing here. A run that keeps its choices shows every
//! operation to this module, and a sweep shows only those that it asks for, yet both must make the same run.

use std::collections::VecDeque;

use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashMap;

use super::aim::{Aim, Crowd, Target};
use super::pos::Sampler;
use super::stream::Draw;
use super::{Stall, tuning};
use crate::model::{Place, Priority};

/// An operation that is about to be made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub place: Place,
    /// Its address, or zero if that is not known.
    pub word: usize,
    pub writes: bool,
    /// The work clock, this operation included.
    pub clock: u64,
    /// Whether it moves that clock. If not, a sweep sees it only where it is aimed at.
    pub is_work: bool,
}

impl Access {
    /// Whether the order of the two could matter.
    pub(super) fn conflicts_with(&self, other: &Access) -> bool {
        self.word != 0 && self.word == other.word && (self.writes || other.writes)
    }
}

/// What a switch could do at this moment.
#[derive(Clone, Copy)]
pub(crate) struct Openings<'a> {
    /// Whether any thread is ready that has not stalled.
    pub others_are_queued: bool,
    pub stalled: &'a VecDeque<u32>,
    /// The most nanoseconds that a stall may take.
    pub longest: u64,
    /// The nanoseconds until the next timer.
    pub next_alarm: Option<u64>,
}

/// Counts down to each next switch. The period grows with their number, which bounds them in a run that is far longer
/// than its survey.
struct Pace {
    period: u64,
    made: u64,
    quota: u64,
}

impl Pace {
    fn next_gap(&mut self, draw: &mut ChaCha8Rng) -> u64 {
        self.made += 1;
        if self.made.is_multiple_of(self.quota) {
            self.period = self.period.saturating_mul(2).min(u64::MAX / 4);
        }
        draw.up_to(2 * (self.period - 1))
    }
}

/// A thread that was stopped before a word, while the others are watched for a conflict with it.
struct Pursuit {
    stopped: u32,
    access: Access,
    /// The thread that has had the conflict, and is to be stopped next.
    rival: Option<u32>,
}

/// Places, each with the arrivals that it still lets pass. Invariant: in the order of their ids.
struct Targets(Vec<(Place, Pace, u64)>);

impl Targets {
    fn new(targets: &[Target], quota: u64, draw: &mut ChaCha8Rng) -> Targets {
        let begin = |&Target { place, period }| (place, Pace { period, made: 0, quota }, draw.up_to(period - 1));
        let mut targets = Vec::from_iter(targets.iter().map(begin));
        targets.sort_unstable_by_key(|target| target.0.id);
        Targets(targets)
    }

    /// Counts an arrival.
    fn is_due(&mut self, place: Place, draw: &mut ChaCha8Rng) -> bool {
        let Ok(index) = self.0.binary_search_by_key(&place.id, |target| target.0.id) else { return false };
        let (_, pace, passing) = &mut self.0[index];
        let is_due = *passing == 0;
        *passing = if is_due { pace.next_gap(draw) } else { *passing - 1 };
        is_due
    }
}

pub(crate) struct Switches {
    draw: ChaCha8Rng,
    targets: Targets,
    failures: Targets,
    /// See [`Aim::leaders`]. Zero once a thread has been switched.
    leaders: u64,
    /// With how often each thread has come there.
    crowd: Option<(Crowd, FxHashMap<u32, u64>)>,
    /// With the reading of the work clock at which it is next due.
    scatter: Option<(Pace, u64)>,
    pursuit: Option<Pursuit>,
    pursuits_left: u64,
    /// The nanoseconds that its stalls have taken.
    stalled_for: u64,
    /// If there is one, it decides whether a reason to switch is taken.
    sampler: Option<Sampler>,
}

impl Switches {
    pub(super) fn new(aim: &Aim, mut draw: ChaCha8Rng) -> Switches {
        let pace = |period| Pace { period, made: 0, quota: tuning::SCATTER_QUOTA };
        Switches {
            scatter: aim.scatter.map(|gap| (pace(gap), draw.up_to(gap - 1))),
            targets: Targets::new(&aim.targets, tuning::TARGET_QUOTA, &mut draw),
            failures: Targets::new(&aim.failures, tuning::FAILURE_QUOTA, &mut draw),
            crowd: aim.crowd.map(|crowd| (crowd, FxHashMap::default())),
            leaders: aim.leaders,
            pursuit: None,
            pursuits_left: aim.pursuits,
            stalled_for: 0,
            sampler: aim.samples_partial_orders.then(Sampler::default),
            draw,
        }
    }

    /// The instructions whose every execution it must see.
    pub fn sites(&self) -> impl Iterator<Item = u32> {
        let targets = self.targets.0.iter().chain(&self.failures.0).map(|(place, ..)| place.site);
        targets.chain(self.crowd.as_ref().map(|(crowd, _)| crowd.place.site))
    }

    /// Whether this thread runs ahead of the others. `None` if no thread does.
    pub(super) fn leads(&self, thread: u32) -> Option<bool> {
        (self.leaders != 0).then_some(self.leaders >> (thread % u64::BITS) & 1 == 1)
    }

    /// Whether an operation that may fail for no reason does.
    pub fn fails(&mut self, place: Place) -> bool {
        self.failures.is_due(place, &mut self.draw)
    }

    /// The reading of the work clock from which it must see the next operation, whatever its instruction.
    pub fn next_look(&self) -> u64 {
        if self.pursuit.is_some() { 0 } else { self.scatter.as_ref().map_or(u64::MAX, |&(_, due)| due) }
    }

    /// Passes an operation at which no switch is possible. True if a scattered one was due.
    pub fn pass(&mut self, clock: u64) -> bool {
        self.pursuit.take_if(|pursuit| clock - pursuit.access.clock > tuning::PURSUIT_WORK);
        let Some((pace, due)) = self.scatter.as_mut().filter(|(_, due)| clock >= *due) else { return false };
        *due = clock + 1 + pace.next_gap(&mut self.draw);
        true
    }

    pub fn decide<'a>(
        &mut self,
        thread: u32,
        access: &Access,
        openings: impl FnOnce() -> Openings<'a>,
    ) -> Option<Stall> {
        if let Some((Crowd { place, first }, arrivals)) = &mut self.crowd {
            let earlier = (access.place.id == place.id).then(|| arrivals.entry(thread).or_default())?;
            *earlier += 1;
            return (*first..*first + tuning::CROWD_HOLDS).contains(&(*earlier - 1)).then_some(Stall::UntilOthersWait);
        }
        let scattered = access.is_work
            && self.pass(access.clock)
            && (access.place.priority == Priority::Full || self.draw.chance(tuning::AT_ROUTINE));
        // None of the three may be skipped, since each keeps count.
        let is_target = self.targets.is_due(access.place, &mut self.draw);
        let is_rival = access.is_work && self.is_rival(thread, access);
        if !(scattered || is_target || is_rival) {
            return None;
        }
        self.leaders = 0;
        let openings = openings();
        if let Some(sampler) = &mut self.sampler {
            let stalls = sampler.stalls(&mut self.draw, thread, access, openings.stalled, openings.others_are_queued);
            return stalls.then_some(Stall::UntilOthersWait);
        }
        self.pursuit = (self.pursuits_left > 0).then_some(Pursuit { stopped: thread, access: *access, rival: None });
        self.pursuits_left = self.pursuits_left.saturating_sub(1);
        Some(self.stall(openings))
    }

    /// Which of several stalled threads goes next, as a place in their queue.
    pub(super) fn resume(&mut self, stalled: &VecDeque<u32>) -> u64 {
        self.sampler.as_mut().map_or(0, |sampler| sampler.next(&mut self.draw, stalled) as u64)
    }

    fn is_rival(&mut self, thread: u32, access: &Access) -> bool {
        self.pursuit.take_if(|pursuit| pursuit.stopped == thread);
        let Some(Pursuit { access: awaited, rival, .. }) = &mut self.pursuit else { return false };
        if *rival == Some(thread) {
            return access.place.priority == Priority::Full;
        }
        if access.conflicts_with(awaited) && self.draw.chance(tuning::AFTER_CONFLICT) {
            *rival = Some(thread);
        }
        false
    }

    fn stall(&mut self, Openings { others_are_queued, stalled, longest, next_alarm }: Openings<'_>) -> Stall {
        let draw = &mut self.draw;
        let is_spent = self.stalled_for >= longest.saturating_mul(tuning::LONGEST_STALLS);
        if is_spent || ((others_are_queued || !stalled.is_empty()) && !draw.chance(tuning::TAKES_TIME)) {
            return if others_are_queued && draw.chance(tuning::BRIEF) {
                Stall::OneTurn
            } else {
                Stall::UntilOthersWait
            };
        }
        let past_alarm = next_alarm.map(|left| left + tuning::PAST_ALARM).filter(|&nanos| nanos <= longest);
        let nanos = past_alarm.filter(|_| draw.chance(tuning::AT_DEADLINE)).unwrap_or_else(|| {
            let most = longest >> draw.one_of(&tuning::STALL_HALVINGS);
            // Whole microseconds read better.
            if most >= 1000 && !draw.chance(tuning::LONGEST_STALL) {
                (1 + draw.up_to(most / 1000 - 1)) * 1000
            } else {
                longest
            }
        });
        self.stalled_for = self.stalled_for.saturating_add(nanos);
        Stall::For(nanos)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::source::generator;

    static NONE: VecDeque<u32> = VecDeque::new();
    const READY: fn() -> Openings<'static> =
        || Openings { others_are_queued: true, stalled: &NONE, longest: 0, next_alarm: None };

    fn access(id: u64, clock: u64) -> Access {
        Access {
            place: Place { id, site: id as u32, priority: Priority::Full },
            word: 8 + id as usize,
            writes: true,
            clock,
            is_work: id != 5,
        }
    }

    /// The readings of the clock at which three threads, which take turns over seven places, are switched.
    fn switches(seed: u64, length: u64, sees_all: bool) -> Vec<u64> {
        let targets = vec![Target { place: access(3, 0).place, period: 100 }];
        let aim = Aim { targets, scatter: Some(500), pursuits: 8, ..Aim::default() };
        let mut switches = Switches::new(&aim, generator(seed, 0, "", 0));
        let is_switched = |&clock: &u64| {
            let access = access(clock % 7, clock);
            let is_seen = sees_all
                || (access.is_work && clock >= switches.next_look())
                || switches.sites().any(|it| it == access.place.site);
            is_seen && switches.decide((clock / 50 % 3) as u32, &access, READY).is_some()
        };
        (1..length).filter(is_switched).collect()
    }

    #[test]
    fn seeing_every_operation_changes_no_decision() {
        for seed in 0..50 {
            assert_eq!(switches(seed, 5000, true), switches(seed, 5000, false));
        }
    }

    #[test]
    fn a_crowd_holds_every_thread_a_few_times_at_its_place_alone() {
        let aim = Aim { crowd: Some(Crowd { place: access(3, 0).place, first: 0 }), ..Aim::default() };
        let mut switches = Switches::new(&aim, generator(0, 0, "", 0));
        let mut stalls = |thread, id| switches.decide(thread, &access(id, 1), READY);
        assert!(
            (0..1000).all(|thread| stalls(thread, 3) == Some(Stall::UntilOthersWait) && stalls(thread, 4).is_none())
        );
        assert_eq!((0..100).filter_map(|_| stalls(7, 3)).count() as u64, tuning::CROWD_HOLDS - 1);
    }

    #[test]
    fn the_stalls_of_a_run_add_up_to_a_few_of_the_longest() {
        let aim = Aim { targets: vec![Target { place: access(0, 0).place, period: 1 }], ..Aim::default() };
        let mut switches = Switches::new(&aim, generator(0, 0, "", 0));
        let stalls = (1..100_000)
            .filter_map(|clock| switches.decide(0, &access(0, clock), || Openings { longest: 1000, ..READY() }));
        let total: u64 = stalls.map(|stall| if let Stall::For(nanos) = stall { nanos } else { 0 }).sum();
        assert!((1000 * tuning::LONGEST_STALLS..1000 * (tuning::LONGEST_STALLS + 1)).contains(&total), "{total}");
    }

    #[test]
    fn switches_fall_evenly_and_thin_out_in_a_run_far_longer_than_expected() {
        let all: Vec<u64> = (0..200).flat_map(|seed| switches(seed, 4000, false)).collect();
        let late = all.iter().filter(|&&clock| clock >= 2000).count();
        assert!(late * 5 > all.len() * 2, "{late} of {}", all.len());
        assert!(switches(0, 2_000_000, false).len() < 1500);
    }
}
