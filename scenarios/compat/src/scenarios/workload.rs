//! The scenario's own choices, fault points, the order of tasks, and each source of entropy.

use std::collections::HashSet;

use rerace::{Sim, fault, measure, ms, note, secs, sometimes};
use tokio::time::sleep;

async fn work(sim: Sim) -> u64 {
    let (mut failed, size) = (0, sim.number("size", 3..=8));
    for _ in 0..size {
        sleep(sim.duration("think", ms(1)..secs(2))).await;
        let verb = sim.pick("verb", &["get", "put", "delete"]);
        if fault("disk full", 0.2) {
            failed += 1;
            tracing::warn!(verb, "the disk is full");
        }
        if sim.chance("reorder", 0.3) {
            sim.reorder("yields").await;
        }
    }
    let branch = tokio::select! {
        () = async {} => 1,
        () = async {} => 2,
    };
    note!("{} {:?} {branch}", uuid::Uuid::new_v4(), HashSet::<u8>::from_iter(0..6));
    println!("{failed} of {size} failed");
    failed
}

pub async fn run(sim: Sim) -> anyhow::Result<()> {
    let _deadline = sim.deadline("soon", secs(1));
    let (a, b) = (sim.node("a").spawn(work(sim.clone())), sim.node("b").spawn(work(sim.clone())));
    let failed = a.await? + b.await?;
    measure("failed writes", failed as f64);
    sometimes!("no write failed", failed == 0);
    super::conclude(&sim, "few-failures", failed < 4, failed);
    Ok(())
}
