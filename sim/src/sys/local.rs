//! What the simulator keeps for each simulated thread, in the thread's own storage.

use std::cell::Cell;
use std::marker::PhantomData;

use crate::kernel::NodeId;

pub(super) struct Local {
    pub allocations: Cell<u64>,
    /// No allocation before this one is preempted.
    pub quiet_until: Cell<u64>,
    /// The C locks that the thread holds, plus the [`Unpreempted`] sections that it is in.
    pub unpreempted: Cell<u32>,
    /// Turns of a spin loop since it last blocked or gave way.
    pub pauses: Cell<u32>,
    /// Waits for no time since it last blocked.
    pub empty_waits: Cell<u32>,
    /// How many tasks it has been about to poll.
    pub polls: Cell<u64>,
    /// Whether it is inside the program's own global allocator.
    pub is_allocating: Cell<bool>,
    /// Whether its reads of a clock are no work.
    pub reads_freely: Cell<bool>,
    /// How many calls on SQLite connections it is in, and how many of the locks it holds that all of SQLite shares.
    pub sqlite_calls: Cell<u32>,
    pub sqlite_locks: Cell<u32>,
    /// The node of the threads that it starts, if not its own.
    pub spawns_on: Cell<Option<NodeId>>,
}

#[inline(always)]
pub(super) fn with<R>(f: impl FnOnce(&Local) -> R) -> R {
    thread_local! {
        static LOCAL: Local = const {
            Local {
                allocations: Cell::new(0),
                quiet_until: Cell::new(0),
                unpreempted: Cell::new(0),
                pauses: Cell::new(0),
                empty_waits: Cell::new(0),
                polls: Cell::new(0),
                is_allocating: Cell::new(false),
                reads_freely: Cell::new(false),
                sqlite_calls: Cell::new(0),
                sqlite_locks: Cell::new(0),
                spawns_on: Cell::new(None),
            }
        };
    }
    LOCAL.with(f)
}

/// While this lives, the thread is not preempted. It can still block.
pub(crate) struct Unpreempted(PhantomData<*const ()>);

impl Unpreempted {
    pub fn begin() -> Unpreempted {
        with(|local| local.unpreempted.set(local.unpreempted.get() + 1));
        Unpreempted(PhantomData)
    }
}

impl Drop for Unpreempted {
    fn drop(&mut self) {
        with(|local| local.unpreempted.set(local.unpreempted.get().saturating_sub(1)));
    }
}

/// Threads that `spawn` starts belong to this node.
pub(crate) fn spawn_on<T>(node: NodeId, spawn: impl FnOnce() -> T) -> T {
    let before = with(|local| local.spawns_on.replace(Some(node)));
    let spawned = spawn();
    with(|local| local.spawns_on.set(before));
    spawned
}

/// The thread has entered or left one of SQLite's mutexes: a connection's, or one that connections share.
#[cfg(native)]
pub(crate) fn count_sqlite_mutex(is_shared: bool, change: i32) {
    with(|local| {
        let count = if is_shared { &local.sqlite_locks } else { &local.sqlite_calls };
        count.set(count.get().saturating_add_signed(change));
    });
}
