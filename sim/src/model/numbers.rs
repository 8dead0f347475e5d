//! Numbers, seeds, durations and dates as people type them.

use std::time::{Duration, UNIX_EPOCH};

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

/// A day or an instant in UTC, as the time since the Unix epoch.
pub(crate) fn parse_date(text: &str) -> Result<Duration, String> {
    /// The start of 2262, soon after which 64 bits no longer hold a date in nanoseconds.
    const LATEST: Duration = Duration::from_secs(9_214_646_400);
    let typed = text.trim();
    let instant = if typed.contains(':') { typed.to_owned() } else { format!("{typed}T00:00:00") };
    let since_epoch = humantime::parse_rfc3339_weak(&instant).ok().and_then(|it| it.duration_since(UNIX_EPOCH).ok());
    since_epoch.filter(|&it| it < LATEST).ok_or_else(|| {
        format!("{text:?} is not a date from 1970 to 2261 in UTC, such as 2026-07-01 or 2026-07-01T12:00:00Z")
    })
}

/// The real date in UTC, as [`parse_date`] reads it.
pub(crate) fn today() -> String {
    humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string()[.."2000-01-01".len()].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_is_a_day_or_an_instant() {
        for typed in ["1970-01-02", " 1970-01-02T00:00:00Z", "1970-01-02 00:00:00"] {
            assert_eq!(parse_date(typed), Ok(Duration::from_secs(86_400)), "{typed}");
        }
        for typed in ["", "July", "2026-02-30", "1969-12-31", "2300-01-01"] {
            assert!(parse_date(typed).unwrap_err().contains("such as 2026-07-01"), "{typed}");
        }
    }
}
