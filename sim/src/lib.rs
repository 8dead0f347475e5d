//! Deterministic simulation testing for unmodified Rust programs.
