//! Putting decisions to the run's source, and recording the answers.

use super::scheduler::Decision;
use super::trace::{KEPT_LIMIT, mix};
use super::{Kernel, NodeId};
use crate::model::source::{self as choice, Ask, Source, Stream};
use crate::model::{Choice, Class, EventKind, Keep, Question, Request};

pub(super) type StreamId = u32;

pub(super) struct Choices {
    pub source: Box<dyn Source>,
    streams: Vec<(NodeId, Stream)>,
    keep: Keep,
}

impl Choices {
    pub fn new(request: &Request) -> Choices {
        Choices { source: choice::source(request), streams: Vec::new(), keep: request.keep.clone() }
    }
}

impl Kernel {
    pub(super) fn stream(&mut self, node: NodeId, label: &str) -> StreamId {
        if let Some(&id) = self.node(node).streams.get(label) {
            return id;
        }
        let id = self.choices.streams.len() as StreamId;
        self.choices.streams.push((node, Stream::new(&self.node(node).name, label)));
        self.node_mut(node).streams.insert(label.to_owned(), id);
        id
    }

    /// Makes the node's next decision under this label.
    pub fn choose(&mut self, node: NodeId, label: &str, ask: &Ask<'_>) -> u64 {
        let stream = self.stream(node, label);
        self.choose_in(stream, ask)
    }

    /// Like [`choose`](Kernel::choose), for a decision that belongs to a numbered round. Dropping an earlier round's
    /// choices then leaves this one where it is.
    pub fn choose_in_round(&mut self, node: NodeId, label: &str, round: u64, ask: &Ask<'_>) -> u64 {
        let stream = self.stream(node, label);
        self.choices.streams[stream as usize].1.occurrence = round;
        self.choose_in(stream, ask)
    }

    #[inline(always)]
    pub(super) fn choose_in(&mut self, id: StreamId, ask: &Ask<'_>) -> u64 {
        let index = id as usize;
        let mut answer = 0;
        if ask.last() > 0 {
            if self.choices.keep.questions && !matches!(ask, Ask::Preempt { at_allocation: true, .. }) {
                self.keep_question(id, ask);
            }
            answer = self.choices.source.choose(&mut self.choices.streams[index].1, ask, self.outcome.steps);
        }
        if answer != 0 {
            self.record_choice(id, ask, answer);
        }
        self.choices.streams[index].1.occurrence += 1;
        answer
    }

    fn record_choice(&mut self, id: StreamId, ask: &Ask<'_>, answer: u64) {
        let (node, stream) = &self.choices.streams[id as usize];
        let digest = mix(mix(stream.hash, stream.occurrence), answer);
        let step = self.record(*node, EventKind::Choice, None, digest, |kernel| {
            let stream = &kernel.choices.streams[id as usize].1;
            format!("{} #{} = {}", stream.label, stream.occurrence, ask.value(answer))
        });
        self.outcome.nonzero += 1;
        if self.choices.keep.choices {
            self.keep_choice(id, ask, answer, step);
        }
    }

    #[cold]
    fn keep_choice(&mut self, id: StreamId, ask: &Ask<'_>, answer: u64, step: u64) {
        let key = self.choices.streams[id as usize].1.key();
        self.outcome.choices.push(Choice {
            key,
            class: Class::Scenario,
            value: ask.value(answer),
            step,
            floor: ask.floor(),
        });
    }

    #[cold]
    fn keep_question(&mut self, id: StreamId, ask: &Ask<'_>) {
        if self.outcome.questions.len() == KEPT_LIMIT {
            self.outcome.truncated = true;
            return;
        }
        let (options, complete) = ask.options();
        let key = self.choices.streams[id as usize].1.key();
        self.outcome.questions.push(Question {
            key,
            class: Class::Scenario,
            step: self.outcome.steps,
            options,
            complete,
        });
    }

    /// Whether [`preempt_at_allocation`](Kernel::preempt_at_allocation) must hear even of the quiet ones.
    #[inline]
    pub fn lists_allocations(&self) -> bool {
        self.choices.keep.questions && self.choices.keep.allocations
    }

    /// Offers to switch threads at the current one's allocation number `count`, while others are ready. If true, it
    /// is back in the queue. `quiet_until` is the caller's memory of the first allocation worth asking about.
    #[inline(never)]
    pub fn preempt_at_allocation(&mut self, count: u64, quiet_until: &mut u64) -> bool {
        let id = self.thread_stream(self.current, Decision::PreemptAtAllocation);
        self.choices.streams[id as usize].1.occurrence = count;
        if self.lists_allocations() {
            self.keep_question(id, &Ask::Preempt { thread: self.current, next: self.current, at_allocation: true });
        }
        if count > *quiet_until {
            let Choices { source, streams, .. } = &mut self.choices;
            *quiet_until = source.quiet_until(&mut streams[id as usize].1, self.outcome.steps);
        }
        count == *quiet_until && self.offer_preemption(Decision::PreemptAtAllocation)
    }
}
