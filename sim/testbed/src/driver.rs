//! Running the testbed's binary from a test, as a user would.

pub use rerace_driver::{Driver, Ran, debug, step_of};

/// A [`Driver`] for the testbed's binary.
#[macro_export]
macro_rules! driver {
    () => {
        $crate::driver::Driver::new(env!("CARGO_BIN_EXE_rerace-testbed"))
    };
}
