//! The commands that take seed files, or one seed: `replay`, `shrink` and `explain`.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::args::{Cargo, Command};
use super::cases::{Binary, Case, Suite};
use super::perform::Share;
use crate::front::cli::Reply;
use crate::front::cli::args::Replay;
use crate::front::context::Error;
use crate::report::results::FORMAT;
use crate::report::seed_file::{self, Stored};
use crate::runner::catalog::Target;
use crate::runner::words::suggestion;

/// The test that has the scenario of this name.
fn find<'a>(suite: &Suite<'_>, cargo: &Cargo, binaries: &'a [Binary], name: &str) -> Result<Case<'a>, Error> {
    let mut all =
        Vec::from_iter(binaries.iter().flat_map(|binary| binary.tests.iter().map(move |test| (binary, test))));
    // A scenario of a test's own may have any name, but most often ends in the test's.
    all.sort_by_cached_key(|(binary, test)| {
        (binary.name_of(test) != name, !name.ends_with(&test.name.replace("::", "/")))
    });
    let mut names = Vec::new();
    for (binary, test) in all {
        let case = suite.case(cargo, binary, test)?;
        if case.scenario.name == name || test.name == name {
            return Ok(case);
        }
        names.push(case.scenario.name);
    }
    let hint = suggestion(name, names.iter().map(String::as_str));
    let hint = hint.unwrap_or_else(|| "it may need --package, --features or a target".to_owned());
    Err(format!("no test is named {name:?}; {hint}").into())
}

fn perform(suite: &Suite<'_>, cargo: &Cargo, case: &Case<'_>, files: Vec<PathBuf>) -> Result<Reply, Error> {
    suite.perform(cargo, case, Share { params: Target::with_defaults(&case.scenario).params, time: None, files })
}

pub(super) fn replay_seed(suite: &Suite<'_>, cargo: &Cargo, args: &Replay) -> Result<Reply, Error> {
    let ([name], false) = (&args.subjects[..], args.subjects[0].is_file()) else {
        return Err("--seed goes with one test's name; a seed file has its own seed".to_owned().into());
    };
    let binaries = (suite.build)(cargo)?;
    perform(suite, cargo, &find(suite, cargo, &binaries, &name.to_string_lossy())?, Vec::new())
}

pub(super) fn run(suite: &Suite<'_>, typed: &Cargo, paths: &[PathBuf]) -> Result<Reply, Error> {
    // Every file is read before anything is built.
    let mut groups: Vec<(Cargo, String, Vec<PathBuf>)> = Vec::new();
    let replay = if let Command::Replay { replay, .. } = &suite.cli.command { Some(replay) } else { None };
    let expand = |path: &PathBuf| if replay.is_some() { seed_file::expand(path) } else { Ok(vec![path.clone()]) };
    for path in paths.iter().map(expand).collect::<Result<Vec<_>, _>>()?.concat() {
        let Stored { file, .. } = Stored::load(&path)?;
        let cargo = typed.for_file(&path, &file.cargo)?;
        match groups.iter_mut().find(|(other, name, _)| (other, name) == (&cargo, &file.scenario)) {
            Some((.., files)) => files.push(path),
            None => groups.push((cargo, file.scenario, vec![path])),
        }
    }
    if groups.len() > 1 && replay.is_some_and(|it| it.html.is_some() || it.perfetto.is_some() || it.break_at.is_some())
    {
        return Err("--html, --perfetto and --break-at take one run".to_owned().into());
    }
    let (mut replies, mut built) = (Vec::new(), None);
    for (cargo, name, files) in groups {
        let kept = built.take().filter(|(other, _)| *other == cargo);
        let (cargo, binaries) = built.insert(kept.map_or_else(|| (suite.build)(&cargo).map(|it| (cargo, it)), Ok)?);
        let case = find(suite, cargo, binaries, &name).map_err(|cause| format!("{}: {cause}", files[0].display()))?;
        replies.push(perform(suite, cargo, &case, files)?);
    }
    Ok(replies.into_iter().reduce(join).expect("there is a file"))
}

/// The runs of both, or the first error.
fn join(one: Reply, other: Reply) -> Reply {
    let runs = |reply: &Reply| serde_json::from_str::<Value>(&reply.json).ok()?["runs"].as_array().cloned();
    match (runs(&one), runs(&other)) {
        (Some(first), Some(second)) => {
            let json = json!({ "format": FORMAT, "runs": ([first, second].concat()) });
            Reply { code: one.code.max(other.code), json: format!("{json:#}") }
        }
        (Some(_), None) => other,
        (None, _) => one,
    }
}
