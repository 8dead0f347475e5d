//! Doing one test's share of a command, in whichever process has its scenario.

use std::path::{Path, PathBuf};
use std::slice;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::args::Command;
use crate::api::Scenario;
use crate::front::cli::args::{Explain, Replay, Shrink};
use crate::front::cli::{self, Reply};
use crate::front::context::{Context, Error};
use crate::front::sweep::{self, Options};
use crate::report::results::Report;
use crate::runner::catalog::{Params, Target};
use crate::runner::sweep::sites;

/// What is asked of one test, beside the command's own options.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Share {
    pub params: Params,
    pub time: Option<Duration>,
    /// Those of the command's that are this test's.
    pub files: Vec<PathBuf>,
}

/// Where the command was typed, and where the test's package is, as this process must name them.
pub(super) struct Folders {
    pub user: PathBuf,
    pub package: PathBuf,
}

/// For a sweep, the reply has a report of this one test, and the caller says how it went.
pub(super) fn perform(
    context: &Context,
    scenario: &Scenario,
    is_plain: bool,
    command: &Command,
    share: &Share,
    folders: &Folders,
) -> Result<Reply, Error> {
    let (scenarios, target) = (slice::from_ref(scenario), Target { scenario, params: share.params.clone() });
    let typed = |path: &Path| folders.user.join(path);
    let optional = |path: &Option<PathBuf>| path.as_deref().map(typed);
    target.check_needs()?;
    if let Some(missing) = scenario.missing_program() {
        return Err(format!("cannot run {}: {missing}", scenario.name).into());
    }
    let (summary, result) = match command {
        Command::Test { sweep: args, .. } => {
            let (save_dir, html_dir, home) =
                (optional(&args.save_dir), optional(&args.html_dir), folders.package.clone());
            let mut options = Options { save_dir, html_dir, home, ..cli::sweep::options(args)? };
            (options.scope.time, options.scope.seeks_a_pass) = (share.time, is_plain);
            let saved = sweep::saved_runs(context, &target, &options)?;
            sweep::run(context, &target, &saved, sites::of_test(scenario), &options)
        }
        Command::Verify { selection, .. } => cli::sweep::verify_one(context, &target, selection),
        Command::Replay { replay, .. } => {
            let files = share.files.iter().map(|file| typed(file));
            let subjects = if replay.seed.is_some() { vec![scenario.name.clone().into()] } else { files.collect() };
            let args = Replay {
                subjects,
                html: optional(&replay.html),
                perfetto: optional(&replay.perfetto),
                ..replay.clone()
            };
            return cli::replay::replay(context, scenarios, args);
        }
        Command::Shrink { shrink, .. } => {
            let args = Shrink { file: typed(&shrink.file), out: optional(&shrink.out), ..shrink.clone() };
            return cli::replay::shrink(context, scenarios, &args);
        }
        Command::Explain { explain, .. } => {
            let args = Explain { file: typed(&explain.file), html: optional(&explain.html) };
            return cli::replay::explain(context, scenarios, &args);
        }
        Command::List { .. } | Command::Merge(_) => unreachable!("these run no test"),
    };
    let mut report = Report::new(Vec::new());
    cli::sweep::add(&mut report, summary, result);
    Ok(Reply::new(report.status(), &report))
}
