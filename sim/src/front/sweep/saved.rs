//! The seed files that a sweep runs first, and those that it must say it has not run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Options;
use crate::front::replay::Subject;
use crate::report::seed_file::{self, Stored};
use crate::runner::catalog::{Params, Target, are_alike};
use crate::runner::sweep::Summary;

/// How many files that no scenario runs get a warning each.
const MOST_STRAYS: usize = 5;

/// The files of a target, from its folders. Those that it does not run are noted in its summary.
pub(super) fn runs<'a>(
    save_dir: &Path,
    target: &Target<'a>,
    options: &Options,
    summary: &mut Summary,
) -> Result<Vec<Subject<'a>>, String> {
    let (scenario, mut subjects) = (target.scenario, Vec::new());
    let folders = seed_file::folders_of(save_dir, &scenario.name).filter(|folder| folder.is_dir());
    for folder in folders.filter(|_| options.scope.shard.index == 0 && !options.verifies) {
        for path in seed_file::list(&folder, false)? {
            let stored = match Stored::load(&path) {
                // Another sweep has withdrawn a provisional file.
                Err(_) if path.symlink_metadata().is_err() => continue,
                loaded => loaded?,
            };
            if stored.file.scenario != scenario.name {
                // Two names may share a folder.
                if !seed_file::folders_of(save_dir, &stored.file.scenario).any(|its| its == folder) {
                    summary.notices.insert(misplaced(save_dir, &stored));
                }
                continue;
            }
            match Subject::of_file(stored, scenario) {
                // A plain test's parameters only say what the search may do, so the code under test is the same.
                Ok(subject) if scenario.is_plain_test() && agrees(&subject, &options.set) => subjects.push(subject),
                Ok(subject) if are_alike(&subject.request.params, &target.params) => subjects.push(subject),
                Ok(_) => _ = summary.files_left_out.insert(path.to_string_lossy().into_owned()),
                // Another binary may share the folder, with other values for a parameter.
                Err(cause) => _ = summary.notices.insert(format!("not run: {cause}")),
            }
        }
    }
    Ok(subjects)
}

fn agrees(subject: &Subject<'_>, set: &Params) -> bool {
    set.iter().all(|(key, value)| subject.request.params.get(key).is_none_or(|its| its == value))
}

fn misplaced(save_dir: &Path, stored: &Stored) -> String {
    let (name, folder) = (&stored.file.scenario, seed_file::folder_of(save_dir, &stored.file.scenario));
    format!("not run: {} is a run of {name:?}, so it belongs in {}", stored.path.display(), folder.display())
}

/// A warning for the files below `within` that no sweep runs, as after a test has been renamed. `lacks` says whether the
/// command is sure that it has no scenario for a file.
pub(crate) fn strays(save_dirs: &BTreeSet<PathBuf>, within: &str, lacks: impl Fn(&Stored) -> bool) -> Vec<String> {
    let mut warnings = Vec::new();
    for save_dir in save_dirs {
        // A folder of this name may hold other things too.
        let paths = seed_file::list(&save_dir.join(within), true).unwrap_or_default();
        for stored in paths.iter().filter_map(|path| Stored::load(path).ok()) {
            let name = &stored.file.scenario;
            if lacks(&stored) {
                let remedy = "if it was renamed, change `scenario` in the file, and move that to its folder";
                warnings.push(format!("not run: {}: nothing here is named {name:?}; {remedy}", stored.path.display()));
            } else if !seed_file::folders_of(save_dir, name).any(|folder| stored.path.parent() == Some(&folder)) {
                warnings.push(misplaced(save_dir, &stored));
            }
        }
    }
    if warnings.len() > MOST_STRAYS {
        let rest = warnings.drain(MOST_STRAYS - 1..).count();
        warnings.push(format!("not run: {rest} more seed files like those"));
    }
    warnings
}
