//! The smallest binary with rerace's command line. Try `cargo run -p rerace --example smallest -- sweep`.

use std::process::ExitCode;

use rerace::{Scenario, always, secs};

fn main() -> ExitCode {
    rerace::main(vec![Scenario::new("an-hour-passes", |sim| async move {
        tokio::time::sleep(secs(3600)).await;
        always!("time-passes", sim.now() >= secs(3600));
    })])
}
