//! The kits pass sound systems, and catch a planted flaw under each of their checks.

#![forbid(unsafe_code)]

mod histories;
mod jobs;
mod locks;
mod workload_examples;
mod workloads;

/// A test attribute hides its function from rustdoc, so the manual's examples are run as tests of their own.
#[test]
fn the_manual_shows_the_examples_that_are_tested() {
    for example in [include_str!("../queue_example.rs"), include_str!("../lock_example.rs")] {
        let (_, example) = example.split_once("\n\n").unwrap();
        assert!(include_str!("../../../../docs/kits.md").contains(example));
    }
    for example in include_str!("workload_examples.rs").split("\n\n").skip(3) {
        assert!(include_str!("../../../../docs/workloads.md").contains(example), "{example}");
    }
}
