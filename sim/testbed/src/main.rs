//! The `rerace` command line over the specimens.

fn main() -> std::process::ExitCode {
    rerace::main(rerace_testbed::scenarios())
}
