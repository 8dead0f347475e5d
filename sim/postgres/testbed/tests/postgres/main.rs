//! Drives the testbed's scenarios, and the fixture itself, against a real server.

mod schemas;
mod sweeps;

const TESTBED: &str = env!("CARGO_BIN_EXE_postgres-testbed");

/// A test attribute hides its function from rustdoc, so the manual's example is run as a test of its own.
#[test]
fn the_manual_shows_the_example_that_is_tested() {
    let (_, example) = include_str!("../../../tests/postgres_example.rs").split_once("\n\n").unwrap();
    assert!(include_str!("../../../../../docs/postgres.md").contains(example));
}
