//! Specimen programs that the simulator is tested on, and a way for tests to run them.

pub mod driver;
mod endings;
mod races;
mod stable;

use rerace::Scenario;

/// Every specimen. Many are meant to fail.
pub fn scenarios() -> Vec<Scenario> {
    let groups = [
        endings::scenarios(),
        races::scenarios(),
        stable::scenarios(),
        // One group to a line.
    ];
    groups.into_iter().flatten().collect()
}
