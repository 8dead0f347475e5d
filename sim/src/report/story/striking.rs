//! Whether a failure's message said more before the run was shrunk.

use super::wording::clip;
use crate::model::Failure;

/// Shrinking ends at the edge of failing, so a quantity that was this many times larger is worth a line.
const FACTOR: f64 = 2.0;
const WIDTH: usize = 200;

/// The line that tells of the original failure, if that was the more striking. Escaped.
pub(crate) fn original(first: &Failure, shrunk: &Failure) -> Option<String> {
    let [before, after] = [first, shrunk].map(|failure| failure.message.lines().next().unwrap_or_default());
    let [large, small] = [before, after].map(quantities);
    let is_larger = |(large, small): (&f64, &f64)| *large >= FACTOR * small && large - small > 1e-9 && *large >= 1e-6;
    let is_striking = match large.len() == small.len() {
        true => large.iter().zip(&small).any(is_larger),
        false => before.len() as f64 >= FACTOR.sqrt() * after.len() as f64,
    };
    (is_striking && !first.kind.is_stuck()).then(|| format!("  before shrinking: {}", clip(before, WIDTH)))
}

/// The numbers that stand alone or have a unit of time, the latter in seconds. `t2` and `main.1` are names.
fn quantities(message: &str) -> Vec<f64> {
    const UNITS: [(&str, f64); 6] = [("", 1.0), ("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("us", 1e-6), ("ns", 1e-9)];
    let words =
        Vec::from_iter(message.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric())));
    let quantity = |(at, word): (usize, &&str)| {
        let (number, unit) = word.split_at(word.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(word.len()));
        let scale = |unit: &str| UNITS.iter().find(|(name, _)| *name == unit).map(|(_, scale)| *scale);
        let apart = words.get(at + 1).filter(|_| unit.is_empty()).and_then(|next| scale(next));
        Some(number.parse::<f64>().ok()? * apart.or(scale(unit))?)
    };
    words.iter().enumerate().filter_map(quantity).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::FailureKind;

    #[test]
    fn only_a_larger_quantity_or_a_longer_list_is_striking() {
        let is_told = |before: &str, after: &str| {
            original(&Failure::new(FailureKind::Check, before), &Failure::new(FailureKind::Check, after)).is_some()
        };
        assert!(is_told("main.0: it ended 10.2s late", "main.0: it ended 128ms late"));
        assert!(is_told("lost [1, 2, 3, 4, 5]", "lost [1]"));
        assert!(!is_told("it ended 300 ms late", "it ended 1.1 s late"));
        assert!(!is_told("main.9 ran job-17 under t8", "main.1 ran job-0 under t2"));
    }
}
