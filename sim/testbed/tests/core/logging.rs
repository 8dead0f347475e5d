//! What enters the trace.

use rerace_testbed::driver;

fn trace(scenario: &str) -> String {
    driver!().run(&format!("replay traced/{scenario} --seed 1 --trace")).exits(0).out
}

#[test]
fn the_trace_has_sql_logs_choices_and_output() {
    let trace = trace("plain");
    for text in [
        "INSERT INTO t VALUES ('bound value')",
        "INFO request{id=7}: shop: charged amount=3",
        "DEBUG shop: wanted",
        "batch size #0 = ",
        "half a line and the rest",
    ] {
        assert!(trace.contains(text), "{text} is missing from\n{trace}");
    }
    assert!(!trace.contains("unwanted"), "{trace}");
}

#[test]
fn a_global_subscriber_gets_events_and_so_does_the_trace() {
    let trace = trace("global-subscriber");
    let kinds: Vec<bool> =
        trace.lines().filter(|line| line.contains("for both")).map(|line| line.contains(" log ")).collect();
    assert_eq!(kinds, [true, false], "one log event, then the subscriber's own output:\n{trace}");
    assert!(trace.lines().any(|line| line.contains("only for theirs") && line.contains(" output ")), "{trace}");
}

#[test]
fn a_scoped_subscriber_can_add_the_layer() {
    assert!(trace("scoped-subscriber").contains("through the layer"));
}

#[test]
fn hooks_are_counted_over_a_sweep() {
    let report = driver!().run("sweep traced/hooks --seeds 0..200 --json").exits(0).json();
    let (reached, measures) = (&report["scenarios"][0]["reached"], &report["scenarios"][0]["measures"]["seed"]);
    assert_eq!(reached["even seed"], 100);
    assert!((20..80).contains(&reached["disk full"].as_u64().unwrap()), "{reached}");
    assert_eq!(
        [&measures["min"], &measures["median"], &measures["max"]].map(|it| it.as_f64().unwrap()),
        [0.0, 99.0, 199.0]
    );
}
