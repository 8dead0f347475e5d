//! What a seed file says of its run.

use crate::model::{Failure, Identity, gist};

/// What a replayed run is judged against.
pub(crate) struct Expectation {
    pub path: String,
    pub failure: SavedFailure,
    /// Whether the run must fail so. Otherwise it must pass.
    pub must_fail: bool,
    pub fingerprint: u64,
    /// Another release saved it, so today's rules may make quite another run of its choices.
    pub is_from_another_release: bool,
}

/// The failure that a file was saved for.
pub(crate) struct SavedFailure {
    pub check: String,
    /// `None` stands for any.
    pub place: Option<String>,
    pub message: String,
    /// The file names a build, and it is not this one.
    pub is_from_another_build: bool,
}

impl SavedFailure {
    pub fn identity(&self) -> Identity<'_> {
        Identity { check: &self.check, place: self.place.as_deref() }
    }

    /// Whether this is that failure.
    pub fn is(&self, failure: &Failure) -> bool {
        let is_there = failure.identity().answers_to(&self.identity().to_string());
        failure.check == self.check && (is_there || self.has_moved_to(failure))
    }

    /// An edit above a panic changes its line, and leaves its file, its column and its words.
    fn has_moved_to(&self, failure: &Failure) -> bool {
        fn without_line<'a>(place: Option<&'a str>, message: &str) -> Option<(&'a str, &'a str, String)> {
            let (file_and_line, column) = place?.rsplit_once(':')?;
            let (_, words) = message.split_once(file_and_line)?;
            Some((file_and_line.rsplit_once(':')?.0, column, gist(words)))
        }
        let saved = without_line(self.place.as_deref(), &self.message).filter(|_| self.is_from_another_build);
        saved.is_some() && saved == without_line(failure.place.as_deref(), &failure.message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::FailureKind;

    fn panic(file_and_line: &str, column: u32, words: &str) -> Failure {
        let message = format!("main.0 panicked at {file_and_line}: {words}");
        Failure { place: Some(format!("{file_and_line}:{column}")), ..Failure::new(FailureKind::Panic, message) }
    }

    #[test]
    fn a_panic_may_change_its_line_only_in_another_build() {
        let Failure { check, place, message, .. } = panic("a.rs:7", 5, "lost 3");
        let mut saved = SavedFailure { check, place, message, is_from_another_build: false };
        assert!(saved.is(&panic("a.rs:7", 5, "anything")) && !saved.is(&panic("a.rs:9", 5, "lost 3")));
        saved.is_from_another_build = true;
        assert!(saved.is(&panic("a.rs:9", 5, "lost 4")));
        for other in [panic("b.rs:9", 5, "lost 3"), panic("a.rs:9", 6, "lost 3"), panic("a.rs:9", 5, "doubled 3")] {
            assert!(!saved.is(&other), "{other:?}");
        }
        saved.place = None;
        assert!(saved.is(&panic("b.rs:1", 1, "anything")));
    }
}
