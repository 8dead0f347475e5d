//! Advisory locks: `flock`, and the record locks of processes and of open files.
//!
//! The two kinds of record lock conflict with each other, and neither does with `flock`. A crash frees all that its node
//! took. Waiters are not served in order, as on Linux.

use std::collections::BTreeMap;
use std::ops::Range;

use super::InodeId;
use crate::kernel::process::Pid;
use crate::kernel::sched::WaitList;
use crate::kernel::{Call, Errno, FileId, Kernel, NodeId, Result, ThreadId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Process(Pid),
    /// All the nodes that are not programs, for a library that they share and that keeps its own count of who has a lock.
    Nodes,
    /// An open file, for its record locks.
    File(FileId),
    /// An open file, for `flock`.
    Flock(FileId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LockKind {
    Shared,
    Exclusive,
}

#[derive(Clone, Debug)]
pub(crate) struct Lock {
    pub owner: Owner,
    pub kind: LockKind,
    pub bytes: Range<u64>,
    /// The node that took it.
    pub node: NodeId,
}

impl Lock {
    fn conflicts_with(&self, other: &Lock) -> bool {
        self.owner != other.owner
            && matches!(self.owner, Owner::Flock(_)) == matches!(other.owner, Owner::Flock(_))
            && (self.bytes.start < other.bytes.end && other.bytes.start < self.bytes.end)
            && (self.kind == LockKind::Exclusive || other.kind == LockKind::Exclusive)
    }
}

#[derive(Default)]
struct Held {
    /// Invariant: one owner's lie together and in order, and do not overlap.
    locks: Vec<Lock>,
    waiters: WaitList,
}

#[derive(Default)]
pub(super) struct Locks {
    /// Invariant: none is without a lock.
    held: BTreeMap<InodeId, Held>,
    /// For each thread that waits for a record lock, its process and the one that is in its way.
    waits: BTreeMap<ThreadId, (Pid, Pid)>,
}

impl Kernel {
    /// The first lock that is in this one's way.
    pub fn lock_in_the_way(&self, inode: InodeId, lock: &Lock) -> Option<Lock> {
        self.tree.locks.held.get(&inode)?.locks.iter().find(|held| held.conflicts_with(lock)).cloned()
    }

    pub fn has_lock(&self, inode: InodeId, owner: Owner) -> bool {
        self.tree.locks.held.get(&inode).is_some_and(|held| held.locks.iter().any(|lock| lock.owner == owner))
    }

    /// Takes a lock, or gives [`Errno::AGAIN`].
    pub fn lock(&mut self, inode: InodeId, mut lock: Lock) -> Result<()> {
        // A change of kind gives up the old `flock` first, even if it then fails.
        if matches!(lock.owner, Owner::Flock(_)) {
            self.release_locks(inode, |held| held.owner == lock.owner && held.kind != lock.kind);
        }
        if self.lock_in_the_way(inode, &lock).is_some() {
            return Err(Errno::AGAIN);
        }
        let locks = &self.tree.locks.held.entry(inode).or_default().locks;
        let first = locks.iter().position(|held| held.owner == lock.owner).unwrap_or(locks.len());
        for held in locks.iter().filter(|held| (held.owner, held.kind) == (lock.owner, lock.kind)) {
            if held.bytes.start <= lock.bytes.end && lock.bytes.start <= held.bytes.end {
                lock.bytes = lock.bytes.start.min(held.bytes.start)..lock.bytes.end.max(held.bytes.end);
            }
        }
        self.unlock(inode, lock.owner, lock.bytes.clone());
        let locks = &mut self.tree.locks.held.entry(inode).or_default().locks;
        let earlier =
            locks.iter().filter(|held| held.owner == lock.owner && held.bytes.start < lock.bytes.start).count();
        locks.insert(first + earlier, lock);
        Ok(())
    }

    pub fn unlock(&mut self, inode: InodeId, owner: Owner, bytes: Range<u64>) {
        self.change_locks(inode, |locks| {
            let remains = |lock: Lock| {
                let (before, after) = (
                    lock.bytes.start..lock.bytes.end.min(bytes.start),
                    lock.bytes.start.max(bytes.end)..lock.bytes.end,
                );
                let parts = if lock.owner == owner { [before, after] } else { [lock.bytes.clone(), 0..0] };
                parts.into_iter().filter(|part| !part.is_empty()).map(move |bytes| Lock { bytes, ..lock.clone() })
            };
            *locks = std::mem::take(locks).into_iter().flat_map(remains).collect();
            true
        });
    }

    fn release_locks(&mut self, inode: InodeId, is_freed: impl Fn(&Lock) -> bool) {
        self.change_locks(inode, |locks| locks.extract_if(.., |lock| is_freed(lock)).count() > 0);
    }

    /// `change` says whether it may have freed anything.
    fn change_locks(&mut self, inode: InodeId, change: impl FnOnce(&mut Vec<Lock>) -> bool) {
        let Some(held) = self.tree.locks.held.get_mut(&inode) else { return };
        if change(&mut held.locks) {
            let mut waiters = std::mem::take(&mut held.waiters);
            if held.locks.is_empty() {
                self.tree.locks.held.remove(&inode);
            }
            while let Some(thread) = waiters.pop(&self.threads) {
                self.tree.locks.waits.remove(&thread);
                self.sched().unblock(thread);
            }
        }
    }

    /// Blocks the current thread until this lock, which has just been refused, may be free.
    pub fn await_lock(&mut self, inode: InodeId, lock: &Lock) -> Result<()> {
        let holder = self.lock_in_the_way(inode, lock).expect("the lock has just been refused").owner;
        if let (Owner::Process(own), Owner::Process(other)) = (lock.owner, holder) {
            let waits = &self.tree.locks.waits;
            let chain = std::iter::successors(Some(other), |pid| waits.values().find(|it| it.0 == *pid).map(|it| it.1));
            if chain.take(waits.len() + 1).any(|pid| pid == own) {
                return Err(Errno::DEADLK);
            }
            self.tree.locks.waits.insert(self.threads.current(), (own, other));
        }
        self.sched().block(Call::Lock, None);
        self.tree.locks.held.entry(inode).or_default().waiters.join(&self.threads);
        Ok(())
    }

    /// The current thread has been woken, and may not ask for its lock again.
    pub fn end_lock_wait(&mut self) {
        self.tree.locks.waits.remove(&self.threads.current());
    }

    pub(super) fn release_locks_of_file(&mut self, inode: InodeId, file: FileId) {
        self.release_locks(inode, |lock| [Owner::File(file), Owner::Flock(file)].contains(&lock.owner));
    }

    /// As POSIX has it, closing any descriptor of a file frees all the process's record locks on it.
    pub(in crate::kernel) fn release_locks_at_close(&mut self, inode: InodeId, process: impl FnOnce(&Kernel) -> Pid) {
        if self.tree.locks.held.contains_key(&inode) {
            let pid = process(self);
            let shared = self.is_node(pid).then_some(Owner::Nodes);
            self.release_locks(inode, |lock| lock.owner == Owner::Process(pid) || Some(lock.owner) == shared);
        }
    }

    pub(in crate::kernel) fn release_locks_of_node(&mut self, node: NodeId) {
        for inode in Vec::from_iter(self.tree.locks.held.keys().copied()) {
            self.release_locks(inode, |lock| lock.node == node && lock.owner != Owner::Nodes);
        }
    }
}
