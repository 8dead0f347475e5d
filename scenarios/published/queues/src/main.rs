//! Job queues on sqlx 0.8. `../README.md` tells what each scenario finds.

mod apalis;
mod graphile;
mod migrations;
mod sqlxmq;
mod underway;
mod underway_stale_worker;

fn main() -> std::process::ExitCode {
    let mut scenarios = vec![graphile::scenario()];
    // These have no fixed release.
    if env!("CARGO_PKG_NAME").ends_with("-buggy") {
        scenarios.extend([
            apalis::scenario(),
            sqlxmq::scenario(),
            underway::scenario(),
            underway_stale_worker::scenario(),
        ]);
    }
    rerace::main(scenarios)
}
