//! A released seed file is still a test of its failure, whatever run today's rules make of it.

use std::fs;

use crate::{RELEASES, driver, files, fixture, fixture_of};

/// Every file expects to fail, so it is green only if its own run, or one nearby, shows its failure.
#[track_caller]
fn each_shows_its_failure(folder: &str) {
    let folders = RELEASES.map(|release| fixture_of(release, folder));
    let report = driver().run_on("replay --json", &folders).json();
    let runs = report["runs"].as_array().unwrap_or_else(|| panic!("{report}"));
    assert_eq!(runs.len(), folders.iter().map(|folder| files(folder).len()).sum::<usize>());
    for run in runs {
        let saved: toml::Table = fs::read_to_string(run["file"].as_str().unwrap()).unwrap().parse().unwrap();
        assert_eq!(run["check"].as_str(), saved["check"].as_str(), "{run:#}");
        // A call that is not simulated is never green, whatever the file expects.
        assert_eq!(run["as_expected"], run["kind"] != "unsupported", "{run:#}");
    }
}

#[test]
fn scripted_files_show_their_failures() {
    each_shows_its_failure("scripted");
}

#[test]
fn drawn_files_show_their_failures() {
    each_shows_its_failure("drawn");
}

#[test]
fn files_that_switch_threads_at_allocations_show_their_failures() {
    each_shows_its_failure("allocations");
}

#[test]
fn files_of_built_in_scenarios_show_their_failures() {
    each_shows_its_failure("built-in");
    driver().run_on("replay", [fixture("exactly-once/sqlite.toml")]).exits(0).says("fails charged-once");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn files_from_postgres_show_their_failures() {
    each_shows_its_failure("postgres");
}

#[test]
fn shrink_upgrades_a_folder_of_them() {
    let driver = driver();
    for release in RELEASES {
        fs::copy(
            fixture_of(release, "scripted/lease/shrunk.toml"),
            driver.folder().join(release).with_extension("toml"),
        )
        .unwrap();
    }
    driver.run("shrink .").exits(0);
    assert!(
        files(driver.folder()).iter().all(|file| fs::read_to_string(file).unwrap().contains("format = 3\nrelease"))
    );
    let runs = driver.run("replay . --json").exits(0).json()["runs"].take();
    assert!(runs.as_array().unwrap().iter().all(|run| run["fingerprint_changed"] == false), "{runs}");
}

#[test]
fn a_file_whose_failure_cannot_be_found_is_red() {
    let driver = driver();
    let text = fs::read_to_string(fixture("scripted/endings/error.toml")).unwrap();
    fs::write(driver.folder().join("other.toml"), text.replace("check = \"error\"", "check = \"other\"")).unwrap();
    driver.run("replay other.toml").exits(1).says("not found in 1000 runs nearby");
}
