//! Which of a crate's locks, atomics and awaits some runs reach, and which of them meet another thread or task there.
//!
//! The lines are found in the source, since a function that no one calls is not in the binary. That goes by their
//! spelling, so it misses one that a macro hides. What ran is known from recorded stacks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::record::Record;
use crate::api::Scenario;
use crate::model::{Action, Actor, Keep, Origin, Request, Watch, short_path};
use crate::runner::Error;
use crate::runner::pool::Pool;

/// So many runs are watched, each for so much work, unless that takes more CPU time than this.
pub(crate) const MOST_WATCHED: usize = 100;
const MOST_WORK: u64 = 100_000;
const BUDGET: Duration = Duration::from_secs(10);

const LOCKS: [&str; 7] = [".lock()", ".try_lock()", ".read()", ".try_read()", ".write()", ".try_write()", ".await"];
const ATOMICS: [&str; 5] = [".load(", ".store(", ".swap(", ".fetch_", ".compare_exchange"];
const ORDERINGS: [&str; 6] = ["Ordering", "Relaxed", "Acquire", "Release", "AcqRel", "SeqCst"];
/// The ordering stands within so many lines of its call.
const ARGUMENT_LINES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Reach {
    Never,
    Alone,
    /// Another thread or task touched the same word in the same run, and one of them wrote it.
    Met,
}

/// By file and by line.
pub(crate) type Lines = BTreeMap<String, BTreeMap<u32, Reach>>;

/// How far each line was reached, and whose its file is.
type Seen = BTreeMap<PathBuf, (Origin, BTreeMap<u32, Reach>)>;

/// The lines of these dependencies, or with none of the package in `home` and the user's other code. Then any notices.
pub(crate) fn lines(
    pool: &Pool,
    scenario: &Scenario,
    requests: impl Iterator<Item = Request>,
    crates: &[String],
    home: &Path,
) -> Result<(Lines, Vec<String>), Error> {
    let (mut seen, mut spent, mut watch) =
        (Seen::new(), Duration::ZERO, Watch { from_step: u64::MAX, ..Watch::default() });
    watch.add(0..MOST_WORK);
    for request in requests {
        let keep = Keep { watch: Some(Box::new(watch.clone())), ..Keep::default() };
        let outcome = pool.run(scenario, &Request { keep, ..request })?;
        outcome.recording.iter().for_each(|recording| add(&Record::new(recording, &watch), &mut seen));
        spent += outcome.cpu;
        if spent > BUDGET {
            break;
        }
    }

    let folders = |wanted: Origin| {
        let files = seen.iter().filter(move |(_, (origin, _))| *origin >= wanted).map(|(file, _)| file);
        BTreeSet::from_iter(
            files.filter_map(|file| file.ancestors().find(|it| it.ends_with("src"))).map(Path::to_owned),
        )
    };
    let home = std::path::absolute(home.join(".")).map_err(Error::io("find the package's folder"))?;
    let (mut chosen, mut notices) = (BTreeSet::new(), Vec::new());
    if crates.is_empty() {
        chosen.extend(folders(Origin::Own).into_iter().chain([home.join("src")]));
    }
    for name in crates {
        let found = Vec::from_iter(folders(Origin::Runtime).into_iter().filter(|folder| is_of_crate(folder, name)));
        notices.extend(found.is_empty().then(|| format!("some tests ran no lock or atomic of a crate called {name}")));
        chosen.extend(found);
    }
    let mut lines = Lines::new();
    for file in chosen.iter().flat_map(WalkDir::new).flatten().map(walkdir::DirEntry::into_path) {
        let Some(source) = file.extension().filter(|&it| it == "rs").and_then(|_| std::fs::read(&file).ok()) else {
            continue;
        };
        let reach = |line| seen.get(&file).and_then(|(_, lines)| lines.get(&line).copied()).unwrap_or(Reach::Never);
        let found =
            BTreeMap::from_iter(candidates(&String::from_utf8_lossy(&source)).into_iter().map(|it| (it, reach(it))));
        if !found.is_empty() {
            let name = file.strip_prefix(&home).unwrap_or(&file).to_string_lossy();
            lines.insert(short_path(&name).to_owned(), found);
        }
    }
    Ok((lines, notices))
}

/// A registry's folder has the version after the name.
fn is_of_crate(source: &Path, name: &str) -> bool {
    let folder = source.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().replace('_', "-");
    let is_version = |rest: &str| rest.strip_prefix('-').is_some_and(|it| it.starts_with(char::is_numeric));
    folder.strip_prefix(&name.replace('_', "-")).is_some_and(|rest| rest.is_empty() || is_version(rest))
}

fn add(record: &Record<'_>, seen: &mut Seen) {
    // For each word: the one who has touched it, if only one has, and whether it has been written.
    let mut words = BTreeMap::<usize, (Option<Actor>, bool)>::new();
    for (at, touch) in record.touches(record.all()) {
        let (only, is_written) = words.entry(touch.word).or_insert((Some(record[at].actor), false));
        only.take_if(|only| !only.is(record[at].actor));
        *is_written |= touch.writes();
    }
    let mut stacks = BTreeSet::new();
    for at in record.all() {
        let reach = match record[at].action {
            Action::Touch(touch) if words[&touch.word] == (None, true) => Reach::Met,
            Action::Touch(_) | Action::Waits => Reach::Alone,
            _ => continue,
        };
        if !stacks.insert((record[at].stack, reach)) {
            continue;
        }
        for (frame, origin) in record.stack(at).iter().filter(|(_, origin)| *origin >= Origin::Runtime) {
            let Some((file, line)) = &frame.line else { continue };
            let known = seen.entry(file.into()).or_insert((*origin, BTreeMap::new())).1.entry(*line).or_insert(reach);
            *known = reach.max(*known);
        }
    }
}

/// The numbers of the lines that have a lock, an atomic or an await, outside comments and a closing module of tests.
fn candidates(source: &str) -> Vec<u32> {
    let lines = Vec::from_iter(source.lines().map(|line| line.split("//").next().unwrap_or_default()));
    let opens_tests = |pair: &[&str]| pair[0] == "#[cfg(test)]" && pair[1].starts_with("mod ") && pair[1].contains('{');
    let lines = &lines[..lines.windows(2).position(opens_tests).unwrap_or(lines.len())];
    let has = |line: &str, parts: &[&str]| parts.iter().any(|part| line.contains(part));
    let is_atomic = |at: usize| {
        has(lines[at], &ATOMICS) && lines[at..].iter().take(1 + ARGUMENT_LINES).any(|line| has(line, &ORDERINGS))
    };
    (0..lines.len()).filter(|&at| has(lines[at], &LOCKS) || is_atomic(at)).map(|at| at as u32 + 1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_found_by_their_spelling() {
        let source = "a.lock();\r\n// a.lock()\nb.store(\n1,\nSeqCst);\nlist.swap(0, 1);\nc.await\n#[cfg(test)]\nmod tests {\na.lock()";
        assert_eq!(candidates(source), [1, 3, 7]);
        let is_deque = |folder| is_of_crate(Path::new(folder), "crossbeam_deque");
        assert!(is_deque("/r/crossbeam-deque-0.8.0/src") && !is_deque("/r/crossbeam-deque-extra-1.0.0/src"));
    }
}
