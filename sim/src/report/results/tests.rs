//! Reports: how they are judged, merged, read back and handed to CI.

use proptest::prelude::{prop_assert, prop_assert_eq, proptest};

use super::*;
use crate::api::Scenario;
use crate::model::{Failure, FailureKind, Histogram, Outcome, Seeds, Strategy};
use crate::report::text;
use crate::runner::catalog::Target;
use crate::runner::sweep::Mode;

/// Every later release must read this file as it stands.
const FORMAT_1: &str = include_str!("format-1.json");

/// Every seventh seed fails, under one of two checks. Only seed 5 reaches `rare`.
fn outcome(seed: u64) -> Outcome {
    let mut wait = Histogram::default();
    wait.record((seed * seed % 97) as f64);
    let failure =
        Failure { check: format!("check-{}", seed % 2), ..Failure::new(FailureKind::Check, seed.to_string()) };
    Outcome {
        failure: (seed % 7 == 6).then_some(failure),
        steps: seed,
        reached: [("rare".into(), seed == 5), ("never".into(), false)].into(),
        measures: [("wait".into(), wait)].into(),
        ..Outcome::default()
    }
}

/// A report that has been through JSON.
fn swept(scenario: &Scenario, seeds: &str, shard: &str) -> (String, Report) {
    let (range, shard): (Seeds, Shard) = (seeds.parse().unwrap(), shard.parse().unwrap());
    let mut summary = Summary::new(&Target::with_defaults(scenario), Strategy::Default, Mode::Sweep, range, shard);
    shard.share(range).seeds().for_each(|seed| _ = summary.record(seed, &outcome(seed)));
    summary.covered = vec![shard.share(range)];
    let json = serde_json::to_string(&Report::new(vec![summary])).unwrap();
    (format!("{seeds}:{shard}"), Report::parse(&json).unwrap())
}

fn plain() -> Scenario {
    Scenario::blocking("a/b", |_| ())
}

#[test]
fn format_1_is_read_and_written_as_it_always_was() {
    let report = Report::parse(FORMAT_1).unwrap();
    assert_eq!(report.status(), Status::Failed);
    assert_eq!(serde_json::to_value(report).unwrap(), FORMAT_1.parse::<serde_json::Value>().unwrap());
}

