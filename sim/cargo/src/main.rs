//! `cargo rerace`: runs a package's tests, as they are, under many seeds of a deterministic simulation.
//!
//! This package knows cargo and libtest. The commands themselves are rerace's.

#![forbid(unsafe_code)]

mod build;
mod metadata;
mod runner;

use std::process::ExitCode;

fn main() -> ExitCode {
    runner::record_if_asked().unwrap_or_else(|| rerace::__suite::main(build::binaries))
}
