//! Small scenarios that between them meet every kind of choice. The seed files depend on each line of them.
//!
//! Each notes what it observes, so the fingerprint covers what the program saw as well as what the simulator did.

mod chaos;
mod clocks;
mod endings;
mod lease;
mod postgres;
mod tcp;
mod threads;
mod workload;

use std::fmt::Debug;

use rerace::{Scenario, Sim, always};

pub fn all() -> Vec<Scenario> {
    let scenarios = [
        Scenario::new("frozen/chaos", chaos::run),
        Scenario::blocking("frozen/clocks", clocks::run),
        Scenario::new("frozen/lease", lease::run),
        Scenario::new("frozen/tcp", tcp::run),
        Scenario::blocking("frozen/threads", threads::run),
        Scenario::new("frozen/workload", workload::run),
        postgres::scenario(),
    ];
    let mut scenarios = Vec::from(scenarios.map(|scenario| scenario.param("fail", ["on-bug", "at-end"])));
    scenarios.push(endings::scenario());
    scenarios
}

/// Ends a run. Only a failing run is saved, so `fail=at-end` fails every seed, whether or not it met the bug.
fn conclude(sim: &Sim, check: &str, holds: bool, seen: impl Debug) {
    always!("at-end", sim.param("fail") != "at-end", "saw {seen:?} at {:?}", sim.now());
    always!(check, holds, "saw {seen:?}");
}
