//! Following a stock tokio runtime's tasks: which is running, which were spawned, and which have not finished.
//!
//! A task that is not laid out as [`tokio`] expects is not followed.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use rustc_hash::FxHashMap;

use crate::model::{Action, Actor, Instruction, Observation, SeenTask, Standing, Touch};
use crate::sys::linux::base::code;
use crate::sys::linux::instrument::libraries::tokio::{
    self, COMPLETE, Header as TaskHeader, NOTIFIED, REFERENCES, RUNNING,
};
use crate::sys::linux::instrument::patch::{self, Kind};

/// Tasks are numbered from 1. No run has this many, so a larger number is something else.
const MOST_TASKS: u64 = 1 << 30;

/// A task, as it was at its latest poll.
#[derive(Clone)]
struct Task {
    id: u64,
    address: usize,
    table: usize,
    id_offset: usize,
    thread: u32,
    poll: std::ops::Range<u64>,
}

#[derive(Default)]
pub(super) struct Tasks {
    /// By address, so that one which has been freed is soon forgotten.
    polled: BTreeMap<usize, Task>,
    /// By thread: the tasks that it is inside, and whether each is being polled and not put off. A task can run a
    /// runtime of its own. `None` is one that is not followed.
    entered: FxHashMap<u32, Vec<Option<(Task, bool)>>>,
    /// Some task has been polled that could not be followed.
    has_strays: bool,
    /// A bit for each task that has been polled.
    began: Vec<u64>,
    /// For each observation that adds to a static: its number, and what the word held.
    counted: Vec<(usize, u64)>,
}

impl Tasks {
    pub fn running_on(&self, thread: u32) -> Option<u64> {
        self.entered.get(&thread)?.last()?.as_ref().map(|(task, _)| task.id)
    }

    pub fn enter(&mut self, thread: u32, header: &TaskHeader, clock: u64) {
        let task = tokio::id_offset(header, code::of_image()).and_then(|id_offset| {
            let address = std::ptr::from_ref(header).expose_provenance();
            // SAFETY: the task is about to be polled, so it lives, and its table says that it is longer than this.
            let id = unsafe { ((address + id_offset) as *const u64).read_unaligned() };
            let task = Task { id, address, table: header.table, id_offset, thread, poll: clock..clock };
            (id < MOST_TASKS).then_some((task, false))
        });
        self.has_strays |= task.is_none();
        self.entered.entry(thread).or_default().push(task);
    }

    pub fn begin_poll(&mut self, thread: u32) {
        if let Some(Some((task, is_polled))) = self.entered.get_mut(&thread).and_then(|tasks| tasks.last_mut()) {
            let word = task.id as usize / 64;
            self.began.resize(self.began.len().max(word + 1), 0);
            self.began[word] |= 1 << (task.id % 64);
            *is_polled = true;
            self.polled.insert(task.address, task.clone());
        }
    }

    pub fn leave(&mut self, thread: u32, clock: u64) {
        if let Some(Some((task, true))) = self.entered.get_mut(&thread).and_then(Vec::pop)
            && let Some(known) = self.polled.get_mut(&task.address).filter(|known| known.id == task.id)
        {
            known.poll.end = clock;
        }
    }

    /// Notes what a word holds, in case it turns out to be the counter of tasks.
    ///
    /// # Safety
    /// The word must be readable.
    pub unsafe fn note_value(&mut self, observation: usize, Touch { word, instruction, .. }: Touch) {
        if instruction == Instruction::Update && word.is_multiple_of(8) && code::of_image().contains(&word) {
            // SAFETY: eight aligned bytes lie in one page, of which the caller vouches for the first.
            self.counted.push((observation, unsafe { (word as *const u64).read() }));
        }
    }

    /// Turns each operation on the counter of tasks into the spawn that it is.
    pub fn mark_spawns(&self, observations: &mut [Observation]) {
        // A task that has been polled unseen would pass for one that never began.
        let sees_polls = patch::applied().is_ok_and(|table| table.sites.iter().any(|site| site.kind() == Kind::Poll));
        if self.has_strays || !sees_polls {
            return;
        }
        let Some(counter) = patch::find_static(&tokio::TASK_COUNTER) else { return };
        for &(at, task) in &self.counted {
            if let Some(observation) =
                observations.get_mut(at).filter(|it| it.touch().is_some_and(|it| it.word == counter))
            {
                let began = self.began.get(task as usize / 64).is_some_and(|bits| bits >> (task % 64) & 1 == 1);
                observation.action = Action::Spawns { task, began };
            }
        }
    }

    /// In the order of their numbers.
    pub fn unfinished(&self) -> Vec<SeenTask> {
        // A task may have been freed, and its memory unmapped, so it is read through Linux.
        let Ok(memory) = File::open("/proc/self/mem") else { return Vec::new() };
        let read = |address: usize| {
            let mut bytes = [0; 8];
            memory.read_exact_at(&mut bytes, address as u64).ok().map(|()| u64::from_ne_bytes(bytes))
        };
        let see = |task: &Task| {
            let state = read(task.address)?;
            let is_same = read(task.address + std::mem::offset_of!(TaskHeader, table))? == task.table as u64
                && read(task.address + task.id_offset)? == task.id;
            let standing = match () {
                () if !is_same || state & COMPLETE != 0 || !REFERENCES.contains(&state) => return None,
                () if state & RUNNING != 0 => Standing::Running,
                () if state & NOTIFIED != 0 => Standing::Ready,
                () => Standing::Waiting,
            };
            let actor = Actor { thread: task.thread, task: Some(task.id) };
            Some(SeenTask { actor, word: task.address, standing, poll: task.poll.clone() })
        };
        let mut tasks = Vec::from_iter(self.polled.values().filter_map(see));
        tasks.sort_by_key(|task| task.actor.task);
        tasks
    }
}
