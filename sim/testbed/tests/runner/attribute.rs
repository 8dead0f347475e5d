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

/// Panics as it should on its own seeds, and ends in each other way from seed 1000.
#[rerace::test(seeds = 3)]
#[should_panic(expected = "wanted")]
fn panics_so(sim: Sim) {
    assert!(std::panic::catch_unwind(|| panic!("wanted, but handled")).is_err());
    match sim.seed() {
        1000 => {}
        1001 => panic!("another"),
        1002 => std::thread::park(),
        1003 => drop(rerace::real_io("a socket pair", std::os::unix::net::UnixDatagram::pair).unwrap().0.send(b"x")),
        0 => always!("wanted", false),
        _ => panic!("as wanted"),
    }
}

#[should_panic]
#[rerace::test(seeds = 3)]
async fn should_panic_may_come_first_and_want_no_text() {
    panic!("anything");
}

#[track_caller]
fn test(place: &Place, passes: bool, variables: &str, options: &str) -> Ran {
    test_named("specimen", place, passes, variables, options)
}

#[track_caller]
fn test_named(name: &str, place: &Place, passes: bool, variables: &str, options: &str) -> Ran {
    let mut command = place.command(&format!("{variables} --exact attribute::{name} --include-ignored {options}"));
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
    assert!(cargo.contains(" --test runner -- --exact attribute::specimen --nocapture"), "{command}");
    test(&place, false, variables, "--nocapture").says("size #0 = 10");
    test(&place, false, "", "").says("fails small");
    test(&place, true, "RERACE_SAVE_DIR=elsewhere", "--test-threads 1");
}

#[test]
fn a_file_whose_failure_has_moved_names_the_variable_that_mends_it() {
    let place = Place::for_tests();
    let ran = test(&place, false, "RERACE_SEEDS=1000..", "");
    let file = ran.out.lines().find_map(|line| line.strip_prefix("saved   ")).unwrap().split(' ').next().unwrap();
    place.edit(file, "label = \"size\"", "label = \"length\"");
    test(&place, false, "", "").says("in a run nearby").says("RERACE_SHRINK=");
    test(&place, false, &format!("RERACE_SHRINK={file}"), "").says("small fails with 1 choice");
    assert!(place.read(file).contains("label = \"size\""));
}

#[test]
fn a_saved_failure_that_is_not_run_shows_although_the_test_passes() {
    let place = Place::for_tests();
    let ran = test(&place, false, "RERACE_SEEDS=1000..", "");
    let file = ran.out.lines().find_map(|line| line.strip_prefix("saved   ")).unwrap().split(' ').next().unwrap();
    place.edit(file, "attribute/specimen", "attribute/old_name");
    test(&place, true, "", "").says(&format!("not run: {file}"));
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

#[test]
fn a_clusters_variables_do_not_split_a_test() {
    for cluster in ["SLURM_ARRAY_TASK_ID=1 SLURM_ARRAY_TASK_COUNT=64", "JOB_COMPLETION_INDEX=1 RERACE_SHARD_COUNT=64"] {
        test(&Place::for_tests(), false, &format!("{cluster} RERACE_SEEDS=1002..1020"), "").says("small: the size is");
    }
}

#[test]
fn a_test_that_declares_a_failure_is_never_split() {
    test_named("an_error_fails_the_seed", &Place::for_tests(), true, "RERACE_SHARD=1/4", "--nocapture")
        .says("20 seeds");
}

#[test]
fn what_a_passing_test_left_undone_shows_although_its_output_is_captured() {
    let ran = test(&Place::for_tests(), true, "RERACE_SEDES=5 RERACE_SEEDS=0..999 RERACE_FOR=0s RERACE_SHARD=0/2", "");
    ran.says("the nearest is RERACE_SEEDS\n").says("the time ran out after 1 of").says("only that share of its seeds");
}

#[test]
fn a_second_scenario_in_one_test_is_refused() {
    let case = |limit: u64| rerace::Scenario::blocking("table", move |_| always!("limit", limit > 0)).seeds(2).test();
    case(10);
    let refusal = std::panic::catch_unwind(|| case(0)).unwrap_err();
    assert!(refusal.downcast_ref::<String>().unwrap().contains("give each sweep a test of its own"));
}

#[test]
fn should_panic_demands_that_panic_of_every_seed_and_saves_nothing() {
    let place = Place::for_tests();
    for (seed, said) in (1000..).zip(["did not panic", "is not in this panic", "deadlock", "is not simulated"]) {
        let seeds = format!("RERACE_SEEDS={seed}..1010");
        test_named("panics_so", &place, false, &seeds, "").says(said).says(&format!("RERACE_SEED={seed}"));
    }
    test_named("panics_so", &place, true, "", "");
    assert!(!place.path("seeds").exists());
}
