//! Tests of the linearizability checker.

#![deny(unsafe_code)]

mod brute_force;
mod histories;
mod long;
