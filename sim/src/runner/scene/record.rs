//! Questions about a recording. Observations are referred to by position.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::ops::{Index, Range};
use std::rc::Rc;

use super::frames::{self, Locking, Stack};
use crate::model::{
    Action, Actor, Instruction, Observation, Origin, Recording, Remark, SeenThread, Shown, Touch, Watch,
};

/// A lock that is held for more lines than this is not shown with them.
const LONGEST_SECTION: u32 = 7;

/// A recording, whose addresses are looked up as they are needed. That is slow.
pub(super) struct Record<'a> {
    pub recording: &'a Recording,
    pub watch: &'a Watch,
    /// The positions of the observations of steps.
    steps: Vec<usize>,
    addresses: RefCell<BTreeMap<u32, Rc<Stack>>>,
    stacks: RefCell<BTreeMap<u32, Rc<Stack>>>,
}

impl Index<usize> for Record<'_> {
    type Output = Observation;

    fn index(&self, at: usize) -> &Observation {
        &self.recording.observations[at]
    }
}

impl<'a> Record<'a> {
    pub fn new(recording: &'a Recording, watch: &'a Watch) -> Record<'a> {
        let steps =
            (0..recording.observations.len()).filter(|&at| recording.observations[at].action == Action::Step).collect();
        Record { recording, watch, steps, addresses: RefCell::default(), stacks: RefCell::default() }
    }

    pub fn all(&self) -> Range<usize> {
        0..self.recording.observations.len()
    }

    /// The observation of a step that was to be seen.
    pub fn of_step(&self, step: u64) -> Option<usize> {
        self.steps.get(self.steps.partition_point(|&at| self[at].steps <= step)).copied()
    }

    /// Empty if it was seen without one.
    pub fn stack(&self, at: usize) -> Rc<Stack> {
        let Some(number) = self[at].stack else { return Rc::new([]) };
        let Recording { stacks, programs, .. } = self.recording;
        let whole = || {
            let (stack, mut addresses) = (&stacks[number as usize], self.addresses.borrow_mut());
            // Each look at a program reads its whole file, so with any, all addresses are looked up at once.
            let wanted = if programs.is_empty() { std::slice::from_ref(stack) } else { stacks }.iter().flatten();
            let new = Vec::from_iter(BTreeSet::from_iter(wanted.filter(|it| !addresses.contains_key(it)).copied()));
            for (&address, frames) in new.iter().zip(crate::sys::resolve(&new, programs)) {
                let frames = frames.into_iter().map(|frame| (frames::origin(&frame), frame));
                addresses.insert(address, frames.map(|(origin, frame)| (frame, origin)).collect());
            }
            stack.iter().flat_map(|address| addresses[address].to_vec()).collect()
        };
        self.stacks.borrow_mut().entry(number).or_insert_with(whole).clone()
    }

    pub fn thread(&self, actor: Actor) -> &'a SeenThread {
        &self.recording.threads[actor.thread as usize]
    }

    /// As in `main.1 (writer)` or `task 7 on main.0`.
    pub fn name(&self, actor: Actor) -> String {
        let thread = self.thread(actor);
        actor.task.map_or_else(|| thread.description.clone(), |task| format!("task {task} on {}", thread.label))
    }

    /// The operations on shared words among these observations.
    pub fn touches<I>(&self, among: I) -> impl DoubleEndedIterator<Item = (usize, Touch)>
    where
        I: DoubleEndedIterator<Item = usize>,
    {
        among.filter_map(|at| Some((at, self[at].touch()?)))
    }

    /// The same without plain accesses. Who waits for whom is told by atomics alone.
    pub fn atomics<I>(&self, among: I) -> impl DoubleEndedIterator<Item = (usize, Touch)>
    where
        I: DoubleEndedIterator<Item = usize>,
    {
        self.touches(among).filter(|(_, it)| !matches!(it.instruction, Instruction::Read | Instruction::Write))
    }

    /// The observations on either side of this one in which its actor ran without waiting.
    pub fn turn(&self, at: usize) -> Vec<usize> {
        let actor = self[at].actor;
        let on_thread = |other: &usize| self[*other].actor.thread == actor.thread;
        let goes_on = |&other: &usize| {
            let is_break = matches!(self[other].action, Action::Polled | Action::PutOff)
                || (self[other].action == Action::Waits && actor.task.is_none() && !self.is_switch(other));
            self[other].actor == actor && !is_break
        };
        let mut turn = Vec::from_iter((0..at).rev().filter(on_thread).take_while(goes_on));
        turn.reverse();
        turn.push(at);
        turn.extend((at + 1..self.all().end).filter(on_thread).take_while(goes_on));
        turn
    }

    /// Whether a thread gave up the processor here only because it was switched at an atomic operation.
    fn is_switch(&self, at: usize) -> bool {
        at.checked_sub(1).is_some_and(|before| matches!(self[before].action, Action::StopsBefore(_)))
    }

    pub fn releases(&self, at: usize) -> bool {
        frames::locking(&self.stack(at), Origin::Runtime) == Some(Locking::Releases)
    }

    /// Whether an operation is more than bookkeeping, the runtime's own business or the end of a critical section.
    pub fn is_telling(&self, at: usize) -> bool {
        self[at].touch().is_some_and(|touch| !touch.is_routine)
            && !frames::is_in_runtime(&self.stack(at))
            && !frames::is_seeding(&self.stack(at))
            && !self.releases(at)
    }

    /// Whether two observations were made by the same line of the innermost code that is not the standard library's.
    pub fn are_on_one_line(&self, a: usize, b: usize) -> bool {
        let [a, b] = [a, b].map(|at| frames::innermost(&self.stack(at), Origin::Runtime).cloned());
        a == b
    }

    /// What an operation does, as in `takes a lock`.
    pub fn action(&self, at: usize) -> &'static str {
        self[at].touch().map_or("runs", |touch| frames::operation(&self.stack(at), touch.instruction).0)
    }

    pub fn remark(&self, at: usize, words: String, frames: Vec<Shown>, rank: u8) -> Remark {
        let until_line = frames.first().and_then(|first| self.end_of_section(at, first));
        Remark { words, frames, until_line, rank, step: self[at].steps.checked_sub(1) }
    }

    /// A remark on an atomic operation. `other` is one that it is to be told apart from.
    pub fn remark_on_touch(&self, at: usize, words: String, other: Option<usize>, rank: u8) -> Remark {
        let other = other.map_or(Rc::from([]), |other| self.stack(other));
        self.remark(at, words, frames::pick(&self.stack(at), Origin::Runtime, &other), rank)
    }

    /// If this takes a lock on the line of `first`, and lets go of it a few lines on, that line.
    fn end_of_section(&self, at: usize, first: &Shown) -> Option<u32> {
        let (word, (file, start)) = (self[at].touch()?.word, first.frame.line.as_ref()?);
        frames::locking(&self.stack(at), Origin::Runtime).filter(|&locking| locking == Locking::Takes)?;
        let mut later = self.touches(at + 1..self.all().end);
        let (release, _) = later
            .find(|&(later, it)| it.word == word && self[later].actor.is(self[at].actor) && self.releases(later))?;
        let stack = self.stack(release);
        let (other, end) = frames::innermost(&stack, Origin::Runtime)?.line.as_ref()?;
        (other == file && (start + 1..=start + LONGEST_SECTION).contains(end)).then_some(*end)
    }
}
