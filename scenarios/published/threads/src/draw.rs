//! Values that the seed picks, or in a native loop that are random.

use std::ops::Range;
use std::time::Duration;

use rerace::Sim;

pub fn duration(label: &str, range: Range<Duration>) -> Duration {
    match Sim::current() {
        Some(sim) => sim.duration(label, range),
        None => range.start + (range.end - range.start).mul_f64(fastrand::f64()),
    }
}

pub fn chance(label: &str, probability: f64) -> bool {
    Sim::current().map_or_else(|| fastrand::f64() < probability, |sim| sim.chance(label, probability))
}
