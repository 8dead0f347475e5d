//! Real programs as nodes, and functions as programs.

mod c;
mod children;
mod endings;
mod functions;
mod manual;
mod races;
mod search;
mod servers;
mod sharing;

use std::ffi::OsStr;

use rerace_testbed::driver;
use rerace_testbed::driver::Ran;

/// Runs a command of the testbed's, with the program that its scenario is to start.
fn with_program(arguments: &str, program: impl AsRef<OsStr>, argument: &str) -> Ran {
    let driver = driver!();
    Ran::of(driver.command(arguments).env("PROGRAM", program).env("ARGUMENT", argument))
}
