//! Switches at atomic operations and locks: what they find, and that what they find shrinks and replays.

use std::collections::BTreeSet;
use std::process::Command;

use rerace_testbed::driver;
use rerace_testbed::driver::{Driver, Ran};
use serde_json::Value;

const CLASSIC: &str = "textbook/load-then-store textbook/check-then-act textbook/lock-order";

fn failed(scenario: &Value) -> u64 {
    scenario["failed"].as_u64().unwrap()
}

/// A seed that fails the same way twice gives exit 1, and one that diverges gives 3 and ends its scenario.
#[track_caller]
fn assert_repeats(ran: &Ran) {
    assert!(ran.code == 1 && ran.scenarios().iter().all(|it| it["stopped_early"] == false), "{}", ran.err);
}

#[test]
fn the_classic_races_each_fail_a_tenth_of_the_seeds_and_shrink_to_a_switch_that_replays() {
    let driver = driver!();
    let scenarios = driver.run(&format!("sweep {CLASSIC} --seeds 0..200 --keep-going --json")).exits(1).scenarios();
    assert_eq!(scenarios.len(), 3);
    for scenario in scenarios {
        assert!(failed(&scenario) >= 20, "{scenario}");
        let path = scenario["failures"][0]["file"].as_str().unwrap();
        let file = std::fs::read_to_string(driver.folder().join(path)).unwrap();
        assert!(file.matches("label =").count() <= 3 && !file.contains("build_specific"), "{file}");
        assert!(file.contains(" at atomic ") && file.contains("in rerace_testbed::textbook::"), "{file}");
        driver.run_on("replay", [path]).exits(1).says(scenario["failures"][0]["check"].as_str().unwrap());
    }
}

#[test]
fn every_kind_of_lock_and_channel_is_a_place_to_switch() {
    let names = ["read-then-write-lock", "parking-lot", "tokio-mutex", "empty-then-done", "torn-snapshot"];
    let patterns = names.map(|name| format!("textbook/{name}")).join(" ");
    let scenarios = driver!().run(&format!("sweep {patterns} --seeds 0..500 --no-shrink --json")).exits(1).scenarios();
    assert_eq!(Vec::from_iter(scenarios.iter().map(failed)), [1; 5]);
}

#[test]
fn a_race_after_a_hundred_thousand_other_operations_is_about_as_easy_to_find() {
    let sweep = "sweep textbook/after-long-work --seeds 16..64 --keep-going --no-shrink --json";
    let scenario = &driver!().run(sweep).exits(1).scenarios()[0];
    assert!(failed(scenario) >= 5, "{scenario}");
}

#[test]
fn exhaust_enumerates_the_switches_of_a_small_test() {
    for options in ["--exhaust=1", "--exhaust=1 --label atomic"] {
        let scenarios = driver!().run(&format!("sweep {CLASSIC} {options} --keep-going --json")).exits(1).scenarios();
        for scenario in scenarios {
            assert!(failed(&scenario) > 0 && scenario["exhausted"] == true, "{scenario}");
            assert!(scenario["seeds"].as_u64().unwrap() < 50, "{scenario}");
        }
    }
}

#[test]
fn runs_with_switches_repeat() {
    assert_repeats(
        &driver!().run(&format!("verify {CLASSIC} textbook/empty-then-done pipeline slow --seeds 10..40 --json")),
    );
}

#[test]
fn a_seed_means_one_run_whatever_was_swept_before_it() {
    let steps = |seeds: &str, jobs| {
        let sweep = format!("sweep pipeline --seeds {seeds} --jobs {jobs} --json");
        driver!().run(&sweep).exits(0).scenarios()[0]["steps"].as_u64().unwrap()
    };
    let alone: Vec<u64> = (14..19).map(|seed| steps(&format!("{seed}..+1"), 1)).collect();
    assert_eq!(alone.iter().sum::<u64>(), steps("14..19", 2));
    assert!(BTreeSet::from_iter(&alone).len() > 1, "{alone:?}");
}

#[test]
fn races_are_found_under_an_allocator_that_has_a_lock_of_its_own() {
    let driver = Driver::new(env!("CARGO_BIN_EXE_own-allocator"));
    driver.run("sweep one-leader --seeds 0..100").exits(1).says(" at atomic Mutex::lock in ");
    assert_repeats(&driver.run("verify one-leader --seeds 0..40 --json"));
}

#[test]
fn a_stripped_program_still_switches_at_locks_and_is_told_what_it_loses() {
    let driver = driver!();
    let stripped = driver.folder().join("stripped");
    let strip = Command::new("strip").arg(env!("CARGO_BIN_EXE_rerace-testbed")).arg("-o").arg(&stripped).status();
    assert!(strip.expect("strip comes with a C toolchain").success());
    let sweep = ["sweep", "textbook/lock-order", "--seeds", "0..500"];
    let ran = Ran::of(Command::new(stripped).args(sweep).current_dir(driver.folder())).exits(1);
    ran.says("deadlock").says("the program is stripped").says(" in the code at 0x");
}

/// The block is too large to be guarded, so only its contents give it away.
#[rerace::test(seeds = 100, known_failure = "reads-what-it-wrote")]
fn some_seeds_show_a_read_of_freed_memory() {
    // SAFETY: it is not, which is the point. The block stays mapped, and the read is volatile.
    let read = unsafe {
        let block = std::hint::black_box(libc::malloc(64 << 10).cast::<u64>());
        block.add(4).write_volatile(7);
        libc::free(block.cast());
        block.add(4).read_volatile()
    };
    rerace::always!("reads-what-it-wrote", read == 7);
}
