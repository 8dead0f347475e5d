//! Small pieces of wording that messages share.

/// As in `1 seed` and `2 seeds`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The text's first `limit` bytes or so.
pub(crate) fn truncate(text: &str, limit: usize) -> String {
    match text.char_indices().find(|&(at, _)| at >= limit) {
        Some((at, _)) => format!("{}...", &text[..at]),
        None => text.to_owned(),
    }
}

/// The end of a message about an unknown name: the likeliest of the known ones, if any is close.
pub(crate) fn suggestion<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    nearest(unknown, known).filter(|&(score, _)| score >= 0.6).map(|(_, name)| format!("did you mean {name:?}?"))
}

/// The known name that is most like an unknown one, and how alike they are, from 0 to 1.
pub(crate) fn nearest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> Option<(f64, &'a str)> {
    let unknown = truncate(unknown, 200);
    let scored = known.into_iter().map(|name| (strsim::normalized_damerau_levenshtein(&unknown, name), name));
    scored.max_by(|a, b| a.0.total_cmp(&b.0))
}
