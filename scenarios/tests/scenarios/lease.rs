//! The `lease/` scenarios: which provider passes, and which flaw each one finds.

use std::fs;

use crate::{failures, repository, rerace, sweep};

const FIRST_FIVE: &str = "lease/ack-after-takeover lease/renewal-extends lease/renewal-after-takeover \
                          lease/renewal-after-release lease/renewal-never-shortens";

/// Each with a scenario that finds it, and the rule that it breaks there.
const FLAWS: [(&str, &str, &str); 10] = [
    ("check-then-commit", "takeover-race", "consumed-once"),
    ("renewal-shortens", "renewal-never-shortens", "renewal-never-shortens"),
    ("renewal-relocks", "renewal-after-release", "dead-renewal"),
    ("renewal-ignores-token", "renewal-after-takeover", "dead-renewal"),
    ("renewal-does-nothing", "renewal-extends", "one-owner"),
    ("partial-ack", "takeover-race", "atomic-ack"),
    ("ack-deletes-unfetched", "renewal-race", "nothing-lost"),
    ("abandon-ignores-token", "renewal-race", "one-owner"),
    ("fetch-then-lock", "renewal-race", "one-owner"),
    ("reused-token", "ack-after-takeover", "fenced-ack"),
];

/// The file's lines that hold its choices.
fn choices(text: &str) -> &str {
    text.split_once("\nchoices").unwrap().1
}

/// Finds the flaw, fixes it, runs `shrink`, and puts it back, with and without one more statement before the held one.
#[track_caller]
fn is_found_and_stays_guarded(flaw: &str, scenario: &str, rule: &str) {
    let driver = rerace();
    let reports =
        driver.run(&format!("sweep lease/{scenario} --seeds 0..200 --set flaw={flaw} --json")).exits(1).scenarios();
    assert_eq!(failures(&reports), [format!("lease/{scenario}: {rule}")], "{flaw}");
    let file = driver.folder().join(reports[0]["failures"][0]["file"].as_str().unwrap());
    let (saved, planted) = (fs::read_to_string(&file).unwrap(), format!("flaw = \"{flaw}\""));

    fs::write(&file, saved.replace(&planted, "flaw = \"none\"")).unwrap();
    driver.run("shrink seeds").exits(0).says("looks fixed");
    let kept = fs::read_to_string(&file).unwrap().replace("flaw = \"none\"", &planted);
    assert_eq!(choices(&kept), choices(&saved));
    // An added statement leaves each later hold one occurrence short of its place.
    let moved = kept.lines().map(|line| match line.split_once("occurrence = ").filter(|_| line.contains("\"hold\"")) {
        Some((head, tail)) => {
            let (count, tail) = tail.split_once(',').unwrap();
            format!("{head}occurrence = {},{tail}\n", count.parse::<u64>().unwrap().checked_sub(1).unwrap_or(1))
        }
        None => format!("{line}\n"),
    });
    for text in [&kept, &moved.collect()] {
        fs::write(&file, text).unwrap();
        driver.run("replay seeds").exits(1).says(&format!("fails {rule}"));
    }
}

#[test]
fn a_flaw_that_is_fixed_and_comes_back_turns_its_file_red() {
    is_found_and_stays_guarded("partial-ack", "takeover-race", "atomic-ack");
}

#[test]
#[ignore = "takes some minutes"]
fn every_flaw_that_is_fixed_and_comes_back_turns_its_file_red() {
    FLAWS.into_iter().for_each(|(flaw, scenario, rule)| is_found_and_stays_guarded(flaw, scenario, rule));
    is_found_and_stays_guarded("unsynced-commits", "power-storm", "nothing-lost");
}

#[test]
fn each_flaw_is_found_under_the_rule_that_it_breaks() {
    for (flaw, scenario, rule) in FLAWS {
        let reports = sweep(&format!("lease/{scenario} --seeds 0..200 --set flaw={flaw}"), 1);
        assert_eq!(failures(&reports), [format!("lease/{scenario}: {rule}")], "{flaw}");
    }
}

