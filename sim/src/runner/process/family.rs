//! The CPU time and the state of a process and all that it has started. One that has gone adds nothing.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The unit of the times in `/proc`, which Linux keeps at this for every program.
const TICK: Duration = Duration::from_millis(10);

/// What a thread is doing. Of several, the greatest stands for all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    #[default]
    Blocked,
    AwaitsDisk,
    Stopped,
    Runnable,
}

/// It counts the descendants that are running, and those that have ended and been waited for.
pub(super) fn cpu(process: i32) -> Duration {
    // A child that is waited for between the two readings is missed this time, and is never counted twice.
    let status = status(format!("/proc/{process}").as_ref());
    // The user and system times of the process, and of the children that it has waited for.
    let ticks: u32 = status.split_whitespace().skip(11).take(4).flat_map(str::parse::<u32>).sum();
    TICK * ticks + children(process).into_iter().map(cpu).sum::<Duration>()
}

pub(super) fn state(process: i32) -> State {
    let own = threads(process).map(|thread| match status(&thread).split_whitespace().next() {
        Some("R") => State::Runnable,
        Some("D") => State::AwaitsDisk,
        Some("T" | "t") => State::Stopped,
        _ => State::Blocked,
    });
    own.chain(children(process).into_iter().map(state)).max().unwrap_or_default()
}

fn threads(process: i32) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten().map(|thread| thread.path())
}

fn children(process: i32) -> Vec<i32> {
    let lists: String = threads(process).flat_map(|thread| fs::read_to_string(thread.join("children"))).collect();
    lists.split_whitespace().flat_map(str::parse).collect()
}

/// The fields that follow the name, for the process or the thread with this folder in `/proc`.
fn status(folder: &Path) -> String {
    let line = fs::read_to_string(folder.join("stat")).unwrap_or_default();
    line.rsplit_once(')').unwrap_or_default().1.to_owned()
}
