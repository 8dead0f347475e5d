//! `rerace::Sweep`, called from a test. The example in its documentation calls it from `main`.

use rerace::{Scenario, Sweep, always};

use crate::place::Place;

#[test]
fn some_seed_rolls_a_six() -> Result<(), rerace::SweepError> {
    let dice = Scenario::blocking("dice", |sim| always!("not-six", sim.number("roll", 1..7) != 6));
    let report = Sweep::new(dice).seeds(0..200).run()?;
    assert_eq!(report.passed + report.failed, 200);
    assert_eq!(report.failures[0].check, "not-six");
    Ok(())
}

#[test]
fn the_manual_shows_the_test_above() {
    let manual = include_str!("../../../../docs/command-line.md");
    let example = manual.split_once("#[test]\n").unwrap().1.split_once("```").unwrap().0;
    assert!(include_str!("library.rs").contains(example), "{example}");
}

/// With the flaw, every fifth seed fails a check, and seed 13 panics.
fn specimen() -> Scenario {
    let scenario = Scenario::blocking("specimen", |sim| {
        println!("a seed speaks");
        if sim.param("flaw") == "planted" {
            always!("not-fifth", sim.seed() % 5 != 0, "seed {} is a fifth", sim.seed());
            assert_ne!(sim.seed(), 13);
        }
    });
    scenario.param("flaw", ["none", "planted"]).seeds(7)
}

#[test]
fn failures_come_back_grouped_by_check() {
    let report = Sweep::new(specimen()).set("flaw", "planted").seeds(1..21).jobs(2).run().unwrap();
    assert_eq!((report.passed, report.failed), (15, 5));
    let groups = Vec::from_iter(report.failures.iter().map(|it| (it.check.as_str(), it.seed, it.count)));
    assert_eq!(groups, [("not-fifth", 5, 4), ("panic", 13, 1)]);
    assert_eq!(report.failures[0].message, "seed 5 is a fifth");
}

#[test]
fn a_failing_sweep_prints_nothing_and_saves_nothing() {
    let place = Place::for_tests();
    let words = "--exact library::failures_come_back_grouped_by_check --nocapture --quiet";
    let output = place.command(words).output().unwrap();
    let (out, err) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    let is_libtests =
        |line: &str| ["", ".", "running 1 test"].contains(&line) || line.starts_with("test result: ok. 1 ");
    assert!(output.status.success() && out.lines().all(is_libtests) && err.is_empty(), "{out}{err}");
    assert_eq!(std::fs::read_dir(place.path("")).unwrap().count(), 0);
}

#[test]
fn a_second_sweep_in_one_test_is_refused() {
    let report = Sweep::new(specimen()).run().unwrap();
    assert_eq!((report.passed, report.failed, report.failures), (7, 0, Vec::new()));
    let failing = Scenario::blocking("specimen", |_| always!("never", false));
    assert!(Sweep::new(failing).run().unwrap_err().to_string().contains("already run"));
}

#[test]
fn a_sweep_that_could_test_nothing_is_refused() {
    // Each has a thread of its own, and ends before it would launch a job.
    let refusal = |thread: std::thread::Builder, sweep: Sweep| {
        thread.spawn(|| sweep.run().unwrap_err().to_string()).unwrap().join().unwrap()
    };
    let named = || std::thread::Builder::new().name("named".into());
    assert!(refusal(named(), Sweep::new(specimen()).seeds(3..3)).contains("no seeds"));
    assert!(refusal(named(), Sweep::new(specimen()).set("flaws", "none")).contains("did you mean \"flaw\""));
    assert!(refusal(std::thread::Builder::new(), Sweep::new(specimen())).contains("thread of `main`"));
}
