//! Bugs of durability in published crates. Each case was written after reading the fix or its changelog, and uses the
//! crate as its docs describe. The only faults are power cuts, at points that the seed picks.

mod atomicwrites_missing_fsync;
mod redb_cut_while_growing;
mod redb_repair_panics;

use std::process::ExitCode;

use rerace::Scenario;

fn main() -> ExitCode {
    let cases = [
        Scenario::blocking("atomicwrites-missing-fsync", atomicwrites_missing_fsync::body),
        Scenario::blocking("redb-cut-while-growing", redb_cut_while_growing::body),
        Scenario::blocking("redb-repair-panics", redb_repair_panics::body),
    ];
    rerace::main(cases.map(|case| case.seeds(1000)).into())
}
