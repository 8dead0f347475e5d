//! Drives the testbed's scenarios, and the fixture itself, against a real server.

mod lifecycle;
mod sweeps;

const TESTBED: &str = env!("CARGO_BIN_EXE_postgres-testbed");