#[test]
fn a_report_that_cannot_be_merged_says_why() {
    let cause = |text: &str| Report::parse(text).unwrap_err().1;
    assert!(cause(&FORMAT_1[..300]).contains("cut short"));
    assert!(cause(r#"{"format": 2, "other": []}"#).contains("format 2 is not format 1"));
    assert!(cause(r#"{"format": 1, "runs": []}"#).contains("not a report from `sweep --json`"));
    assert!(cause(r#"{"format": 1, "error": "no disk"}"#).contains("ended with an error: no disk"));
    assert_eq!(Report::parse(&FORMAT_1.replace("0/2", "2/2")).unwrap_err().0, 10);
}

#[test]
fn merge_names_a_missing_repeated_or_overlapping_part() {
    let refusal = |parts: &[(&str, &str)]| {
        merge(&Vec::from_iter(parts.iter().map(|(seeds, shard)| swept(&plain(), seeds, shard)))).unwrap_err()
    };
    assert_eq!(refusal(&[("0..9", "0/3"), ("0..9", "2/3")]), "shard 1/3 of a/b is missing");
    assert_eq!(refusal(&[("0..9", "1/3")]), "shards 0/3, 2/3 of a/b are missing");
    assert!(refusal(&[("0..9", "0/999999999999")]).contains("and more"));
    assert!(refusal(&[("0..9", "0/2"), ("0..9", "1/2"), ("0..9", "1/2")]).starts_with("shard 1/2 of a/b is repeated"));
    assert!(refusal(&[("0..9", "0/2"), ("0..9", "1/3")]).contains("split in two ways"));
    assert!(refusal(&[("0..9", "0/1"), ("8..20", "0/1")]).ends_with("overlap: both ran a/b from seed 8"));
    let joined = merge(&[swept(&plain(), "9..20", "0/1"), swept(&plain(), "0..9", "0/1")]).unwrap();
    assert_eq!(joined.scenarios[0].failures, swept(&plain(), "0..20", "0/1").1.scenarios[0].failures);
}

#[test]
fn shards_of_one_range_must_be_from_one_release_but_ranges_need_not() {
    let older = |(name, report): (String, Report)| (name, Report { release: None, ..report });
    let refusal = merge(&[older(swept(&plain(), "0..9", "0/2")), swept(&plain(), "0..9", "1/2")]).unwrap_err();
    assert!(refusal.contains("two releases") && refusal.ends_with(RELEASE), "{refusal}");
    assert_eq!(merge(&[older(swept(&plain(), "0..9", "0/1")), swept(&plain(), "9..12", "0/1")]).unwrap().release, None);
}

#[test]
fn only_the_whole_sweep_is_judged_on_what_it_did_not_find() {
    let known = plain().known_failure("check-0");
    let statuses = |seeds, require_reached| {
        let mut shards = [swept(&known, seeds, "0/2"), swept(&known, seeds, "1/2")];
        shards.iter_mut().for_each(|(_, report)| report.scenarios[0].require_reached = require_reached);
        [shards[0].1.status(), shards[1].1.status(), merge(&shards).unwrap().status()].map(|status| status as u8)
    };
    assert_eq!(statuses("0..6", false), [0, 0, 1], "the known failure is not found");
    assert_eq!(statuses("0..7", false), [0, 0, 0]);
    assert_eq!(statuses("0..7", true), [0, 0, 1], "a label is never reached");
    assert_eq!(statuses("0..14", false), [0, 1, 1], "another check fails too");
}

#[test]
fn other_peoples_text_stays_text_in_every_form() {
    let mut report = Report::parse(FORMAT_1).unwrap();
    let group = &mut report.scenarios[0].failures[0];
    (group.check, group.message) = ("a,b".into(), "</pre>]]>\u{1b}[2J\0\u{ffff}100%\n\n::warning::x".into());
    let xml = report.junit();
    assert!(xml.contains(r#"tests="1" disabled="0" errors="0" failures="1""#), "{xml}");
    assert!(xml.contains(r"&lt;/pre&gt;]]&gt;\u{1b}[2J") && !xml.contains(['\0', '\u{ffff}']), "{xml}");
    let [annotation] = report.annotations(None).try_into().unwrap();
    let start = "::error file=seeds/lease/storm/consumed-once-2.toml,title=lease/storm flaw=none%3A a%2Cb::";
    assert!(annotation.starts_with(start) && annotation.contains("100%25%0A%0A::warning"), "{annotation}");
    let page = report.step_summary();
    assert!(page.contains("<pre>&lt;/pre&gt;") && page.contains("&#10;&#10;::warning"), "{page}");
    let summary = &report.scenarios[0];
    let lines = text::plain(&describe(summary, &summary.problems(), true));
    assert!(lines.contains(r"\u{1b}[2J") && lines.contains("| ::warning::x"), "{lines}");
}

proptest! {
    #![proptest_config(crate::model::seeded())]

    #[test]
    fn merged_shards_equal_one_sweep(start in 0..20_u64, length in 1..40_u64, count in 1..6_u64) {
        let seeds = format!("{start}..+{length}");
        let shards: Vec<_> = (0..count).rev().map(|index| swept(&plain(), &seeds, &format!("{index}/{count}"))).collect();
        prop_assert_eq!(merge(&shards), Ok(swept(&plain(), &seeds, "0/1").1));
    }

    #[test]
    fn any_numbers_in_a_report_merge_or_are_refused(place in 0..40_usize, number in "0|1|-1|1e308|18446744073709551615") {
        let digits = FORMAT_1.match_indices(": ").map(|(at, _)| at + 2).filter(|&at| FORMAT_1.as_bytes()[at].is_ascii_digit());
        let at = digits.cycle().nth(place).unwrap();
        let rest = FORMAT_1[at..].trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let text = format!("{}{number}{rest}", &FORMAT_1[..at]);
        if let (Ok(first), Ok(second)) = (Report::parse(&text), Report::parse(&text.replace("0/2", "1/2"))) {
            let merged = merge(&[("a".into(), first), ("b".into(), second)]).unwrap();
            prop_assert!(merged.junit().contains("consumed-once") && merged.step_summary().contains("failed"));
            prop_assert!(describe(&merged.scenarios[0], &[], true).contains("wait: min"));
        }
    }
}
