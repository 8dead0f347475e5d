//! One committed transaction, as seen from the database's side.

use std::sync::Arc;

use super::reference::Group;
use crate::system::{Release, Save, SaveRoute, Settings, Tables, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    Server(Release),
    /// Someone with a SQL prompt, who takes the locks and nothing else from the write path.
    Hand,
}

/// The course of a transaction, by the database's clock.
#[derive(Clone, Copy, Debug)]
pub struct Times {
    pub began: Time,
    /// When it had all the locks that it was going to take.
    pub locked: Time,
    /// When it sent its commit.
    pub sent: Time,
    pub committed: Time,
    /// When the replica applies it.
    pub replicated: Time,
}

#[derive(Clone, Debug)]
pub struct Commit {
    /// A retry has the number of the request that it repeats.
    pub request: u64,
    pub writer: Writer,
    pub save: Save,
    pub times: Times,
    /// What the transaction read, if it did.
    pub read: Option<Tables>,
    pub before: Arc<Tables>,
    pub after: Arc<Tables>,
}

impl Commit {
    /// When the last cache entry from before this commit has expired.
    pub fn known_everywhere(&self) -> Time {
        self.times.replicated + Settings::CACHE_LIFETIME
    }

    pub fn is_old_page(&self) -> bool {
        self.writer == Writer::Server(Release::Previous) && self.save.via != SaveRoute::Api
    }

    /// Whether it changed the group's value or stamp, as opposed to its spelling.
    pub fn changes(&self, group: Group) -> bool {
        let meaning = |tables: &Tables| (group.stored(tables.global()), group.stamp(tables.global()));
        meaning(&self.before) != meaning(&self.after)
    }

    /// Whether someone else wrote the group between this transaction's read and its commit.
    pub fn was_overtaken(&self, group: Group) -> bool {
        self.read.as_ref().is_some_and(|read| group.rows(read.global()) != group.rows(self.before.global()))
    }

    /// Whether that was the previous release's page, which no lock keeps out.
    pub fn was_overtaken_by_old_page(&self, group: Group, earlier: &[Commit]) -> bool {
        let meanwhile = |other: &Commit| other.is_old_page() && other.times.committed >= self.times.locked;
        group == Group::Kind && self.was_overtaken(group) && earlier.iter().any(meanwhile)
    }
}
