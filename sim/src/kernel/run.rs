//! What every part of the kernel needs: the time, the nodes, a way to take a step and a way to make a choice.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::choices::{Choices, StreamId};
use super::freeze::Freeze;
use super::ids::NodeId;
use super::nodes::Nodes;
use super::surveyor::Surveyor;
use super::time::{Clock, Time};
use super::trace::{Findings, Step, Trace, Trials, mix};
use crate::model::source::{Ask, HoldAim, Odds};
use crate::model::{
    Checkpoint, Class, EventKind, Failure, Family, Outcome, PlainSites, Request, Settings, Startup, Tag,
};

/// The choice, the other thread's turn, and the return.
const STEPS_OF_A_SWITCH: u64 = 3;
/// How many times `max_steps` a run may take, with those of its switches.
const MOST_GROWTH: u64 = 10;

pub(crate) struct Run {
    /// Until the checkpoint, that of the [set-up](crate::model::Setup).
    pub seed: u64,
    /// The one that is still to come.
    pub checkpoint: Option<Checkpoint>,
    /// The scenario has asked for its seed, or for a value that goes by it.
    pub has_drawn: bool,
    pub settings: Settings,
    /// See [`Request::relocation`].
    pub relocation: u64,
    pub clock: Clock,
    pub nodes: Nodes,
    pub trace: Trace,
    pub findings: Findings,
    pub(super) trials: Trials,
    pub(super) choices: Choices,
    /// Only in a survey's run.
    pub surveyor: Option<Box<Surveyor>>,
    /// See [`Request::plain_sites`].
    pub plain_sites: Option<Arc<PlainSites>>,
    /// See [`Request::servers`].
    pub servers: Vec<Startup>,
    /// See [`Request::awaits_survey`].
    awaits_survey: bool,
    /// See [`Outcome::needs_survey`].
    needs_survey: bool,
    /// See [`Run::style`].
    style: Option<u64>,
    /// The operations under way, by the step that began each.
    operations: FxHashMap<u64, (NodeId, String)>,
}

impl Run {
    pub(super) fn new(request: &Request, settings: Settings, progress: &'static AtomicU64) -> Run {
        let (setup, seed) = (request.setup, request.setup.map_or(request.seed, |setup| setup.seed));
        Run {
            seed,
            checkpoint: setup.map(|setup| setup.end),
            has_drawn: false,
            settings: Settings { allows_panics: settings.allows_panics || request.allows_panics, ..settings },
            relocation: request.relocation,
            surveyor: Surveyor::of(request).filter(|_| setup.is_none()),
            plain_sites: request.plain_sites.clone(),
            servers: request.servers.clone(),
            awaits_survey: request.awaits_survey && setup.is_none(),
            needs_survey: false,
            style: None,
            clock: Clock::new(seed, settings.start_date),
            nodes: Nodes::new(seed, setup.is_some()),
            trace: Trace::new(request, settings.max_steps, progress),
            findings: Findings::default(),
            trials: Trials::default(),
            choices: if setup.is_some() { Choices::of_setup(seed) } else { Choices::new(request) },
            operations: FxHashMap::default(),
        }
    }

    /// Ends the set-up. From here on the run is this request's, whichever one of its block it was begun for.
    pub(super) fn pass_checkpoint(&mut self, request: &Request) {
        assert!(self.checkpoint.take().is_some(), "a run has one checkpoint");
        (self.seed, self.style, self.awaits_survey) = (request.seed, None, request.awaits_survey);
        (self.surveyor, self.plain_sites) = (Surveyor::of(request), request.plain_sites.clone());
        self.trials = Trials::default();
        self.nodes.reseed(request.seed);
        self.choices.restart(request);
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
        self.record(Step { node, kind, link, digest: self.trace.digest(text.as_bytes()) }, |_| text.to_owned())
    }

    /// Like [`say`](Run::say), with more text that only a kept step has. That must follow from earlier steps.
    pub fn say_more(&mut self, node: NodeId, kind: EventKind, text: &str, more: impl FnOnce() -> String) -> u64 {
        self.record(Step { node, kind, link: None, digest: self.trace.digest(text.as_bytes()) }, |_| {
            text.to_owned() + &more()
        })
    }

