//! What the loader keeps for a program. All else about its process is the [kernel's](crate::kernel::process).

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::annex::Annex;
use super::harness::Harness;
use super::probe::Breakpoints;
use super::profiles::Counters;
use crate::kernel::ThreadId;
use crate::kernel::process::Pid;
use crate::sys::Owner;
use crate::sys::linux::base::arch::guest::Registers;
use crate::sys::linux::base::mode::SeedCell;
use crate::sys::linux::host::guard;
use crate::sys::linux::instrument::watch::Patched;
use crate::sys::linux::syscall::arguments::Ptr;
use crate::sys::linux::syscall::space::Space;

pub(super) struct Program {
    /// `None` for a child, which answers to its parent.
    pub owner: Option<Arc<dyn Owner>>,
    /// A child of `vfork` has its parent's.
    pub image: Rc<Image>,
    /// Those of its threads that have yet to have a turn, each with where to write its id.
    pub starts: BTreeMap<ThreadId, Box<(Registers, Ptr<i32>)>>,
    /// Only if it is a test.
    pub harness: Option<Harness>,
}

/// What an `execve` replaces.
pub(super) struct Image {
    pub space: RefCell<Space>,
    pub annex: Option<Annex>,
    /// Where its dynamic loader lies, if it has one.
    pub loader: Range<usize>,
    /// They lie in its code, which its forks share.
    pub breakpoints: Rc<RefCell<Breakpoints>>,
    /// If it is a copy of this executable, what to add to an address here to find it there.
    pub shift: Option<usize>,
    /// Those of any other executable. A fork has none, since it begins with its parent's counts.
    pub counters: Option<Counters>,
}

impl Image {
    /// A copy for the child of the process with this id.
    pub fn fork(&self, parent: Pid) -> Image {
        let space = RefCell::new(self.space.borrow().fork(guard::give_up(parent)));
        let (loader, breakpoints) = (self.loader.clone(), self.breakpoints.clone());
        Image { space, annex: self.annex, loader, breakpoints, shift: None, counters: None }
    }
}

/// Those that are running.
pub(super) static PROGRAMS: SeedCell<BTreeMap<Pid, Program>> = SeedCell::new(BTreeMap::new());

/// `f` must not switch threads.
#[inline]
pub(super) fn with<R>(pid: Pid, f: impl FnOnce(&mut Program) -> R) -> R {
    PROGRAMS.with(|all| f(all.get_mut(&pid).expect("no thread outlives its program")))
}

/// Visits each program's executable that is patched, while its memory is resident.
pub(in crate::sys) fn each_patched(visit: &mut dyn FnMut(&Patched)) {
    for image in PROGRAMS.with(|all| Vec::from_iter(all.values().map(|program| program.image.clone()))) {
        if let Some(Annex(patched)) = &image.annex {
            image.space.borrow().bring_in();
            visit(patched);
        }
    }
    super::guest::bring_in_memory();
}

/// Removes the entries that match, and gives them in order.
pub(super) fn extract<K: Ord + Copy, V>(map: &mut BTreeMap<K, V>, matches: impl Fn(K, &V) -> bool) -> Vec<(K, V)> {
    let keys = Vec::from_iter(map.iter().filter(|&(&key, value)| matches(key, value)).map(|(&key, _)| key));
    keys.iter().filter_map(|key| map.remove_entry(key)).collect()
}
