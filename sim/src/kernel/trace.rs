//! Counting, fingerprinting and, on request, keeping the steps of a run.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use xxhash_rust::xxh3::xxh3_64;

use super::scheduler::State;
use super::{Halt, Kernel, NodeId, Time};
use crate::model::{Event, EventKind, Failure, FailureKind, Request};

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

pub(super) struct Trace {
    keep: Range<u64>,
    kept_text: usize,
    max_steps: u64,
    break_at: Option<u64>,
    /// No step before this one is kept or halts the run.
    plain_until: u64,
    progress: &'static AtomicU64,
}

impl Trace {
    pub fn new(request: &Request, max_steps: u64, progress: &'static AtomicU64) -> Trace {
        let Request { keep, break_at, .. } = request;
        let first_kept = keep.events.clone().next();
        let plain_until = [first_kept, *break_at].into_iter().flatten().fold(max_steps, u64::min);
        Trace { keep: keep.events.clone(), kept_text: 0, max_steps, break_at: *break_at, plain_until, progress }
    }
}

impl Kernel {
    pub fn is_traced(&self) -> bool {
        !self.trace.keep.is_empty()
    }

    /// Takes a step. The text is made only if the step is kept, so `digest` must stand for all that it says.
    #[inline(always)]
    pub(super) fn record(
        &mut self,
        node: NodeId,
        kind: EventKind,
        link: Option<u64>,
        digest: u64,
        text: impl FnOnce(&Kernel) -> String,
    ) -> u64 {
        let step = self.outcome.steps;
        let place = self.node(node).hash ^ (kind as u64) ^ (link.map_or(0, |link| link + 1) << 8);
        self.outcome.fingerprint = mix(mix(mix(self.outcome.fingerprint, self.now.0), place), digest);
        self.outcome.steps += 1;
        self.trace.progress.store(step + 1, Ordering::Relaxed);
        if step >= self.trace.plain_until {
            self.keep_or_halt(step, node, kind, link, text);
        }
        step
    }

    #[cold]
    fn keep_or_halt(
        &mut self,
        step: u64,
        node: NodeId,
        kind: EventKind,
        link: Option<u64>,
        text: impl FnOnce(&Kernel) -> String,
    ) {
        if self.trace.keep.contains(&step) {
            let text = text(self);
            self.keep_event(step, node, kind, link, text);
        }
        if step == self.trace.max_steps || Some(step) == self.trace.break_at {
            self.halt_at(step);
        }
    }

    /// Takes a step that has only text.
    pub fn say(&mut self, node: NodeId, kind: EventKind, link: Option<u64>, text: &str) -> u64 {
        self.record(node, kind, link, xxh3_64(text.as_bytes()), |_| text.to_owned())
    }

    /// Takes a step of the current node that names an instant.
    pub fn record_until(&mut self, kind: EventKind, name: &str, at: Time) {
        let digest = mix(xxh3_64(name.as_bytes()), at.0);
        let step = self.record(self.current_node(), kind, None, digest, |_| name.to_owned());
        if let Some(event) = self.outcome.events.last_mut().filter(|event| event.step == step) {
            event.until = Some(at.since_start());
        }
    }

    fn keep_event(&mut self, step: u64, node: NodeId, kind: EventKind, link: Option<u64>, mut text: String) {
        let full = self.outcome.events.len() >= KEPT_LIMIT || self.trace.kept_text > TOTAL_TEXT_LIMIT;
        if full && kind != EventKind::Failure {
            self.outcome.truncated = true;
            return;
        }
        if let Some((end, _)) = text.char_indices().find(|&(index, _)| index >= TEXT_LIMIT) {
            text = format!("{}...", &text[..end]);
        }
        self.trace.kept_text += text.len();
        let acting =
            self.node(node).threads.contains(&self.current) && self.thread(self.current).state == State::Running;
        self.outcome.events.push(Event {
            step,
            time: self.now.since_start(),
            node: self.node(node).name.clone(),
            thread: self.labels.get(self.current as usize).filter(|_| acting).cloned().unwrap_or_default(),
            kind,
            tag: None,
            text,
            link,
            until: None,
        });
    }

    fn halt_at(&mut self, step: u64) {
        if step != self.trace.max_steps {
            self.halt.get_or_insert(Halt::Break);
            return;
        }
        let busiest = self.stuck_threads().into_iter().max_by_key(|&id| self.thread(id).turns);
        let message = format!(
            "still running after {step} steps and {:?} of simulated time; the busiest thread is {}. If the run is \
             meant to be this long, raise max_steps",
            self.now.since_start(),
            self.describe_thread(busiest.unwrap_or(self.current)),
        );
        self.fail(Failure::new(FailureKind::Livelock, message));
    }
}
