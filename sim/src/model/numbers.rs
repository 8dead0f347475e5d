//! Numbers, seeds and durations as people type them.

use std::time::Duration;

/// Any `u64`, in decimal or after `0x`, with or without underscores.
pub(crate) fn parse_number(text: &str) -> Option<u64> {
    let digits = text.trim().replace('_', "").to_ascii_lowercase();
    let (digits, radix) = digits.strip_prefix("0x").map_or((digits.as_str(), 10), |digits| (digits, 16));
    u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}

/// A number, or a commit hash. The hash's first seven digits count, so that its short form gives the same seed. They
/// are shifted to leave 16 million seeds between commits, and the result stays exact as a JSON double.
pub(crate) fn parse_seed(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let digits = text.bytes().all(|byte| byte.is_ascii_digit());
    let hash = text.bytes().all(|byte| byte.is_ascii_hexdigit())
        && (matches!(text.len(), 40 | 64) || ((7..=64).contains(&text.len()) && !digits));
    let seed = if hash { u64::from_str_radix(&text[..7], 16).ok().map(|it| it << 24) } else { parse_number(text) };
    seed.ok_or_else(|| format!("{text:?} is neither a number from 0 to {} nor a commit hash", u64::MAX))
}

pub(crate) fn parse_duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text).map_err(|error| format!("{text:?} is not a duration such as 90s or 10m: {error}"))
}
