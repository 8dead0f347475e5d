//! Wording that the checkers share.

use std::time::Duration;

pub(crate) fn seconds(time: Duration) -> String {
    format!("{:.3} s", time.as_secs_f64())
}
