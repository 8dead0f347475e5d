//! Tests of the lease checker.

#![forbid(unsafe_code)]

mod histories;
mod model;
