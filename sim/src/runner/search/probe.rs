//! Trying candidate runs for one failing check, under a budget of CPU time.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;
use std::time::Duration;

use super::Simulator;
use crate::model::{Choice, Failure, FailureKind, Keep, Outcome, Plan, Question, Request};
use crate::runner::Error;

/// The least that a run which timed out is charged. It may have been blocked, and so have used no CPU.
const TIMEOUT_COST: Duration = Duration::from_secs(5);

/// How many runs may time out within an [allowance](Probe::allow).
const MOST_TIMEOUTS: u64 = 10;

/// A failing run, with the choices that it made.
#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub seed: u64,
    pub outcome: Outcome,
}

/// Candidates run in parallel but are judged in order, so only the budget can make a result depend on the machine.
/// It counts the CPU time of the runs that were judged, so neither the load nor the number of jobs moves it.
pub(crate) struct Probe<'a> {
    simulator: &'a dyn Simulator,
    base: &'a Request,
    check: &'a str,
    /// Which of the check's failures count.
    pub is_wanted: &'a (dyn Fn(&Failure) -> bool + Sync),
    /// The failure's place, once that is known.
    pub(super) place: Option<String>,
    /// What is left of the budget.
    left: Duration,
    /// Hashes of the scripts that are known not to fail the check.
    ruled_out: BTreeSet<u64>,
    pub runs: u64,
    /// The count of runs at which it makes no more, and how many more of them may time out.
    allowance: Option<(u64, u64)>,
    /// The budget ran out or an interrupt came, so some candidates were never tried.
    pub cut_short: bool,
    /// What stopped the search, if it was not the budget or an interrupt. The best run so far is still good.
    pub error: Option<Error>,
}

impl<'a> Probe<'a> {
    pub fn new(simulator: &'a dyn Simulator, base: &'a Request, check: &'a str, budget: Duration) -> Probe<'a> {
        Probe {
            simulator,
            base,
            check,
            is_wanted: &|_| true,
            place: None,
            left: budget,
            ruled_out: BTreeSet::new(),
            runs: 0,
            allowance: None,
            cut_short: false,
            error: None,
        }
    }

    /// Bounds the search by a count of runs, which is the same on every machine. `None` lifts the bound.
    pub(super) fn allow(&mut self, runs: Option<u64>) {
        let timeouts = self.allowance.map_or(MOST_TIMEOUTS, |(_, left)| left);
        self.allowance = runs.map(|runs| (runs, timeouts));
    }

    /// The first of these plans that fails the check, and its place among them.
    pub(super) fn first(&mut self, plans: impl Iterator<Item = (u64, Plan)> + Send) -> Option<(usize, Found)> {
        let (base, check, counts, place) = (self.base, self.check, self.is_wanted, self.place.clone());
        let is_wanted = move |it: &Failure| it.check == check && counts(it) && (place.is_none() || it.place == place);
        let known = std::mem::take(&mut self.ruled_out);
        let (places, order) = std::sync::mpsc::channel();
        let fresh = plans.enumerate().filter_map(|(place, (seed, plan))| {
            let hash = script_hash(seed, &plan);
            if hash.is_some_and(|hash| known.contains(&hash)) {
                return None;
            }
            places.send((place, hash)).ok()?;
            Some(Request { seed, plan, keep: Keep { choices: true, ..Keep::default() }, ..base.clone() })
        });
        let (mut found, mut harmless) = (None, Vec::new());
        let (slot, passed) = (&mut found, &mut harmless);
        self.stream(fresh, move |request, outcome| {
            let (place, hash) = order.recv().expect("each request was announced");
            if !outcome.truncated && outcome.failure.as_ref().is_some_and(&is_wanted) {
                *slot = Some((place, Found { seed: request.seed, outcome }));
                return ControlFlow::Break(());
            }
            passed.extend(hash);
            ControlFlow::Continue(())
        });
        self.ruled_out = known;
        self.ruled_out.extend(harmless);
        found
    }

    /// Like [`first`](Probe::first), for scripts of one seed.
    pub(super) fn first_script(
        &mut self,
        seed: u64,
        scripts: impl Iterator<Item = Vec<Choice>> + Send,
    ) -> Option<(usize, Found)> {
        self.first(scripts.map(|script| (seed, Plan::Script(script))))
    }

    /// The decisions that come up under a script. See [`Keep::preemptions`].
    pub(super) fn questions(&mut self, seed: u64, script: &[Choice], preemptions: bool) -> Vec<Question> {
        let keep = Keep { questions: true, preemptions, ..Keep::default() };
        let request = Request { seed, plan: Plan::Script(script.to_vec()), keep, ..self.base.clone() };
        let mut questions = Vec::new();
        self.stream([request].into_iter(), |_, outcome| {
            questions = outcome.questions;
            ControlFlow::Break(())
        });
        questions
    }

    fn stream(
        &mut self,
        requests: impl Iterator<Item = Request> + Send,
        mut take: impl FnMut(Request, Outcome) -> ControlFlow<()> + Send,
    ) {
        self.cut_short |= self.left.is_zero();
        if self.cut_short {
            return;
        }
        let mut requests = requests.take(runs_left(self.allowance, self.runs).try_into().unwrap_or(usize::MAX));
        let result = self.simulator.stream(&mut requests, &mut |request, outcome| {
            let timed_out = outcome.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Timeout);
            self.left = self.left.saturating_sub(if timed_out { outcome.cpu.max(TIMEOUT_COST) } else { outcome.cpu });
            self.runs += 1;
            self.allowance.iter_mut().for_each(|(_, timeouts)| *timeouts -= u64::from(timed_out));
            take(request, outcome)?;
            self.cut_short = self.left.is_zero();
            if self.cut_short || runs_left(self.allowance, self.runs) == 0 {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        self.cut_short |= result.is_err();
        self.error = result.err().filter(|error| !matches!(error, Error::Cancelled));
    }
}

fn runs_left(allowance: Option<(u64, u64)>, runs: u64) -> u64 {
    allowance.map_or(u64::MAX, |(most, timeouts)| if timeouts > 0 { most.saturating_sub(runs) } else { 0 })
}

fn script_hash(seed: u64, plan: &Plan) -> Option<u64> {
    let Plan::Script(script) = plan else { return None };
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    script.iter().for_each(|choice| (&choice.key, &choice.value).hash(&mut hasher));
    Some(hasher.finish())
}
