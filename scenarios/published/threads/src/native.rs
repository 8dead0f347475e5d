//! A plain loop of one case, with no simulation, to compare with.

use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

const LIMIT: Duration = Duration::from_secs(60);

/// Prints the CPU seconds up to the first round that panics, or that hangs for longer than `patience`. The time that a
/// round has hung for is left out. It prints nothing if a minute passes without one.
pub fn repeat(round: impl Fn() + Send + 'static, patience: Duration) -> ExitCode {
    std::panic::set_hook(Box::new(|_| ()));
    let (start, (passed, rounds)) = (Instant::now(), mpsc::channel());
    let spent = move || cpu_time::ProcessTime::now().as_duration();
    thread::spawn(move || {
        while start.elapsed() < LIMIT {
            round();
            passed.send(spent()).unwrap();
        }
    });
    let mut latest = spent();
    while start.elapsed() < LIMIT {
        // This thread seldom wakes, so that it disturbs no race.
        thread::sleep(patience.min(LIMIT));
        match rounds.try_iter().last() {
            Some(spent) => latest = spent,
            None if start.elapsed() >= LIMIT => break,
            None => {
                println!("{}", latest.as_secs_f64());
                break;
            }
        }
    }
    ExitCode::SUCCESS
}
