//! Seed files on disk: where they go, how they are found, and what they ask of a binary's scenarios.

use std::fs;
use std::path::{Path, PathBuf};

use super::comments::Comments;
use super::read::{self, Lines};
use super::write;
use super::{Expect, LIMIT_MIB, SeedFile};
use crate::api::Scenario;
use crate::model::{Plan, Request};
use crate::report::files;
use crate::runner::build;
use crate::runner::catalog::{self, Target};
use crate::runner::replay::{Expectation, SavedFailure};

/// A seed file and where it came from.
#[derive(Debug)]
pub(crate) struct Stored {
    pub path: PathBuf,
    pub file: SeedFile,
    lines: Lines,
    /// The file as it stands, with its comments.
    text: String,
}

impl Stored {
    pub fn load(path: &Path) -> Result<Stored, String> {
        Stored::parse(path, files::read(path, LIMIT_MIB)?)
    }

    fn parse(path: &Path, text: String) -> Result<Stored, String> {
        let (file, lines) =
            read::parse(&text).map_err(|(line, cause)| format!("{}:{line}: {cause}", path.display()))?;
        Ok(Stored { path: path.to_owned(), file, lines, text })
    }

    /// `new` with this file's comments, ready to be written to `path`.
    pub fn rewritten(&self, path: &Path, new: &SeedFile) -> Stored {
        let text = write::document(new, &Comments::of(&self.text, &self.file)).to_string();
        Stored::parse(path, text).expect("a file that was written can be read")
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// What its run is judged against.
    pub fn expectation(&self) -> Expectation {
        let SeedFile { expect, check, place, message, fingerprint, build, .. } = &self.file;
        let (check, place, message) = (check.clone(), place.clone(), message.clone());
        let is_from_another_build = build.as_ref().is_some_and(|saver| *saver != build::id());
        Expectation {
            path: self.path.to_string_lossy().into_owned(),
            failure: SavedFailure { check, place, message, is_from_another_build },
            must_fail: *expect == Expect::Fail,
            fingerprint: *fingerprint,
            is_build_specific: self.file.is_build_specific(),
        }
    }

    /// The run that the file describes. A parameter that it does not name has its default.
    pub fn resolve<'a>(&self, scenarios: &'a [Scenario]) -> Result<(&'a Scenario, Request), String> {
        let at = |line: usize| move |cause| format!("{}:{line}: {cause}", self.path.display());
        let scenario = catalog::find(scenarios, &self.file.scenario).map_err(at(self.lines.scenario))?;
        let mut target = Target::with_defaults(scenario);
        for (key, value) in &self.file.params {
            target.set(key, value).map_err(at(self.lines.params[key]))?;
        }
        target.check_needs().map_err(at(self.lines.scenario))?;
        let plan = self.file.choices.clone().map_or(Plan::Search, Plan::Script);
        Ok((scenario, Request { plan, ..target.request(self.file.seed, self.file.strategy) }))
    }
}

/// Saves the file under a name of its own, unless the same run is there already.
pub(crate) fn save(save_dir: &Path, file: &SeedFile) -> Result<PathBuf, String> {
    let (folder, name, text) =
        (folder_of(save_dir, &file.scenario), file_name(&file.check, file.seed), file.to_string());
    let same_run = |Stored { file: old, .. }| {
        (&old.scenario, &old.params, old.seed, old.strategy, &old.check, &old.choices)
            == (&file.scenario, &file.params, file.seed, file.strategy, &file.check, &file.choices)
            && (old.expect == Expect::Pass || old.place.is_none() || old.place == file.place)
    };
    let mut path = folder.join(format!("{name}.toml"));
    let mut copies = 1;
    // Another sweep may save the same run between the look and the attempt, so a name that is taken gets a second look.
    let is_there = |path: &Path| Stored::load(path).is_ok_and(same_run);
    while !is_there(&path) && !files::create(&path, &text)? && !is_there(&path) {
        copies += 1;
        path = folder.join(format!("{name}-{copies}.toml"));
    }
    Ok(path)
}

/// The folder of a scenario's files. It lies inside `root`, whatever the name.
pub(crate) fn folder_of(root: &Path, scenario: &str) -> PathBuf {
    scenario.split('/').fold(root.to_owned(), |folder, part| folder.join(path_component(part)))
}

/// A failure's name, without the extension.
pub(crate) fn file_name(check: &str, seed: u64) -> String {
    format!("{}-{seed}", path_component(check))
}

/// The name with nothing in it that a file system would refuse or treat specially.
fn path_component(name: &str) -> String {
    let keep = |(at, c): (usize, char)| if c.is_ascii_alphanumeric() || (at > 0 && "-.".contains(c)) { c } else { '_' };
    if name.is_empty() { "_".to_owned() } else { name.chars().take(120).enumerate().map(keep).collect() }
}

/// The `.toml` files in a folder, by name. With `deep`, those below it too. Links to folders are not followed.
pub(crate) fn list(folder: &Path, deep: bool) -> Result<Vec<PathBuf>, String> {
    let failed = |error| format!("cannot read {}: {error}", folder.display());
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).map_err(failed)? {
        let entry = entry.map_err(failed)?;
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if entry.file_type().map_err(failed)?.is_dir() {
            found.extend(if deep { list(&path, deep)? } else { Vec::new() });
        } else if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}

/// The file itself, or every seed file under a folder.
pub(crate) fn expand(path: &Path) -> Result<Vec<PathBuf>, String> {
    let files = if path.is_dir() { list(path, true)? } else { vec![path.to_owned()] };
    if files.is_empty() { Err(format!("there are no seed files in {}", path.display())) } else { Ok(files) }
}
