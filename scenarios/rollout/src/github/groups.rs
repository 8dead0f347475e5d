//! Concurrency groups: one member runs, one is pending, and an arrival replaces the pending one.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::oneshot;

use crate::history::RepositoryId;

type Key = (RepositoryId, String);
type Pending = Option<oneshot::Sender<Member>>;

/// A group has an entry exactly while one of its members runs.
#[derive(Clone, Default)]
pub struct Groups(Arc<Mutex<BTreeMap<Key, Pending>>>);

/// The right to run. Dropping it admits the pending member.
pub struct Member {
    groups: Groups,
    key: Key,
}

impl Groups {
    /// Arrives at once. The receiver fails if a later arrival displaces this one.
    pub fn join(&self, repository: RepositoryId, name: &str) -> oneshot::Receiver<Member> {
        let key = (repository, name.to_lowercase());
        let (sender, receiver) = oneshot::channel();
        let mut groups = self.lock();
        if let Some(pending) = groups.get_mut(&key) {
            *pending = Some(sender);
        } else {
            groups.insert(key.clone(), None);
            drop(groups);
            self.admit(key, sender);
        }
        receiver
    }

    fn admit(&self, key: Key, arrival: oneshot::Sender<Member>) {
        // If the arrival has gone, the member comes back and its drop frees the group.
        drop(arrival.send(Member { groups: self.clone(), key }));
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Key, Pending>> {
        self.0.lock().expect("a panic ends the run")
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let mut groups = self.groups.lock();
        match groups.get_mut(&self.key).and_then(Option::take) {
            Some(pending) => {
                drop(groups);
                self.groups.admit(self.key.clone(), pending);
            }
            None => drop(groups.remove(&self.key)),
        }
    }
}

#[cfg(test)]
mod tests {
    use oneshot::error::TryRecvError::{Closed, Empty};

    use super::*;

    #[test]
    fn an_arrival_displaces_the_pending_member_and_never_the_running_one() {
        let groups = Groups::default();
        let running = groups.join(1, "deploy").try_recv().unwrap();
        let mut second = groups.join(1, "Deploy");
        let mut third = groups.join(1, "DEPLOY");
        assert_eq!(second.try_recv().err(), Some(Closed));
        assert_eq!(third.try_recv().err(), Some(Empty));
        assert!(groups.join(2, "deploy").try_recv().is_ok(), "groups are local to a repository");
        drop(running);
        assert!(third.try_recv().is_ok());
    }

    #[test]
    fn a_cancelled_pending_member_does_not_keep_the_group() {
        let groups = Groups::default();
        let running = groups.join(1, "deploy").try_recv().unwrap();
        drop(groups.join(1, "deploy"));
        drop(running);
        assert!(groups.join(1, "deploy").try_recv().is_ok());
    }
}
