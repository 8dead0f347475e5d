//! Tests of the linearizability checker.

#![forbid(unsafe_code)]

mod brute_force;
mod histories;
