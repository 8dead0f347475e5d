//! `#[rerace::test]` and its environment variables. The tests here start this binary again for one specimen.

use rerace::{Sim, always, sometimes};
use rerace_testbed::driver::Ran;

use crate::place::Place;

/// Passes on its own seeds, and can fail from seed 1000.
#[rerace::test(seeds = 3)]
async fn specimen(sim: Sim) {
    println!("seed {} says hello", sim.seed());
    let size = sim.number("size", 0..100);
    if size > 100 {
        sometimes!("in the body");
        helper();
    }
    always!("small", sim.seed() < 1000 || size < 10, "the size is {size}");
}

fn helper() {
    sometimes!("in a helper");
}

#[rerace::test(seeds = 20, known_failure = "error")]
fn an_error_fails_the_seed(sim: Sim) -> Result<(), String> {
    sometimes!("in another test", false);
    if sim.chance("fail", 0.5) { Err("no".into()) } else { Ok(()) }
}

#[track_caller]
fn test(place: &Place, passes: bool, variables: &str, options: &str) -> Ran {
    let mut command = place.command(&format!("{variables} --exact attribute::specimen {options}"));
    Ran::of(command.env_remove("RUST_TEST_NOCAPTURE")).exits(if passes { 0 } else { 101 })
}

#[test]
fn a_failure_is_saved_and_stays_red_on_the_default_seeds() {
    let place = Place::for_tests();
    let ran = test(&place, false, "RERACE_SEEDS=1000.. RERACE_JOBS=1 RERACE_HTML=page.html", "");
    ran.says("FAIL runner/attribute/specimen  seed 100").says("small: the size is 10").says("(1 choice");
    assert!(place.read("page.html").contains("says hello"));
    let command = ran.out.lines().find_map(|line| line.strip_prefix("replay  ")).unwrap();
    let (variables, cargo) = command.split_once(" cargo test").unwrap();
    assert!(cargo.ends_with(" -- --exact attribute::specimen --nocapture"), "{command}");
    test(&place, false, variables, "--nocapture").says("size #0 = 10");
    test(&place, false, "", "").says("fails small");
    test(&place, true, "RERACE_SAVE_DIR=elsewhere", "--test-threads 1");
}

#[test]
fn a_stale_file_names_the_variable_that_mends_it() {
    let place = Place::for_tests();
    let ran = test(&place, false, "RERACE_SEEDS=1000..", "");
    let file = ran.out.lines().find_map(|line| line.strip_prefix("saved   ")).unwrap().split(' ').next().unwrap();
    place.edit(file, "label = \"size\"", "label = \"length\"");
    test(&place, false, "", "").says("STALE").says("RERACE_SHRINK=");
    test(&place, false, &format!("RERACE_SHRINK={file}"), "").says("small fails with 1 choice");
    assert!(place.read(file).contains("label = \"size\""));
}

#[test]
fn one_seed_shows_its_output_only_when_it_is_not_captured() {
    let place = Place::for_tests();
    test(&place, true, "RERACE_SEED=0x7", "--nocapture").says("seed 7 says hello");
    let captured = test(&place, true, "RERACE_SEED=7", "");
    assert!(!captured.out.contains("hello") && captured.err.is_empty(), "{}{}", captured.out, captured.err);
}

#[test]
fn the_variables_narrow_a_sweep_or_say_what_is_wrong_with_them() {
    let place = Place::for_tests();
    test(&place, true, "RERACE_SEEDS=0..9 RERACE_SHARD=1/4 RERACE_FOR=1h", "--nocapture").says("2 seeds, shard 1/4");
    test(&place, false, "RERACE_SEEDS=9..3", "").says("RERACE_SEEDS=9..3: the range is reversed");
    test(&place, false, "RERACE_REPLAY=absent.toml", "").says("cannot read absent.toml");
}

/// Under libtest a worker has a second thread, which must not take the signal that a seed has ended.
#[test]
fn a_thousand_short_seeds_all_come_back() {
    let variables = "RERACE_SEEDS=0..1000 RERACE_JOBS=8";
    test(&Place::for_tests(), true, variables, "--nocapture").says("1000 seeds");
}

#[test]
fn a_test_owns_the_labels_of_its_body_and_its_helpers() {
    test(&Place::for_tests(), false, "RERACE_REQUIRE_REACHED=1", "")
        .says("never reached: \"in a helper\", \"in the body\"\n");
}
