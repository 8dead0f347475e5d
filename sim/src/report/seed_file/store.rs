//! Seed files on disk: loading and saving them, and what they ask of a scenario.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use super::comments::Comments;
use super::folders::{file_name, folder_of};
use super::read::{self, Lines};
use super::write;
use super::{Expect, LIMIT_MIB, SeedFile};
use crate::api::Scenario;
use crate::model::{Plan, Request};
use crate::report::files;
use crate::runner::build::{Build, RELEASE};
use crate::runner::catalog::Target;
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

    /// What its run is judged against, in this build.
    pub fn expectation(&self, today: &Build) -> Expectation {
        let SeedFile { expect, check, place, message, fingerprint, build, .. } = &self.file;
        let (check, place, message) = (check.clone(), place.clone(), message.clone());
        let is_from_another_build = build.as_ref().is_some_and(|saver| saver != today.id());
        Expectation {
            path: self.path.to_string_lossy().into_owned(),
            failure: SavedFailure { check, place, message, is_from_another_build },
            must_fail: *expect == Expect::Fail,
            fingerprint: *fingerprint,
            is_from_another_release: self.file.release.as_deref() != Some(RELEASE),
        }
    }

    /// An error about the scenario that it names.
    pub fn at_scenario(&self, cause: impl Display) -> String {
        format!("{}:{}: {cause}", self.path.display(), self.lines.scenario)
    }

    /// The run that the file describes. A parameter that it does not name has its default.
    pub fn request(&self, scenario: &Scenario) -> Result<Request, String> {
        let mut target = Target::with_defaults(scenario);
        for (key, value) in &self.file.params {
            target
                .set(key, value)
                .map_err(|cause| format!("{}:{}: {cause}", self.path.display(), self.lines.params[key]))?;
        }
        target.check_needs().map_err(|cause| self.at_scenario(cause))?;
        let plan = self.file.choices.clone().map_or(Plan::Search, Plan::Script);
        Ok(Request { plan, ..target.request(self.file.seed, self.file.strategy) })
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

/// A failure that is on disk from the moment it is found, so that no kill can lose it while the sweep goes on or shrinks it.
pub(crate) struct Provisional {
    path: PathBuf,
    /// The innermost of its folders that was there before it.
    existing: PathBuf,
}

impl Provisional {
    /// `None` if its name is taken or it cannot be written. The final file's turn comes either way.
    pub fn save(save_dir: &Path, file: &SeedFile) -> Option<Provisional> {
        let name = format!("{}-unshrunk.toml", file_name(&file.check, file.seed));
        let path = folder_of(save_dir, &file.scenario).join(name);
        let existing = path.ancestors().skip(1).find(|folder| folder.is_dir()).unwrap_or(Path::new("")).to_owned();
        files::create(&path, &file.to_string()).ok()?.then_some(Provisional { path, existing })
    }

    /// Removes it, and any folder that was made for it and is now empty.
    pub fn withdraw(self) {
        let _ = fs::remove_file(&self.path);
        let mut made = self.path.ancestors().skip(1).take_while(|&folder| folder != self.existing);
        let _ = made.try_for_each(fs::remove_dir);
    }
}
