//! What happened on the simulated GitHub. The server answers from these records, and the checks judge them.

use std::collections::BTreeMap;
use std::time::Duration;

/// Time since the start of the run.
pub type Time = Duration;
// Each id is an index into the matching list of `History`. A later release has a greater id.
pub type RepositoryId = usize;
pub type ReleaseId = usize;
pub type JobId = usize;

pub const TEMPLATE: RepositoryId = 0;
/// The jobs that the whole account can run at once.
pub const RUNNERS: usize = 20;

pub const fn minutes(count: u64) -> Duration {
    Duration::from_secs(60 * count)
}

#[derive(Debug, Default)]
pub struct History {
    pub repositories: Vec<Repository>,
    pub releases: Vec<Release>,
    pub release_runs: Vec<ReleaseRun>,
    pub rollouts: Vec<Rollout>,
    pub jobs: Vec<Job>,
    pub tokens: Vec<Token>,
    pub calls: Vec<Call>,
    pub bot_runs: Vec<BotRun>,
    pub updates: Vec<Update>,
    pub runner_uses: Vec<RunnerUse>,
    /// Since when nothing has stood between a rollout and the bots.
    pub calm_since: Option<Time>,
    /// From a manual rollout or a weekly run, started while all was quiet, until all was quiet again.
    pub catch_ups: Vec<std::ops::Range<Time>>,
    pub honours_retry_after: bool,
}

impl History {
    pub fn repository_named(&self, name: &str) -> Option<RepositoryId> {
        self.repositories.iter().position(|repository| repository.name == name)
    }

    /// A repository's name, safe to print on one line.
    pub fn name(&self, repository: RepositoryId) -> String {
        self.repositories[repository].name.escape_debug().to_string()
    }

    /// The latest release as of `time`. Drafts and pre-releases do not count.
    pub fn latest_release(&self, time: Time) -> Option<ReleaseId> {
        self.releases
            .iter()
            .rposition(|release| !release.prerelease && release.published.is_some_and(|(at, _)| at <= time))
    }

    /// The head of the repository's update pull request as of `time`.
    pub fn latest_update(&self, repository: RepositoryId, time: Time) -> Option<usize> {
        self.updates.iter().rposition(|update| update.repository == repository && update.pushed <= time)
    }

    /// Whether the bot had brought this release or a later one by `time`.
    pub fn has_received(&self, repository: RepositoryId, release: ReleaseId, time: Time) -> bool {
        self.latest_update(repository, time).is_some_and(|update| self.updates[update].release >= release)
    }

    /// The start of the first catch-up after `time`, or the end of time.
    pub fn next_catch_up(&self, time: Time) -> Time {
        self.catch_ups.iter().map(|span| span.start).find(|start| *start >= time).unwrap_or(Time::MAX)
    }

    /// The repositories that are in the installation, not archived and with an active bot all the while.
    pub fn working(&self, from: Time, to: Time) -> impl Iterator<Item = RepositoryId> {
        let works = |standing: RepositoryState| standing.is_eligible() && standing.bot == Bot::Active;
        (TEMPLATE + 1..self.repositories.len()).filter(move |id| self.repositories[*id].throughout(from, to, works))
    }
}

pub fn tag(release: ReleaseId) -> String {
    format!("v1.{release}.0")
}

#[derive(Debug)]
pub struct Repository {
    pub name: String,
    pub private: bool,
    /// Each change and its time. The first is at time zero.
    pub standings: Vec<(Time, RepositoryState)>,
}

impl Repository {
    pub fn standing(&self) -> RepositoryState {
        self.standings[self.standings.len() - 1].1
    }

