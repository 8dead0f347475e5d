//! epoll, edge- and level-triggered.
//!
//! An edge on a watched file makes its registration pending. Collecting checks each pending one against the file's
//! readiness. A level-triggered one that is ready stays pending; any other waits for its next edge.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::{Fd, FileTable, Files, Kind, Readiness, Special, ready};
use crate::kernel::errno::{Errno, Result};
use crate::kernel::ids::FileId;

const ONE_SHOT: u32 = 1 << 30;
const EDGE_TRIGGERED: u32 = 1 << 31;

/// As on Linux, a registration belongs to the descriptor and the file together.
type Target = (Fd, FileId);

#[derive(Default)]
pub(super) struct Epoll {
    targets: FxHashSet<Target>,
    /// The targets that may be ready. Invariant: exactly those whose `is_pending` is set, each once.
    pending: VecDeque<Target>,
}

/// A registration. The watched file keeps it, since that is where events come from.
pub(super) struct Interest {
    epoll: FileId,
    fd: Fd,
    events: u32,
    data: u64,
    is_pending: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Control {
    Add { events: u32, data: u64 },
    Modify { events: u32, data: u64 },
    Delete,
}

impl<D> FileTable<D> {
    #[inline]
    fn epoll_mut(&mut self, id: FileId) -> Result<&mut Epoll> {
        match &mut self.files.get_mut(id).ok_or(Errno::BADF)?.kind {
            Kind::Epoll(epoll) => Ok(epoll),
            _ => Err(Errno::INVAL),
        }
    }

    /// Whether `outer` is this file, or watches it through any chain of epolls.
    fn is_watched_by(&self, file: FileId, outer: FileId) -> bool {
        file == outer || self.files[file].watchers.iter().any(|it| self.is_watched_by(it.epoll, outer))
    }

    fn unregister(&mut self, id: FileId, target @ (fd, file): Target) {
        let watchers = &mut self.files[file].watchers;
        let interest = watchers.iter().position(|it| (it.epoll, it.fd) == (id, fd)).map(|at| watchers.remove(at));
        if let (Some(interest), Ok(epoll)) = (interest, self.epoll_mut(id)) {
            epoll.targets.remove(&target);
            if interest.is_pending {
                epoll.pending.retain(|&other| other != target);
            }
        }
    }

    /// Removes every registration of a file that is closing, and every one in it.
    pub(in crate::kernel) fn forget_in_epolls(&mut self, file: FileId) {
        while let Some(&Interest { epoll, fd, .. }) = self.files[file].watchers.last() {
            self.unregister(epoll, (fd, file));
        }
        let epoll = self.epoll_mut(file).map(std::mem::take).unwrap_or_default();
        for target in epoll.targets {
            self.unregister(file, target);
        }
    }

    pub(super) fn has_events(&self, id: FileId, epoll: &Epoll, devices: &impl Readiness<D>) -> bool {
        epoll.pending.iter().any(|&(fd, file)| {
            let mut watchers = self.files[file].watchers.iter();
            watchers.any(|it| {
                (it.epoll, it.fd) == (id, fd) && it.events & ready::with_aliases(self.readiness(file, devices)) != 0
            })
        })
    }

    /// Hands up to `limit` events, as an index, bits and user data, to `emit`. Returns how many.
    #[inline(always)]
    pub(in crate::kernel) fn collect_events(
        &mut self,
        id: FileId,
        limit: usize,
        devices: &impl Readiness<D>,
        mut emit: impl FnMut(usize, u32, u64),
    ) -> Result<usize> {
        let mut count = 0;
        for _ in 0..self.epoll_mut(id)?.pending.len() {
            let Some((fd, file)) = self.epoll_mut(id)?.pending.pop_front() else { break };
            let readiness = self.readiness(file, devices);
            let mut watchers = self.files[file].watchers.iter_mut();
            let Some(interest) = watchers.find(|it| (it.epoll, it.fd) == (id, fd)) else { continue };
            debug_assert!(interest.is_pending, "a registration is pending twice");
            let bits = ready::with_aliases(readiness) & interest.events;
            interest.is_pending = bits != 0 && interest.events & (ONE_SHOT | EDGE_TRIGGERED) == 0;
            if bits != 0 {
                emit(count, bits, interest.data);
                count += 1;
                if interest.events & ONE_SHOT != 0 {
                    interest.events = 0;
                }
            }
            if interest.is_pending {
                self.epoll_mut(id)?.pending.push_back((fd, file));
            }
            if count == limit {
                break;
            }
        }
        Ok(count)
    }
}

impl<D> Files<'_, D> {
    pub fn open_epoll(&mut self) -> FileId {
        self.open(Kind::Epoll(Epoll::default()), super::usual_flags(false))
    }

    pub(in crate::kernel) fn control_epoll(
        &mut self,
        id: FileId,
        target @ (fd, file): Target,
        control: Control,
        devices: &impl Readiness<D>,
    ) -> Result<()> {
        if self.table.is_only_a_path(file) {
            return Err(Errno::BADF);
        } else if matches!(
            self.table.files[file].kind,
            Kind::Stored | Kind::Special(Special::Null | Special::Zero | Special::Full)
        ) {
            return Err(Errno::PERM);
        } else if self.table.is_watched_by(id, file) {
            return Err(if id == file { Errno::INVAL } else { Errno::LOOP });
        }
        self.table.epoll_mut(id)?;
        let watchers = &mut self.table.files[file].watchers;
        let index = match (control, watchers.iter().position(|it| (it.epoll, it.fd) == (id, fd))) {
            (Control::Add { .. }, Some(_)) => return Err(Errno::EXIST),
            (Control::Modify { .. } | Control::Delete, None) => return Err(Errno::NOENT),
            (Control::Add { events, data }, None) => {
                let (index, events) = (watchers.len(), events | ready::ERR | ready::HUP);
                watchers.push(Interest { epoll: id, fd, events, data, is_pending: false });
                self.table.epoll_mut(id)?.targets.insert(target);
                index
            }
            (Control::Modify { events, data }, Some(index)) => {
                (watchers[index].events, watchers[index].data) = (events | ready::ERR | ready::HUP, data);
                index
            }
            (Control::Delete, Some(_)) => {
                self.table.unregister(id, target);
                return Ok(());
            }
        };
        self.raise(file, index, self.table.readiness(file, devices));
        Ok(())
    }

    /// The current thread is waking whoever watches this file.
    #[inline]
    pub(super) fn check_stranding(&mut self, file: FileId) {
        for interest in &self.table.files[file].watchers {
            if self.sched.threads.may_strand() {
                self.sched.threads.check_stranding(&self.table.files[interest.epoll].waiters);
            }
        }
    }

    /// Tells one of the file's watchers that these bits may have become true.
    #[inline(always)]
    pub(super) fn raise(&mut self, file: FileId, watcher: usize, bits: u32) {
        let interest = &mut self.table.files[file].watchers[watcher];
        if interest.events & ready::with_aliases(bits) == 0 {
            return;
        }
        let (id, fd) = (interest.epoll, interest.fd);
        if !std::mem::replace(&mut interest.is_pending, true)
            && let Ok(epoll) = self.table.epoll_mut(id)
        {
            epoll.pending.push_back((fd, file));
        }
        if self.wake_waiters(id) > 0 {
            self.notify(id, ready::IN);
        }
    }
}
