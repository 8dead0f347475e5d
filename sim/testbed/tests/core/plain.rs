//! Switches at plain accesses and at system calls, spurious returns, crowds, and misuses of freed memory.

use rerace_testbed::driver;

/// Each scenario with the share of its seeds that fail, in percent.
fn rates(patterns: &str, seeds: u64) -> Vec<(String, u64)> {
    let ran = driver!().run(&format!("sweep {patterns} --seeds 0..{seeds} --keep-going --no-shrink --json")).exits(1);
    let rate = |it: &serde_json::Value| (it["name"].to_string(), 100 * it["failed"].as_u64().unwrap() / seeds);
    ran.scenarios().iter().map(rate).collect()
}

#[test]
fn each_small_race_fails_a_twentieth_of_the_seeds() {
    let rates = rates("plain/ spurious/ calls/", 400);
    assert!(rates.len() == 9 && rates.iter().all(|(_, rate)| *rate >= 5), "{rates:?}");
}

#[test]
fn a_race_that_needs_forty_threads_held_at_one_place_fails_a_hundredth() {
    assert!(rates("crowd/40", 300)[0].1 >= 1);
}

#[test]
fn each_shrinks_to_its_kind_of_choice_and_replays() {
    for (scenario, label) in [
        ("plain/lost-update", " at plain "),
        ("plain/lost-wake", " at plain Condvar::wait"),
        ("spurious/wait", "spurious return of Condvar::wait in "),
        ("spurious/weak-exchange", "spurious return of AtomicBool::compare_exchange_weak in "),
        ("calls/two-frames", " at call "),
    ] {
        let driver = driver!();
        let failure = &driver.run(&format!("sweep {scenario} --json")).exits(1).scenarios()[0]["failures"][0];
        let path = failure["file"].as_str().unwrap();
        let file = std::fs::read_to_string(driver.folder().join(path)).unwrap();
        assert!(file.contains(label) && file.matches("label =").count() <= 3, "{file}");
        driver.run_on("replay", [path]).exits(1).says(failure["check"].as_str().unwrap());
    }
}

#[test]
fn a_switch_at_a_plain_access_is_shown_by_its_source_line_and_enumerated() {
    let ran = driver!().run("sweep plain/lost-update").exits(1);
    ran.says("is stopped before writing memory").says("*self.0.get() = to");
    driver!().run("sweep plain/lost-wake --exhaust=2").exits(1).says("deadlock");
}

#[test]
fn sound_code_passes_and_every_run_repeats() {
    driver!().run("sweep sound/ --seeds 0..500").exits(0);
    let ran = driver!().run("verify plain/ spurious/ calls/ sound/ freed/ --seeds 0..60 --json");
    assert!(ran.code == 1 && ran.scenarios().iter().all(|it| it["stopped_early"] == false), "{}", ran.err);
}

#[test]
fn a_use_after_free_and_a_double_free_are_caught_where_they_happen() {
    let source = include_str!("../../src/plain.rs");
    let place = |text| format!("plain.rs:{}", 1 + source.lines().position(|line| line.contains(text)).unwrap());
    let ran = driver!().run("sweep freed/used --seeds 0..20").exits(1);
    ran.says("use after free").says(&place("the late write")).says(&place("the first free"));
    assert_eq!(rates("freed/twice", 20)[0].1, 100);
}