    pub fn throughout(&self, from: Time, to: Time, holds: impl Fn(RepositoryState) -> bool) -> bool {
        let first = self.standings.iter().rposition(|(at, _)| *at <= from).unwrap_or(0);
        self.standings[first..].iter().take_while(|(at, _)| *at <= to).all(|(_, standing)| holds(*standing))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RepositoryState {
    /// Whether the release app is installed on it.
    pub installed: bool,
    pub archived: bool,
    pub bot: Bot,
}

impl RepositoryState {
    pub const WORKING: Self = Self { installed: true, archived: false, bot: Bot::Active };

    pub fn is_eligible(self) -> bool {
        self.installed && !self.archived
    }

    pub fn has_bot(self) -> bool {
        matches!(self.bot, Bot::Active | Bot::Disabled)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bot {
    Active,
    Disabled,
    Deleted,
    /// There is no workflow file, or GitHub never registered it. The API does not tell the two apart.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conclusion {
    Success,
    Failure,
    Cancelled,
    Skipped,
    TimedOut,
}

impl Conclusion {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Failure => "failure",
            Self::Cancelled => "cancelled",
            Self::Skipped => "skipped",
            Self::TimedOut => "timed_out",
        }
    }
}

#[derive(Debug)]
pub struct Release {
    pub prerelease: bool,
    /// When, and by which Release run. Until then it is a draft.
    pub published: Option<(Time, usize)>,
}

#[derive(Debug)]
pub struct ReleaseRun {
    pub cause: Cause,
    /// When its publishing job started. That job is skipped if there is no draft.
    pub publishing_since: Option<Time>,
    pub conclusion: Option<Conclusion>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    ReleaseMerge,
    OrdinaryMerge,
    Schedule,
    Manual,
    ManualOnBranch,
}

#[derive(Debug)]
pub struct Rollout {
    /// The Release run whose end created it, unless a person did.
    pub trigger: Option<usize>,
    /// What its plan job decided, if that was to roll something out.
    pub plan: Option<(ReleaseId, Vec<RepositoryId>)>,
    pub ended: Option<(Time, Conclusion)>,
}

/// A job of a Rollout run.
#[derive(Debug)]
pub struct Job {
    pub rollout: usize,
    pub kind: JobKind,
    /// When it got a runner.
    pub started: Option<Time>,
    pub ended: Option<(Time, JobEnd)>,
    pub annotations: Vec<Annotation>,
    pub summary: String,
}

impl Job {
    pub fn repositories(&self) -> &[RepositoryId] {
        match &self.kind {
            JobKind::Update(repositories) => repositories,
            JobKind::Plan | JobKind::Report => &[],
        }
    }

    pub fn end(&self) -> Option<JobEnd> {
        self.ended.map(|(_, end)| end)
    }

    pub fn ended_at(&self) -> Time {
        self.ended.map_or(Time::MAX, |(at, _)| at)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum JobKind {
    Plan,
    Update(Vec<RepositoryId>),
    Report,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobEnd {
    Passed,
    Failed,
    /// Replaced, while pending, by another member of its concurrency group.
    Displaced,
    /// Cancelled because a sibling failed.
    Cancelled,
    TimedOut,
    RunnerDied,
}

impl JobEnd {
    pub fn is_red(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut | Self::RunnerDied)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Annotation {
    pub level: String,
    pub title: String,
    pub message: String,
}

/// An installation token.
#[derive(Debug)]
pub struct Token {
    pub job: JobId,
    /// `None` covers the whole installation.
    pub repositories: Option<Vec<RepositoryId>>,
    pub permissions: BTreeMap<String, Access>,
    pub expires: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Read,
    Write,
}

/// A request that reached the API.
#[derive(Clone, Debug)]
pub struct Call {
    pub job: JobId,
    pub token: Option<usize>,
    pub endpoint: Endpoint,
    pub repository: Option<RepositoryId>,
    pub page: usize,
    pub at: Time,
    /// `None` if the client was left to time out.
    pub answered: Option<Time>,
    pub answer: Answer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Endpoint {
    Token,
    Repositories,
    LatestRelease,
    Commit,
    Jobs,
    Workflow,
    Dispatch,
    Runs,
    Run,
    Pulls,
    Checks,
}

impl Endpoint {
    pub fn is_poll(self) -> bool {
        matches!(self, Self::Runs | Self::Run | Self::Pulls | Self::Checks)
    }
}

/// What the client was told, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Success,
    NoWorkflow,
    /// A 404 for a private repository that the token does not reach.
    OutOfReach,
    RateLimited {
        retry_after: Option<Duration>,
    },
    Error,
}

#[derive(Debug)]
pub struct BotRun {
    pub repository: RepositoryId,
    /// `None` for the weekly schedule.
    pub dispatched_by: Option<JobId>,
    pub created: Time,
    /// When it first shows in lists of runs.
    pub listed: Time,
    pub started: Option<Time>,
    /// The latest release when it started.
    pub release: Option<ReleaseId>,
    pub ended: Option<(Time, Conclusion)>,
}

/// One head commit of a repository's update pull request.
#[derive(Debug)]
pub struct Update {
    pub repository: RepositoryId,
    pub release: ReleaseId,
    pub pushed: Time,
    /// The checks that have registered, out of `expected`.
    pub checks: Vec<Check>,
    pub expected: usize,
    /// When the last expected check ended, or a newer head cancelled them.
    pub ended: Option<Time>,
    pub merged: Option<Time>,
}

impl Update {
    /// Whether every check that could be seen at `time` had ended, with more still to register.
    pub fn looked_complete(&self, time: Time) -> bool {
        let seen: Vec<&Check> = self.checks.iter().filter(|check| check.registered <= time).collect();
        (1..self.expected).contains(&seen.len())
            && seen.iter().all(|check| check.ended.is_some_and(|(at, _)| at <= time))
    }
}

#[derive(Clone, Debug)]
pub struct Check {
    pub registered: Time,
    pub started: bool,
    pub ended: Option<(Time, Conclusion)>,
}

#[derive(Debug)]
pub struct RunnerUse {
    pub user: RunnerUser,
    pub queued: Time,
    pub started: Time,
    pub ended: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RunnerUser {
    Release,
    Rollout,
    Bot,
    /// A check of this update.
    Update(usize),
    /// A check of this pull request by a person.
    Person(usize),
}
