//! The `rerace` binary.

#![forbid(unsafe_code)]

use std::process::ExitCode;

fn main() -> ExitCode {
    let mut scenarios = Vec::new();
    scenarios.extend(rerace_scenarios::scenarios());
    scenarios.extend(rerace_failover::scenarios());
    scenarios.extend(rerace_mint::scenarios());
    scenarios.extend(rerace_redis::scenarios());
    scenarios.extend(rerace_rollout::scenarios());
    rerace::main(scenarios)
}
