//! The rerace command line with the `mint/` scenarios only, which is quicker to build than the full binary.

#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    rerace::main(rerace_mint::scenarios())
}
