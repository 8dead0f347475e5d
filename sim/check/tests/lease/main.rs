//! Tests of the lease checker.

mod histories;
mod model;
