//! Stopping a thread in the midst of one call, for as long as the others have anything to do.
//!
//! A search's own switches come in numbers, and each ends the stall before it. Some races need one that outlasts hundreds
//! of another thread's calls. A workload knows where its calls begin and end, so it can ask for that, and all other
//! switches then wait. Only a search is asked: what comes of it is an ordinary switch.

use super::ids::ThreadId;
use crate::model::source::Stall;

#[derive(Default)]
pub(crate) struct Freeze {
    /// Whether any may come, so that operations must be counted from the start.
    pub is_expected: bool,
    /// The thread, and before how many more of its operations it stops. That is zero once it has.
    under_way: Option<(ThreadId, u64)>,
}

impl Freeze {
    /// Does nothing while another is under way.
    pub fn begin(&mut self, thread: ThreadId, operations: u64) {
        debug_assert!(self.is_expected && operations > 0);
        self.under_way.get_or_insert((thread, operations));
    }

    pub fn end(&mut self, thread: ThreadId) {
        self.under_way.take_if(|(frozen, _)| *frozen == thread);
    }

    pub fn is_under_way(&self) -> bool {
        self.under_way.is_some()
    }

    /// Whether every operation must be seen.
    pub fn is_counting(&self) -> bool {
        matches!(self.under_way, Some((_, 1..)))
    }

    /// The stall to make, given the one that the search has drawn. `counts` is false for bookkeeping.
    pub fn overrule(&mut self, thread: ThreadId, counts: bool, drawn: Option<Stall>) -> Option<Stall> {
        match &mut self.under_way {
            None => drawn,
            Some((frozen, left @ 1..)) if *frozen == thread && counts => {
                *left -= 1;
                (*left == 0).then_some(Stall::UntilOthersWait)
            }
            Some(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_thread_stops_once_and_no_other_does_meanwhile() {
        let (mut freeze, drawn) = (Freeze { is_expected: true, under_way: None }, Some(Stall::OneTurn));
        freeze.begin(1, 2);
        freeze.begin(2, 1);
        let stalls = [(1, true), (2, true), (1, false), (1, true), (2, true), (1, true)];
        let stalls = stalls.map(|(thread, counts)| freeze.overrule(thread, counts, drawn));
        assert_eq!(stalls, [None, None, None, Some(Stall::UntilOthersWait), None, None]);
        freeze.end(1);
        assert_eq!(freeze.overrule(2, true, drawn), drawn);
    }
}
