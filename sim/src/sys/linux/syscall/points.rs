//! Making a file call at its point, where other threads may run and a slow disk may keep it waiting.

use super::mappings;
use crate::kernel::disk::Access;
use crate::kernel::files::{Point, Subject};
use crate::kernel::{Call, Kernel, NodeId, Object, Result};
use crate::model::EventKind;
use crate::model::source::PointKind;
use crate::sys::{kernel, local, reach_point, wait_until};

/// What a call is named by, as in `fsync`, and what it does with the disk.
#[derive(Clone, Copy)]
pub(super) struct Verb {
    name: &'static str,
    access: Access,
    only_reads: bool,
}

impl Verb {
    pub const fn reads(name: &'static str, access: Access) -> Verb {
        Verb { name, access, only_reads: true }
    }

    pub const fn changes(name: &'static str, access: Access) -> Verb {
        Verb { name, access, only_reads: false }
    }

    /// Reaches the call's point, and then makes it. Off a disk, a server's calls are no points. Nor are SQLite's, since
    /// its statements are. A server's many reads are points only while they can fail.
    pub fn make<T>(self, subject: Subject<'_>, call: impl FnOnce(&mut Kernel, &Point) -> Result<T>) -> Result<T> {
        let (is_sqlite, is_locked) = local::with(|local| (local.sqlite_calls.get() > 0, local.sqlite_locks.get() > 0));
        let point = kernel(|kernel| {
            let serves = kernel.serves(kernel.threads.current());
            if serves && self.only_reads && !kernel.disks.has_troubles(kernel.current_node()) {
                return Point::NONE;
            }
            kernel.point(self.name, subject, self.access, self.only_reads || is_sqlite || is_locked || serves)
        });
        // To stop under a lock that all of SQLite shares would stop every node that uses it.
        if !point.name.is_empty() && !is_locked {
            reach_point(&point.name, if self.only_reads { PointKind::Call } else { PointKind::Boundary });
            point.disk.into_iter().for_each(|disk| stall(&point, disk));
        }
        kernel(|kernel| {
            if point.disk.is_some() {
                mappings::report_writes(kernel);
            }
            call(kernel, &point)
        })
    }
}

fn stall(point: &Point, disk: NodeId) {
    let stall = kernel(|kernel| {
        let (delay, fault) = kernel.storage().delay(disk, &point.name, point.access)?;
        let step = kernel.run.say(kernel.current_node(), EventKind::Fault, None, &format!("{} stalls", point.name));
        Some((kernel.now() + delay, fault, step))
    });
    let Some((until, fault, step)) = stall else { return };
    wait_until(|kernel| {
        let is_over = kernel.now() >= until || !kernel.disks.is_troubled(disk, fault);
        if is_over {
            kernel.run.say(kernel.current_node(), EventKind::Heal, Some(step), "the disk answers");
        } else {
            kernel.sched().wait(Object::Disk(disk), Call::Disk, Some(until));
        }
        is_over.then_some(())
    });
}
