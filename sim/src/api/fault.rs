//! Scripted faults. Each is a guard that heals when it is dropped.

use std::fmt::{self, Arguments};
use std::ops::RangeBounds;
use std::time::Duration;

use super::{Node, Sim, span};
use crate::kernel::net::Impairment;
use crate::kernel::{NodeId, nanos};
use crate::model::source::Ask;
use crate::model::{Class, EventKind, Family, Tag};
use crate::sys::{self, Unpreempted, kernel};

/// A fault in force. Dropping it heals the fault.
#[must_use = "a fault heals when it is dropped"]
pub struct Fault(Vec<Box<dyn FnOnce() + Send + Sync>>);

impl Fault {
    /// Records a fault. `begin` is given its step, and returns the way to undo it.
    pub(super) fn new<U>(
        node: NodeId,
        family: Family,
        text: Arguments<'_>,
        healed: &'static str,
        begin: impl FnOnce(u64) -> U,
    ) -> Fault
    where
        U: FnOnce() + Send + Sync + 'static,
    {
        let _whole = Unpreempted::begin();
        let step = sys::inject(Some(node), family, text);
        kernel(|kernel| kernel.run.tag(step, Tag::Lasting));
        let undo = begin(step);
        Fault(vec![Box::new(move || {
            kernel(|kernel| kernel.run.say(node, EventKind::Heal, Some(step), healed));
            undo();
        })])
    }

    /// Heals the fault now.
    pub fn heal(self) {}

    /// Leaves the fault in force for the rest of the run.
    pub fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for Fault {
    fn drop(&mut self) {
        let _whole = Unpreempted::begin();
        self.0.drain(..).for_each(|heal| heal());
    }
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fault").finish_non_exhaustive()
    }
}

/// Impairs the links from each of `from` to each of `to`, and those back if `both_ways`.
fn impair<'a>(
    from: impl IntoIterator<Item = &'a Node>,
    to: impl IntoIterator<Item = &'a Node>,
    both_ways: bool,
    impairment: Impairment,
    text: &str,
) -> Fault {
    let to: Vec<&Node> = to.into_iter().collect();
    let family = match impairment {
        Impairment::Cut => Family::Partition,
        Impairment::Latency(..) => Family::Latency,
        Impairment::Loss(_) => Family::Loss,
    };
    let mut all = Fault(Vec::new());
    for node in from {
        let others = || to.iter().filter(|&&other| other != node);
        let mut links: Vec<_> = others().map(|other| (node.id(), other.id())).collect();
        if links.is_empty() {
            continue;
        } else if both_ways {
            links.extend(others().map(|other| (other.id(), node.id())));
        }
        let names = others().map(|other| other.name()).collect::<Vec<_>>().join(", ");
        let mut fault = Fault::new(node.id(), family, format_args!("{text} {names}"), "network healed", |step| {
            kernel(|kernel| links.iter().for_each(|&(a, b)| kernel.network().impair(a, b, step, impairment)));
            move || kernel(|kernel| links.iter().for_each(|&(a, b)| kernel.network().repair(a, b, step)))
        });
        all.0.append(&mut fault.0);
    }
    all
}

