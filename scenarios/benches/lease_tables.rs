//! Prints the measured tables of `providers/README.md`: `cargo bench --bench lease_tables [-- TABLE...]`.

#![forbid(unsafe_code)]

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use rerace_driver::Driver;
use rerace_providers::sqlite::Flaw;
use rerace_scenarios::{Backend, Case};
use serde_json::Value;

const SEEDS: u64 = 200;
const STRATEGIES: [&str; 4] = ["default", "deadline", "pct", "uniform"];
/// Searches for each median, and the seeds that one search may use.
const SEARCHES: u64 = 11;
const SEEDS_PER_SEARCH: u64 = 1000;

fn main() {
    let tables: [(&str, fn()); 3] = [("flaws", flaws), ("strategies", strategies), ("validation", validation)];
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let Some(unknown) = wanted.iter().find(|name| tables.iter().all(|(known, _)| known != name)) {
        eprintln!("there is no table {unknown:?}; the tables are flaws, strategies and validation");
        std::process::exit(2);
    }
    for (name, print) in tables {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            print();
            println!();
        }
    }
}

/// One report for each scenario.
fn sweep(arguments: &str) -> Vec<Value> {
    let ran = Driver::new(env!("CARGO_BIN_EXE_rerace")).run(&format!("sweep --json --no-shrink {arguments}"));
    assert!(matches!(ran.code, 0 | 1), "{arguments}: {}", ran.err);
    ran.scenarios()
}

fn failures(report: &Value) -> &[Value] {
    report["failures"].as_array().expect("a report lists failures")
}

fn flaws() {
    println!(
        "| Flaw | Rules broken | First five tests | `takeover-race` | `renewal-race` | `storm` | `power-storm` |\n|---|---|---|---|---|---|---|"
    );
    for flaw in Flaw::ALL.iter().map(|flaw| flaw.name()) {
        let reports = sweep(&format!("lease --keep-going --seeds 0..{SEEDS} --set flaw={flaw}"));
        let rules: BTreeSet<_> = reports.iter().flat_map(failures).map(|found| found["check"].to_string()).collect();
        let rules = Vec::from_iter(rules).join(", ").replace('"', "`");
        let name = |report: &Value| report["name"].as_str().expect("a name").replace("lease/", "");
        let share = |report: &Value| report["failed"].as_f64().expect("a count") * 100.0 / SEEDS as f64;

        let races = ["takeover-race", "renewal-race", "storm", "power-storm"];
        let scripted = reports.iter().filter(|report| !races.contains(&&*name(report)) && share(report) > 0.0);
        let scripted: Vec<_> = scripted.map(|report| format!("`{}` {}%", name(report), share(report))).collect();
        let races = races.map(|race| reports.iter().find(|report| name(report) == race).expect("it ran"));
        let races = races.map(|report| format!("{}%", share(report)));
        let scripted = if scripted.is_empty() { "0%".to_owned() } else { scripted.join(", ") };
        println!("| `{flaw}` | {rules} | {scripted} | {} |", races.join(" | "));
    }
}

/// A scenario in which the flaw needs luck, where there is one: a scripted test finds its flaw with any seed.
fn searching_scenario(flaw: Flaw) -> &'static str {
    match flaw {
        Flaw::CheckThenCommit | Flaw::PartialAck | Flaw::ReusedToken => "takeover-race",
        Flaw::RenewalShortens => "renewal-never-shortens",
        Flaw::FetchThenLock | Flaw::AckDeletesUnfetched => "storm",
        Flaw::UnsyncedCommits => "power-storm",
        _ => "renewal-race",
    }
}

fn strategies() {
    println!("| Flaw | Scenario | {} |\n|---|---|---|---|---|---|", STRATEGIES.join(" | "));
    for &flaw in Flaw::ALL {
        let (scenario, flaw) = (searching_scenario(flaw), flaw.name());
        let median = |strategy| {
            let search = |index| {
                let (first, last) = (index * SEEDS_PER_SEARCH, (index + 1) * SEEDS_PER_SEARCH);
                let options = format!("--strategy {strategy} --seeds {first}..{last} --set flaw={flaw}");
                let reports = sweep(&format!("lease/{scenario} {options}"));
                let found = failures(&reports[0]).iter().filter_map(|found| found["first_seed"].as_u64()).min();
                found.map_or(u64::MAX, |seed| seed - first + 1)
            };
            let mut needed: Vec<u64> = (0..SEARCHES).map(search).collect();
            needed.sort();
            match needed[needed.len() / 2] {
                u64::MAX => format!("over {SEEDS_PER_SEARCH}"),
                median => median.to_string(),
            }
        };
        println!("| `{flaw}` | `{scenario}` | {} |", STRATEGIES.map(median).join(" | "));
    }
}

fn validation() {
    println!(
        "| Provider | Functions | Real clock, elapsed | Simulation, CPU | Simulated time |\n|---|---|---|---|---|"
    );
    for backend in Backend::ALL {
        let reports = sweep(&format!("validation --seeds 0..1 --jobs 1 --set provider={}", backend.name()));
        assert!(reports.iter().all(|report| failures(report).is_empty()), "a validation function failed");
        let total = |key: &str| reports.iter().filter_map(|report| report[key].as_f64()).sum::<f64>();
        let (simulated, covered) = (total("cpu_s"), total("simulated_s"));

        let cases: Vec<_> = Case::all().filter(|case| case.backends().contains(&backend)).collect();
        assert_eq!(cases.len(), reports.len());
        let started = Instant::now();
        // Some functions keep their tasks apart with short sleeps, which a busy machine defeats.
        let mut flaked = Vec::new();
        for case in &cases {
            let folder = tempfile::tempdir().expect("no temporary folder");
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("no runtime");
            // Some functions start duroxide's runtime, which would log among the tables.
            let _quiet = tracing::subscriber::set_default(tracing::subscriber::NoSubscriber::new());
            if catch_unwind(AssertUnwindSafe(|| runtime.block_on(case.run(backend, folder.path())))).is_err() {
                flaked.push(case.name());
            }
        }
        let real = started.elapsed().as_secs_f64();
        println!("| `{}` | {} | {real:.1} s | {simulated:.1} s | {covered:.1} s |", backend.name(), cases.len());
        if !flaked.is_empty() {
            eprintln!("failed on the real clock only: {}", flaked.join(", "));
        }
    }
}
