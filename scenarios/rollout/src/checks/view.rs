//! One finished rollout's part of the history, repository by repository.

use crate::github::log;
use crate::history::{
    Answer, BotRun, Call, Conclusion, Endpoint, History, Job, JobEnd, JobId, JobKind, ReleaseId, RepositoryId, Time,
};

pub struct View<'h> {
    pub history: &'h History,
    pub id: usize,
    pub ended: Time,
    pub conclusion: Conclusion,
    /// What it set out to deliver, if anything.
    pub release: Option<ReleaseId>,
    pub jobs: Vec<&'h Job>,
    pub calls: Vec<&'h Call>,
    /// One for each planned repository, in the plan's order.
    pub turns: Vec<Turn<'h>>,
}

/// What one rollout did about one repository.
pub struct Turn<'h> {
    pub repository: RepositoryId,
    pub name: String,
    pub job: Option<(JobId, &'h Job)>,
    pub calls: Vec<&'h Call>,
    /// The bot runs that were dispatched there, by anyone, from its first attempt to its last call.
    pub bots: Vec<&'h BotRun>,
    /// What the summary's rows say about the repository.
    pub outcomes: Vec<String>,
}

impl<'h> View<'h> {
    pub fn all(history: &'h History) -> Vec<Self> {
        (0..history.rollouts.len()).filter_map(|id| Self::new(history, id)).collect()
    }

    fn new(history: &'h History, id: usize) -> Option<Self> {
        let rollout = &history.rollouts[id];
        let (ended, conclusion) = rollout.ended?;
        let jobs: Vec<(JobId, &Job)> = history.jobs.iter().enumerate().filter(|(_, job)| job.rollout == id).collect();
        let calls: Vec<&Call> = history.calls.iter().filter(|call| history.jobs[call.job].rollout == id).collect();
        let rows: Vec<Vec<String>> = jobs.iter().flat_map(|(_, job)| log::table_rows(&job.summary)).collect();

        let turn = |&repository: &RepositoryId| {
            let calls: Vec<&Call> = calls.iter().copied().filter(|call| call.repository == Some(repository)).collect();
            let first_attempt = calls.iter().find(|call| call.endpoint == Endpoint::Dispatch);
            let span = first_attempt.zip(calls.last()).map(|(first, last)| first.at..=last.at);
            let within = |run: &&BotRun| span.as_ref().is_some_and(|span| span.contains(&run.created));
            let bots =
                history.bot_runs.iter().filter(|run| run.repository == repository && run.dispatched_by.is_some());
            let rows = rows.iter().filter(|row| row[0] == history.repositories[repository].name);
            Turn {
                repository,
                name: history.name(repository),
                job: jobs.iter().copied().find(|(_, job)| job.repositories().contains(&repository)),
                bots: bots.filter(within).collect(),
                outcomes: rows.filter_map(|row| row.get(1).cloned()).collect(),
                calls,
            }
        };
        let turns = rollout.plan.iter().flat_map(|(_, repositories)| repositories).map(turn).collect();
        let release = rollout.plan.as_ref().map(|(release, _)| *release);
        let jobs = jobs.into_iter().map(|(_, job)| job).collect();
        Some(Self { history, id, ended, conclusion, release, jobs, calls, turns })
    }

    pub fn plan_job(&self) -> Option<&'h Job> {
        self.jobs.iter().copied().find(|job| job.kind == JobKind::Plan)
    }

    /// Whether an annotation of this level names the repository.
    pub fn annotates(&self, level: &str, repository: RepositoryId) -> bool {
        let name = &self.history.repositories[repository].name;
        let mut annotations = self.jobs.iter().flat_map(|job| &job.annotations);
        annotations.any(|annotation| annotation.level == level && annotation.message.contains(name))
    }

    /// The repositories of the bot runs that this rollout created.
    pub fn started(&self) -> impl Iterator<Item = RepositoryId> {
        let ours = |run: &&BotRun| run.dispatched_by.is_some_and(|job| self.history.jobs[job].rollout == self.id);
        self.history.bot_runs.iter().filter(ours).map(|run| run.repository)
    }
}

impl<'h> Turn<'h> {
    pub fn calls_to(&self, endpoint: Endpoint) -> impl DoubleEndedIterator<Item = &'h Call> {
        self.calls.iter().copied().filter(move |call| call.endpoint == endpoint)
    }

    /// When the job was told that the bot had started.
    pub fn acknowledged(&self) -> Option<Time> {
        self.calls_to(Endpoint::Dispatch).find(|call| call.answer == Answer::Success)?.answered
    }

    /// Its job's time on a runner, or the time of its calls if that job serves other repositories too.
    pub fn span(&self) -> Option<(Time, Time)> {
        match self.job? {
            (_, job) if job.repositories().len() == 1 => Some((job.started?, job.ended_at())),
            _ => Some((self.calls.first()?.at, self.calls.last()?.at)),
        }
    }

    pub fn job_ended_as(&self, end: JobEnd) -> bool {
        self.job.is_some_and(|(_, job)| job.end() == Some(end))
    }

    pub fn was_killed(&self) -> bool {
        self.job_ended_as(JobEnd::RunnerDied) || self.job_ended_as(JobEnd::TimedOut)
    }

    pub fn reported(&self, outcome: &str) -> bool {
        self.outcomes.iter().any(|reported| reported == outcome)
    }

    pub fn last_lookup(&self) -> Option<Answer> {
        self.calls_to(Endpoint::Workflow).next_back().map(|call| call.answer)
    }

    /// When and how each of its bot runs had ended by `time`.
    pub fn bots_ended_by(&self, time: Time) -> impl Iterator<Item = (Time, Conclusion)> {
        self.bots.iter().filter_map(|run| run.ended).filter(move |(at, _)| *at <= time)
    }

    /// Whether its last look at the checks found them all ended, only because the others had not registered.
    pub fn was_fooled_by_early_checks(&self, history: &History) -> bool {
        let Some(look) = self.calls_to(Endpoint::Checks).next_back() else { return false };
        let update = history.latest_update(self.repository, look.at);
        look.answer == Answer::Success && update.is_some_and(|id| history.updates[id].looked_complete(look.at))
    }
}
