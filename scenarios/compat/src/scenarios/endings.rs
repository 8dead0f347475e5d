//! The ways to fail other than by a check. A panic is left out, since its message holds a path.

use std::sync::mpsc;
use std::thread;

use rerace::{Scenario, Sim, ms};

pub fn scenario() -> Scenario {
    Scenario::blocking("frozen/endings", run)
        .param("by", ["error", "deadlock", "livelock", "unsupported"])
        .max_steps(500)
}

fn run(sim: Sim) -> Result<(), &'static str> {
    thread::sleep(sim.duration("first", ms(1)..ms(100)));
    match sim.param("by") {
        "error" => Err("refused"),
        "deadlock" => {
            let (_sender, receiver) = mpsc::channel();
            receiver.recv().map_err(|_| "closed")
        }
        "livelock" => loop {
            thread::sleep(ms(1));
        },
        _ => sim.unsupported("time travel"),
    }
}