    /// Tags the step that has just been taken.
    #[inline]
    pub fn tag(&mut self, step: u64, tag: Tag) {
        if let Some(event) = self.trace.kept(step) {
            event.tag = Some(tag);
        }
    }

    /// Takes the step of a fault that a sweep counts.
    pub fn inject(&mut self, node: NodeId, family: Family, text: &str) -> u64 {
        let step = self.say(node, EventKind::Fault, None, text);
        self.trials.count_fault(family);
        if let Some(event) = self.trace.kept(step) {
            event.family = Some(family);
        }
        step
    }

    /// Takes the step of a fault that is [jitter](Tag::Jitter).
    pub fn jitter(&mut self, node: NodeId, text: &str) {
        let step = self.say(node, EventKind::Fault, None, text);
        self.tag(step, Tag::Jitter);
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
        match self.trace.secrets.hide_values(label.as_bytes()) {
            Cow::Borrowed(_) => self.choices.open(&self.nodes, node, class, label),
            Cow::Owned(hidden) => self.choices.open(&self.nodes, node, class, &String::from_utf8_lossy(&hidden)),
        }
    }

    /// Makes the node's next decision under this label.
    pub fn choose(&mut self, node: NodeId, class: Class, label: &str, ask: &Ask<'_>) -> u64 {
        let stream = self.stream(node, class, label);
        self.choose_in(stream, ask)
    }

    /// Draws a value that the scenario has asked for.
    pub fn draw(&mut self, node: NodeId, label: &str, ask: &Ask<'_>) -> u64 {
        self.has_drawn = true;
        self.choose(node, Class::Scenario, label, ask)
    }

    /// Whether a fault of this chance happens. None does in a set-up, where it could not be shrunk away.
    pub fn offer_fault(&mut self, node: NodeId, label: &str, chance: f64) -> bool {
        self.checkpoint.is_none() && self.choose(node, Class::Scenario, label, &Ask::Flag(chance)) != 0
    }

    /// Makes a decision of the scenario's that belongs to a numbered round. Dropping an earlier round's choices then
    /// leaves this one where it is.
    pub fn choose_in_round(&mut self, node: NodeId, label: &str, round: u64, ask: &Ask<'_>) -> u64 {
        let stream = self.stream(node, Class::Scenario, label);
        self.choices.seek(stream, round);
        self.choose_in(stream, ask)
    }

    /// Makes a decision of the scenario's, to which a search answers `drawn`. `at` is its occurrence, if not the next.
    pub fn choose_proposed(
        &mut self,
        node: NodeId,
        label: &str,
        at: Option<u64>,
        ask: &Ask<'_>,
        drawn: u64,
        is_listed: bool,
    ) -> u64 {
        let id = self.stream(node, Class::Scenario, label);
        let occurrence = at.unwrap_or(self.choices.stream(id).1.occurrence);
        self.choices.seek(id, occurrence);
        let answer = self.choices.answer_proposed(id, ask, self.trace.steps(), drawn, is_listed);
        if answer != 0 {
            self.record_choice(id, ask, answer);
        }
        self.choices.seek(id, occurrence + 1);
        answer
    }

    /// `None` unless the run is a search.
    pub fn freeze(&mut self) -> Option<&mut Freeze> {
        self.choices.search()?;
        Some(&mut self.choices.freeze)
    }

    /// Bits to draw proposals from.
    pub fn random(&mut self) -> u64 {
        let id = self.stream(NodeId::MAIN, Class::Scenario, "proposals");
        self.choices.random(id)
    }

    /// Like [`random`](Run::random), but the same throughout the run.
    pub fn style(&mut self) -> u64 {
        let style = self.style.unwrap_or_else(|| self.random());
        *self.style.insert(style)
    }

    /// Whether even the allocations that are known to be quiet must be offered, to be listed as questions.
    #[inline]
    pub fn lists_preemptions(&self) -> bool {
        self.choices.lists_preemptions()
    }

    /// Whether a script has a say, and so must be asked about every poll of a task.
    pub fn is_scripted(&self) -> bool {
        self.choices.is_scripted()
    }

