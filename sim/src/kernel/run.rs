//! What every part of the kernel needs: the time, the nodes, a way to take a step and a way to make a choice.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::choices::{Choices, StreamId};
use super::ids::NodeId;
use super::nodes::Nodes;
use super::time::{Clock, Time};
use super::trace::{Findings, Step, Trace, mix};
use crate::model::source::Ask;
use crate::model::{Class, Edition, EventKind, Failure, Outcome, Request, Tag};

pub(crate) struct Run {
    pub seed: u64,
    pub edition: Edition,
    pub clock: Clock,
    pub nodes: Nodes,
    pub trace: Trace,
    pub findings: Findings,
    pub(super) choices: Choices,
    /// The operations under way, by the step that began each.
    operations: FxHashMap<u64, (NodeId, String)>,
}

impl Run {
    pub(super) fn new(request: &Request, max_steps: u64, progress: &'static AtomicU64) -> Run {
        Run {
            seed: request.seed,
            edition: request.edition,
            clock: Clock::new(request.seed),
            nodes: Nodes::new(request.seed),
            trace: Trace::new(request, max_steps, progress),
            findings: Findings::default(),
            choices: Choices::new(request),
            operations: FxHashMap::default(),
        }
    }

    pub(super) fn add_node(&mut self, name: &str) -> NodeId {
        self.clock.add_node(self.seed);
        self.choices.add_node();
        self.nodes.add(name)
    }

    /// Takes a step, and returns its number. The text is made only if the step is kept.
    #[inline(always)]
    pub(super) fn record(&mut self, step: Step, text: impl FnOnce(&Nodes) -> String) -> u64 {
        self.trace.record(&self.nodes, self.clock.now(), step, text)
    }

    /// Takes a step that has only text.
    pub fn say(&mut self, node: NodeId, kind: EventKind, link: Option<u64>, text: &str) -> u64 {
        self.record(Step { node, kind, link, digest: xxh3_64(text.as_bytes()) }, |_| text.to_owned())
    }

    /// Tags the step that has just been taken.
    #[inline]
    pub fn tag(&mut self, step: u64, tag: Tag) {
        if let Some(event) = self.trace.kept(step) {
            event.tag = Some(tag);
        }
    }

    /// Takes a step that names an instant.
    pub fn say_until(&mut self, node: NodeId, kind: EventKind, name: &str, at: Time) {
        let digest = mix(xxh3_64(name.as_bytes()), at.0);
        let step = self.record(Step { node, kind, link: None, digest }, |_| name.to_owned());
        if let Some(event) = self.trace.kept(step) {
            event.until = Some(at.since_start());
        }
    }

    pub fn declare_deadline(&mut self, node: NodeId, name: &str, after: Duration) -> Time {
        let at = self.clock.now() + after;
        self.clock.add_deadline(at);
        self.say_until(node, EventKind::Deadline, name, at);
        at
    }

    pub fn begin_operation(&mut self, node: NodeId, name: &str) -> u64 {
        let step = self.say(node, EventKind::Begin, None, name);
        self.operations.insert(step, (node, name.to_owned()));
        step
    }

    pub fn end_operation(&mut self, step: u64, result: &str, idle: bool) {
        if let Some((node, name)) = self.operations.remove(&step) {
            let kind = if idle { EventKind::Idle } else { EventKind::End };
            self.say(node, kind, Some(step), &format!("{name} -> {result}"));
        }
    }

    /// Finds the node's stream of choices under this label, or adds it.
    pub(super) fn stream(&mut self, node: NodeId, class: Class, label: &str) -> StreamId {
        self.choices.open(&self.nodes, node, class, label)
    }

    /// Makes the node's next decision under this label.
    pub fn choose(&mut self, node: NodeId, class: Class, label: &str, ask: &Ask<'_>) -> u64 {
        let stream = self.stream(node, class, label);
        self.choose_in(stream, ask)
    }

    /// Makes a decision of the scenario's that belongs to a numbered round. Dropping an earlier round's choices then
    /// leaves this one where it is.
    pub fn choose_in_round(&mut self, node: NodeId, label: &str, round: u64, ask: &Ask<'_>) -> u64 {
        let stream = self.stream(node, Class::Scenario, label);
        self.choices.seek(stream, round);
        self.choose_in(stream, ask)
    }

    /// Whether even the allocations that are known to be quiet must be offered, to be listed as questions.
    #[inline]
    pub fn lists_allocations(&self) -> bool {
        self.choices.lists_allocations()
    }

    /// Any answer but the quiet one is a step.
    #[inline(always)]
    pub(super) fn choose_in(&mut self, id: StreamId, ask: &Ask<'_>) -> u64 {
        let answer = self.choices.answer(id, ask, self.trace.steps());
        if answer != 0 {
            self.record_choice(id, ask, answer);
        }
        self.choices.seek(id, self.choices.stream(id).1.occurrence + 1);
        answer
    }

    fn record_choice(&mut self, id: StreamId, ask: &Ask<'_>, answer: u64) {
        let &(node, ref stream) = self.choices.stream(id);
        let digest = mix(mix(stream.hash, stream.occurrence), answer);
        let step = Step { node, kind: EventKind::Choice, link: None, digest };
        let step = self.trace.record(&self.nodes, self.clock.now(), step, |_| {
            format!("{} #{} = {}", stream.label, stream.occurrence, ask.value(answer))
        });
        self.tag(step, Tag::Choice(stream.class));
    }

    /// Closes the trace, and hands over all that was found. A failure is a last step of this node.
    pub(super) fn conclude(&mut self, node: NodeId, failure: Option<Failure>) -> Outcome {
        if let Some(failure) = &failure {
            self.say(node, EventKind::Failure, None, &failure.message);
        }
        let mut outcome = Outcome { failure, simulated: self.clock.now().since_start(), ..Outcome::default() };
        self.trace.hand_over(&mut outcome);
        self.choices.hand_over(&mut outcome);
        self.findings.hand_over(&mut outcome);
        outcome
    }
}
