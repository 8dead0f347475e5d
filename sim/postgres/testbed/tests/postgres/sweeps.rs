//! What sweeps find, and what they do not.

use rerace_driver::Driver;
use serde_json::Value;

use crate::TESTBED;

/// Sweeps, and returns the scenarios' reports.
#[track_caller]
fn sweep(arguments: &[&str], exit: i32) -> Vec<Value> {
    Driver::new(TESTBED).run_on("sweep --json --no-shrink --jobs 1", arguments).exits(exit).scenarios()
}

fn named<'a>(reports: &'a [Value], name: &str) -> &'a Value {
    reports.iter().find(|report| report["name"] == name).unwrap()
}

fn failed_check(reports: &[Value], name: &str) -> Option<String> {
    Some(named(reports, name)["failures"][0]["check"].as_str()?.to_owned())
}

#[test]
#[ignore = "needs PostgreSQL"]
fn locks_clocks_faults_and_the_protocol_work_on_parallel_jobs() {
    let reports = &Driver::new(TESTBED).run("sweep works --seeds 0..20 --jobs 2 --json").exits(0).scenarios();
    for (name, label) in [
        ("works/deadlock", "a deadlock"),
        ("works/many-waiters", "a wakes first"),
        ("works/many-waiters", "c wakes first"),
        ("works/reset", "backends left waiting"),
    ] {
        assert!(named(reports, name)["reached"][label].as_u64() > Some(0), "{label}");
    }
    let random = &named(reports, "works/random")["measures"]["random"];
    assert!(random["min"].as_f64() < Some(0.3) && random["max"].as_f64() > Some(0.7), "{random}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_isolation_level_shows_the_anomalies_that_it_allows_and_no_others() {
    for (level, lost_update, write_skew) in
        [("read committed", true, true), ("repeatable read", false, true), ("serializable", false, false)]
    {
        let level = format!("level={level}");
        let arguments = ["races/lost-update", "races/write-skew", "--seeds", "0..50", "--set", &level];
        let reports = sweep(&arguments, i32::from(write_skew));
        for (name, allowed) in [("lost-update", lost_update), ("write-skew", write_skew)] {
            let scenario = format!("races/{name}");
            assert_eq!(failed_check(&reports, &scenario), allowed.then(|| format!("no-{name}")), "{level}");
            let raced = named(&reports, &scenario)["reached"]["a serialization failure"].as_u64() > Some(0);
            assert!(allowed || raced, "{name} never raced under {level}");
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_hold_at_a_gate_stops_the_whole_node_in_some_seeds() {
    let name = "races/stalled-heartbeat";
    let reports = sweep(&[name, "--seeds", "0..40", "--keep-going"], 1);
    assert_eq!(failed_check(&reports, name).as_deref(), Some("keeps-beating"));
    assert!(named(&reports, name)["reached"]["only the statement stalled"].as_u64() > Some(0));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_race_inside_a_function_is_found_by_gates_alone() {
    let name = "races/inside-a-function";
    sweep(&[name, "--seeds", "0..50", "--set", "by=nothing"], 0);
    let reports = sweep(&[name, "--seeds", "0..50", "--set", "by=delays"], 1);
    assert_eq!(failed_check(&reports, name).as_deref(), Some("no-lost-update"));

    let driver = Driver::new(TESTBED);
    let story = driver.run(&format!("sweep {name} --seeds 0..50 --set by=hold")).exits(1).out;
    let file = driver.folder().join("seeds").join(name).read_dir().unwrap().next().unwrap().unwrap().path();
    let file = std::fs::read_to_string(file).unwrap();
    // The function has several gates after its read, and any of them will do.
    for (text, hold) in [(story, "held before"), (file, "hold")] {
        assert!(text.lines().any(|line| line.contains(hold) && line.contains(" in deposit()")), "{text}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn racing_migrations_a_blind_retry_and_a_forbidden_deadlock_are_caught() {
    sweep(&["races/migrations", "--seeds", "0..15"], 0);
    let reports = sweep(
        &[
            "races/migrations",
            "races/blind-retry",
            "races/forbidden-deadlock",
            "--seeds",
            "0..50",
            "--set",
            "lock=none",
        ],
        1,
    );
    assert_eq!(failed_check(&reports, "races/migrations").as_deref(), Some("both-start"));
    assert_eq!(failed_check(&reports, "races/blind-retry").as_deref(), Some("applied-once"));
    assert_eq!(failed_check(&reports, "races/forbidden-deadlock").as_deref(), Some("no-sql-deadlock"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn runs_from_a_checkpoint_are_those_from_the_start() {
    Driver::new(TESTBED).run("verify works races/write-skew races/migrations --seeds 0..10").exits(0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_stuck_query_is_named_and_later_seeds_go_on() {
    let ran = Driver::new(TESTBED).run("sweep stuck works/reset --seeds 0..1 --no-shrink --jobs 1").exits(1);
    ran.says("timeout: ").says("deadlock: every thread waits").says("waits for main (an advisory lock)");
    ran.says("ok   works/reset");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_shows_its_values_and_its_rows() {
    let ran = Driver::new(TESTBED).run("replay races/lost-update --seed 0 --trace");
    ran.says("UPDATE accounts SET balance = $1 WHERE id = 1 with $1 = 110 -> 1 row");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn statements_that_take_rows_in_opposite_orders_deadlock_and_in_one_order_do_not() {
    let reports = sweep(&["rows", "--seeds", "0..60", "--set", "second=DESC"], 1);
    assert_eq!(reports.len(), 5);
    for report in &reports {
        assert_eq!(report["failures"][0]["check"], "no-sql-deadlock", "{}", report["name"]);
    }
    sweep(&["rows", "--seeds", "0..10"], 0);
}
