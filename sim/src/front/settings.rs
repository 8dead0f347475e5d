//! Settings from the environment, and the parsers that they share with options.

use crate::model::Seeds;
use crate::runner::words::nearest;

const PREFIX: &str = "RERACE_";
/// Read wherever runs are made.
const FOR_RUNS: [&str; 2] = ["TMPDIR", "POSTGRES_BIN"];
const FOR_SHARDS: [&str; 2] = ["SHARD", "SHARD_COUNT"];
/// These stand for options.
const FOR_TESTS: [&str; 13] = [
    "SEEDS",
    "FOR",
    "JOBS",
    "STRATEGY",
    "SAVE_DIR",
    "KEEP_GOING",
    "NO_SHRINK",
    "REQUIRE_REACHED",
    "SEED",
    "REPLAY",
    "SHRINK",
    "TRACE",
    "HTML",
];

/// Who reads the environment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reader {
    CommandLine,
    Test,
    Library,
}

/// A warning for each variable that looks like ours, and that this reader would pass over.
pub(crate) fn unheeded(reader: Reader) -> Vec<String> {
    let set = std::env::vars_os().filter(|(_, value)| !value.is_empty());
    set.filter_map(|(name, _)| objection(&name.to_string_lossy(), reader)).collect()
}

fn objection(name: &str, reader: Reader) -> Option<String> {
    let upper = name.to_ascii_uppercase();
    let rest = upper.strip_prefix(PREFIX).filter(|rest| !rest.starts_with("INTERNAL_"))?;
    let known = || FOR_RUNS.into_iter().chain(FOR_SHARDS).chain(FOR_TESTS);
    if name != upper || known().all(|known| known != rest) {
        let nearest = nearest(rest, known())?.1;
        return Some(format!(
            "{name} is not one of rerace's variables, and is ignored; the nearest is {PREFIX}{nearest}"
        ));
    }
    match reader {
        Reader::CommandLine if FOR_TESTS.contains(&rest) => {
            Some(format!("{name} is ignored: only tests read it, and the command line has options instead"))
        }
        Reader::Test if rest == "SHARD_COUNT" && variable("RERACE_SHARD").is_none() => {
            Some(format!("{name} is ignored: a test runs all its seeds unless RERACE_SHARD=I/N is set"))
        }
        _ => None,
    }
}

/// An environment variable. An empty one counts as unset, since that is how CI files leave one out.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}

/// In a scheduled job of GitHub Actions or GitLab, seeds that no other run of it has. Its shards get the same ones.
pub(crate) fn seeds_of_a_scheduled_job() -> Option<Seeds> {
    const SERVICES: [(&str, &str); 2] =
        [("GITHUB_EVENT_NAME", "GITHUB_RUN_ID"), ("CI_PIPELINE_SOURCE", "CI_PIPELINE_ID")];
    let (_, run) = SERVICES.into_iter().find(|(cause, _)| variable(cause).is_some_and(|it| it == "schedule"))?;
    Some(Seeds { start: variable(run)?.parse::<u64>().ok()?.checked_mul(100_000_000)?, end: None })
}

/// A variable's value, if it is set. An error names the variable.
pub(crate) fn setting<T>(name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
    variable(name).map(|text| parse(&text).map_err(|cause| format!("{name}={text}: {cause}"))).transpose()
}

/// A variable that is on or off, and off if it is not set.
pub(crate) fn switch(name: &str) -> Result<bool, String> {
    let parse = |text: &str| match text.trim().to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("expected 1 or 0".to_owned()),
    };
    Ok(setting(name, parse)?.unwrap_or(false))
}

pub(crate) fn parse_jobs(text: &str) -> Result<usize, String> {
    const MOST: usize = 1024;
    text.trim()
        .parse()
        .ok()
        .filter(|jobs| (1..=MOST).contains(jobs))
        .ok_or(format!("expected a number from 1 to {MOST}"))
}