#[test]
fn only_a_power_cut_shows_commits_that_are_not_synced() {
    sweep("lease/storm --seeds 0..5 --set flaw=unsynced-commits", 0);
    sweep("lease/power-storm --seeds 0..10", 0);
    sweep("lease/power-storm --seeds 0..10 --set flaw=unsynced-commits", 1);
}

#[test]
fn check_then_commit_passes_five_tests_and_fails_a_quarter_of_takeover_races() {
    assert_eq!(sweep(&format!("{FIRST_FIVE} --seeds 0..10 --set flaw=check-then-commit"), 0).len(), 5);
    let race = sweep("lease/takeover-race --seeds 0..600 --keep-going --set flaw=check-then-commit", 1);
    assert!(race[0]["failed"].as_u64().unwrap() >= 150, "{}", race[0]["failed"]);
}

#[test]
fn an_exhaustive_search_tells_our_provider_from_check_then_commit() {
    assert_eq!(sweep("lease/takeover-race --exhaust", 0)[0]["exhausted"], true);
    let flawed = sweep("lease/takeover-race --exhaust --set flaw=check-then-commit", 1);
    assert_eq!(failures(&flawed), ["lease/takeover-race: consumed-once"]);
}

#[test]
fn the_takeover_falls_before_inside_and_after_the_ack_on_both_providers() {
    for provider in ["sqlite", "duroxide-sqlite"] {
        let reports = sweep(&format!("lease/takeover-race --seeds 0..60 --set provider={provider}"), 0);
        for label in
            ["b fetched before a's ack", "b fetched inside a's ack", "b fetched after a's ack", "a won", "b won"]
        {
            assert!(reports[0]["reached"][label].as_u64() > Some(0), "{provider}: {label}");
        }
    }
}

#[test]
fn duroxides_provider_breaks_one_rule() {
    let reports = sweep("lease --seeds 0..3 --keep-going --set provider=duroxide-sqlite", 1);
    assert_eq!(reports.len(), 8);
    assert_eq!(failures(&reports), ["lease/renewal-never-shortens: renewal-never-shortens"]);
}

#[test]
fn runs_repeat_across_launches_on_both_providers() {
    // A divergence is exit 3. duroxide's provider gives 1, for the rule that it breaks.
    for (provider, exit) in [("sqlite", 0), ("duroxide-sqlite", 1)] {
        rerace().run(&format!("verify lease runtime/exactly-once --seeds 0..2 --set provider={provider}")).exits(exit);
    }
}

#[test]
fn a_flaw_cannot_be_planted_in_duroxides_provider() {
    let ran = rerace().run("sweep lease --set provider=duroxide-sqlite --set flaw=partial-ack").exits(2);
    assert!(ran.err.contains("provider=sqlite"), "{}", ran.err);
}

#[test]
fn the_report_of_check_then_commit_is_short_and_tells_the_race() {
    let report = rerace().run("sweep lease/takeover-race --set flaw=check-then-commit").exits(1).out;
    assert!(report.lines().count() <= 30, "{report}");
    let mut rest = report.as_str();
    for event in ["ack(t1) begins", "held before BEGIN IMMEDIATE", "fetch -> m1, token t2", "ack(t1) -> ok"] {
        rest = rest.split_once(event).unwrap_or_else(|| panic!("no {event:?} in its place:\n{report}")).1;
    }
}

#[test]
fn the_pinned_race_reads_as_it_did() {
    let file = repository().join("seeds/lease/takeover-race/check-then-commit.toml");
    let report = rerace().run_on("replay", [file]).exits(0).out;
    // Step numbers follow the build, so the snapshot has only the sentence and each step's time, node and event.
    let step = |line: &str| {
        line.trim_start()
            .split_once(' ')
            .filter(|(step, _)| step.parse::<u64>().is_ok())
            .map(|(_, rest)| rest.trim().to_owned())
    };
    let sentence = report.lines().filter(|line| line.starts_with("consumed-once")).map(str::to_owned);
    insta::assert_snapshot!(sentence.chain(report.lines().filter_map(step)).collect::<Vec<_>>().join("\n"));
}
