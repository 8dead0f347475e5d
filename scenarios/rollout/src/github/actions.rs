//! Runs the Rollout workflow as GitHub Actions would: conditions, the matrix, groups, runners and time limits.

use std::time::Duration;

use rerace::{note, secs};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::gate::Credential;
use super::groups::Member;
use super::{API_URL, GitHub, log};
use crate::history::{Conclusion, History, Job, JobEnd, JobId, JobKind, Rollout, RunnerUser, TEMPLATE, minutes, tag};
use crate::system::api::Api;
use crate::system::output::Output;
use crate::system::plan::Plan;
use crate::system::report::{Needs, Outcome};
use crate::system::trigger::Event;
use crate::system::workflow::{Matrix, MatrixJob, PLAN_TIMEOUT, REPORT_TIMEOUT, job_name};
use crate::system::{Context, job, plan, report};

/// From getting a runner to the job's first step.
const SET_UP: Duration = Duration::from_secs(3);
/// The run id of rollout 0. Those below it belong to Release runs.
pub const FIRST_ROLLOUT_RUN: usize = 1_000_000;

/// What a job leaves when it runs to its end.
struct Exit<T> {
    passed: bool,
    output: Output,
    value: T,
}

impl GitHub {
    pub fn start_rollout(&self, event: Event) {
        let trigger = match &event {
            Event::WorkflowRun(run) => Some(run.id as usize),
            Event::Manual => None,
        };
        let id = {
            let rollouts = &mut self.world().history.rollouts;
            rollouts.push(Rollout { trigger, plan: None, ended: None });
            rollouts.len() - 1
        };
        if trigger.is_none() {
            note!("a person starts rollout {id}");
        }
        let github = self.clone();
        self.spawn_run(async move {
            let conclusion = github.run_rollout(id, event).await;
            github.world().history.rollouts[id].ended = Some((github.now(), conclusion));
            note!("rollout {id} ends: {}", conclusion.as_str());
        });
    }

    async fn run_rollout(&self, id: usize, event: Event) -> Conclusion {
        let workflow = &self.rollout_workflow;
        let _member = match workflow.concurrency_group() {
            Some(group) => match self.await_turn(id, group).await {
                Some(member) => Some(member),
                None => return Conclusion::Cancelled,
            },
            None => None,
        };
        if !workflow.runs_plan(&event) {
            return Conclusion::Skipped;
        }
        if let Some(plan) = self.run_plan(id, event).await.filter(|plan| !plan.repositories.is_empty()) {
            let needs = self.run_matrix(id, workflow.matrix(&plan)).await;
            if !self.is_red(id) || workflow.reports_after_failure() {
                self.run_report(id, plan, needs).await;
            }
        }
        if self.is_red(id) { Conclusion::Failure } else { Conclusion::Success }
    }

    /// `None` if the next rollout to arrive displaces it.
    async fn await_turn(&self, id: usize, group: &str) -> Option<Member> {
        let wait = rerace::operation(format_args!("rollout {id}'s wait for its turn"));
        self.world().arrivals.push((id, wait.id()));
        let (next, turn) = (self.world().arrivals.len(), self.groups.join(TEMPLATE, group));
        let member = turn.await.ok();
        wait.idle(if member.is_some() { "admitted" } else { "displaced" });
        if member.is_none() {
            let (other, arrival) = self.world().arrivals[next];
            self.sim.note_effect_of(arrival, format_args!("rollout {id} is displaced by rollout {other}"));
        }
        member
    }

    fn is_red(&self, rollout: usize) -> bool {
        self.world().history.jobs.iter().any(|job| job.rollout == rollout && job.end().is_some_and(JobEnd::is_red))
    }

    async fn run_plan(&self, rollout: usize, event: Event) -> Option<Plan> {
        let steps = async move |context| {
            let mut output = Output::default();
            let plan = plan::run(&context, &event, &mut output).await;
            Exit { passed: plan.is_ok(), output, value: plan.ok().flatten() }
        };
        let plan = self.run_job(self.create_job(rollout, JobKind::Plan), PLAN_TIMEOUT, steps).await??;
        note!("rollout {rollout} plans {} for {:?}", plan.release, plan.repositories);
        let repositories = self.repository_ids(&plan.repositories);
        let history = &mut self.world().history;
        let release = (0..history.releases.len()).find(|release| tag(*release) == plan.release);
        history.rollouts[rollout].plan = Some((release.expect("the plan names a release"), repositories));
        Some(plan)
    }

    async fn run_matrix(&self, rollout: usize, matrix: Matrix) -> Needs {
        let create = |job: &MatrixJob| {
            let names = job.targets.iter().map(|target| &target.repository);
            self.create_job(rollout, JobKind::Update(self.repository_ids(names)))
        };
        let ids: Vec<JobId> = matrix.jobs.iter().map(create).collect();
        let mut waiting = ids.iter().zip(matrix.jobs);
        let mut running = JoinSet::new();
        let mut needs = Needs::default();
        loop {
            let cancelling = matrix.fail_fast && self.is_red(rollout);
            let room = if cancelling { 0 } else { matrix.max_parallel - running.len() };
            for (id, job) in waiting.by_ref().take(room) {
                running.spawn(self.clone().run_matrix_job(*id, job));
            }
            let Some(outputs) = running.join_next().await else { break };
            needs.outcomes.extend(outputs.expect("a panic ends the run").unwrap_or_default());
        }

        for id in ids {
            if self.world().history.jobs[id].ended.is_none() {
                self.end_job(id, JobEnd::Cancelled);
            }
        }
        needs
    }

