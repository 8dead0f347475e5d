//! Switching threads before atomic operations, shared plain accesses and system calls.
//!
//! A switch is a [`Stall`]. Its key counts only the thread's own operations under one label, whether or not another
//! thread is ready, so dropping an earlier switch seldom moves it. A sweep sees too few operations to count them, and
//! has no need to: the search decides without the label, and the work clock tells switches apart in the fingerprint.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Call, Scheduler, State, Threads};
use crate::kernel::choices::StreamId;
use crate::kernel::ids::{NodeId, ThreadId};
use crate::kernel::time::{Alarm, nanos};
use crate::model::source::{Access, Ask, Openings, Stall};
use crate::model::{Class, Family, Priority, Tag};

/// Says what lies at the place of an operation. That is slow, so it is asked once at most.
pub(crate) trait Describe {
    /// What sort of operation it is, as a choice's label has it: `atomic`, `plain` or `call`.
    fn sort(&self) -> &'static str;
    /// As in `Mutex::lock in bank::transfer`.
    fn label(&self) -> String;
    /// A hash of the name of the crate.
    fn owner(&self) -> u64;
    /// Whether it is known to touch what threads share, whatever a survey sees.
    fn is_shared(&self) -> bool;
    /// Whether it may fail for no reason.
    fn may_fail(&self) -> bool;
    /// Whether it begins a wait.
    fn waits(&self) -> bool {
        false
    }
}

/// A thread has lost its turn before an operation, and must switch away.
pub(crate) struct Switch {
    /// The step of the fault, if the stall takes time. The thread heals it when it runs again.
    pub fault: Option<u64>,
}

/// What has been worked out about the places that have come up.
#[derive(Default)]
pub(super) struct Places {
    labels: FxHashMap<u64, String>,
    streams: FxHashMap<(ThreadId, u64), StreamId>,
}

impl Scheduler<'_> {
    /// Shows an operation to the survey. True once its place has been seen enough.
    pub fn survey_atomic(&mut self, access: &Access, place: &impl Describe) -> bool {
        let (thread, can_switch) = (self.threads.current, self.can_switch());
        self.run.surveyor.as_mut().is_some_and(|surveyor| surveyor.see(thread, access, can_switch, place))
    }

    /// The current thread is about to make this operation.
    pub fn reach_atomic(&mut self, access: &Access, place: &impl Describe) -> Option<Switch> {
        let (can_switch, longest) = (self.can_switch(), self.longest_stall());
        let drawn = if can_switch {
            let drawn = self.draw_stall(access, longest);
            // Only work is seen in every run alike.
            let counts = access.is_work && access.place.priority == Priority::Full;
            self.run.choices.freeze.overrule(self.threads.current, counts, drawn)
        } else {
            if access.is_work {
                self.run.pass_atomic(access.clock);
            }
            None
        };
        if drawn.is_none() && !self.run.choices.counts_atomics() {
            return None;
        }
        let (stream, step) = (self.stream_at(access, place), self.run.trace.steps());
        if !can_switch {
            self.run.choices.seek(stream, self.run.choices.stream(stream).1.occurrence + 1);
            return None;
        }
        let ask = Ask::Switch { drawn, longest, clock: access.clock };
        if self.run.choices.lists_preemptions() && access.place.priority > Priority::Routine {
            self.run.choices.keep_question(stream, &ask, step);
        }
        let answer = self.run.choose_in(stream, &ask);
        (answer != 0).then(|| Switch { fault: self.stall(Stall::of(answer), access) })
    }

    /// Whether this operation, which may fail for no reason, does.
    pub fn fails_spuriously(&mut self, access: &Access, place: &impl Describe) -> bool {
        let switches = self.run.choices.search().and_then(|search| search.switches());
        let drawn = switches.is_some_and(|switches| switches.fails(access.place));
        if !drawn && !self.run.choices.counts_atomics() {
            return false;
        }
        let label = self.threads.places.labels.entry(access.place.id).or_insert_with(|| place.label());
        let label = format!("spurious return of {label} on {}", self.threads.labels[self.threads.current as usize]);
        let stream = self.run.stream(self.threads.current_node(), Class::Atomic, &label);
        let ask = Ask::Fail { drawn, clock: access.clock };
        if self.run.choices.lists_preemptions() {
            self.run.choices.keep_question(stream, &ask, self.run.trace.steps());
        }
        self.run.choose_in(stream, &ask) != 0
    }

    /// Takes the stalled thread that goes on, now that no other can run.
    pub(super) fn end_a_stall(&mut self) -> Option<ThreadId> {
        let Threads { stalled, labels, .. } = self.threads;
        if stalled.len() < 2 {
            return stalled.pop_front();
        }
        let place =
            self.run.choose(NodeId::MAIN, Class::Order, "order of stalled threads", &Ask::Resume { stalled, labels });
        stalled.remove(place as usize)
    }

    fn can_switch(&self) -> bool {
        self.threads.others_are_ready() || self.longest_stall() > 0
    }

    /// In nanoseconds. A thread of a stopped node runs only to get out of the others' way, so it does not linger.
    fn longest_stall(&self) -> u64 {
        let longest = self.run.settings.longest_stall;
        if longest.is_zero() || self.threads.is_stopped(self.threads.current_node()) { 0 } else { nanos(longest) }
    }

    fn draw_stall(&mut self, access: &Access, longest: u64) -> Option<Stall> {
        let (clock, threads) = (&mut self.run.clock, &*self.threads);
        let openings = || {
            let next_alarm = clock.next_alarm().map(|at| nanos(at.since(clock.now())));
            Openings { others_are_queued: threads.others_are_queued(), stalled: &threads.stalled, longest, next_alarm }
        };
        self.run.choices.search()?.switches()?.decide(self.threads.current, access, openings)
    }

    fn stream_at(&mut self, access: &Access, place: &impl Describe) -> StreamId {
        let (thread, node) = (self.threads.current, self.threads.current_node());
        let Places { labels, streams } = &mut self.threads.places;
        *streams.entry((thread, access.place.id)).or_insert_with(|| {
            let label = labels.entry(access.place.id).or_insert_with(|| place.label());
            let label = format!("preempt {} at {} {label}", self.threads.labels[thread as usize], place.sort());
            self.run.stream(node, Class::Atomic, &label)
        })
    }

    /// Returns the step of the fault, if it is one.
    fn stall(&mut self, stall: Stall, access: &Access) -> Option<u64> {
        let id = self.threads.current;
        self.threads.get_mut(id).in_critical_section = true;
        match stall {
            Stall::OneTurn => {
                self.threads.end_stalls();
                self.requeue(false);
            }
            Stall::UntilOthersWait => {
                let ticks = self.threads.ticks;
                self.stop_running(State::Ready).ready_since = ticks;
                self.threads.stalled.push_back(id);
            }
            Stall::For(nanos) => {
                let length = Duration::from_nanos(nanos);
                let text = format!("stalls for {length:?} before {}", self.threads.places.labels[&access.place.id]);
                let step = self.run.inject(self.threads.current_node(), Family::Stall, &text);
                self.run.tag(step, Tag::Lasting);
                let alarm = self.run.clock.set_alarm(self.run.clock.now() + length, Alarm::Wake(id));
                let thread = self.stop_running(State::Blocked);
                (thread.call, thread.alarm) = (Call::Stall, Some(alarm));
                return Some(step);
            }
        }
        None
    }
}
