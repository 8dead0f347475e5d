//! The `rerace` command line with the `rollout/` scenarios alone.

#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    rerace::main(rerace_rollout::scenarios())
}
