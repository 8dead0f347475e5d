//! Sweeping a scenario inside `cargo test`.

pub(crate) fn run(scenario: crate::Scenario) {
    panic!("cannot run {}", scenario.name);
}
