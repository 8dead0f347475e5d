//! Telling failures apart. All panics are one check, and so are all returned errors, so each also has a place.
//!
//! | Check | Place | In words |
//! |---|---|---|
//! | `panic` | Its file, line and column | `panic at src/bank.rs:7:9` |
//! | `error` | Who returned it, and its [`gist`] | `error from the scenario: no disk` |
//! | `crash`, `unsupported` | The message's [`gist`] | `crash: stack overflow in` |

use std::fmt;

use super::Failure;

/// How many words of a message tell it from others. Later ones are more often data than description.
const GIST_WORDS: usize = 8;

/// Which failure this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Identity<'a> {
    pub check: &'a str,
    pub place: Option<&'a str>,
}

impl Identity<'_> {
    /// Whether `name` is the check, these words, or a leading part of them that ends at a colon or a space.
    pub fn answers_to(self, name: &str) -> bool {
        let words = self.to_string();
        let rest = words.strip_prefix(name).filter(|_| name.len() > self.check.len());
        name == self.check || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([':', ' ']))
    }
}

impl fmt::Display for Identity<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.check, self.place) {
            (check, None) => f.write_str(check),
            ("panic", Some(place)) => write!(f, "panic at {place}"),
            ("error", Some(place)) => write!(f, "error from {place}"),
            (check, Some(place)) => write!(f, "{check}: {place}"),
        }
    }
}

impl Failure {
    pub fn identity(&self) -> Identity<'_> {
        Identity { check: &self.check, place: self.place.as_deref() }
    }
}

/// Drops the part of a dependency's path that differs between machines.
pub(crate) fn short_path(path: &str) -> &str {
    let within = |marker| path.split_once(marker).and_then(|(_, rest)| rest.split_once('/')).map(|(_, rest)| rest);
    within("/registry/src/").or_else(|| within("/rustc/")).unwrap_or(path)
}

/// The leading words of a message, without what tends to vary from seed to seed: lists, and words with a digit.
pub(crate) fn gist(message: &str) -> String {
    let mut depth = 0_usize;
    let outside_lists = message.lines().next().unwrap_or_default().chars().map(|c| {
        depth = (depth + usize::from(c == '[')).saturating_sub(usize::from(c == ']'));
        if depth == 0 { c } else { ' ' }
    });
    let text: String = outside_lists.collect();
    let tokens = text.split(|c: char| !c.is_alphanumeric() && !"-_./".contains(c));
    let words = tokens.map(|token| token.trim_matches(|c: char| !c.is_alphanumeric()));
    let words = words.filter(|word| !word.is_empty() && !word.contains(char::is_numeric));
    words.take(GIST_WORDS).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gist_keeps_the_description_and_drops_the_data() {
        assert_eq!(gist("\"lost m17 after 1.5s: [a, [b]] left.\"\nmore"), "lost after left");
        let refused = "Os { code: 111, kind: ConnectionRefused, message: \"Connection refused\" }";
        assert_eq!(gist(refused), "Os code kind ConnectionRefused message Connection refused");
        assert_eq!(gist("job 5f0c-beef-face is gone"), "job is gone");
    }

    #[test]
    fn a_name_may_be_as_broad_as_the_check_or_as_narrow_as_the_column() {
        let panic = Identity { check: "panic", place: Some("src/a.rs:12:5") };
        for name in ["panic", "panic at src/a.rs", "panic at src/a.rs:12", "panic at src/a.rs:12:5"] {
            assert!(panic.answers_to(name), "{name}");
        }
        for name in ["", "pan", "error", "panic at src/a", "panic at src/a.rs:1", "panic at src/b.rs"] {
            assert!(!panic.answers_to(name), "{name}");
        }
        assert!(!Identity { check: "no loss", place: None }.answers_to("no"));
    }
}
