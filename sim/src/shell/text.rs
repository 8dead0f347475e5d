//! Small pieces of wording that the commands share.

use std::path::Path;

use anstyle::{AnsiColor, Style};

use crate::story;

const GOOD: Style = AnsiColor::Green.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();

/// The word that opens a result, in green or red.
pub(crate) fn verdict(word: &str, good: bool) -> String {
    let style = if good { GOOD } else { BAD };
    format!("{style}{word:<4}{style:#}")
}

/// Someone else's text, made safe for one line of a terminal.
pub(crate) fn line(text: &str) -> String {
    story::escape(text).into_owned()
}

/// Someone else's text, with its later lines set off so that none can pass for one of ours.
pub(crate) fn block(text: &str) -> String {
    text.lines().map(line).collect::<Vec<_>>().join("\n  | ")
}

pub(crate) fn path(path: &Path) -> String {
    line(&path.to_string_lossy())
}

/// The text without its styles.
pub(crate) fn plain(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

/// As in `1 seed` and `2 seeds`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The text's first `limit` bytes or so.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    match text.char_indices().find(|&(at, _)| at >= limit) {
        Some((at, _)) => format!("{}...", &text[..at]),
        None => text.to_owned(),
    }
}

/// The end of a message about an unknown name: the likeliest of the known ones, if any is close.
pub(crate) fn suggestion<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let unknown = clip(unknown, 200);
    let scored = known.into_iter().map(|name| (strsim::normalized_damerau_levenshtein(&unknown, name), name));
    let best = scored.filter(|&(score, _)| score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, name)| format!("did you mean {name:?}?"))
}
