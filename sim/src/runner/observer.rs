//! What the runner tells its caller while it works.

use super::Error;

/// Follows the runner's work. Any job's thread may call it. By default it does nothing.
pub(crate) trait Observer: Send + Sync {
    /// A stage of work begins, which makes `total` runs if that is known. Stages do not nest.
    fn stage_began(&self, _title: &str, _total: Option<u64>) {}

    /// One of the stage's runs is in.
    fn run_ended(&self) {}

    /// The stage is over, whether or not it made all its runs.
    fn stage_ended(&self) {}

    /// A failure has shown for the first time in a sweep that goes on, and that may be killed long before its end.
    fn failure_found(&self, _scenario: &str, _failure: &str, _seed: u64) {}

    /// An error ended the shrinking of a failure. The best run so far is still good.
    fn shrinking_stopped(&self, _error: &Error) {}

    /// A seed's process has stopped at a step, and stays so until a debugger attaches.
    fn awaits_debugger(&self, _step: u64, _process: i32) {}

    /// Whether the user has asked to stop. This is polled about ten times a second.
    fn is_interrupted(&self) -> bool {
        false
    }
}

/// A stage of work, which ends when this is dropped.
pub(super) struct Stage<'a>(&'a dyn Observer);

impl<'a> Stage<'a> {
    pub fn begin(observer: &'a dyn Observer, title: &str, total: Option<u64>) -> Stage<'a> {
        observer.stage_began(title, total);
        Stage(observer)
    }

    pub fn count_run(&self) {
        self.0.run_ended();
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        self.0.stage_ended();
    }
}
