//! One binary, one scenario, one seed: one run.

use std::collections::BTreeSet;
use std::process::Command;

use rerace_testbed::driver;
use rerace_testbed::driver::Ran;

const SOURCES: [&str; 12] = [
    "hash-map",
    "hashbrown",
    "uuid",
    "rand",
    "rand-0.8",
    "wall-clock",
    "instant",
    "heap-address",
    "sqlite-random",
    "select",
    "spawn-blocking",
    "multi-thread",
];

#[test]
fn each_source_of_chance_follows_the_seed_and_nothing_else() {
    let driver = driver!();
    for source in SOURCES {
        let value = |seed: u64| {
            let trace = driver.run(&format!("replay stable/{source} --seed {seed} --trace --kind note")).exits(0).out;
            let found = trace.lines().find_map(|line| Some(line.split_once("value ")?.1.to_owned()));
            found.unwrap_or_else(|| panic!("{source} noted no value:\n{trace}"))
        };
        let first: Vec<String> = (0..8).map(value).collect();
        assert_eq!(first, (0..8).map(value).collect::<Vec<_>>(), "{source} differs between launches");
        assert!(first.iter().collect::<BTreeSet<_>>().len() >= 3, "{source} hardly varies by seed: {first:?}");
    }
}

#[test]
fn a_fingerprint_ignores_the_folder_the_environment_and_the_trace() {
    let driver = driver!();
    let mut fingerprints = BTreeSet::new();
    for seed in 0..6 {
        let fingerprint = |options: &str, adjust: &dyn Fn(&mut Command)| {
            let mut command = driver.command(&format!("replay stable/everything --seed {seed} --json {options}"));
            adjust(&mut command);
            Ran::of(&mut command).exits(0).json()["runs"][0]["fingerprint"].as_str().unwrap().to_owned()
        };
        let plain = fingerprint("", &|_| {});
        assert_eq!(plain, fingerprint("--trace", &|_| {}));
        assert_eq!(plain, fingerprint("", &|command| _ = command.current_dir("/")));
        assert_eq!(plain, fingerprint("", &|command| _ = command.env_clear()));
        assert_eq!(plain, fingerprint("", &|command| _ = command.env("PADDING", "x".repeat(100_001))));
        assert_eq!(plain, fingerprint("", &|command| _ = command.env("RUST_LOG", "trace").env("RUST_BACKTRACE", "1")));
        fingerprints.insert(plain);
    }
    assert_eq!(fingerprints.len(), 6);
}

#[test]
fn a_fingerprint_ignores_the_job_count_and_the_seeds_before_it() {
    let driver = driver!();
    let saved = |options: &str| {
        let folder = options.replace(' ', "");
        let sweep = format!("sweep stable-until-seed-17 --no-shrink --save-dir ./{folder} {options}");
        driver.run(&sweep).exits(1);
        std::fs::read_to_string(driver.folder().join(folder).join("stable-until-seed-17/not-seventeen-17.toml"))
            .unwrap()
    };
    let alone = saved("--seeds 17..18 --jobs 1");
    assert!(alone.contains("fingerprint"), "{alone}");
    assert_eq!(alone, saved("--seeds 0..30 --jobs 1"));
    assert_eq!(alone, saved("--seeds 5..30 --jobs 3"));
}

#[test]
fn verify_finds_no_divergence_under_any_strategy() {
    for strategy in ["default", "uniform", "pct", "deadline"] {
        driver!().run(&format!("verify stable --seeds 0..12 --strategy {strategy}")).exits(0);
    }
}

#[test]
fn verify_names_the_step_at_which_a_leak_enters() {
    let ran = driver!().run("verify leaky --seeds 0..2").exits(3);
    assert!(ran.out.contains("first differ at step 2") && ran.out.contains("the counter reads"), "{}", ran.out);
}

#[test]
fn nothing_is_left_in_the_temporary_folder() {
    let driver = driver!();
    let base = driver.folder().join("base");
    std::fs::create_dir(&base).unwrap();
    Ran::of(driver.command("sweep stable/everything scratch --seeds 0..6 --keep-going").env("RERACE_TMPDIR", &base))
        .exits(1);
    assert_eq!(std::fs::read_dir(&base).unwrap().count(), 0);
}

#[test]
fn each_seed_gets_an_empty_scratch_folder_even_after_an_abort() {
    let report = driver!().run("sweep scratch --seeds 0..6 --keep-going --jobs 1 --json").exits(1).json();
    let scenario = &report["scenarios"][0];
    assert_eq!((scenario["passed"].as_u64(), scenario["failures"].as_array().map(Vec::len)), (Some(3), Some(1)));
    assert_eq!(scenario["failures"][0]["kind"], "crash");
}
