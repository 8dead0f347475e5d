//! Calls that fail, fall short or stall. A call that fails changes nothing, except that a sync abandons its data.

use std::time::Duration;

use super::tree::InodeId;
use super::{Disks, Storage};
use crate::kernel::errno::{Errno, Result};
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
    /// Files may grow by this many more bytes.
    Full(u64),
    /// Each of these calls takes from the first to the last of these nanoseconds, or until the trouble ends.
    Slow(Access, u64, u64),
}

impl Disks {
    /// Adds to the room of each trouble that limits it.
    pub(super) fn count_space(&mut self, file: InodeId, freed: i128) {
        let Some(node) = self.tree.disk_of(file) else { return };
        for (_, trouble) in &mut self.disk(node).troubles {
            if let Trouble::Full(room) = trouble {
                *room = (i128::from(*room) + freed).clamp(0, u64::MAX.into()) as u64;
            }
        }
    }

    /// Whether the trouble that began at this step goes on.
    pub fn is_troubled(&self, node: NodeId, fault: u64) -> bool {
        self.all[&node].troubles.iter().any(|(step, _)| *step == fault)
    }
}

impl Storage<'_> {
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

    /// How many of a write's bytes get through. `free` of them lie within the file already.
    pub fn fit(&mut self, node: NodeId, call: &str, count: u64, free: u64) -> Result<u64> {
        let mut fits = count;
        for (_, trouble) in self.disks.disk(node).troubles.clone() {
            fits = match trouble {
                Trouble::Full(room) => fits.min(free.saturating_add(room)),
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
        let lacks = |(_, trouble): &(u64, Trouble)| matches!(trouble, Trouble::Full(room) if *room < bytes);
        if self.disks.disk(node).troubles.iter().any(lacks) {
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
