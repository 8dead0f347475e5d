//! epoll, edge- and level-triggered.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::file::Kind;
use super::{Errno, Fd, FileId, Result, ready};
use crate::kernel::Kernel;

const ONE_SHOT: u32 = 1 << 30;
const EDGE_TRIGGERED: u32 = 1 << 31;

/// As on Linux, a registration belongs to the descriptor and the file together.
type Target = (Fd, FileId);

#[derive(Default)]
pub(super) struct Epoll {
    interests: FxHashMap<Target, Interest>,
    /// The targets that may be ready. Each is checked when it is collected.
    pending: VecDeque<Target>,
}

struct Interest {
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

impl Kernel {
    pub fn open_epoll(&mut self) -> Fd {
        self.open(Kind::Epoll(Epoll::default()), false).0
    }

    #[inline]
    fn epoll_mut(&mut self, id: FileId) -> Result<&mut Epoll> {
        match &mut self.net.files[id].kind {
            Kind::Epoll(epoll) => Ok(epoll),
            _ => Err(Errno::INVAL),
        }
    }

    pub fn control_epoll(&mut self, id: FileId, fd: Fd, control: Control) -> Result<()> {
        let file = self.file_of(fd)?;
        let target = (fd, file);
        if self.is_watched_by(id, file) {
            return Err(if id == file { Errno::INVAL } else { Errno::LOOP });
        }
        let epoll = self.epoll_mut(id)?;
        match (control, epoll.interests.get_mut(&target)) {
            (Control::Add { .. }, Some(_)) => return Err(Errno::EXIST),
            (Control::Modify { .. } | Control::Delete, None) => return Err(Errno::NOENT),
            (Control::Add { events, data }, None) => {
                let events = events | ready::ERR | ready::HUP;
                epoll.interests.insert(target, Interest { events, data, is_pending: false });
                self.net.files[file].watchers.push((id, fd));
            }
            (Control::Modify { events, data }, Some(interest)) => {
                (interest.events, interest.data) = (events | ready::ERR | ready::HUP, data);
            }
            (Control::Delete, Some(_)) => {
                self.unregister(id, target);
                return Ok(());
            }
        }
        self.raise(id, target, self.readiness(file));
        Ok(())
    }

    /// Whether `outer` is this file, or watches it through any chain of epolls.
    fn is_watched_by(&self, file: FileId, outer: FileId) -> bool {
        file == outer || self.net.files[file].watchers.iter().any(|&(epoll, _)| self.is_watched_by(epoll, outer))
    }

    fn unregister(&mut self, id: FileId, target: Target) {
        self.net.files[target.1].watchers.retain(|&watcher| watcher != (id, target.0));
        if let Ok(epoll) = self.epoll_mut(id)
            && epoll.interests.remove(&target).is_some_and(|interest| interest.is_pending)
        {
            epoll.pending.retain(|&other| other != target);
        }
    }

    /// Removes every registration of a file that is closing, and every one in it.
    pub(super) fn forget_in_epolls(&mut self, file: FileId) {
        for (epoll, fd) in std::mem::take(&mut self.net.files[file].watchers) {
            self.unregister(epoll, (fd, file));
        }
        let interests = self.epoll_mut(file).map(|epoll| std::mem::take(&mut epoll.interests));
        for target in interests.unwrap_or_default().into_keys() {
            self.unregister(file, target);
        }
    }

    #[inline]
    pub(super) fn raise(&mut self, id: FileId, target: Target, bits: u32) {
        let Ok(epoll) = self.epoll_mut(id) else { return };
        if let Some(interest) = epoll.interests.get_mut(&target).filter(|interest| interest.events & bits != 0) {
            if !std::mem::replace(&mut interest.is_pending, true) {
                epoll.pending.push_back(target);
            }
            self.notify(id, ready::IN);
        }
    }

    pub(super) fn has_events(&self, epoll: &Epoll) -> bool {
        epoll.pending.iter().any(|target| self.readiness(target.1) & epoll.interests[target].events != 0)
    }

    /// Hands up to `limit` events, as an index, bits and user data, to `emit`. Returns how many.
    pub fn collect_events(&mut self, id: FileId, limit: usize, mut emit: impl FnMut(usize, u32, u64)) -> Result<usize> {
        let mut count = 0;
        for _ in 0..self.epoll_mut(id)?.pending.len() {
            let Some(target) = self.epoll_mut(id)?.pending.pop_front() else { break };
            let readiness = self.readiness(target.1);
            let epoll = self.epoll_mut(id)?;
            let Some(interest) = epoll.interests.get_mut(&target) else { continue };
            let bits = readiness & interest.events;
            interest.is_pending = bits != 0 && interest.events & (ONE_SHOT | EDGE_TRIGGERED) == 0;
            if interest.is_pending {
                epoll.pending.push_back(target);
            }
            if bits != 0 {
                emit(count, bits, interest.data);
                count += 1;
                if interest.events & ONE_SHOT != 0 {
                    interest.events = 0;
                }
            }
            if count == limit {
                break;
            }
        }
        Ok(count)
    }
}
