//! The `rerace` command line with the `rollout/` scenarios alone.

fn main() -> std::process::ExitCode {
    rerace::main(rerace_rollout::scenarios())
}
