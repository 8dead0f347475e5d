//! Whether a ledger keeps the promises. A fault only ever excuses the queue, so where its part is in doubt it does.

use std::time::Duration;

use rerace::{Named, OperationId, Sim, fail};

use super::ledger::{Ending, Harm, Job, Ledger, Run, Trouble};
use super::{Promise, Terms};

/// The share of a lease that is allowed for the queue's own calls, and for clocks that disagree.
pub(super) const MARGIN: f64 = 0.1;

pub(super) struct Breach {
    promise: Promise,
    text: String,
    evidence: Vec<OperationId>,
}

pub(super) type Judged = Result<(), Breach>;

/// Fails the seed if there is a breach.
pub(super) fn enforce(sim: &Sim, judged: Judged) {
    if let Err(Breach { promise, text, evidence }) = judged {
        evidence.into_iter().for_each(|operation| sim.mark_evidence(operation));
        fail!(promise.name(), "{text}");
    }
}

fn seconds(time: Duration) -> String {
    format!("{:.3} s", time.as_secs_f64())
}

fn times(count: usize) -> String {
    if count == 1 { "once".to_owned() } else { format!("{count} times") }
}

pub(super) struct Judge<'a> {
    pub terms: &'a Terms,
    pub ledger: &'a Ledger,
}

