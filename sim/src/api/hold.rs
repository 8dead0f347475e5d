//! Placing a race: deadlines, and holding a node at a point across one.

use std::pin::Pin;
use std::time::Duration;

use tokio::sync::oneshot;

use super::node::start_thread;
use super::{Node, Sim};
use crate::kernel::{Call, HoldId, Holds, NodeId, Object, Time, Trigger};
use crate::model::EventKind;
use crate::model::source::PointKind;
use crate::sys::{self, kernel};

/// An instant that matters to the scenario, such as the end of a lease. Searches aim their faults at it.
#[derive(Clone, Debug)]
pub struct Deadline {
    name: String,
    at: Time,
}

impl Deadline {
    /// The instant, as [`Sim::now`] will show it.
    pub fn at(&self) -> Duration {
        self.at.since_start()
    }

    /// The time left until it, or zero.
    pub fn remaining(&self) -> Duration {
        kernel(|kernel| self.at.since(kernel.now()))
    }
}

impl Sim {
    /// Declares a deadline this long from now.
    pub fn deadline(&self, name: &str, after: Duration) -> Deadline {
        Deadline {
            name: name.to_owned(),
            at: kernel(|kernel| kernel.run.declare_deadline(kernel.current_node(), name, after)),
        }
    }
}

impl Node {
    /// Lets the seed hold the node at a point until just before, exactly at, or just after the deadline.
    ///
    /// A point is a [named one](crate::point), an SQL statement, a [gate](Node::gate), a file call, or a call that sends or blocks.
    /// The seed takes at most one, between now and the deadline, and may take none. Late points are as likely as early
    /// ones, so it does no harm to arm the hold before the node has started up. The other nodes run meanwhile.
    pub fn hold_across(&self, deadline: &Deadline) -> Hold {
        self.arm(|| Trigger::Across { name: deadline.name.clone(), at: deadline.at, period: None })
    }

    /// Holds the node at the first point whose name contains this text, until the guard is dropped.
    ///
    /// A statement's point is named by its verb and table, as in `INSERT INTO orders`.
    pub fn hold_at(&self, point: &str) -> Hold {
        self.arm(|| Trigger::At(point.to_owned()))
    }

    pub(super) fn arm(&self, trigger: impl FnOnce() -> Trigger) -> Hold {
        Hold(kernel(|kernel| kernel.sched().arm_hold(self.id(), trigger())))
    }

    /// A point of this node that lies in another, as a step of its query lies in a database server.
    ///
    /// If one of this node's holds takes the point, only the task that awaits the gate waits.
    pub fn gate(&self, name: &str) -> Gate {
        Gate { node: self.id(), name: name.to_owned(), kind: PointKind::Inside }
    }
}

/// A hold that is waiting for its point, or has taken it. Dropping it releases the node.
#[derive(Debug)]
#[must_use = "a hold ends when it is dropped"]
pub struct Hold(HoldId);

impl Hold {
    /// Waits until the node has been held, or until the deadline has passed without that.
    pub async fn reached(&self) {
        wait_while(self.0, Holds::is_armed).await;
    }

    /// Like [`reached`](Hold::reached), for a plain thread.
    pub fn wait(&self) {
        block_while(self.0, Holds::is_armed);
    }

    /// Disarms it, or releases its node, ahead of its drop.
    pub(super) fn end(&self) {
        kernel(|kernel| kernel.sched().end_hold(self.0));
    }

    /// The point at which the node was held, if it has been.
    pub fn point(&self) -> Option<String> {
        kernel(|kernel| kernel.threads.holds.point(self.0).map(str::to_owned)).as_deref().map(str::to_owned)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        kernel(|kernel| kernel.sched().remove_hold(self.0));
    }
}

/// A point to await. See [`Node::gate`].
#[derive(Debug)]
#[must_use = "a gate does nothing unless it is awaited"]
pub struct Gate {
    node: NodeId,
    name: String,
    kind: PointKind,
}

impl Gate {
    /// Marks a point at which no locks are held, or whose next step commits. Searches favour these.
    pub fn boundary(self) -> Gate {
        Gate { kind: PointKind::Boundary, ..self }
    }
}

impl IntoFuture for Gate {
    type Output = ();
    type IntoFuture = Pin<Box<dyn Future<Output = ()> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            if let Some(hold) = kernel(|kernel| kernel.sched().offer_holds(self.node, &self.name, self.kind, false)) {
                wait_while(hold, Holds::is_holding).await;
            }
            kernel(|kernel| kernel.run.say(self.node, EventKind::Point, None, &self.name));
        })
    }
}

/// The kernel wakes threads and not tasks, so a thread waits on the task's behalf.
async fn wait_while(hold: HoldId, waiting: fn(&Holds, HoldId) -> bool) {
    if !kernel(|kernel| waiting(&kernel.threads.holds, hold)) {
        return;
    }
    let (wake, woken) = oneshot::channel::<()>();
    start_thread(kernel(|kernel| kernel.current_node()), "hold", move || {
        block_while(hold, waiting);
        drop(wake);
    });
    let _ = woken.await;
}

fn block_while(hold: HoldId, waiting: fn(&Holds, HoldId) -> bool) {
    sys::wait_until(|kernel| {
        let waits = waiting(&kernel.threads.holds, hold);
        if waits {
            kernel.sched().wait(Object::Hold(hold), Call::Hold, None);
        }
        (!waits).then_some(())
    });
}
