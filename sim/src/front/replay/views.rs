//! Showing a run in the forms that were asked for.

use std::path::{Path, PathBuf};

use super::Purpose;
use crate::api::Scenario;
use crate::front::context::{Context, Error};
use crate::model::{EventKind, Outcome, Request};
use crate::report::{files, story, text};
use crate::runner::replay::each_page;

/// What to show of a run, beyond its story.
#[derive(Clone, Debug, Default)]
pub(crate) struct Views {
    pub trace: Option<story::Filter>,
    /// What the run printed.
    pub output: bool,
    pub html: Option<PathBuf>,
    pub perfetto: Option<PathBuf>,
    /// The step at which to wait for a debugger.
    pub break_at: Option<u64>,
}

impl Views {
    pub fn any(&self) -> bool {
        self.trace.is_some() || self.output || self.html.is_some() || self.perfetto.is_some()
    }

    pub fn purpose(&self) -> Purpose {
        match self {
            Views { html: Some(_), .. } => Purpose::Timeline,
            Views { trace: Some(_), .. } => Purpose::Trace,
            _ => Purpose::Report,
        }
    }
}

/// Prints and writes the views of a run that came from [`trace`](crate::runner::replay::trace).
pub(crate) fn show(
    context: &Context,
    scenario: &Scenario,
    request: &Request,
    traced: &Outcome,
    views: &Views,
) -> Result<(), Error> {
    let Context { pools, console, .. } = context;
    if let Some(filter) = &views.trace {
        each_page(pools, scenario, request, traced, filter.steps(), |page| {
            console.write_long(|out| story::trace(page, filter, out));
        })?;
        console.write_long(|out| writeln!(out));
    } else if views.output {
        each_page(pools, scenario, request, traced, 0..u64::MAX, |page| {
            let mut printed = page.events.iter().filter(|event| event.kind == EventKind::Output);
            let line = |text: &str| text::without_commands(&text::line(text));
            console.write_long(|out| printed.try_for_each(|event| writeln!(out, "{}", line(&event.text))));
        })?;
    }
    if let Some(path) = &views.html {
        write(context, path, &story::html(request, traced, None))?;
    }
    if let Some(path) = &views.perfetto {
        write(context, path, &story::perfetto(request, traced))?;
    }
    Ok(())
}

/// Writes a file, and says so.
pub(crate) fn write(context: &Context, path: &Path, content: &str) -> Result<(), Error> {
    files::replace(path, content)?;
    context.console.remark(format_args!("wrote   {}", text::path(path)));
    Ok(())
}
