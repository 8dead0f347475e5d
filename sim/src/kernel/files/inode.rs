//! What is kept of one file, folder or link.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::content::Content;
use crate::kernel::fd::Special;
use crate::kernel::ids::NodeId;

/// They count up from the root, and none is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct InodeId(pub u32);

/// A name in a folder.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::kernel) struct Entry {
    pub folder: InodeId,
    pub name: Vec<u8>,
}

/// Each has the number that it has in a mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Pipe = 1,
    Device = 2,
    Folder = 4,
    File = 8,
    Link = 10,
    Socket = 12,
}

/// Nanoseconds since 1970.
pub(crate) type Stamp = i128;

/// A read moves none of them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Times {
    pub created: Stamp,
    pub accessed: Stamp,
    pub modified: Stamp,
    pub changed: Stamp,
}

impl Times {
    pub(super) fn at(now: Stamp) -> Times {
        Times { created: now, accessed: now, modified: now, changed: now }
    }
}

/// Where the names of a folder come from, besides its own entries. Each has the folder's path on the machine.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Origin {
    /// The run has made it.
    Own,
    Machine(Vec<u8>),
    /// `/tmp` or `/dev/shm`. Of the machine's it has only the names that the run has been told of, and does not list them.
    Temporary(Vec<u8>),
    MadeUp(String),
}

pub(super) struct Named {
    pub name: Vec<u8>,
    /// `None` hides a name of the machine's.
    pub inode: Option<InodeId>,
    pub is_listed: bool,
}

pub(super) struct Folder {
    pub origin: Origin,
    /// By [rank](Tree::rank), which is their order in a listing.
    pub entries: BTreeMap<u64, Named>,
    /// A removed folder keeps its last.
    pub parent: InodeId,
    pub subfolders: u32,
    /// A story names the files below it by their paths from here.
    pub is_top: bool,
}

impl Folder {
    pub fn body(origin: Origin, parent: InodeId) -> Body {
        Body::Folder(Folder { is_top: origin != Origin::Own, origin, entries: BTreeMap::new(), parent, subfolders: 0 })
    }
}

pub(super) enum Body {
    File(Content),
    Folder(Folder),
    Link(Vec<u8>),
    /// The pipe that its ends last shared.
    Pipe(Option<u64>),
    /// The name by which the network knows the socket that was bound here.
    Socket(Vec<u8>),
    /// `None` has no driver.
    Device(Option<Special>),
    /// A file or a link, whose text is made whenever it is opened or followed.
    MadeUp(Kind, String),
}

pub(super) struct Inode {
    pub body: Body,
    /// Without the type.
    pub mode: u32,
    pub user: u32,
    pub group: u32,
    pub times: Times,
    pub disk: Option<NodeId>,
    /// Invariant: a folder has at most one, and following them never leads in a circle.
    pub names: SmallVec<[Entry; 1]>,
    /// Its names on the machine that have not been looked up.
    pub unseen_names: u32,
    /// The number that the program sees. Zero for a file that the run has not made, until it is asked for.
    pub number: u64,
    /// The open files and working folders that are on it.
    pub opens: u32,
    /// The removals of it that a power cut could still undo.
    pub holds: u32,
    /// It has never had a name, and may be given one.
    pub may_be_linked: bool,
    /// Only a file from `memfd_create` has these: its name, and its seals.
    pub sealed: Option<Box<(Vec<u8>, u32)>>,
    pub attributes: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Inode {
    pub fn new(body: Body, mode: u32, (user, group): (u32, u32), now: Stamp) -> Inode {
        let (names, attributes) = Default::default();
        let (times, disk, sealed, may_be_linked) = (Times::at(now), None, None, false);
        let (unseen_names, number, opens, holds) = (0, 0, 0, 0);
        Inode {
            body,
            mode,
            user,
            group,
            times,
            disk,
            names,
            unseen_names,
            number,
            opens,
            holds,
            may_be_linked,
            sealed,
            attributes,
        }
    }
}