    /// Abandons the run if it has not been told its sites, or is a search that has not been told where to aim.
    pub(super) fn demand_aim(&mut self) {
        if self.awaits_survey || self.choices.search().is_some_and(|search| !search.has_aim()) {
            self.needs_survey = true;
            self.trace.abandon();
        }
    }

    /// For a hold whose deadline is `span` nanoseconds away.
    pub(super) fn aim_hold(&mut self, key: u64, span: u64) -> HoldAim {
        let aim = self.choices.search().map_or(Some(HoldAim::Early), |search| search.aim_hold(key, span));
        aim.unwrap_or_else(|| {
            self.demand_aim();
            HoldAim::Never
        })
    }

    /// A probability for the search to use. A script needs none.
    pub(super) fn odds(&mut self, odds: Odds) -> f64 {
        self.choices.search().map_or(0.0, |search| search.odds(odds))
    }

    /// The instructions whose every execution the search must see.
    pub fn watched_sites(&mut self) -> Vec<u32> {
        self.choices.search().and_then(|search| search.switches()).map_or(Vec::new(), |it| it.sites().collect())
    }

    /// Whether it must see the operations that do not move the work clock, wherever they are.
    pub fn sees_every_operation(&mut self) -> bool {
        self.surveyor.is_some() || self.choices.counts_atomics()
    }

    /// The reading of the work clock from which the next atomic operation must be seen, whatever its instruction.
    pub fn next_look(&mut self) -> u64 {
        if self.choices.counts_atomics() || self.choices.freeze.is_counting() {
            return 0;
        }
        self.choices.search().and_then(|search| search.switches()).map_or(u64::MAX, |switches| switches.next_look())
    }

    /// Passes an atomic operation at which the thread cannot be switched.
    pub fn pass_atomic(&mut self, clock: u64) {
        self.choices.search().and_then(|search| search.switches()).map(|switches| switches.pass(clock));
    }

    /// Ends a survey that has seen as much work as it was to.
    pub fn limit_survey(&mut self, clock: u64) {
        if self.surveyor.as_ref().is_some_and(|surveyor| clock > surveyor.most_work) {
            self.trace.abandon();
        }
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
        let which =
            if let Ask::Switch { clock, .. } | Ask::Fail { clock, .. } = *ask { clock } else { stream.occurrence };
        let digest = mix(mix(stream.hash, which), answer);
        let step = Step { node, kind: EventKind::Choice, link: None, digest };
        let step = self.trace.record(&self.nodes, self.clock.now(), step, |_| {
            format!("{} #{} = {}", stream.label, stream.occurrence, ask.value(answer))
        });
        if stream.class >= Class::Order {
            self.trace.vary_schedule(digest);
            if self.settings.refunds_switches {
                let most = self.settings.max_steps.saturating_mul(MOST_GROWTH);
                self.trace.set_limit(|steps| (steps + STEPS_OF_A_SWITCH).min(most).max(steps));
            }
        }
        let tag = match ask {
            Ask::Defer { .. } => Tag::PutOff,
            Ask::Fail { .. } => Tag::Spurious,
            _ => Tag::Choice(stream.class),
        };
        self.tag(step, tag);
    }

    /// Closes the trace, and hands over all that was found. A failure is a last step of this node.
    pub(super) fn conclude(&mut self, node: NodeId, mut failure: Option<Failure>, work: u64) -> Outcome {
        if let Some(failure) = &mut failure {
            let texts = [&mut failure.message, &mut failure.detail].into_iter().chain(&mut failure.place);
            texts.for_each(|text| self.trace.secrets.hide(text));
            self.say(node, EventKind::Failure, None, &failure.message);
        }
        let mut outcome = Outcome { failure, simulated: self.clock.now().since_start(), ..Outcome::default() };
        (outcome.needs_survey, outcome.work) = (self.needs_survey, work);
        outcome.survey = self.surveyor.take().map(|surveyor| surveyor.conclude(work)).unwrap_or_default();
        self.trace.hand_over(&mut outcome);
        self.choices.hand_over(&mut outcome);
        self.findings.hand_over(&mut outcome);
        self.trials.hand_over(self.trace.secrets, &mut outcome.tried);
        outcome.workload.iter_mut().for_each(|step| self.trace.secrets.hide(&mut step.text));
        outcome
    }
}