impl Sim {
    /// Cuts two groups of nodes off from each other. TCP stalls, and resumes on healing. UDP is lost.
    pub fn partition<'a>(
        &self,
        these: impl IntoIterator<Item = &'a Node>,
        those: impl IntoIterator<Item = &'a Node>,
    ) -> Fault {
        impair(these, those, true, Impairment::Cut, "cut off from")
    }

    /// Like [`partition`](Sim::partition), but messages in the other direction still arrive.
    pub fn partition_one_way<'a>(
        &self,
        from: impl IntoIterator<Item = &'a Node>,
        to: impl IntoIterator<Item = &'a Node>,
    ) -> Fault {
        impair(from, to, false, Impairment::Cut, "cannot send to")
    }

    /// Sets the time that a message takes between two groups, each way. It is otherwise 1 to 10 ms.
    ///
    /// # Panics
    /// If the range is reversed or has no end.
    #[track_caller]
    pub fn latency<'a>(
        &self,
        these: impl IntoIterator<Item = &'a Node>,
        those: impl IntoIterator<Item = &'a Node>,
        range: impl RangeBounds<Duration>,
    ) -> Fault {
        let (first, last) = span(range);
        let [least, most] = [first, last.saturating_add(1) / 1000 * 1000].map(Duration::from_nanos);
        let text =
            if most <= least { format!("latency {least:?} to") } else { format!("latency {least:?}..{most:?} to") };
        impair(these, those, true, Impairment::Latency(first, last), &text)
    }

    /// Loses UDP datagrams between two groups with this probability, and repeats the rest with it too.
    ///
    /// # Panics
    /// Unless the probability is from 0 to 1.
    #[track_caller]
    pub fn loss<'a>(
        &self,
        these: impl IntoIterator<Item = &'a Node>,
        those: impl IntoIterator<Item = &'a Node>,
        probability: f64,
    ) -> Fault {
        assert!((0.0..=1.0).contains(&probability), "the probability of loss is {probability}, not from 0 to 1");
        impair(these, those, true, Impairment::Loss(probability), "loses datagrams with")
    }

    /// Resets every TCP connection between two nodes. Bytes on their way are lost.
    pub fn reset_connections(&self, a: &Node, b: &Node) {
        sys::inject(Some(a.id()), Family::Reset, format_args!("connections with {} reset", b.name()));
        kernel(|kernel| kernel.network().reset_connections(a.id(), b.id()));
    }
}

impl Node {
    /// Stops the node's threads while time goes on, as a long garbage collection or a frozen machine would.
    pub fn pause(&self) -> Fault {
        let id = self.id();
        Fault::new(id, Family::Pause, format_args!("paused"), "resumed", |_| {
            kernel(|kernel| kernel.sched().stop(id));
            move || kernel(|kernel| kernel.sched().resume(id))
        })
    }

    /// Sets the node's wall clock ahead for good, by a duration that the seed picks from the range.
    ///
    /// # Panics
    /// If the range is reversed or has no end.
    #[track_caller]
    pub fn clock_skew(&self, range: impl RangeBounds<Duration>) -> Node {
        let (first, last) = span(range);
        let extra = kernel(|kernel| {
            kernel.run.choose(
                self.id(),
                Class::Scenario,
                "clock skew",
                &Ask::Duration { first, last, aim: kernel.run.clock.until_next_deadline() },
            )
        });
        if first + extra > 0 {
            self.clock_ahead(Duration::from_nanos(first + extra)).keep();
        }
        self.clone()
    }

    /// Steps the node's wall clock forward. Healing steps it back. `Instant` is never affected.
    pub fn clock_ahead(&self, by: Duration) -> Fault {
        self.step_clock(nanos(by).into(), format_args!("clock {by:?} ahead"))
    }

    /// Steps the node's wall clock back. Healing steps it forward.
    pub fn clock_behind(&self, by: Duration) -> Fault {
        self.step_clock(-i128::from(nanos(by)), format_args!("clock {by:?} behind"))
    }

    fn step_clock(&self, nanoseconds: i128, text: Arguments<'_>) -> Fault {
        let id = self.id();
        Fault::new(id, Family::Clock, text, "clock corrected", |_| {
            kernel(|kernel| kernel.run.clock.adjust(id, nanoseconds, 0));
            move || kernel(|kernel| kernel.run.clock.adjust(id, -nanoseconds, 0))
        })
    }

    /// Makes the node's wall clock run fast, or slow if this is negative. Healing also takes back what it gained.
    pub fn clock_drift(&self, parts_per_million: i64) -> Fault {
        let id = self.id();
        Fault::new(
            id,
            Family::Clock,
            format_args!("clock drifts by {parts_per_million} ppm"),
            "clock corrected",
            |_| {
                let since = kernel(|kernel| {
                    kernel.run.clock.adjust(id, 0, parts_per_million);
                    kernel.now()
                });
                move || {
                    kernel(|kernel| {
                        let gained =
                            i128::from(nanos(kernel.now().since(since))) * i128::from(parts_per_million) / 1_000_000;
                        kernel.run.clock.adjust(id, -gained, parts_per_million.saturating_neg());
                    });
                }
            },
        )
    }
}
