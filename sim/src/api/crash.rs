//! Killing a node: now, or at a point that the seed picks.

use std::time::Duration;

use super::node::start_thread;
use super::{Fault, Hold, Node, Sim, Task};
use crate::integrations;
use crate::kernel::net::{Farewell, Impairment};
use crate::kernel::{NodeId, Trigger};
use crate::model::{Family, Tag};
use crate::sys::{self, kernel};

/// How a node dies.
#[derive(Clone, Copy)]
pub(super) struct Death {
    pub cuts_power: bool,
    pub farewell: Farewell,
}

impl Death {
    const CRASH: Death = Death { cuts_power: false, farewell: Farewell::Reset };
    const POWER_CUT: Death = Death { cuts_power: true, ..Death::CRASH };

    /// What the choice of its point calls it.
    pub fn label(self) -> &'static str {
        if self.cuts_power { "power cut" } else { "crash" }
    }
}

impl Node {
    /// Kills the node. Healing the fault runs its [programs](Node::start) again.
    ///
    /// No destructor runs. Its sockets are reset, its files are closed, its locks on them are freed, and its open SQLite
    /// transaction is lost. What it wrote stays, and so does memory that nodes share, including any lock that it held
    /// there. If a node crashes itself, this does not return.
    ///
    /// # Panics
    /// On the node `main`.
    #[track_caller]
    pub fn crash(&self) -> Fault {
        self.die(Death::CRASH, None)
    }

    /// A [crash](Node::crash) in which the node's [disk](Node::disk) also loses what the seed picks of all that was
    /// not synced. The node may be down already.
    ///
    /// # Panics
    /// On the node `main`.
    #[track_caller]
    pub fn power_cut(&self) -> Fault {
        self.die(Death::POWER_CUT, None)
    }

    /// [Crashes](Node::crash) the node, and restarts it after this long. A node may do this to itself.
    #[track_caller]
    pub fn crash_for(&self, downtime: Duration) {
        if self.id() != NodeId::MAIN && kernel(|kernel| kernel.current_node()) == self.id() {
            self.die_from_outside(Death::CRASH, Some(downtime));
        }
        let crash = self.crash();
        start_thread(NodeId::MAIN, "restart", move || {
            std::thread::sleep(downtime);
            crash.heal();
        });
    }

    /// [Crashes](Node::crash) the node at a [point](Node::hold_across) that the seed picks, or else once `limit` has
    /// passed. The task gives the fault as soon as it has struck. Call this before the work that it should cut across.
    ///
    /// # Panics
    /// On the node `main`.
    #[track_caller]
    pub fn crash_within(&self, limit: Duration) -> Task<Fault> {
        self.die_within(Death::CRASH, limit)
    }

    /// Like [`crash_within`](Node::crash_within), for a [power cut](Node::power_cut).
    #[track_caller]
    pub fn power_cut_within(&self, limit: Duration) -> Task<Fault> {
        self.die_within(Death::POWER_CUT, limit)
    }

    #[track_caller]
    fn die_within(&self, death: Death, limit: Duration) -> Task<Fault> {
        let (node, hold) = (self.clone(), self.arm_death(death, limit));
        Sim::current().expect("a node exists only in a simulation").node("main").thread(move || {
            hold.wait();
            node.die(death, Some(&hold))
        })
    }

    /// A hold that stops the node where it is to die. See [`Trigger::Strike`].
    #[track_caller]
    fn arm_death(&self, death: Death, limit: Duration) -> Hold {
        self.assert_mortal();
        let at = kernel(|kernel| kernel.now() + limit);
        self.arm(|| Trigger::Strike { label: death.label(), at, period: None })
    }

    #[track_caller]
    fn assert_mortal(&self) {
        assert!(self.id() != NodeId::MAIN, "the node main runs the scenario, and cannot crash");
    }

    /// `hold` is the one that has stopped it at a point, if any has.
    #[track_caller]
    pub(super) fn die(&self, death: Death, hold: Option<&Hold>) -> Fault {
        let id = self.id();
        self.assert_mortal();
        if kernel(|kernel| kernel.current_node()) == id {
            self.die_from_outside(death, None);
        }
        // A thread that was preempted may be inside a lock that all nodes need, such as the one on standard error.
        kernel(|kernel| kernel.sched().stop(id));
        while kernel(|kernel| !kernel.threads.is_safe_to_kill(id)) {
            sys::yield_now();
        }
        let place = hold.and_then(Hold::point).map(|point| format!(" before {point}")).unwrap_or_default();
        let (family, what) =
            if death.cuts_power { (Family::PowerCut, "lost power") } else { (Family::Crash, "crashed") };
        let manner = match death.farewell {
            Farewell::Reset => "",
            Farewell::EndOfFile => ", closing its connections",
            Farewell::Silence => ", in silence",
        };
        Fault::new(id, family, format_args!("{what}{place}{manner}"), "restarted", |step| {
            let cut = kernel(|kernel| {
                kernel.run.tag(step, Tag::Crash);
                kernel.kill(id, death.farewell);
                kernel.sched().resume(id);
                let cut = if death.farewell == Farewell::Silence { kernel.network().links_to(id) } else { Vec::new() };
                cut.iter().for_each(|&(from, to)| kernel.network().impair(from, to, step, Impairment::Cut));
                cut
            });
            integrations::release(id);
            sys::kill_programs_of(id);
            if death.cuts_power {
                sys::cut_power(id);
            }
            self.mark_crashed();
            let node = self.clone();
            move || {
                kernel(|kernel| cut.into_iter().for_each(|(from, to)| kernel.network().repair(from, to, step)));
                node.restart();
            }
        })
    }

    fn die_from_outside(&self, death: Death, downtime: Option<Duration>) -> ! {
        let node = self.clone();
        start_thread(NodeId::MAIN, "crash", move || match downtime {
            Some(downtime) => node.crash_for(downtime),
            None => node.die(death, None).keep(),
        });
        loop {
            std::thread::park();
        }
    }
}
