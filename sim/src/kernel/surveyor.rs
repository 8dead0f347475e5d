//! Taking a [`Survey`]: which places touch words that threads share, and which points each hold is offered.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::ids::{HoldId, ThreadId};
use super::sched::Describe;
use super::time::{Time, nanos};
use crate::model::source::{Access, PointKind};
use crate::model::{
    Discovery, Logging, Place, Plan, Priority, Request, Survey, SurveyedHold, SurveyedPlace, SurveyedPoint,
};

/// After this many visits a place has shown what it touches, and need not be watched any longer.
const ENOUGH_VISITS: u64 = 2048;
/// Each seed is sent an aim for each surveyed hold, and the name of each point, so both are bounded.
const MOST_HOLDS: usize = 64;
const MOST_POINTS: usize = 256;

#[derive(Default)]
pub(crate) struct Surveyor {
    survey: Survey,
    /// The reading of the work clock beyond which the survey ends.
    pub most_work: u64,
    /// Only if the run is to log its accesses. The platform layer takes it.
    pub logging: Option<Logging>,
    /// By a place's id: its index in the survey, and how often it was visited.
    places: FxHashMap<u64, (usize, u64)>,
    /// The places that are no longer watched, and the work clock when that was so decided.
    unwatched: Vec<(usize, u64)>,
    /// By address. Invariant: none lies in memory that has been freed since, so reuse does not pass for sharing.
    words: BTreeMap<usize, Word>,
    /// Each hold's index in the survey, and when it was armed.
    holds: FxHashMap<HoldId, (usize, Time)>,
}

struct Word {
    /// `None` once a second thread has touched it.
    only_thread: Option<ThreadId>,
    is_written: bool,
    /// The places that have touched it, and have not yet been marked as shared for that.
    places: SmallVec<[u32; 4]>,
    /// The routine places that have touched it. `None` once a place of full priority has.
    routine: Option<SmallVec<[u32; 4]>>,
}

impl Surveyor {
    fn new(most_work: u64, logging: Option<Logging>) -> Surveyor {
        Surveyor { most_work, logging, ..Surveyor::default() }
    }

    /// `None` unless it asks for a survey.
    pub(super) fn of(request: &Request) -> Option<Box<Surveyor>> {
        let Plan::Survey { most_work, logging } = &request.plan else { return None };
        Some(Box::new(Surveyor::new(*most_work, logging.clone())))
    }

    pub fn report(&mut self, discovery: Discovery) {
        self.survey.discovery = discovery;
    }

    /// Lists a place, whether or not this run will come there.
    pub fn list(&mut self, place: Place, about: &impl Describe) {
        let all = &mut self.survey.places;
        self.places.entry(place.id).or_insert_with(|| {
            let (owner, is_shared, waits) = (about.owner(), about.is_shared(), about.waits());
            all.push(SurveyedPlace { place, owner, is_shared, arrivals: 0, threads: 0, may_fail: false, waits });
            (all.len() - 1, 0)
        });
    }

    /// Notes an operation. True once its place has been seen enough.
    pub(super) fn see(&mut self, thread: ThreadId, access: &Access, can_switch: bool, place: &impl Describe) -> bool {
        self.list(access.place, place);
        let all = &mut self.survey.places;
        let (index, visits) = self.places.get_mut(&access.place.id).expect("it has been listed");
        *visits += 1;
        let surveyed = &mut all[*index];
        surveyed.arrivals += u64::from(can_switch);
        surveyed.threads |= 1 << (thread % u64::BITS);
        surveyed.may_fail |= place.may_fail();
        if access.word != 0 {
            let word = self.words.entry(access.word).or_insert_with(|| Word {
                only_thread: Some(thread),
                is_written: false,
                places: SmallVec::new(),
                routine: Some(SmallVec::new()),
            });
            // An `Arc`'s count is no mere bookkeeping once the program looks at it.
            match (access.place.priority, &mut word.routine) {
                (Priority::Full, routine) => {
                    routine
                        .take()
                        .into_iter()
                        .flatten()
                        .for_each(|it| all[it as usize].place.priority = Priority::Full);
                }
                (Priority::Routine, None) => all[*index].place.priority = Priority::Full,
                (Priority::Routine, Some(routine)) if !routine.contains(&(*index as u32)) => {
                    routine.push(*index as u32)
                }
                _ => {}
            }
            word.only_thread.take_if(|only| *only != thread);
            word.is_written |= access.writes;
            if !all[*index].is_shared && !word.places.contains(&(*index as u32)) {
                word.places.push(*index as u32);
            }
            if word.is_written && word.only_thread.is_none() {
                word.places.drain(..).for_each(|index| all[index as usize].is_shared = true);
            }
        }
        *visits == ENOUGH_VISITS
    }

