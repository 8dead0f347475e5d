//! The binary that replays the released seed files: the frozen scenarios, and the built-in ones.

#![forbid(unsafe_code)]

#[allow(dead_code, reason = "compiling it is the check")]
mod api;
mod scenarios;

use std::process::ExitCode;

fn main() -> ExitCode {
    let groups =
        [scenarios::all(), rerace_scenarios::scenarios(), rerace_mint::scenarios(), rerace_rollout::scenarios()];
    rerace::main(groups.into_iter().flatten().collect())
}
