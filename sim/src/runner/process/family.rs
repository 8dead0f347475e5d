//! The CPU time of a process and all that it has started.

use std::fs;
use std::time::Duration;

/// The unit of the times in `/proc`, which Linux keeps at this for every program.
const TICK: Duration = Duration::from_millis(10);

/// It counts the descendants that are running, and those that have ended and been waited for.
pub(super) fn cpu(process: u32) -> Duration {
    // A child that is waited for between the two readings is missed this time, and is never counted twice.
    let own = TICK * ticks(process).unwrap_or(0);
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let children: String = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    own + children.split_whitespace().flat_map(str::parse).map(cpu).sum::<Duration>()
}

/// The user and system times of the process, and of the children that it has waited for.
fn ticks(process: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let (_name, fields) = status.rsplit_once(')')?;
    fields.split_whitespace().skip(11).take(4).map(|field| field.parse::<u32>().ok()).sum()
}
