//! Job queues whose sqlx or SQLite cannot share a build with those in `queues`. `../README.md` tells what
//! each scenario finds.

mod effectum_checkpoint;
mod effectum_retries;
#[path = "../../queues/src/migrations.rs"]
mod migrations;
mod sqlxmq;

fn main() -> std::process::ExitCode {
    let mut scenarios = vec![sqlxmq::scenario()];
    // These have no fixed release.
    if env!("CARGO_PKG_NAME").ends_with("-buggy") {
        scenarios.extend([effectum_checkpoint::scenario(), effectum_retries::scenario()]);
    }
    rerace::main(scenarios)
}
