//! What the search finds in each kind of build, and what it says that it cannot see.

use crate::Project;

const RACES: &str = include_str!("specimens/races.rs");

#[test]
fn each_small_race_fails_a_twentieth_of_the_seeds_optimised_or_not() {
    let project = Project::new(RACES, "");
    for profile in ["", "--release"] {
        let ran = project.run(&format!("test {profile} --seeds 0..200 --keep-going --no-shrink --json")).exits(1);
        let failed = Vec::from_iter(ran.scenarios().iter().map(|it| it["failed"].as_u64().unwrap()));
        assert!(failed.len() == 5 && failed.iter().all(|&failed| failed >= 10), "{profile}: {failed:?}");
    }
}

#[test]
fn a_stripped_test_is_told_what_it_loses() {
    let test = "#[test] fn joins() { std::thread::spawn(|| ()).join().unwrap() }";
    Project::new(test, "[profile.dev]\nstrip = true").run("test").exits(0).says("the program is stripped");
}

#[test]
fn an_optimised_test_that_is_too_long_to_survey_is_told_that_loads_and_stores_are_hidden() {
    let tests = r#"
        use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
        pub fn count_to(last: u64) {
            let counts = [AtomicU64::new(0), AtomicU64::new(0)];
            let count = |id: usize| (0..last).for_each(|_| counts[id].store(counts[1 - id].load(Relaxed), Relaxed));
            std::thread::scope(|s| drop([s.spawn(|| count(0)), s.spawn(|| count(1))]));
        }
        #[test] fn short() { count_to(10) }
        #[test] fn long() { count_to(30_000_000) }"#;
    let (project, note) = (Project::new(tests, ""), "atomic loads and stores are hidden");
    project.run("test --release long --seeds 0..2").exits(0).says(note);
    let short = project.run("test --release short").exits(0);
    assert!(!short.out.contains(note) && !short.err.contains(note), "{}{}", short.out, short.err);
}
