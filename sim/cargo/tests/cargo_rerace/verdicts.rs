//! What is said of each kind of test.

use crate::{Project, RACE, names, result};

const KINDS: &str = include_str!("specimens/kinds.rs");

#[test]
fn each_test_has_its_own_verdict_in_its_group() {
    let project = Project::new(KINDS, "");
    let ran = project.run("test --seeds 0..100 --set slow=200ms --json").exits(3);
    let counts = |name| ["seeds", "failed"].map(|key| result(&ran, name)[key].as_u64().unwrap());
    assert!(["/adds", "/panics_as_promised"].iter().all(|name| result(&ran, name)["makes_no_choice"] == true));
    assert_eq!([counts("/waits_an_hour"), counts("/handles_a_panic")], [[100, 0]; 2]);
    assert_eq!(result(&ran, "/does_not_panic")["failures"][0]["check"], "should_panic");
    assert_eq!(result(&ran, "/uses_a_message_queue")["failures"][0]["kind"], "unsupported");

    let summary = ran.err.rsplit_once("\n9 tests\n").unwrap_or_else(|| panic!("{}", ran.err)).1;
    let in_order = [
        "4 passed",
        "2 failed in some seeds, which is a race",
        "shop/depends_on_the_order_of_a_set",
        "shop/hopes_that_a_sleep_is_enough",
        "it takes a slow thread",
        "2 failed in every seed",
        "shop/does_not_panic",
        "shop/returns_an_error",
        "no stock",
        "1 could not be simulated",
        "shop/uses_a_message_queue",
    ];
    in_order
        .iter()
        .fold(summary, |rest, words| rest.split_once(words).unwrap_or_else(|| panic!("{words}?\n{summary}")).1);
    assert_eq!(summary.matches("slow thread").count(), 1, "{summary}");
    ran.says("left out 1 ignored test");

    let saved = Vec::from_iter(project.path("seeds/shop").read_dir().unwrap().map(|it| it.unwrap().file_name()));
    assert_eq!(saved.len(), 2, "only the races are saved: {saved:?}");

    project.run("test hopes --seeds 0..100 --set slow=none --set limits=high").exits(0);
    assert_eq!(names(&project.run("test --json -- --ignored").exits(0)), ["shop/is_ignored"]);
    project.run("verify waits handles --seeds 0..20").exits(0);
}

#[test]
fn tests_that_write_fixed_paths_disturb_nothing() {
    let project = Project::new(include_str!("specimens/paths.rs"), "");
    project.write("data/stock.txt", "apples");
    let ran = project.run("test --seeds 0..10 --jobs 2 --json").exits(0);
    assert_eq!(Vec::from_iter(ran.scenarios().iter().map(|it| it["passed"].clone())), [10; 5]);
    assert_eq!(project.read("data/stock.txt"), "apples");
    assert!(!project.path("data/lock").exists());
}

#[test]
fn shards_merge_and_junit_has_a_case_for_each_test() {
    let project = Project::new(RACE, "");
    for shard in 0..2 {
        let ran = project
            .run(&format!("test --seeds 0..60 --keep-going --no-shrink --save-dir {shard} --shard {shard}/2 --json"));
        project.write(&format!("{shard}.json"), &ran.out);
    }
    let merged = project.run("merge 0.json 1.json --junit junit.xml --json").exits(1);
    let whole = project.run("test --seeds 0..60 --keep-going --no-shrink --json").exits(1);
    assert_eq!(result(&merged, "once")["seeds"], 60);
    assert_eq!(result(&merged, "once")["failed"], result(&whole, "once")["failed"]);
    assert!(project.read("junit.xml").contains("name=\"shop/a_seat_is_sold_once"));
    project.run("test --for 1h --no-shrink --save-dir timed").exits(1).says("1 failed in some seeds");
}

#[test]
fn an_abort_does_not_hide_the_panic_that_led_to_it() {
    let library = "struct Loan;
        impl Drop for Loan { fn drop(&mut self) { panic!(\"and another\") } }
        #[test] fn aborts() { let _loan = Loan; panic!(\"the real mistake\") }";
    let ran = Project::new(library, "").run("test --seeds 0..1").exits(1);
    ran.says("the test panicked at src/lib.rs:3: the real mistake").says("and then the test died of SIGABRT");
}
