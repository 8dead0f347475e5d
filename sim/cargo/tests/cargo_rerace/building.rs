//! Which tests are built, and how.

use crate::{Project, RACE, names, result};

const PASSES: &str = "#[test] fn opens() {} mod till { #[test] fn opens() {} #[test] fn closes() {} }";

#[test]
fn a_workspace_runs_each_test_in_its_own_package() {
    let project = Project::empty();
    project.write("Cargo.toml", "[workspace]\nresolver = \"3\"\nmembers = [\"front desk\", \"store\"]\n");
    project.write(".cargo/config.toml", "[env]\nCURRENCY = \"euro\"\n");
    project.package("front desk", "desk", RACE, "");
    project.package("store", "store", "", "");
    project.write("store/build.rs", "fn main() { println!(\"cargo::rustc-env=AISLE=7\") }");
    project.write("store/stock.txt", "apples");
    let test = r#"#[test] fn is_at_home() {
        assert_eq!(std::fs::read_to_string("stock.txt").unwrap(), "apples");
        assert_eq!(["CARGO_PKG_NAME", "CURRENCY", "AISLE"].map(|it| std::env::var(it).unwrap()), ["store", "euro", "7"]);
    }"#;
    project.write("store/tests/home.rs", test);

    let ran = project.run("test --workspace --seeds 0..100 --json").exits(1);
    assert_eq!(names(&ran), ["desk/a_seat_is_sold_once", "store/home/is_at_home"]);
    assert_eq!(result(&ran, "is_at_home")["failed"], 0);
    assert!(project.path("front desk/seeds/desk").is_dir());
    project.run_in("front desk/src", "replay ../seeds").exits(1).says("the test panicked");
    assert_eq!(names(&project.run("test -p store --seeds 0..3 --json").exits(0)), ["store/home/is_at_home"]);
}

#[test]
fn a_failure_replays_with_its_features_and_profile() {
    let project = Project::new(
        &format!("#![cfg(all(feature = \"seats\", not(debug_assertions)))]\n{RACE}"),
        "[features]\nseats = []",
    );
    project.run("test --features seats").exits(2).says("there is no test to run");
    let ran = project.run("test --release --features seats --json").exits(1);
    project.obey(&result(&ran, "once")["failures"][0]["replay"]).exits(1).says("the test panicked");
    project.run("replay seeds --features seats").exits(2).says("no test is named");
}

#[test]
fn filters_select_as_libtests_do() {
    let project = Project::new(PASSES, "");
    let selected = |filter: &str| names(&project.run(&format!("list --json {filter}")).exits(0));
    assert_eq!(selected("open"), ["shop/opens", "shop/till::opens"]);
    assert_eq!(selected("opens -- --exact"), ["shop/opens"]);
    assert_eq!(selected("till:: --skip open"), ["shop/till::closes"]);
    assert_eq!(selected("shop/till::closes"), ["shop/till::closes"]);
    project.run("test clozes").exits(2).says("no test matches \"clozes\"; did you mean \"closes\"?");
}

#[test]
fn a_build_error_is_cargos_own() {
    let ran = Project::new("fn broken() -> u8 { \"text\" }", "").run("test --json").exits(2);
    ran.says("mismatched types");
    assert!(ran.json()["error"].as_str().unwrap().contains("cargo could not build the tests"));
    Project::empty().run("test").exits(2).says("could not find `Cargo.toml`");
}

#[test]
fn a_custom_harness_is_named_and_never_run() {
    let project = Project::new(PASSES, "[[test]]\nname = \"own\"\nharness = false");
    project.write("tests/own.rs", "fn main() { std::fs::write(\"ran\", \"\").unwrap() }");
    project.run("test --seeds 0..1").exits(0).says("left out shop/own: a custom harness");
    project.run("test --test own").exits(2).says("cannot run shop/own: a custom harness");
    assert!(!project.path("ran").exists());
}
