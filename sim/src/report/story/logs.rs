//! Making a line of a program's log fit a row, without losing its message.

use std::borrow::Cow;

const LEVELS: [&str; 5] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR"];

/// The text without the codes that colour it. Any other control sequence stays, to be shown escaped.
pub(super) fn without_colour(text: &str) -> Cow<'_, str> {
    let mut parts = text.split("\x1b[");
    let mut plain = Cow::Borrowed(parts.next().unwrap_or_default());
    for part in parts {
        match part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix('m') {
            Some(rest) => plain.to_mut().push_str(rest),
            None => plain.to_mut().extend(["\x1b[", part]),
        }
    }
    plain
}

/// A line as `tracing` writes it: perhaps a time, then a level, spans, a target and the message.
struct Line<'a> {
    level: &'a str,
    /// The names of its spans, and last its target.
    scopes: Vec<&'a str>,
    message: &'a str,
}

impl<'a> Line<'a> {
    fn parse(text: &'a str) -> Option<Line<'a>> {
        let level = text.split_whitespace().take(2).find(|word| LEVELS.contains(word))?;
        let (mut message, mut scopes) = (text.split_once(level)?.1.trim_start(), Vec::new());
        while let Some((name, rest)) = scope(message) {
            scopes.push(name);
            message = rest.trim_start();
        }
        Some(Line { level, scopes, message })
    }
}

/// A leading `name:` or `name{fields}:`, as the name and what follows.
fn scope(text: &str) -> Option<(&str, &str)> {
    let mut end = 0;
    loop {
        end += text[end..].find(|c: char| !c.is_alphanumeric() && !"_.-".contains(c))?;
        if !text[end..].starts_with("::") {
            break;
        }
        end += 2;
    }
    let (name, rest) = text.split_at(end);
    let rest = if rest.starts_with('{') { rest.split_once("}:")?.1 } else { rest.strip_prefix(':')? };
    (!name.is_empty() && !rest.starts_with('/')).then_some((name, rest))
}

/// The line without colour. If that is wider than `width`, it loses its time and its spans' fields, and then its spans.
pub(super) fn brief(text: &str, width: usize) -> String {
    let text = without_colour(text);
    let Some(Line { level, scopes, message }) = Line::parse(&text).filter(|_| text.chars().count() > width) else {
        return text.into_owned();
    };
    let with =
        |scopes: &[&str]| format!("{level} {}{message}", String::from_iter(scopes.iter().flat_map(|it| [it, ": "])));
    let mut forms = (0..scopes.len()).map(|dropped| with(&scopes[dropped..]));
    forms.find(|form| form.chars().count() <= width).unwrap_or_else(|| with(&[]))
}

/// What a line says, however it was written out. An event and its printed form have the same.
pub(super) fn message(text: &str) -> String {
    let text = without_colour(text);
    Line::parse(&text).map_or(&*text, |line| line.message).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_loses_all_else_before_its_message() {
        let line = "ERROR next_task{queue=\"a\" id=\"019d5da2-edf6\"}: poll: app::worker: THE CAUSE: code=7";
        assert_eq!(brief(line, 100), line);
        assert_eq!(brief(line, 60), "ERROR next_task: poll: app::worker: THE CAUSE: code=7");
        assert_eq!(brief(line, 40), "ERROR app::worker: THE CAUSE: code=7");
        assert_eq!(brief(line, 10), "ERROR THE CAUSE: code=7");
    }

    #[test]
    fn colours_go_and_other_codes_stay() {
        let printed =
            "\x1b[2m2031-01-01T00:00:00Z\x1b[0m \x1b[33m WARN\x1b[0m \x1b[1mrun\x1b[0m{n=1}:turn: app: fetch failed";
        assert_eq!(brief(printed, 40), "WARN run: turn: app: fetch failed");
        assert_eq!(message(printed), message("WARN app: fetch failed"));
        assert_eq!(without_colour("a\x1b[2Jb\x1b[1;31mc\x1b["), "a\x1b[2Jbc\x1b[");
    }
}
