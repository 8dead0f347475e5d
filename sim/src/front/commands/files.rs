//! The commands that take seed files: `replay`, `shrink` and `explain`.

use std::path::PathBuf;

use serde_json::json;

use super::{Front, Manner};
use crate::front::args::{Explain, Replay, Shrink};
use crate::front::case::{Awake, Case, Host, Reply, Share};
use crate::front::context::{Context, Error};
use crate::front::interrupt;
use crate::front::replay::{self, Detail, Purpose, Subject, Views};
use crate::report::results::{FORMAT, headline};
use crate::report::seed_file::{self, Stored};
use crate::report::story::{self, Filter};
use crate::runner::replay::{Effort, Run};
use crate::runner::words::count;
use crate::runner::{Status, catalog, explain};

/// A run, and the case that it is of.
type Job<'a> = (Case<'a>, Subject<'a>);

impl Front<'_> {
    pub(super) fn replay(&self, args: Replay) -> Result<Reply, Error> {
        let mut jobs = match (args.seed, args.subjects.as_slice()) {
            (None, paths) => self.load(paths)?,
            (Some(seed), [name]) if !name.is_file() => {
                let case = match self.share() {
                    Some(_) => self.cases.select(&[])?.remove(0),
                    None => self.cases.find(&name.to_string_lossy(), None)?,
                };
                let request =
                    catalog::configure(vec![case.scenario], &args.set)?.0[0].request(seed, Default::default());
                vec![(case.clone(), Subject { scenario: case.scenario, request, stored: None })]
            }
            (Some(_), _) => {
                return Err("--seed goes with one scenario's name; a seed file has its own seed".to_owned().into());
            }
        };
        if jobs.len() > 1 && (args.html.is_some() || args.perfetto.is_some() || args.break_at.is_some()) {
            return Err(format!("--html, --perfetto and --break-at take one run, not {}", jobs.len()).into());
        }
        jobs.iter_mut().for_each(|(_, it)| it.request.strategy = args.strategy.unwrap_or(it.request.strategy));
        let trace = (args.trace || args.filter != Filter::default()).then_some(args.filter);
        let views = Views { trace, output: false, html: args.html, perfetto: args.perfetto, break_at: args.break_at };
        let is_alone = jobs.len() == 1 && !self.share().is_some_and(|share| share.is_one_of_many);
        let detail = if is_alone { Detail::Story } else { Detail::Line };
        let runs = self.each(&jobs, |context, subject| replay::replay(context, subject, &views, detail))?;
        if let Some((step, run)) = args.break_at.zip(runs.first()).filter(|(step, run)| *step >= run.steps) {
            return Err(
                format!("--break-at {step} was never reached: the run took {}", count(run.steps, "step")).into()
            );
        }
        Ok(self.reply(&runs, jobs.len()))
    }

    pub(super) fn shrink(&self, args: &Shrink) -> Result<Reply, Error> {
        let jobs = self.load(&args.files)?;
        if jobs.len() > 1 && args.out.is_some() {
            return Err(format!("--out takes one seed file, not {}", jobs.len()).into());
        }
        let runs = self.each(&jobs, |context, subject| {
            let path = &subject.stored.as_ref().expect("it came from a file").path;
            replay::rewrite(context, subject, args.out.as_ref().unwrap_or(path), args.shrink_for)
        })?;
        Ok(self.reply(&runs, jobs.len()))
    }

    pub(super) fn explain(&self, args: &Explain) -> Result<Reply, Error> {
        let jobs = self.load(std::slice::from_ref(&args.file))?;
        let [(case, subject)] = &jobs[..] else {
            return Err(format!("explain takes one seed file, not {}", jobs.len()).into());
        };
        let context = match &case.host {
            Host::Here(context) => context,
            Host::Elsewhere(hand_over) => return hand_over(share_of(subject, false)),
        };
        let (mut settled, _) = subject.settle(context, Effort::Routine)?;
        self.console.remark(format_args!("making a few hundred runs that branch off this one"));
        let mut explanation = explain::explain(&context.pools.first, case.scenario, &settled.request)?;
        settled.outcome = explanation.outcome.clone();
        let run = settled.judge(subject.expectation(context).as_ref());
        self.console.say(headline(&run));
        self.console.notify_all(&run.notices);
        self.console.say(story::explanation(&explanation).trim_end());
        if let Some(path) = &args.html {
            replay::examine(context, case.scenario, &settled.request, &mut explanation.outcome, Purpose::Timeline);
            replay::write(context, path, &story::html(&settled.request, &explanation.outcome, Some(&explanation)))?;
        }
        Ok(Reply::new(run.status(), &json!({ "format": FORMAT, "runs": [run], "explanation": explanation })))
    }

    /// Reads every file before anything is built or run, so that a bad one is reported at once.
    fn load(&self, paths: &[PathBuf]) -> Result<Vec<Job<'_>>, Error> {
        let paths = self.share().map_or(paths, |share| share.file.as_slice());
        let mut read = Vec::new();
        for path in paths {
            let name = path.to_string_lossy();
            if matches!(self.manner, Manner::Scenarios) && !path.exists() && !self.cases.lacks(&name) {
                return Err(format!("{name} is a scenario, so it needs --seed N").into());
            }
            let files = seed_file::expand(path)?.into_iter().map(|file| Stored::load(&file));
            read.push((files.collect::<Result<Vec<_>, _>>()?, path.is_dir()));
        }
        let mut jobs = Vec::new();
        for (files, is_folder) in read {
            let found = files.into_iter().map(|stored| {
                let case =
                    self.cases.find(&stored.file.scenario, Some(&stored)).map_err(|it| stored.at_scenario(it))?;
                Ok((case.clone(), Subject::of_file(stored, case.scenario)?))
            });
            let mut found = found.collect::<Result<Vec<Job<'_>>, String>>()?;
            self.leave_out_unrunnable(&mut found, |(case, _)| case.scenario, is_folder)?;
            jobs.append(&mut found);
        }
        Ok(jobs)
    }

    /// Has each job done by `work`, or by the test that has its scenario, until an interrupt comes.
    fn each(
        &self,
        jobs: &[Job<'_>],
        work: impl Fn(&Context, &Subject<'_>) -> Result<Run, Error>,
    ) -> Result<Vec<Run>, Error> {
        let (mut awake, mut runs) = (Awake::default(), Vec::new());
        for (case, subject) in jobs.iter().take_while(|_| !interrupt::requested()) {
            let made = match &case.host {
                Host::Here(context) => {
                    awake.turn_to(context);
                    work(context, subject).map(|run| vec![run])
                }
                Host::Elsewhere(hand_over) => {
                    hand_over(share_of(subject, jobs.len() > 1)).and_then(|reply| Ok(reply.get("runs")?))
                }
            };
            match made {
                Err(Error::Run(_)) if interrupt::requested() => break,
                made => runs.extend(made?),
            }
        }
        Ok(runs)
    }

    /// `wanted` runs were asked for.
    fn reply(&self, runs: &[Run], wanted: usize) -> Reply {
        let (good, unrun) = (runs.iter().filter(|run| run.as_expected).count(), wanted - runs.len());
        let rest = if unrun > 0 { format!(", {unrun} not run") } else { String::new() };
        if wanted > 1 {
            self.console.say(format_args!("{wanted} seed files: {good} as expected, {} not{rest}", runs.len() - good));
        }
        let status = Status::worst(runs.iter().map(Run::status));
        let mut reply = Reply::new(status, &json!({ "format": FORMAT, "runs": runs }));
        if let Some(signal) = interrupt::signal().filter(|_| unrun > 0 && status == Status::Passed) {
            reply.code = 128 + signal;
        }
        reply
    }
}

fn share_of(subject: &Subject<'_>, is_one_of_many: bool) -> Share {
    Share { file: subject.stored.as_ref().map(|stored| stored.path.clone()), is_one_of_many, ..Share::default() }
}
