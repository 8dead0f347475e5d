//! Counting, fingerprinting and, on request, keeping the steps of a run.
//!
//! Every step enters the fingerprint whether or not it is kept, so keeping a trace never changes a run.

mod evidence;
mod findings;
mod trials;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) use findings::Findings;
pub(super) use trials::Trials;
use xxhash_rust::xxh3::xxh3_64;

use super::ids::NodeId;
use super::nodes::Nodes;
use super::time::Time;
use crate::model::{Event, EventKind, Failure, Outcome, Request, Secrets, Tag, Watch};

/// The most events, or questions, that one run keeps.
pub(super) const KEPT_LIMIT: usize = 1_000_000;

/// The most bytes of text in one event, and in all that are kept.
const TEXT_LIMIT: usize = 4096;
const TOTAL_TEXT_LIMIT: usize = 128 << 20;

/// One-to-one in each argument, so a single difference is never lost.
#[inline]
pub(super) fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Why the run cannot simply go on.
pub(super) enum Interruption {
    Failed(Box<Failure>),
    /// It took the last step that it is allowed, at this time.
    OutOfSteps {
        step: u64,
        at: Time,
    },
    /// There is no more to learn from it.
    Abandoned,
    /// The step that a debugger asked for has been taken.
    Breakpoint,
    /// A step has been taken that a recorder may want to see.
    Recorded,
}

/// All of a step but its text.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub node: NodeId,
    pub kind: EventKind,
    pub link: Option<u64>,
    /// Stands in the fingerprint for all that the text says.
    pub digest: u64,
}

pub(crate) struct Trace {
    steps: u64,
    fingerprint: u64,
    /// See [`Outcome::schedule`].
    schedule: u64,
    /// The thread that is running, as the node that it was started on and its ordinal there.
    actor: Option<(NodeId, u32)>,
    interruption: Option<Interruption>,
    events: Vec<Event>,
    truncated: bool,
    keep: Range<u64>,
    /// Steps are left out all the same, as those are with which a server starts.
    pub is_muted: bool,
    kept_text: usize,
    pub secrets: &'static Secrets,
    max_steps: u64,
    break_at: Option<u64>,
    /// Until the recorder takes it.
    pub watch: Option<Box<Watch>>,
    /// The first step that the recorder is told of.
    recorded_from: Option<u64>,
    /// No step before this one is kept or interrupts the run.
    plain_until: u64,
    /// Follows `steps`, for the watchdog.
    progress: &'static AtomicU64,
}

impl Trace {
    pub(super) fn new(request: &Request, max_steps: u64, progress: &'static AtomicU64) -> Trace {
        let Request { keep, break_at, .. } = request;
        let first_kept = keep.events.clone().next();
        let recorded_from = keep.watch.as_ref().map(|it| it.steps.iter().copied().fold(it.from_step, u64::min));
        Trace {
            steps: 0,
            fingerprint: 0,
            schedule: 0,
            watch: keep.watch.clone(),
            recorded_from,
            actor: None,
            interruption: None,
            events: Vec::new(),
            truncated: false,
            keep: keep.events.clone(),
            is_muted: false,
            kept_text: 0,
            secrets: Secrets::none(),
            max_steps,
            break_at: *break_at,
            plain_until: [first_kept, *break_at, recorded_from].into_iter().flatten().fold(max_steps, u64::min),
            progress,
        }
    }

    /// How many steps have been taken, which is the number of the next.
    #[inline(always)]
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// What stands for a text or a message in the fingerprint. It does not depend on the value of a secret.
    #[inline(always)]
    pub(super) fn digest(&self, bytes: &[u8]) -> u64 {
        xxh3_64(&self.secrets.hide_values(bytes))
    }

    pub fn is_kept(&self) -> bool {
        !self.keep.is_empty()
    }

    #[inline(always)]
    pub(super) fn set_actor(&mut self, actor: Option<(NodeId, u32)>) {
        self.actor = actor;
    }

    /// Takes a step, and returns its number. The text is made only if the step is kept.
    #[inline(always)]
    pub(super) fn record(&mut self, nodes: &Nodes, now: Time, step: Step, text: impl FnOnce(&Nodes) -> String) -> u64 {
        let number = self.steps;
        let place = nodes.hash(step.node) ^ (step.kind as u64) ^ (step.link.map_or(0, |link| link + 1) << 8);
        self.fingerprint = mix(mix(mix(self.fingerprint, now.0), place), step.digest);
        match step.kind {
            EventKind::Run => self.vary_schedule(step.digest),
            // Most choices are delays and workloads, which show in the order of other steps if they change it.
            EventKind::Choice => {}
            _ => self.vary_schedule(place),
        }
        self.steps += 1;
        self.progress.store(self.steps, Ordering::Relaxed);
        if number >= self.plain_until {
            self.keep_or_interrupt(nodes, now, step, text);
        }
        number
    }

