//! Fetching a run's trace, a bounded part at a time, and writing it in the forms that were asked for.

use std::ops::Range;
use std::path::PathBuf;

use crate::model::{EventKind, Failure, FailureKind, Keep, Outcome, Request};
use crate::shell::{Error, Session, files, text};
use crate::{Scenario, story};

/// The most steps that are in memory at once. A livelock has ten times as many.
const PAGE: u64 = 200_000;
/// How much of a run's end to keep when a page of it is too large.
const TAIL: u64 = 2_000;
/// How often two launches are compared in the hope of seeing a divergence again.
const ATTEMPTS: usize = 4;

#[derive(Clone, Debug, Default)]
pub(crate) struct Views {
    pub trace: Option<story::Filter>,
    /// What the run printed.
    pub output: bool,
    pub html: Option<PathBuf>,
    pub perfetto: Option<PathBuf>,
}

impl Views {
    pub fn any(&self) -> bool {
        self.trace.is_some() || self.output || self.html.is_some() || self.perfetto.is_some()
    }
}

fn keeping(request: &Request, events: Range<u64>) -> Request {
    Request { keep: Keep { events, ..Keep::default() }, ..request.clone() }
}

impl Session {
    /// Makes a known run again with its last page of steps. If it is not the same run, the result is a divergence.
    pub fn trace(&self, scenario: &Scenario, request: &Request, known: &Outcome) -> Result<Outcome, Error> {
        // The end is bounded too, since a run that diverges may be far longer.
        let last = |steps: u64| keeping(request, known.steps.saturating_sub(steps)..known.steps + TAIL);
        let mut traced = self.pool.run(scenario, &last(PAGE))?;
        if traced.truncated {
            traced = self.pool.run(scenario, &last(TAIL))?;
        }
        if known.timed_out() && !traced.timed_out() {
            return Ok(known.clone());
        }
        if known.differs_from(&traced) {
            return self.divergence(scenario, [request, request], [known, &traced]);
        }
        Ok(traced)
    }

    /// The failure of two runs that should have been one, with the place where they part if that can be seen again.
    pub fn divergence(
        &self,
        scenario: &Scenario,
        requests: [&Request; 2],
        seen: [&Outcome; 2],
    ) -> Result<Outcome, Error> {
        let [first, second] = seen.map(|outcome| {
            let ending = outcome.failure.as_ref().map_or("passed".to_owned(), |it| format!("failed {}", it.check));
            format!("{ending} after {} (fingerprint {:016x})", text::count(outcome.steps, "step"), outcome.fingerprint)
        });
        let place = self.parting(scenario, requests)?.unwrap_or_else(|| {
            format!(
                "{ATTEMPTS} more pairs of runs agreed, so what leaks into the simulation does so only now and then\n"
            )
        });
        let message = format!("{}one run {first}, and the other {second}", text::plain(&place));
        Ok(Outcome {
            failure: Some(Failure::new(FailureKind::Diverged, message)),
            events: Vec::new(),
            ..seen[0].clone()
        })
    }

    fn parting(&self, scenario: &Scenario, requests: [&Request; 2]) -> Result<Option<String>, Error> {
        for _ in 0..ATTEMPTS {
            for start in (0..).map(|page| page * PAGE) {
                let first = self.pool.run(scenario, &keeping(requests[0], start..start + PAGE))?;
                let second = self.second_pool.run(scenario, &keeping(requests[1], start..start + PAGE))?;
                if !first.differs_from(&second) {
                    break;
                }
                if first.events != second.events || first.steps < start + PAGE {
                    return Ok(Some(story::divergence(&first, &second)));
                }
            }
        }
        Ok(None)
    }

    /// Prints and writes the views of a run that came from [`trace`](Session::trace).
    pub fn show(&self, scenario: &Scenario, request: &Request, traced: &Outcome, views: &Views) -> Result<(), Error> {
        if let Some(filter) = &views.trace {
            self.each_page(scenario, request, traced, filter.steps(), |page| {
                self.console.pour(|out| story::trace(page, filter, out));
            })?;
            self.console.pour(|out| writeln!(out));
        } else if views.output {
            self.each_page(scenario, request, traced, 0..u64::MAX, |page| {
                let mut printed = page.events.iter().filter(|event| event.kind == EventKind::Output);
                self.console.pour(|out| printed.try_for_each(|event| writeln!(out, "{}", text::line(&event.text))));
            })?;
        }
        if let Some(path) = &views.html {
            self.write(path, &story::html(request, traced, None))?;
        }
        if let Some(path) = &views.perfetto {
            self.write(path, &story::perfetto(request, traced))?;
        }
        Ok(())
    }

    pub fn write(&self, path: &std::path::Path, content: &str) -> Result<(), Error> {
        files::replace(path, content)?;
        self.console.remark(format_args!("wrote   {}", text::path(path)));
        Ok(())
    }

    fn each_page(
        &self,
        scenario: &Scenario,
        request: &Request,
        traced: &Outcome,
        wanted: Range<u64>,
        mut take: impl FnMut(&Outcome),
    ) -> Result<(), Error> {
        if traced.events.len() as u64 >= traced.steps || traced.events.is_empty() {
            take(traced);
            return Ok(());
        }
        let mut start = wanted.start;
        while start < wanted.end {
            let mut page =
                self.pool.run(scenario, &keeping(request, start..wanted.end.min(start.saturating_add(PAGE))))?;
            let Some(last) = page.events.last().map(|event| event.step) else { break };
            // The next page goes on from wherever this one stopped.
            page.truncated = false;
            take(&page);
            start = last + 1;
        }
        Ok(())
    }
}

impl Outcome {
    pub fn timed_out(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Timeout)
    }

    /// Whether two runs that should be one are not. A timeout is the machine's doing, and proves nothing.
    pub fn differs_from(&self, other: &Outcome) -> bool {
        let identity = |it: &Outcome| (it.fingerprint, it.failure.as_ref().map(|failure| failure.check.clone()));
        !self.timed_out() && !other.timed_out() && identity(self) != identity(other)
    }
}