impl Judge<'_> {
    fn breach<'r>(&self, promise: Promise, runs: impl IntoIterator<Item = &'r Run>, text: String) -> Judged {
        let evidence = runs.into_iter().map(|run| run.operation).collect();
        if self.terms.promises(promise) { Err(Breach { promise, text, evidence }) } else { Ok(()) }
    }

    pub fn unknown_job(&self, worker: &str, name: &str) -> Judged {
        self.breach(
            Promise::NothingInvented,
            [],
            format!("{worker} was given the job {name:?}, which was never enqueued"),
        )
    }

    /// A stalled worker may hold a lock that the enqueue needs. So may one that has just crashed or been cut off.
    pub fn failed_enqueue(&self, name: &str, begun: Duration, now: Duration, error: &str) -> Judged {
        if self.ledger.troubles.iter().any(|trouble| trouble.within(begun, now).is_some()) {
            return Ok(());
        }
        self.breach(
            Promise::EnqueueSucceeds,
            [],
            format!("the enqueue of {name} failed with no fault in force: {error}"),
        )
    }

    /// Judges the run of this job that has just begun.
    pub fn latest_run(&self, job: &Job) -> Judged {
        let (new, earlier) = job.runs.split_last().expect("a run has just begun");
        let began = format!("{} began {} at {}", new.worker, job.name, seconds(new.begun));
        // A stale worker that outlives a takeover may free the job again, in a queue that has no tokens.
        let outlived = |stale: &Run, old: &Run| match stale.ended {
            Some((at, _)) => at > old.begun,
            None => !self.was_killed(stale),
        };
        if let Some((old, older)) = earlier.split_last()
            && !older.iter().any(|stale| outlived(stale, old))
            && !self.may_have_lost_its_job(old, new)
        {
            match old.ended {
                None => {
                    let text =
                        format!("{began}, while {} was live and running it, since {}", old.worker, seconds(old.begun));
                    self.breach(Promise::OneWorker, [old, new], text)?;
                }
                Some((at, Ending::Succeeded)) => {
                    let text =
                        format!("{began}, though {} had finished it at {} and was live", old.worker, seconds(at));
                    self.breach(Promise::NoRerun, [old, new], text)?;
                }
                Some((_, Ending::Failed)) => {}
            }
        }
        match self.terms.max_attempts {
            Some(most) if job.runs.len() > most as usize => {
                self.breach(Promise::RetryLimit, &job.runs, format!("{began}, after all {most} of its attempts"))
            }
            _ => Ok(()),
        }
    }

    /// Whether its worker has crashed since it began.
    fn was_killed(&self, run: &Run) -> bool {
        let mut crashes = self.ledger.troubles.iter().filter(|trouble| trouble.harm == Harm::Crash);
        crashes.any(|crash| crash.worker == run.worker && crash.from >= run.begun)
    }

    /// Either run may be the stale one, since a worker can stall between its fetch and its handler.
    fn may_have_lost_its_job(&self, old: &Run, new: &Run) -> bool {
        let Terms { lease, heartbeat, .. } = *self.terms;
        let (from, now) = (old.begun.saturating_sub(lease), new.begun);
        let mut stalled = Duration::ZERO;
        for trouble in &self.ledger.troubles {
            let Some(length) = trouble.within(from, now) else { continue };
            let is_theirs = trouble.worker == old.worker || trouble.worker == new.worker;
            match trouble.harm {
                Harm::Disconnection if is_theirs => return true,
                // A transaction that was cut off keeps its locks until the server notices.
                Harm::Stall | Harm::Disconnection => stalled += length,
                Harm::Crash => {}
            }
        }
        let worked = old.ended.map_or(now, |(at, _)| at) - old.begun;
        let silent = heartbeat.map_or(worked, |interval| interval.min(worked)) + stalled;
        self.was_killed(old) || silent >= lease.mul_f64(1.0 - MARGIN)
    }

    pub fn effects(&self, effects: &[String]) -> Judged {
        for job in &self.ledger.jobs {
            let count = effects.iter().filter(|effect| **effect == job.name).count();
            if count > 1 {
                self.breach(
                    Promise::EffectOnce,
                    &job.runs,
                    format!("the effect of {} was committed {count} times", job.name),
                )?;
            }
        }
        Ok(())
    }

    /// How many attempts faults may have used up between a fetch of the job and the handler.
    fn unseen_attempts(&self, job: &Job) -> usize {
        let lease = self.terms.lease;
        let is_harmful = |it: &&Trouble| it.harm != Harm::Stall || it.until - it.from >= lease.mul_f64(MARGIN);
        let (mut attempts, mut is_untouched) = (0, true);
        for trouble in self.ledger.troubles.iter().filter(is_harmful) {
            // A worker fetches nothing while it is down or stalled, but a fetch can be sent into a partition.
            let last = if trouble.harm == Harm::Disconnection { trouble.until } else { trouble.from };
            if last < job.offered {
                continue;
            }
            // Nobody can fetch a job that is being run, unless an earlier fault has cost that run its lease. A fault that
            // strikes the run itself costs the attempt that the handler has seen.
            let is_amid = |run: &Run| {
                let end = run.ended.map_or(run.begun + lease / 2, |(at, _)| at.min(run.begun + lease / 2));
                run.begun <= trouble.from && last < end
            };
            let is_being_run =
                job.runs.iter().any(|run| is_amid(run) && (is_untouched || run.worker == trouble.worker));
            attempts += usize::from(!is_being_run);
            is_untouched = false;
        }
        attempts
    }

    /// Whether the queue owes this job nothing more. `effects` are those in the store, if it keeps any.
    fn is_settled(&self, job: &Job, effects: Option<&[String]>) -> bool {
        let attempts = job.runs.len() + self.unseen_attempts(job);
        !job.accepted
            || effects.map_or(job.has_succeeded(), |effects| effects.contains(&job.name))
            || self.terms.max_attempts.is_some_and(|most| attempts >= most as usize)
    }

    pub fn is_drained(&self, effects: Option<&[String]>) -> bool {
        self.ledger.jobs.iter().all(|job| self.is_settled(job, effects))
    }

    /// Judges the end of the wait, which took this long.
    pub fn drained(&self, effects: Option<&[String]>, waited: Duration) -> Judged {
        let Some(job) = self.ledger.jobs.iter().find(|job| !self.is_settled(job, effects)) else { return Ok(()) };
        let fate = match (job.runs.len(), self.terms.max_attempts) {
            (0, _) => "it has never run".to_owned(),
            (runs, _) if job.has_succeeded() => format!("it ran {}, and its effect was never committed", times(runs)),
            (runs, Some(most)) => format!("it ran only {} of the {most} that it may, and never succeeded", times(runs)),
            (runs, None) => format!("it began {}, and never succeeded", times(runs)),
        };
        let text = format!("{} was enqueued, but {} after the faults healed {fate}", job.name, seconds(waited));
        self.breach(Promise::AtLeastOnce, &job.runs, text)
    }
}
