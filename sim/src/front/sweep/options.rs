//! What a sweep is asked to do.

use std::path::PathBuf;
use std::time::Duration;

use crate::front::case::Case;
use crate::front::replay::Views;
use crate::runner::catalog::Params;
use crate::runner::search::DEFAULT_BUDGET;
use crate::runner::sweep::Scope;

/// Which runs to make, and what to do with those that fail.
pub(crate) struct Options {
    pub scope: Scope,
    /// Run each seed twice and compare the runs, in place of looking for failures.
    pub verifies: bool,
    /// For all the cases together.
    pub time: Option<Duration>,
    /// The parameters that the user has set.
    pub set: Params,
    /// A seed that shows a declared failure is saved only if the user named a folder.
    pub save_dir: Option<PathBuf>,
    pub shrinks: bool,
    /// The CPU time for shrinking each failure, if the user has said.
    pub shrink_for: Option<Duration>,
    /// What to show of each failure.
    pub views: Views,
    pub html_dir: Option<PathBuf>,
    /// The dependencies whose untried lines are wanted. If it names none, those of the user's own code are.
    pub untried: Option<Vec<String>>,
    /// The cases are a package's tests. One that fails in every seed is then told apart from a race, and is not saved.
    pub are_tests: bool,
    /// How many failures have their stories told. `None` is all.
    pub stories: Option<usize>,
    /// Stop after the first case that fails.
    pub fails_fast: bool,
}

impl Options {
    /// The defaults, for these runs.
    pub fn new(scope: Scope) -> Options {
        Options {
            scope,
            verifies: false,
            time: None,
            set: Params::new(),
            save_dir: None,
            shrinks: true,
            shrink_for: None,
            views: Views::default(),
            html_dir: None,
            untried: None,
            are_tests: false,
            stories: None,
            fails_fast: false,
        }
    }

    pub fn save_dir(&self, case: &Case<'_>) -> PathBuf {
        self.save_dir.clone().unwrap_or_else(|| case.home.join("seeds"))
    }

    /// The CPU time for shrinking a failure, if the sweep has so much left for that.
    pub(super) fn shrink_budget(&self, left: Duration) -> Option<Duration> {
        self.shrinks.then(|| self.shrink_for.unwrap_or(DEFAULT_BUDGET.min(left)))
    }
}
