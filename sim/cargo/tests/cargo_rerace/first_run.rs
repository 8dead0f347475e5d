//! What someone sees who runs a suite with no options.

use crate::{Project, RACE, result};

#[test]
fn what_passes_on_an_idle_machine_passes_by_default() {
    let project = Project::new(include_str!("specimens/idle.rs"), "");
    project.run("test --seeds 0..3").exits(0).says("6 passed");
    project.run("test hopes fit --seeds 0..300").exits(0);
    let ran = project.run("test hopes fit --seeds 0..300 --set slow=150ms --json").exits(1);
    assert_eq!((&result(&ran, "enough")["failed"], &result(&ran, "u32")["failed"]), (&1.into(), &0.into()));
    assert!(!ran.err.contains("busy"), "{}", ran.err);
}

#[test]
fn the_date_can_be_set() {
    let library =
        "#[test] fn is_in_2031() { assert_eq!(std::time::UNIX_EPOCH.elapsed().unwrap().as_secs(), 1_924_992_000) }";
    let project = Project::new(library, "");
    project.run("test --seeds 0..3 --set date=2031-01-01").exits(0);
    project.run("test --seeds 0..3 --set date=today").exits(1);
    project.run("test --set date=soon").exits(2).says("date cannot be \"soon\"");
}

#[test]
fn a_failure_that_comes_of_the_date_says_so() {
    let library = "#[test] fn is_new() { assert!(std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() >= 1_798_761_600) }
        #[test] fn is_broken() { panic!() }";
    let project = Project::new(library, "");
    project.run("test is_new --seeds 0..3").exits(1).says("this run passes with --set date=today");
    assert!(!project.run("test is_broken --seeds 0..3").exits(1).out.contains("date=today"));
}

#[test]
fn a_large_red_suite_has_a_short_and_true_summary() {
    let (head, race) = RACE.split_once("#[test]").unwrap();
    let many = |count, test: &str| {
        String::from_iter((0..count).map(|at| format!("#[test] {}\n", test.replace("NUMBER", &at.to_string()))))
    };
    let library = [
        head.to_owned(),
        many(5, &race.replace("a_seat_is_sold_once", "races_NUMBER")),
        many(40, "fn passes_NUMBER() { println!(\"hello from NUMBER\") }"),
        many(30, "fn fails_NUMBER() { panic!(\"always\") }"),
        many(
            20,
            "fn is_refused_NUMBER() { unsafe extern \"C\" { fn syscall(_: i64, ...) -> i64; } unsafe { syscall(321, 0, 0) }; }",
        ),
    ];
    let project = Project::new(&library.concat(), "");
    let ran = project.run("test --seeds 0..30 --no-shrink").exits(3);
    ran.says("40 passed")
        .says("5 failed in some seeds")
        .says("30 failed in every seed")
        .says("20 could not be simulated");
    assert!(ran.out.lines().count() <= 100, "{}", ran.out);
    assert_eq!(
        ran.out.rsplit_once("could not be simulated").unwrap().1.matches("is not simulated").count(),
        1,
        "{}",
        ran.out
    );
    assert_eq!(project.path("seeds/shop").read_dir().unwrap().count(), 5);
    project
        .run("test passes_7 --seeds 0..1 -v --no-fail-fast -- --nocapture --test-threads 1")
        .exits(0)
        .says("hello from 7");
}

#[test]
fn a_failure_in_the_only_seed_that_was_asked_for_is_still_told_from_one_in_every_seed() {
    let project = Project::new(RACE, "");
    let seed =
        result(&project.run("test --no-shrink --save-dir first --json").exits(1), "once")["failures"][0]["first_seed"]
            .take();
    project
        .run(&format!("test --no-shrink --seeds {seed}..+1"))
        .exits(1)
        .says("1 failed in some seeds")
        .says(" passes)");
}

#[test]
fn with_no_options_every_test_gets_seeds_and_those_are_recorded() {
    let ran = Project::new("#[test] fn one() {} #[test] fn other() {}", "").run("test --json").exits(0);
    for test in ran.scenarios() {
        assert!(test["seeds"].as_u64() > Some(0) && test["covered"][0]["end"] == test["seeds"], "{test}");
    }
}

#[test]
fn a_test_that_the_time_cuts_short_is_not_called_passed() {
    let library = "#[test] fn a_is_quick() { std::time::Instant::now(); }
        #[test] fn b_never_ends() { loop { std::hint::black_box(0); } }";
    let ran = Project::new(library, "").run("test --seeds 0..20 --for 0s --jobs 1").exits(1);
    ran.says("0 passed").says("1 stopped early, with no failure so far  (1 seed)").says("1 got no seed");
}
