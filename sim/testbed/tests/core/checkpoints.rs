//! A block of seeds shares what comes before a checkpoint, and nothing that comes after it.

use rerace_testbed::driver;

#[test]
fn a_copy_is_the_run_from_the_start_and_leaves_nothing_for_the_next() {
    let result = driver!().run("verify checkpoint/state --seeds 0..20 --json").exits(0).scenarios().remove(0);
    let varies = |label: &str| result["measures"][label]["min"] != result["measures"][label]["max"];
    assert_eq!(["shared", "own", "entropy"].map(varies), [false, true, true], "{result}");
    let result = driver!().run("sweep checkpoint/state --seeds 254..258 --json").exits(0).scenarios().remove(0);
    assert_ne!(result["measures"]["shared"]["min"], result["measures"]["shared"]["max"]);
    driver!().run("verify checkpoint/real --seeds 0..4").exits(0).says("a checkpoint was ignored");
}

#[test]
fn a_kit_takes_none_if_its_user_has_drawn_a_value() {
    for (draws, label, varies) in [("no", "entropy", false), ("yes", "drawn", true)] {
        let ran = driver!().run(&format!("verify checkpoint/kit --set draws={draws} --seeds 0..8 --json")).exits(0);
        let measured = &ran.scenarios()[0]["measures"][label];
        assert_eq!(measured["min"] != measured["max"], varies, "{measured}");
    }
}

#[test]
fn a_race_after_it_is_found_shrunk_and_replayed() {
    let driver = driver!();
    driver.run("sweep checkpoint/race --seeds 0..200").exits(1).says("no-lost-update").says("checkpoints.rs:");
    driver.run("replay seeds").says("no-lost-update");
    assert!(!driver.run("verify checkpoint/race --seeds 0..60").exits(1).out.contains("diverged"));
}

#[test]
fn a_copy_that_dies_costs_one_seed() {
    let ran = driver!().run("sweep checkpoint/dies --seeds 0..4 --jobs 1 --keep-going --no-shrink --json").exits(1);
    assert_eq!((&ran.scenarios()[0]["passed"], &ran.scenarios()[0]["failed"]), (&3.into(), &1.into()));
}

#[test]
fn a_block_that_never_reaches_it_is_no_pass() {
    driver!().run("sweep checkpoint/late --seeds 255..257").exits(3).says("returned before its checkpoint");
}
