//! The examples and specimens, run as a user would run them. See the `test` script.

use rerace_driver::Driver;
use serde_json::Value;

const SPECIMENS: &str = env!("CARGO_BIN_EXE_specimens");

/// Sweeps one scenario, and returns its failures.
#[track_caller]
fn failures(driver: &Driver, arguments: &str, code: i32) -> Vec<Value> {
    let reports = driver.run(&format!("sweep {arguments} --json")).exits(code).scenarios();
    reports[0]["failures"].as_array().unwrap().clone()
}

/// Demands a line that has these words in this order.
#[track_caller]
fn assert_line(text: &str, words: &[&str]) {
    let matches = |line: &str| words.iter().try_fold(line, |rest, word| Some(rest.split_once(word)?.1)).is_some();
    assert!(text.lines().any(matches), "no line has {words:?}\n{text}");
}

/// Replays, from its number and from its file, each of 100 seeds that one sweep reports.
fn select_failures_replay(scenario: &str) {
    let driver = Driver::new(SPECIMENS);
    let failures = failures(&driver, &format!("{scenario} --seeds 0..260 --keep-going --no-shrink"), 1);
    assert!((100..160).contains(&failures.len()), "select! should go either way, but {} seeds failed", failures.len());
    for failure in &failures[..100] {
        let by_number = format!("{scenario} --seed {}", failure["first_seed"]);
        let [fresh, saved] = [&by_number, failure["file"].as_str().unwrap()]
            .map(|run| driver.run(&format!("replay {run} --json")).exits(1).json()["runs"][0].take());
        assert_eq!((&fresh["check"], &saved["check"]), (&failure["check"], &failure["check"]));
        assert_eq!(fresh["fingerprint"], saved["fingerprint"]);
    }
}

/// Returns the trace of the example's planted flaw.
fn lease_example_passes_and_catches_its_flaw(binary: &'static str) -> String {
    let driver = Driver::new(binary);
    let report = driver.run("sweep --seeds 0..20 --json").exits(0).json();
    assert_eq!(report["scenarios"][0]["reached"]["the lease was taken over"], 20);
    driver.run("verify --seeds 0..10").exits(0);
    let failure = &failures(&driver, "--seeds 0..100 --set flaw=no-fencing", 1)[0];
    assert_eq!(failure["check"], "owner-commits");
    let trace = driver.run(&format!("replay {} --trace", failure["file"].as_str().unwrap())).exits(1).out;
    assert_line(&trace, &[" 0.5", " store ", "lease granted with token 2"]);
    trace
}

#[cfg(feature = "turmoil")]
#[path = "../../../scenarios/compat/src/api/turmoil.rs"]
mod released_api;

#[cfg(feature = "turmoil")]
mod on_turmoil {
    use std::time::{Instant, SystemTime};

    use rerace::ms;

    use super::*;

    #[test]
    fn select_failures_replay_without_turmoil() {
        select_failures_replay("select");
    }

    #[test]
    fn select_failures_replay_inside_a_host() {
        select_failures_replay("turmoil/select");
    }

    #[test]
    fn the_lease_example_shows_messages() {
        let trace = lease_example_passes_and_catches_its_flaw(env!("CARGO_BIN_EXE_turmoil-lease"));
        assert_line(&trace, &[" a ", "to store: TCP SYN"]);
        assert_line(&trace, &[" store ", "from b: TCP ["]);
        assert_line(&trace, &["held on its way to store"]);
    }

    #[test]
    fn a_panic_in_a_spawned_task_fails_the_seed() {
        let failure = &failures(&Driver::new(SPECIMENS), "turmoil/spawned-panic", 1)[0];
        assert_eq!(failure["kind"], "panic");
        assert_line(failure["message"].as_str().unwrap(), &["in a spawned task"]);
    }

    #[test]
    fn crashes_and_bounces_are_in_the_trace() {
        let trace = Driver::new(SPECIMENS).run("replay turmoil/bounce --seed 0 --trace").exits(0).out;
        assert_line(&trace, &[" server ", "crashed"]);
        assert_line(&trace, &[" server ", "restarted"]);
    }

    #[rerace::test(seeds = 2)]
    fn std_time_follows_turmoil(scenario: rerace::Sim) -> turmoil::Result {
        let mut sim = turmoil::Builder::new().tick_duration(ms(5)).build();
        sim.client("client", async move {
            assert_eq!(scenario.current_node().name(), "client");
            let (instant, wall) = (Instant::now(), SystemTime::now());
            tokio::time::sleep(ms(2502)).await;
            assert_eq!((instant.elapsed(), wall.elapsed()?), (ms(2500), ms(2500)));
            Ok(())
        });
        rerace::turmoil::run(&mut sim)
    }

    #[test]
    fn outside_a_simulation_run_only_steps() -> turmoil::Result {
        let mut sim = turmoil::Builder::new().build();
        sim.client("client", async { Err("the client ran".into()) });
        assert_eq!(rerace::turmoil::run(&mut sim).unwrap_err().to_string(), "the client ran");
        Ok(())
    }
}

#[cfg(feature = "madsim")]
mod on_madsim {
    use madsim::runtime::{Handle, Runtime};
    use rerace::{Sim, secs};

    use super::*;

    #[test]
    fn select_failures_replay_inside_a_task() {
        select_failures_replay("select");
    }

    #[test]
    fn the_lease_example_shows_tasks_messages_and_faults() {
        let trace = lease_example_passes_and_catches_its_flaw(env!("CARGO_BIN_EXE_madsim-lease"));
        assert_line(&trace, &[" b ", "10.0.0.3:7000 -> 10.0.0.1:7000"]);
        assert_line(&trace, &[" store ", "10.0.0.1:7000 <- 10.0.0.2:7000"]);
        assert_line(&trace, &[" a ", "pause"]);
        assert_line(&trace, &[" a ", "resume"]);
        assert_line(&trace, &[" store ", "task "]);
    }

    #[test]
    fn code_outside_madsim_is_refused() {
        for scenario in ["no-runtime", "rerace-node"] {
            let failure = &failures(&Driver::new(SPECIMENS), scenario, 3)[0];
            assert_line(failure["message"].as_str().unwrap(), &["not simulated", "--cfg madsim"]);
        }
    }

    #[rerace::test(seeds = 3)]
    async fn an_async_test_runs_on_madsim_with_our_seed(sim: Sim) {
        assert_eq!(Handle::current().seed(), sim.seed());
        madsim::time::sleep(secs(60)).await;
        assert_eq!(sim.now().as_secs(), 60);
    }

    #[rerace::test(seeds = 3)]
    fn a_test_may_build_its_own_runtime(sim: Sim) {
        let runtime = Runtime::with_seed_and_config(sim.seed(), madsim::Config::default());
        let name = runtime.create_node().name("a").build().spawn(async move { sim.current_node().name().to_owned() });
        assert_eq!(runtime.block_on(name).unwrap(), "a");
    }
}
