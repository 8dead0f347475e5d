//! Calls that fail, fall short or stall. A call that fails changes nothing, except that a sync abandons its data, and
//! that a write which syncs may have reached the cache.

use std::ops::Range;
use std::time::Duration;

use super::{Disks, Storage};
use crate::kernel::errno::{Errno, Result};
use crate::kernel::files::InodeId;
use crate::kernel::ids::{HoldId, NodeId};
use crate::kernel::sched::Object;
use crate::model::source::Ask;
use crate::model::{Class, EventKind};

/// How often a write is cut short while that may happen. Under one, so that a loop which writes the rest comes to an end.
const FALLS_SHORT: f64 = 0.5;

/// What a call does with the disk. A write to a file that is opened with `O_SYNC` does two of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Access(u8);

impl Access {
    /// It only opens a file, or changes a name.
    pub const NAME: Access = Access(0);
    pub const READ: Access = Access(1);
    pub const WRITE: Access = Access(2);
    pub const SYNC: Access = Access(4);
    pub const SYNCED_WRITE: Access = Access(2 | 4);
    pub const ANY: Access = Access(1 | 2 | 4);

    pub fn meets(self, other: Access) -> bool {
        self.0 & other.0 != 0
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Trouble {
    /// Each of these calls gives `EIO` with this probability.
    Errors(Access, f64),
    /// Each call whose name contains this does.
    ErrorsAt(String),
    /// The one call that this hold takes does.
    OneError(HoldId),
    ShortWrites,
    /// Files may take this many more bytes. A hole takes none, and reserved room is taken already.
    Full(u64),
    /// Each of these calls takes from the first to the last of these nanoseconds, or until the trouble ends.
    Slow(Access, u64, u64),
}

impl Disks {
    /// How many more bytes a disk can take, if a trouble limits that.
    pub(in crate::kernel) fn room(&self, node: NodeId) -> Option<u64> {
        self.all[&node]
            .troubles
            .iter()
            .filter_map(|(_, it)| if let Trouble::Full(room) = it { Some(*room) } else { None })
            .min()
    }

    /// Whether the trouble that began at this step goes on.
    pub fn has_troubles(&self, node: NodeId) -> bool {
        self.all.get(&node).is_some_and(|disk| !disk.troubles.is_empty())
    }

    pub fn is_troubled(&self, node: NodeId, fault: u64) -> bool {
        self.all[&node].troubles.iter().any(|(step, _)| *step == fault)
    }
}

impl Storage<'_> {
    /// Adds to the room of each trouble that limits it.
    pub(in crate::kernel) fn count_space(&mut self, file: InodeId, freed: i128) {
        let Some(node) = self.tree.disk_of(file) else { return };
        for (_, trouble) in &mut self.disks.disk(node).troubles {
            if let Trouble::Full(room) = trouble {
                *room = (i128::from(*room) + freed).clamp(0, u64::MAX.into()) as u64;
            }
        }
    }

    /// Whether a write that syncs, and that has failed, left its bytes in the cache.
    pub(in crate::kernel) fn caches(&mut self, node: NodeId, call: &str) -> bool {
        let caches =
            self.sched.run.choose(node, Class::Scenario, &format!("the failed {call} is cached"), &Ask::Flag(0.5)) != 0;
        if caches {
            self.tell(&format!("{call} has failed only in its sync, so reads show its bytes"));
        }
        caches
    }

    pub fn begin_trouble(&mut self, node: NodeId, fault: u64, trouble: Trouble) {
        self.disks.disk(node).troubles.push((fault, trouble));
    }

    pub fn end_trouble(&mut self, node: NodeId, fault: u64) {
        for (_, trouble) in self.disks.disk(node).troubles.extract_if(.., |(step, _)| *step == fault) {
            if let Trouble::OneError(hold) = trouble {
                self.sched.remove_hold(hold);
            }
        }
        self.sched.wake(Object::Disk(node), usize::MAX);
    }

    /// How long this call stalls, and the fault that makes it so.
    pub fn delay(&mut self, node: NodeId, call: &str, access: Access) -> Option<(Duration, u64)> {
        let (fault, first, last) =
            self.disks.disk(node).troubles.iter().rev().find_map(|(fault, trouble)| match *trouble {
                Trouble::Slow(calls, first, last) if calls.meets(access) => Some((*fault, first, last)),
                _ => None,
            })?;
        let run = &mut *self.sched.run;
        let ask = Ask::Duration { first, last, aim: run.clock.until_next_deadline() };
        let delay = first + run.choose(node, Class::Scenario, &format!("the disk's time for {call}"), &ask);
        (delay > 0).then_some((Duration::from_nanos(delay), fault))
    }

    /// Whether this call fails with `EIO`.
    pub fn admit(&mut self, node: NodeId, call: &str, access: Access) -> Result<()> {
        for (_, trouble) in self.disks.disk(node).troubles.clone() {
            let fails = match trouble {
                Trouble::Errors(calls, chance) if calls.meets(access) => {
                    let label = format!("the disk fails {call}");
                    chance >= 1.0 || self.sched.run.choose(node, Class::Scenario, &label, &Ask::Flag(chance)) != 0
                }
                Trouble::ErrorsAt(text) => call.contains(&text),
                Trouble::OneError(hold) => access != Access::NAME && self.sched.offer_failure(hold, call),
                _ => false,
            };
            if fails {
                return Err(self.refuse(call, "EIO", Errno::IO));
            }
        }
        Ok(())
    }

    /// How many of these bytes of a write get through, to a file that is on a disk.
    pub(in crate::kernel) fn fit(&mut self, file: InodeId, call: &str, bytes: Range<u64>) -> Result<u64> {
        let (node, count) = (self.tree.disk_of(file).expect("the file is on a disk"), bytes.end - bytes.start);
        let mut fits = count;
        for (_, trouble) in self.disks.disk(node).troubles.clone() {
            fits = match trouble {
                Trouble::Full(room) => {
                    self.tree.content(file).map_or(fits, |it| fits.min(it.allocated().longest_fit(bytes.clone(), room)))
                }
                Trouble::ShortWrites if fits > 1 => {
                    let (label, ask) =
                        (format!("bytes left out of {call}"), Ask::Loss { chance: FALLS_SHORT, most: fits - 1 });
                    fits - self.sched.run.choose(node, Class::Scenario, &label, &ask)
                }
                _ => fits,
            };
        }
        if fits == 0 && count > 0 {
            return Err(self.refuse(call, "ENOSPC", Errno::NOSPC));
        } else if fits < count {
            self.tell(&format!("{call} takes only {fits} of {count} bytes"));
        }
        Ok(fits)
    }

    /// Whether there is room for all of this.
    pub fn reserve(&mut self, node: NodeId, call: &str, bytes: u64) -> Result<()> {
        if self.disks.room(node).is_some_and(|room| room < bytes) {
            Err(self.refuse(call, "ENOSPC", Errno::NOSPC))
        } else {
            Ok(())
        }
    }

    fn refuse(&mut self, call: &str, name: &str, errno: Errno) -> Errno {
        self.tell(&format!("{call} fails with {name}"));
        errno
    }

    fn tell(&mut self, text: &str) {
        self.sched.run.say(self.sched.threads.current_node(), EventKind::Fault, None, text);
    }
}
