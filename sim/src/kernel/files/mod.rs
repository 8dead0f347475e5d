//! The file system: every file that a run can name, over a read-only view of the machine's.
//!
//! A file of the machine's becomes an inode when it is first looked up, and keeps its identity from then on. Whatever the
//! run changes lives in the run's memory. The [`Machine`] can only be read, so no run can change a real file.
//!
//! | Module | Models |
//! |---|---|
//! | [`machine`], [`flags`] | What is asked of the real machine; Linux's numbers |
//! | [`inode`], [`tree`], [`content`] | One inode; all of them, and their names; one file's bytes and holes |
//! | [`walk`], [`made_up`] | Following a path; `/proc`, `/sys`, `/dev` and the resolver's files |
//! | [`open`], [`data`], [`names`] | Opening and closing; reads, writes and syncs; changes to folders |
//! | [`status`], [`attributes`] | `stat` and listings; modes, owners, times and extended attributes |
//! | [`locks`], [`watches`] | `flock` and record locks; inotify |
//! | [`point`] | A call as a step of the run, which a [disk](super::disk) may fail |
//!
//! Results and errors are those of Linux with ext4 mounted `noatime`. Where it errs, it is by being simpler: the machine's
//! mounts count as one file system, and there are no access control lists, quotas or leases.
//!
//! | Problem | Answer |
//! |---|---|
//! | The machine has many files | A name is looked up when it is first used, and a file is copied when it is first changed |
//! | Its times, inode numbers and order of names differ between checkouts | They are replaced |
//! | A shared mapping is written without any call | Such a file's bytes move to a memory file. On a disk its pages are protected, so that the first write to each is seen |
//! | A power cut must undo what was not synced | A disk keeps the old bytes of each such sector, and a journal of changes to names |

mod attributes;
mod content;
mod data;
pub(crate) mod flags;
mod inode;
mod locks;
mod machine;
mod made_up;
mod names;
mod open;
mod point;
mod status;
mod tree;
mod walk;
mod watches;

pub(crate) use attributes::NewTime;
pub(crate) use content::PAGE;
pub(crate) use data::{Backing, Depth};
pub(super) use inode::Entry;
pub(crate) use inode::{InodeId, Kind, Stamp};
pub(crate) use locks::{Lock, LockKind, Owner};
pub(crate) use machine::{Description, Facts, Machine, Memory};
pub(crate) use made_up::{MEMORY, PROCESSORS};
pub(crate) use open::By;
pub(super) use open::Opened;
pub(crate) use point::{Point, Subject};
pub(crate) use status::Status;
pub(super) use tree::{Change, Tree};
pub(crate) use walk::{Found, Place};
