//! Specimen programs that the simulator is tested on, and a way for tests to run them.

mod busy;
mod checkpoints;
mod cluster;
mod disks;
pub mod driver;
mod endings;
mod escapes;
mod lasting;
mod leaks;
mod plain;
mod programs;
mod races;
mod runner;
mod secrets;
mod services;
mod stable;
mod story;
mod textbook;
mod traced;
mod unannotated;
mod verdicts;
mod writes;

use rerace::Scenario;

/// Every specimen. Many are meant to fail.
pub fn scenarios() -> Vec<Scenario> {
    let groups = [
        endings::scenarios(),
        busy::scenarios(),
        races::scenarios(),
        textbook::scenarios(),
        plain::scenarios(),
        lasting::scenarios(),
        runner::scenarios(),
        stable::scenarios(),
        traced::scenarios(),
        story::scenarios(),
        unannotated::scenarios(),
        cluster::scenarios(),
        escapes::scenarios(),
        services::scenarios(),
        verdicts::scenarios(),
        disks::scenarios(),
        programs::scenarios(),
        writes::scenarios(),
        leaks::scenarios(),
        checkpoints::scenarios(),
        secrets::scenarios(),
        // One group to a line.
    ];
    groups.into_iter().flatten().collect()
}
