//! What must hold in every profile, and with any allocator.

use rerace::{Sim, secs};
use rerace_driver::Driver;

fn driver() -> Driver {
    Driver::new(env!("CARGO_BIN_EXE_specimens"))
}

#[test]
fn races_between_locks_are_found_and_replay() {
    let driver = driver();
    let sweep = "sweep textbook/check-then-act textbook/lock-order textbook/parking-lot --seeds 0..100 --json";
    for scenario in driver.run(sweep).exits(1).scenarios() {
        let failure = &scenario["failures"][0];
        driver.run_on("replay", failure["file"].as_str()).exits(1).says(failure["check"].as_str().unwrap());
    }
}

#[test]
fn races_between_loads_and_stores_are_found_and_waits_end_early() {
    for scenario in ["textbook/load-then-store", "plain/lost-wake", "spurious/wait", "spurious/park"] {
        driver().run(&format!("sweep {scenario} --seeds 0..200 --no-shrink")).exits(1);
    }
}

#[test]
fn reports_have_the_lines_of_races_and_of_stuck_threads_and_tasks() {
    for (scenario, lines) in [
        ("last-ticket", &["is stopped before", "if !stock.is_empty()", "meanwhile", "stock.take()"][..]),
        ("lock-order", &["main.1 waits in", "held by main.1", "held by main.2", "let _ledger = ledger.lock()"]),
        ("task-lock-order", &["payer.await", "locks.1.lock().await", "same.0.lock().await"]),
        ("livelock", &["task 1 on main.0 waits in", "inbox.recv().await"]),
    ] {
        let ran = driver().run(&format!("sweep bare/{scenario} --seeds 0..200")).exits(1);
        lines.iter().for_each(|line| _ = ran.says(line));
    }
}

#[test]
fn busy_programs_end() {
    driver().run("sweep busy --seeds 0..2").exits(0);
}

#[test]
fn runs_repeat() {
    driver().run("verify pipeline busy/spin-lock --seeds 10..30").exits(0);
}

/// It needs tokio's `test-util` feature, which the main workspace leaves off.
#[rerace::test(seeds = 5, flavor = "current_thread", start_paused = true)]
async fn a_paused_runtime_keeps_its_own_time(sim: Sim) {
    let start = tokio::time::Instant::now();
    tokio::time::advance(secs(60)).await;
    assert_eq!((start.elapsed(), sim.now()), (secs(60), secs(0)));
}
