//! The command line.

/// Runs the `rerace` command line over these scenarios.
pub fn main(scenarios: Vec<crate::Scenario>) -> std::process::ExitCode {
    crate::process::serve_if_launched(scenarios);
    std::process::ExitCode::from(2)
}
