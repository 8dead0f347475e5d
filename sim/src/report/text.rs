//! Text for a terminal: styles, and the escaping of other people's words.

use std::borrow::Cow;
use std::path::Path;

use anstyle::{AnsiColor, Style};

const GOOD: Style = AnsiColor::Green.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();

/// The word that opens a result, in green or red.
pub(crate) fn verdict(word: &str, good: bool) -> String {
    let style = if good { GOOD } else { BAD };
    format!("{style}{word:<4}{style:#}")
}

/// Makes visible every character that could move a terminal's cursor, change its state or reorder a line.
pub(crate) fn escape(text: &str) -> Cow<'_, str> {
    let hidden = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(hidden) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if hidden(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

/// Someone else's text, made safe for one line of a terminal.
pub(crate) fn line(text: &str) -> String {
    escape(text).into_owned()
}

/// Someone else's text, with its later lines set off so that none can pass for one of ours.
pub(crate) fn block(text: &str) -> String {
    text.lines().map(line).collect::<Vec<_>>().join("\n  | ")
}

/// The text with no line that GitHub Actions would take for a command, whoever's words begin it.
pub(crate) fn without_commands(text: &str) -> String {
    let mark = |line: &str| if plain(line).trim_start().starts_with("::") { "| " } else { "" };
    text.split_inclusive('\n').flat_map(|line| [mark(line), line]).collect()
}

pub(crate) fn path(path: &Path) -> String {
    line(&path.to_string_lossy())
}

/// The text without its styles.
pub(crate) fn plain(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}
