//! Every run with at most a few non-zero choices.
//!
//! The runs form a tree. A child adds one choice to its parent's script, at a decision that came up after the
//! parent's last choice, so each run is made exactly once. This is delay bounding (Emmi, Qadeer and Rakamaric, 2011)
//! applied to every kind of choice.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use super::{Simulator, Take};
use crate::model::{Choice, Class, Keep, Outcome, Plan, Question, Request, Shard};
use crate::runner::Error;
use crate::runner::words::count;

/// How many runs' decisions are in memory at each depth. It is enough to keep every job busy between two batches.
const BATCH: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct Exhaust {
    pub max_choices: usize,
    /// Only labels that contain one of these vary. With none, holds and the scenario's own choices do.
    pub labels: Vec<String>,
}

/// What an enumeration left out.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Coverage {
    /// It was stopped, or a run had more decisions than could be kept.
    pub unfinished: bool,
    /// Labels whose range is too wide to list, and was tried at its ends and its middle.
    pub sampled: BTreeSet<String>,
}

/// A run's script, and the later decisions that its children change.
struct Parent {
    script: Vec<Choice>,
    open: Vec<Question>,
}

impl Parent {
    fn children(&self) -> impl Iterator<Item = Vec<Choice>> + Send {
        self.open.iter().flat_map(move |question| {
            question
                .options
                .iter()
                .map(move |value| self.script.iter().cloned().chain([question.answered(value)]).collect())
        })
    }
}

struct Walk<'a, 'b> {
    exhaust: &'a Exhaust,
    simulator: &'a dyn Simulator,
    base: &'a Request,
    shard: Shard,
    take: &'a mut Take<'b>,
    coverage: &'a mut Coverage,
    stopped: bool,
}

impl Exhaust {
    /// Gives `take` this shard's runs of one seed, in an order that does not depend on the job count. The shards
    /// divide the root's children among them, and the root is the first shard's.
    pub fn run(
        &self,
        simulator: &dyn Simulator,
        base: &Request,
        shard: Shard,
        coverage: &mut Coverage,
        take: &mut Take<'_>,
    ) -> Result<ControlFlow<()>, Error> {
        let mut walk = Walk { exhaust: self, simulator, base, shard, take, coverage, stopped: false };
        let result = walk.visit(&mut [Vec::new()].into_iter(), 0);
        let stopped = walk.stopped;
        coverage.unfinished |= stopped || result.is_err();
        result.map(|()| if stopped { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    /// Which runs these are, in a sentence.
    pub fn scope(&self) -> String {
        let among = match self.labels.as_slice() {
            [] => "holds and the scenario's own choices".to_owned(),
            labels => format!("those whose labels contain one of {labels:?}"),
        };
        format!("enumerated the runs with at most {} among {among}", count(self.max_choices as u64, "non-zero choice"))
    }

    fn varies(&self, question: &Question) -> bool {
        match self.labels.as_slice() {
            [] => question.class <= Class::Scenario,
            labels => labels.iter().any(|text| question.key.label.contains(text)),
        }
    }

    fn parent(&self, script: Vec<Choice>, outcome: &mut Outcome, coverage: &mut Coverage) -> Parent {
        let mut open = std::mem::take(&mut outcome.questions);
        let last = script.last().map(|last| open.iter().position(|question| question.key == last.key));
        coverage.unfinished |= outcome.truncated || last == Some(None);
        open.drain(..last.map_or(0, |place| place.map_or(open.len(), |place| place + 1)));
        open.retain(|question| self.varies(question));
        let sampled = open.iter().filter(|question| !question.complete);
        coverage.sampled.extend(sampled.map(|question| question.key.label.clone()));
        Parent { script, open }
    }
}

impl Walk<'_, '_> {
    /// Runs scripts of `depth` choices, and everything below them.
    fn visit(&mut self, scripts: &mut (dyn Iterator<Item = Vec<Choice>> + Send), depth: usize) -> Result<(), Error> {
        let Walk { exhaust, base, shard, .. } = *self;
        let inner = depth < exhaust.max_choices;
        let keep = Keep { questions: inner, allocations: inner && !exhaust.labels.is_empty(), ..Keep::default() };
        let request = |script| Request { plan: Plan::Script(script), keep: keep.clone(), ..base.clone() };
        let mut requests = scripts.map(request).peekable();
        while !self.stopped && requests.peek().is_some() {
            let mut parents = Vec::new();
            let mut batch = requests.by_ref().take(if inner { BATCH } else { usize::MAX });
            self.simulator.stream(&mut batch, &mut |request, mut outcome| {
                if let (true, Plan::Script(script)) = (inner, &request.plan) {
                    parents.push(exhaust.parent(script.clone(), &mut outcome, self.coverage));
                }
                let flow = if depth > 0 || shard.index == 0 {
                    (self.take)(request, outcome)
                } else {
                    ControlFlow::Continue(())
                };
                self.stopped = flow.is_break();
                flow
            })?;
            let children = parents.iter().flat_map(Parent::children).zip(0..);
            let mut mine = children.filter(|&(_, place)| depth > 0 || shard.has(place)).map(|(script, _)| script);
            self.visit(&mut mine, depth + 1)?;
        }
        Ok(())
    }
}
