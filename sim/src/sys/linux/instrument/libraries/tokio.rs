//! What we know of tokio. It holds from 1.40 on, and a task is checked against it before it is trusted.

use std::ops::Range;

use super::std::Symbol;

/// A task's table has these two. The first polls it, and the second puts it in its runtime's queue.
pub(in crate::sys) const POLL: Symbol = ("3raw4poll", "tokio::runtime::task::raw::poll");
pub(in crate::sys) const SCHEDULE: Symbol = ("3raw8schedule", "tokio::runtime::task::raw::schedule");
/// The parts of the mangled name of the static that numbers tasks.
pub(in crate::sys) const TASK_COUNTER: [&str; 3] = ["5tokio", "4task", "7NEXT_ID"];

/// The module of its own locks and atomics.
pub(super) const LOCKS: &str = "tokio::loom::";
/// That of its scheduler, which is seldom what a test is about.
pub(in crate::sys) const RUNTIME: &str = "tokio::runtime::";

pub(in crate::sys) const UNKNOWN_LAYOUT: &str =
    "this release of tokio lays out its tasks in an unknown way, so they keep their order";

/// The functions of a task's table come first, in any order.
pub(in crate::sys) const FUNCTIONS: usize = 7;

/// The first words of a task.
#[repr(C)]
pub(in crate::sys) struct Header {
    state: usize,
    next: usize,
    pub table: usize,
    /// Zero for a blocking task, which has no queue to go back to.
    pub owner: u64,
}

/// The low bits of its state.
pub(in crate::sys) const RUNNING: u64 = 1;
pub(in crate::sys) const COMPLETE: u64 = 2;
pub(in crate::sys) const NOTIFIED: u64 = 4;
/// The rest of the state counts references, of which a task that lives has a modest number.
pub(in crate::sys) const REFERENCES: Range<u64> = 1 << 6..1 << 32;

/// The offset of a task's number, if it looks right. `image` is where its executable lies.
///
/// After its functions, the table has the offsets of the scheduler, the number and the trailer, which lie in that order.
pub(in crate::sys) fn id_offset(task: &Header, image: Range<usize>) -> Option<usize> {
    let mut offsets = *table_of(task, image)?.last_chunk::<3>()?;
    offsets.sort_unstable();
    let [scheduler, id, trailer] = offsets;
    (scheduler >= size_of::<Header>() && id - scheduler <= 64 && id < trailer && id < 4096).then_some(id)
}

/// A task's table, if it looks like one.
pub(in crate::sys) fn table_of(task: &Header, image: Range<usize>) -> Option<&'static [usize; FUNCTIONS + 3]> {
    let is_sound = image.contains(&task.table) && task.table.is_multiple_of(align_of::<usize>());
    // SAFETY: it is aligned and in the image, whose constants are followed by its statics.
    is_sound.then(|| unsafe { &*(task.table as *const _) })
}

/// Says what is not as expected. `has` tells whether there is such a function, whose name also begins so.
pub(in crate::sys) fn check(has: impl Fn(&str, Symbol) -> bool) -> Option<&'static str> {
    // Only a spawn brings these in, and each is called through the table, so no build inlines it.
    let spawns = [("8shutdown", "::shutdown"), ("7dealloc", "::dealloc"), ("15try_read_output", "::try_read_output")];
    let is_of_a_task = |it| has("tokio::runtime::task::raw::", it) || has("tokio::runtime::task::harness::", it);
    let has_tasks = spawns.into_iter().any(|it| is_of_a_task(it) && !has("tokio::runtime::task::raw::RawTask", it))
        || has("", POLL)
        || has("", SCHEDULE);
    (has_tasks && !(has("", POLL) && has("", SCHEDULE)))
        .then_some("this release of tokio polls its tasks in an unknown way, so they keep their order")
}

#[cfg(test)]
mod tests {
    use super::super::among;
    use super::*;

    #[test]
    fn a_function_that_has_been_renamed_is_noticed() {
        let other = "tokio::runtime::task::raw::try_read_output";
        assert_eq!(check(among(&[other, POLL.1, SCHEDULE.1])), None);
        assert_eq!(check(among(&["tokio::runtime::task::raw::RawTask::dealloc", "tokio::sync::Notify::new"])), None);
        assert!(check(among(&[other, "tokio::runtime::task::raw::run", SCHEDULE.1])).is_some());
        assert!(check(among(&[other])).is_some());
    }
}