    /// The place of this operation will not be shown again, so its arrivals are extrapolated.
    pub fn stop_watching(&mut self, access: &Access) {
        self.unwatched.extend(self.places.get(&access.place.id).map(|&(index, ..)| (index, access.clock)));
    }

    pub fn forget(&mut self, freed: Range<usize>) {
        while let Some((&address, _)) = self.words.range(freed.clone()).next() {
            self.words.remove(&address);
        }
    }

    pub(super) fn arm(&mut self, id: HoldId, key: u64, now: Time) {
        if self.survey.holds.len() < MOST_HOLDS {
            self.holds.insert(id, (self.survey.holds.len(), now));
            self.survey.holds.push(SurveyedHold { key, points: Vec::new(), span: 0 });
        }
    }

    pub(super) fn offer(&mut self, id: HoldId, name: u64, kind: PointKind, now: Time) {
        let Some(&(index, armed)) = self.holds.get(&id) else { return };
        let hold = &mut self.survey.holds[index];
        hold.span = nanos(now.since(armed));
        match hold.points.iter().position(|point| point.name == name) {
            Some(known) => hold.points[known].count += 1,
            None if hold.points.len() < MOST_POINTS => hold.points.push(SurveyedPoint { name, kind, count: 1 }),
            None => {}
        }
    }

    pub(super) fn conclude(mut self, work: u64) -> Survey {
        for (index, clock) in self.unwatched {
            self.survey.places[index].arrivals *= (work / clock.max(1)).max(1);
        }
        Survey { work, ..self.survey }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Anywhere;

    impl Describe for Anywhere {
        fn sort(&self) -> &'static str {
            "atomic"
        }

        fn label(&self) -> String {
            String::new()
        }

        fn owner(&self) -> u64 {
            0
        }

        fn is_shared(&self) -> bool {
            false
        }

        fn may_fail(&self) -> bool {
            false
        }
    }

    #[test]
    fn bookkeeping_gets_full_priority_only_on_a_word_that_the_program_looks_at() {
        use Priority::{Full, Routine};
        let mut surveyor = Surveyor::new(u64::MAX, None);
        for (id, priority, word) in [(0, Routine, 8), (1, Routine, 16), (2, Full, 8), (3, Routine, 8)] {
            let place = Place { id, site: 0, priority };
            surveyor.see(0, &Access { place, word, writes: true, clock: 1, is_work: true }, true, &Anywhere);
        }
        let priorities = Vec::from_iter(surveyor.conclude(1).places.iter().map(|it| it.place.priority));
        assert_eq!(priorities, [Full, Routine, Full, Full]);
    }

    #[test]
    fn a_word_is_shared_once_two_threads_have_touched_it_and_one_has_written_it() {
        let mut surveyor = Surveyor::new(u64::MAX, None);
        let touch = |surveyor: &mut Surveyor, thread, id, word, writes| {
            let place = Place { id, site: 0, priority: Priority::Full };
            surveyor.see(thread, &Access { place, word, writes, clock: 1, is_work: true }, true, &Anywhere);
        };
        let (raced, read_only, private, reused) = (8, 16, 24, 32);
        for (thread, id, word, writes) in [(0, 0, raced, false), (0, 1, read_only, false), (0, 2, private, true)] {
            touch(&mut surveyor, thread, id, word, writes);
        }
        touch(&mut surveyor, 0, 3, reused, true);
        surveyor.forget(reused..reused + 8);
        for (thread, id, word, writes) in [(1, 4, raced, true), (1, 1, read_only, false), (1, 3, reused, true)] {
            touch(&mut surveyor, thread, id, word, writes);
        }
        let shared = Vec::from_iter(surveyor.conclude(1).places.iter().map(|place| place.is_shared));
        assert_eq!(shared, [true, false, false, false, true]);
    }
}
