//! Each way of going wrong is reported as what it is, and the sweep goes on.

use rerace_testbed::driver;

#[test]
fn each_ending_is_named_and_costs_only_its_own_seed() {
    let report = driver!().run("sweep ending --seeds 0..3 --keep-going --no-shrink --json").exits(1).json();
    let scenarios = report["scenarios"].as_array().unwrap();
    let expected = [
        ("check", "check", "one and one is not three"),
        ("error", "check", "bad news"),
        ("program-error", "check", "the program on a returned an error: \"no disk\""),
        ("thread-panic", "panic", "in a thread"),
        ("task-panic", "panic", "a.0 panicked at"),
        ("panic-under-own-hook", "panic", "my own report"),
        ("deadlock", "deadlock", "main.0 waits for main.1 (left) to exit"),
        ("livelock", "livelock", "the busiest thread is spinner.0"),
        ("abort", "crash", "aborted after printing: giving up"),
        ("exit", "crash", "called exit(7)"),
        ("stack-overflow", "crash", "stack overflow in deep.0"),
        ("out-of-memory", "crash", "out of memory"),
        ("endless-loop", "timeout", "main.0 ran out of real time"),
        ("stuck-real-io", "timeout", "waiting for the printer"),
    ];
    assert_eq!(scenarios.len(), expected.len());
    for (name, kind, words) in expected {
        let scenario = scenarios.iter().find(|scenario| scenario["name"] == format!("ending/{name}")).unwrap();
        let failure = &scenario["failures"][0];
        assert_eq!((&scenario["passed"], &scenario["failed"]), (&2.into(), &1.into()), "{scenario}");
        assert_eq!(failure["kind"], kind, "{scenario}");
        assert!(failure["message"].as_str().unwrap().contains(words), "{scenario}");
    }
}

#[test]
fn a_deadlock_shows_where_each_thread_waits() {
    let out = driver!().run("replay ending/deadlock --seed 1 --trace").exits(1).out;
    for (thread, lock) in [("main.1 (left)", 1), ("main.2 (right)", 2)] {
        assert!(out.contains(&format!("{thread} waits for lock or signal #{lock}")), "{out}");
        let (_, after) = out.split_once(&format!("{thread} waits in")).unwrap_or_else(|| panic!("{out}"));
        assert!(after.lines().nth(1).is_some_and(|frame| frame.contains("endings")), "{out}");
    }
}