    #[inline(always)]
    pub(super) fn vary_schedule(&mut self, word: u64) {
        self.schedule = mix(self.schedule, word);
    }

    /// On steps.
    pub(super) fn limit(&self) -> u64 {
        self.max_steps
    }

    /// Moves the limit on steps to this.
    pub(super) fn set_limit(&mut self, limit: impl FnOnce(u64) -> u64) {
        self.max_steps = limit(self.max_steps);
    }

    #[cold]
    fn keep_or_interrupt(&mut self, nodes: &Nodes, now: Time, step: Step, text: impl FnOnce(&Nodes) -> String) {
        let number = self.steps - 1;
        if self.keep.contains(&number) && (!self.is_muted || step.kind == EventKind::Failure) {
            self.keep_event(nodes, now, step, text(nodes));
        }
        if number == self.max_steps {
            self.end_with(Interruption::OutOfSteps { step: number, at: now });
        } else if Some(number) == self.break_at {
            self.interruption.get_or_insert(Interruption::Breakpoint);
        } else if self.recorded_from.is_some_and(|first| number >= first) {
            self.interruption.get_or_insert(Interruption::Recorded);
        }
    }

    fn keep_event(&mut self, nodes: &Nodes, now: Time, Step { node, kind, link, .. }: Step, mut text: String) {
        let full = self.events.len() >= KEPT_LIMIT || self.kept_text > TOTAL_TEXT_LIMIT;
        if full && kind != EventKind::Failure {
            self.truncated = true;
            return;
        }
        self.secrets.hide(&mut text);
        if let Some((end, _)) = text.char_indices().find(|&(index, _)| index >= TEXT_LIMIT) {
            text = format!("{}...", &text[..end]);
        }
        self.kept_text += text.len();
        let ordinal = self.actor.filter(|&(home, _)| home == node).map(|(_, ordinal)| ordinal);
        let node = nodes.name(node).to_owned();
        let thread = ordinal.map(|ordinal| format!("{node}.{ordinal}")).unwrap_or_default();
        let (step, time) = (self.steps - 1, now.since_start());
        self.events.push(Event {
            step,
            time,
            node,
            thread,
            kind,
            tag: None,
            family: None,
            text,
            link,
            woken_after: None,
            until: None,
        });
    }

    /// The event of the step that has just been taken, if it was kept.
    #[inline]
    pub fn kept(&mut self, step: u64) -> Option<&mut Event> {
        self.events.last_mut().filter(|event| event.step == step)
    }

    /// Adds the number of rows that it found or changed to a statement's event, if that was kept.
    pub fn count_rows(&mut self, step: u64, rows: u64) {
        if let Ok(at) = self.events.binary_search_by_key(&step, |event| event.step) {
            let event = &mut self.events[at];
            event.text += &format!(" -> {rows} row{}", if rows == 1 { "" } else { "s" });
            event.tag = event.tag.filter(|&tag| tag == Tag::Call).or((rows == 0).then_some(Tag::NoRows));
        }
    }

    /// Ends the run as soon as the current call leaves the kernel. The first failure stands.
    pub fn fail(&mut self, failure: Failure) {
        self.end_with(Interruption::Failed(Box::new(failure)));
    }

    /// Ends the run with no verdict, as soon as the current call leaves the kernel.
    pub(super) fn abandon(&mut self) {
        self.end_with(Interruption::Abandoned);
    }

    fn end_with(&mut self, ending: Interruption) {
        if matches!(self.interruption, None | Some(Interruption::Breakpoint | Interruption::Recorded)) {
            self.interruption = Some(ending);
        }
    }

    #[inline(always)]
    pub fn is_interrupted(&self) -> bool {
        self.interruption.is_some()
    }

    pub(super) fn take_interruption(&mut self) -> Option<Interruption> {
        self.interruption.take()
    }

    pub(super) fn hand_over(&mut self, outcome: &mut Outcome) {
        (outcome.steps, outcome.fingerprint) = (self.steps, self.fingerprint);
        outcome.schedule = self.schedule;
        outcome.events = std::mem::take(&mut self.events);
        outcome.truncated |= self.truncated;
    }
}