    async fn run_report(&self, rollout: usize, plan: Plan, needs: Needs) {
        let run_id = (FIRST_ROLLOUT_RUN + rollout) as u64;
        let steps = async move |context: Context| {
            let mut output = Output::default();
            let passed = report::run(&context, run_id, &plan, &needs, &mut output).await;
            Exit { passed, output, value: () }
        };
        self.run_job(self.create_job(rollout, JobKind::Report), REPORT_TIMEOUT, steps).await;
    }

    async fn run_matrix_job(self, id: JobId, job: MatrixJob) -> Option<Vec<(String, Outcome)>> {
        let MatrixJob { targets, concurrency_group, timeout } = job;
        let _member = match concurrency_group {
            Some(group) => {
                let member = self.groups.join(TEMPLATE, &group).await;
                Some(member.inspect_err(|_displaced| self.end_job(id, JobEnd::Displaced)).ok()?)
            }
            None => None,
        };
        let steps = async move |context| {
            let mut output = Output::default();
            let outcomes = job::run(&context, &targets, &mut output).await;
            Exit { passed: !outcomes.iter().any(|(_, outcome)| outcome.is_failure()), output, value: outcomes }
        };
        self.run_job(id, timeout, steps).await
    }

    /// Runs `steps` on a runner. A job that is killed leaves neither outputs nor a log.
    async fn run_job<T, F>(&self, id: JobId, limit: Duration, steps: impl FnOnce(Context) -> F) -> Option<T>
    where
        T: Send + 'static,
        F: Future<Output = Exit<T>> + Send + 'static,
    {
        let _runner = self.runner(RunnerUser::Rollout).await;
        self.world().history.jobs[id].started = Some(self.now());
        let (lifetime, killed_as) = match self.runner_death(id) {
            Some(after) if after < limit => (after, JobEnd::RunnerDied),
            _ => (limit, JobEnd::TimedOut),
        };
        let api = |credential: Credential| Api::new(self.http.clone(), API_URL, credential.to_string());
        let steps = steps(Context {
            config: self.rollout_workflow.config.clone(),
            built_in: api(Credential::BuiltIn(id)),
            app: api(Credential::App(id)),
        });
        let work = async {
            sleep(SET_UP).await;
            steps.await
        };
        let exit = self.runner_node.run(async move { timeout(lifetime, work).await }).await;
        let Ok(Exit { passed, output, value }) = exit else {
            self.end_job(id, killed_as);
            return None;
        };
        {
            let job = &mut self.world().history.jobs[id];
            job.annotations = log::annotations(&output.stdout);
            job.summary = log::shown_summary(output.summary);
        }
        self.end_job(id, if passed { JobEnd::Passed } else { JobEnd::Failed });
        Some(value)
    }

    /// How long the job's runner has to live, if it is to die. Nothing could name a dead report's repositories.
    fn runner_death(&self, id: JobId) -> Option<Duration> {
        let world = self.world();
        let latest = match world.history.jobs[id].kind {
            JobKind::Plan => SET_UP,
            JobKind::Update(_) => minutes(2),
            JobKind::Report => return None,
        };
        let job = world.describe_job(id);
        self.fault_happens(world.faults.runner_dies, format_args!("the runner of {job} is failing"))
            .then(|| self.sim.duration("the runner dies after", secs(1)..=latest))
    }

    fn create_job(&self, rollout: usize, kind: JobKind) -> JobId {
        let jobs = &mut self.world().history.jobs;
        jobs.push(Job { rollout, kind, started: None, ended: None, annotations: Vec::new(), summary: String::new() });
        jobs.len() - 1
    }

    fn end_job(&self, id: JobId, end: JobEnd) {
        let mut world = self.world();
        world.history.jobs[id].ended = Some((self.now(), end));
        let job = &world.history.jobs[id];
        let said = job.annotations.iter().map(|said| format!(", {} {:?}", said.level, said.message));
        note!("rollout {}: {} ends: {end:?}{}", job.rollout, world.describe_job(id), said.collect::<String>());
    }

    fn repository_ids<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Vec<usize> {
        let world = self.world();
        let id = |name: &String| world.history.repository_named(name).expect("the name came from the listing");
        names.into_iter().map(id).collect()
    }
}

/// A rollout's jobs, as the REST API lists them.
pub fn listed_jobs(history: &History, rollout: usize) -> Vec<Value> {
    let listed = |job: &Job| {
        let name = match (&job.kind, job.repositories()) {
            (JobKind::Plan, _) => "plan".to_owned(),
            (JobKind::Report, _) => "report".to_owned(),
            (JobKind::Update(_), [only]) => job_name(&history.repositories[*only].name),
            (JobKind::Update(_), _) => "update".to_owned(),
        };
        let conclusion = job.end().map(|end| match end {
            JobEnd::Passed => "success",
            JobEnd::Failed | JobEnd::RunnerDied => "failure",
            JobEnd::Displaced | JobEnd::Cancelled | JobEnd::TimedOut => "cancelled",
        });
        let steps = Vec::from_iter(job.started.map(|_| json!({ "name": "Set up job" })));
        json!({ "name": name, "conclusion": conclusion, "steps": steps })
    };
    history.jobs.iter().filter(|job| job.rollout == rollout).map(listed).collect()
}

impl super::World {
    fn describe_job(&self, id: JobId) -> String {
        match &self.history.jobs[id].kind {
            JobKind::Plan => "the plan".to_owned(),
            JobKind::Report => "the report".to_owned(),
            JobKind::Update(repositories) => match repositories[..] {
                [only] => format!("the job for {}", self.history.name(only)),
                _ => "the loop".to_owned(),
            },
        }
    }
}
