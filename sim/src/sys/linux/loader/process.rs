//! What Linux would keep for a process.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::annex::Annex;
use super::files::Files;
use super::harness::Harness;
use super::probe::Breakpoints;
use super::signals::{Signals, ThreadSignals};
use super::space::Space;
use super::timers::Timers;
use crate::kernel::{NodeId, ThreadId};
use crate::sys::linux::base::arch::guest::Registers;
use crate::sys::linux::base::mode::SeedCell;
use crate::sys::{Owner, ProgramId};

/// How much of its output is remembered, to say why the program ended.
const LAST_WORDS: usize = 4096;
/// Of a test, more: a failed assertion may print large values.
const LAST_WORDS_OF_A_TEST: usize = 1 << 20;

pub(super) struct Process {
    pub node: NodeId,
    /// Also its first thread's id. The others' follow it.
    pub pid: i32,
    pub owner: Arc<dyn Owner>,
    /// What reports call it.
    pub name: String,
    pub image: Image,
    /// Absolute, with no link in it, and as the program must know it.
    pub folder: Vec<u8>,
    pub umask: u32,
    /// Soft and hard, by resource.
    pub limits: [[u64; 2]; 16],
    pub user: u32,
    pub group: u32,
    pub files: Files,
    pub signals: Signals,
    pub timers: Timers,
    /// Invariant: exactly its threads that have not exited, of which there is at least one.
    pub tasks: BTreeMap<ThreadId, Task>,
    pub tasks_started: i32,
    /// The end of its output.
    pub said: Vec<u8>,
    /// Only if it is a test.
    pub harness: Option<Harness>,
}

/// What an `execve` replaces.
pub(super) struct Image {
    pub path: Vec<u8>,
    pub arguments: Vec<Vec<u8>>,
    pub space: Space,
    /// The first thread's.
    pub stack: std::ops::Range<usize>,
    pub annex: Option<Annex>,
    pub breakpoints: Breakpoints,
    /// If it is a copy of this executable, what to add to an address here to find it there.
    pub shift: Option<usize>,
}

/// A thread.
#[derive(Default)]
pub(super) struct Task {
    pub tid: i32,
    pub name: [u8; 16],
    /// Until its first turn.
    pub start: Option<Box<Registers>>,
    /// The word to clear and wake at its exit, or zero.
    pub exit_word: usize,
    pub signals: ThreadSignals,
}

impl Process {
    pub fn task(&mut self, thread: ThreadId) -> &mut Task {
        self.tasks.get_mut(&thread).expect("a thread that runs belongs to its program")
    }

    pub fn remember_output(&mut self, bytes: &[u8]) {
        let (said, most) = (&mut self.said, if self.harness.is_some() { LAST_WORDS_OF_A_TEST } else { LAST_WORDS });
        said.extend(&bytes[bytes.len().saturating_sub(most)..]);
        if said.len() > 2 * most {
            said.drain(..said.len() - most);
        }
    }
}

/// Those that are running.
pub(super) static PROCESSES: SeedCell<BTreeMap<ProgramId, Process>> = SeedCell::new(BTreeMap::new());

/// `f` must not switch threads.
#[inline]
pub(super) fn with<R>(program: ProgramId, f: impl FnOnce(&mut Process) -> R) -> R {
    PROCESSES.with(|all| f(all.get_mut(&program).expect("no thread outlives its program")))
}

/// Removes the entries that match, and gives them in order.
pub(super) fn extract<K: Ord + Copy, V>(map: &mut BTreeMap<K, V>, matches: impl Fn(K, &V) -> bool) -> Vec<(K, V)> {
    let keys = Vec::from_iter(map.iter().filter(|&(&key, value)| matches(key, value)).map(|(&key, _)| key));
    keys.iter().filter_map(|key| map.remove_entry(key)).collect()
}
