//! The text outputs, on literal traces.

use clap::Parser;
use proptest::prelude::*;
use serde_json::Value;

use super::beside::beside;
use super::divergence::divergence;
use super::sample::{Sample, leases, race, takeover};
use super::short::sentence;
use super::wording::KINDS;
use super::*;
use crate::model::{EventKind, Outcome, Request, Tag};
use crate::report::text::escape;
use crate::runner::events::operation_at;

fn plain(styled: &str) -> String {
    anstream::adapter::strip_str(styled).to_string()
}

/// The story's table.
fn tell(outcome: &Outcome) -> String {
    account(outcome).trim_start_matches('\n').to_owned()
}

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    filter: Filter,
}

fn filter(args: &str) -> Result<Filter, clap::Error> {
    Options::try_parse_from(["replay"].into_iter().chain(args.split_whitespace())).map(|options| options.filter)
}

fn traced(outcome: &Outcome, args: &str) -> String {
    let mut out = Vec::new();
    trace(outcome, &filter(args).unwrap(), &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn the_story_marks_faults_and_folds_polling() {
    insta::assert_snapshot!(plain(&tell(&takeover(0))));
}

#[test]
fn the_cause_is_found_far_from_the_failure() {
    let outcome = takeover(12_500);
    assert!(outcome.steps > 100_000);
    let story = plain(&tell(&outcome));
    for line in ["m1, token t1", "ack(t1) begins", "held before INSERT", "m1, token t2", "ack(t1) -> ok"] {
        assert!(story.contains(line), "no {line:?} in\n{story}");
    }
}

#[test]
fn faults_that_ended_before_the_story_began_are_left_out() {
    let mut run = Sample::default();
    let pause = run.add("a", EventKind::Fault, "paused");
    run.answer(pause, "a", EventKind::Heal, "resumed");
    run.add("b", EventKind::Fault, "cut off from a");
    for job in (0..40).chain([7]) {
        run.call("a", &format!("run(j{job})"), EventKind::End, "ok");
    }
    let story = plain(&tell(&run.failed("once", "j7 ran twice")));
    assert_eq!(story.matches("run(j7)").count(), 2, "{story}");
    assert!(story.contains("cut off") && !story.contains("paused") && !story.contains("j30"), "{story}");
}

#[test]
fn a_crash_ends_the_operations_of_its_node() {
    let mut run = Sample::default();
    run.add("a", EventKind::Begin, "fetch");
    run.add("b", EventKind::Begin, "ack");
    let crash = run.crash("a");
    let events = run.passed().events;
    assert_eq!(operation_at(&events, "a", crash), Some("fetch"));
    assert_eq!(["a", "b"].map(|node| operation_at(&events, node, crash + 1)), [None, Some("ack")]);
}

#[test]
fn a_run_without_notes_is_told_through_its_lesser_events() {
    let mut run = Sample::default();
    run.add("a", EventKind::Run, "");
    run.add("a", EventKind::Output, "balance 7");
    let story = plain(&tell(&run.failed("panic", "overdrawn")));
    assert!(story.contains("prints balance 7") && !story.contains("runs"), "{story}");
}

#[test]
fn a_story_follows_a_fault_to_the_write_that_it_lost() {
    let mut run = Sample::default();
    let write = run.add("a", EventKind::Point, "write 512 bytes to wal");
    (0..40).for_each(|job| run.call("a", &format!("put {job}"), EventKind::End, "ok"));
    run.answer(write, "a", EventKind::Fault, "power cut: lost the write");
    let outcome = run.failed("durable", "a value is gone");
    let story = plain(&tell(&outcome));
    assert!(story.contains("at write 512 bytes to wal") && story.contains("lost the write"), "{story}");
    assert_eq!(crate::runner::events::answers(&outcome.events)[write as usize], None, "a cause is no answer");
}

#[test]
fn a_story_has_what_the_message_quotes_and_what_woke_that() {
    let mut run = Sample::default();
    let noise =
        |run: &mut Sample| (0..30).for_each(|job| _ = run.add("c", EventKind::Note, &format!("job {job} ends")));
    let cause = run.add("a", EventKind::Note, "a newer one is queued");
    noise(&mut run);
    let woken = run.add("b", EventKind::Run, "");
    run.event(woken).woken_after = Some(cause);
    run.add("b", EventKind::Note, "deploy 1 ends: cancelled");
    noise(&mut run);
    let story = plain(&tell(&run.failed("deployed", "deploy 1 ended as cancelled")));
    assert!(story.contains("ends: cancelled") && story.contains("a newer one is queued"), "{story}");
}

#[test]
fn a_story_has_the_last_writes_however_routine_they_are() {
    let mut run = Sample::default();
    for table in ["a", "b", "c", "d", "e"] {
        run.add("main", EventKind::Sql, &format!("INSERT INTO jobs_{table} VALUES (1)"));
    }
    run.call("a", "run job1", EventKind::End, "ok");
    for job in 2..40 {
        run.call("b", &format!("run job{job}"), EventKind::End, "ok");
        run.add("c", EventKind::Sql, "UPDATE jobs SET owner = NULL WHERE is_overdue");
        run.add("c", EventKind::Sql, "COMMIT");
    }
    run.call("b", "run job1", EventKind::End, "ok");
    let story = plain(&tell(&run.failed("once", "job1 ran twice")));
    assert!(story.contains("SET owner = NULL") && story.contains("FROM queue") && !story.contains("COMMIT"), "{story}");
}

#[test]
fn a_story_has_the_write_that_recorded_what_the_message_is_about() {
    let mut run = Sample::default();
    for job in 1..40 {
        let status = if job == 7 { "failed" } else { "done" };
        run.call("a", &format!("run job{job}"), EventKind::End, "ok");
        run.add("main", EventKind::Sql, &format!("UPDATE jobs SET status = '{status}' WHERE id = {job}"));
    }
    let story = plain(&tell(&run.failed("retried", "job7 ran only once")));
    assert!(story.contains("SET status = 'failed' WHERE id = 7"), "{story}");
}

#[test]
fn a_story_has_the_transaction_that_was_held_the_writes_that_overtook_it_and_the_lines_that_the_message_quotes() {
    let mut run = Sample::default();
    let tick = |run: &mut Sample, node, number: u32, is_held: bool| {
        for sql in ["BEGIN", "SELECT 1 FROM leader", &format!("INSERT INTO jobs VALUES ({number})")] {
            run.add(node, EventKind::Sql, sql);
        }
        if !is_held {
            run.add(node, EventKind::Sql, "COMMIT");
            run.add(node, EventKind::Output, &format!("fired no={number}"));
        }
    };
    ["a", "b", "c"].iter().for_each(|node| _ = run.add(node, EventKind::Note, "ticker starts"));
    (0..20).for_each(|number| tick(&mut run, "a", number, false));
    tick(&mut run, "a", 20, true);
    let hold = run.add("a", EventKind::Fault, "held before the commit");
    run.event(hold).tag = Some(Tag::Lasting);
    let loser = run.add("c", EventKind::Sql, "UPDATE leader SET holder = 'c'");
    run.event(loser).tag = Some(Tag::NoRows);
    run.add("c", EventKind::Sql, "UPDATE metrics SET polls = polls + 1");
    run.add("b", EventKind::Sql, "UPDATE leader SET holder = 'b'");
    run.add("b", EventKind::Output, "became leader epoch=2");
    tick(&mut run, "b", 20, false);
    run.answer(hold, "a", EventKind::Heal, "released");
    run.add("a", EventKind::Sql, "COMMIT");
    run.add("a", EventKind::Output, "fired no=20");
    (21..40).for_each(|number| tick(&mut run, "b", number, false));

    let story = plain(&tell(&run.failed("once", "billing no=20 was fired twice")));
    for (words, times) in [
        ("fired no=20", 2),
        ("VALUES (20)", 2),
        ("holder = 'b'", 1),
        ("epoch=2", 1),
        ("'c'", 0),
        ("metrics", 0),
        ("(39)", 0),
    ] {
        assert_eq!(story.matches(words).count(), times, "{words} in\n{story}");
    }
}

#[test]
fn source_lines_give_way_from_the_least_telling_and_a_report_says_what_it_left_out() {
    let told = |remarks| plain(&account(&race(remarks)));
    assert!(told(1).contains("bank.rs:14 in pay"), "{}", told(1));
    let crowded = told(8);
    assert!(crowded.matches("bank.rs:10").count() == 8 && !crowded.contains("bank.rs:14"), "{crowded}");
    let overfull = told(60);
    assert!(overfull.contains("more; the timeline") && overfull.lines().count() < 30, "{overfull}");
    assert_eq!(detail(&race(60)).matches("bank.rs:14").count(), 60);
}

#[test]
fn the_trace_is_narrowed_by_node_kind_and_steps() {
    let outcome = takeover(0);
    assert_eq!(traced(&outcome, "").lines().count(), 1 + outcome.events.len());
    insta::assert_snapshot!(plain(&traced(
        &outcome,
        "--node a,z --kind begin,end,deadline --kind receive --steps 3.."
    )));
}

#[test]
fn a_bad_filter_names_its_fault() {
    for (args, cause) in
        [("--steps 5", "expected a range"), ("--steps 5..5", "empty"), ("--steps x..", "\"x\""), ("--kind sq", "sql")]
    {
        let error = filter(args).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_divergence_is_shown_at_its_first_step() {
    let (first, mut second) = (takeover(0), takeover(0));
    assert_eq!(divergence(&first, &second), "the two traces agree in all 34 steps\n");
    second.fingerprint = 1;
    assert!(divergence(&first, &second).starts_with("the fingerprints differ"));
    second.events.truncate(29);
    assert!(plain(&divergence(&first, &second)).contains("second run has no more steps"));
    second.events[27].text = "fetch -> m1, token t3".to_owned();
    insta::assert_snapshot!(plain(&divergence(&first, &second)));
}

#[test]
fn terminal_codes_stay_text() {
    let text = "\x1b]0;title\x07\r\n\u{9b}2J\u{202e}";
    let mut run = Sample::default();
    for (_, kind) in KINDS {
        run.add(text, kind, text);
    }
    let outcome = run.failed(text, text);
    let exported: Value = serde_json::from_str(&perfetto(&Request::default(), &outcome)).unwrap();
    assert_eq!(exported["traceEvents"][0]["args"]["name"], *escape(text));
    let sentence = sentence(outcome.failure.as_ref().unwrap());
    for output in [
        tell(&outcome),
        traced(&outcome, "--node z"),
        traced(&outcome, ""),
        divergence(&outcome, &takeover(0)),
        beside(&outcome, &takeover(0)),
        sentence,
    ] {
        assert!(output.contains(r"\u{1b}]0;title\u{7}"), "{output}");
        assert!(!output.contains("\x1b]") && !output.contains(['\x07', '\r', '\u{9b}', '\u{202e}']), "{output:?}");
    }
}

#[test]
fn perfetto_gets_spans_and_flows_on_named_tracks() {
    let text = perfetto(&Request::default(), &takeover(0));
    let json: Value = serde_json::from_str(&text).unwrap();
    let records = json["traceEvents"].as_array().unwrap();
    let find = |phase: &str, name: &str| records.iter().find(|r| r["ph"] == phase && r["name"] == name).unwrap();
    let node = |record: &Value| {
        let named = records.iter().find(|r| r["name"] == "process_name" && r["pid"] == record["pid"]);
        named.unwrap()["args"]["name"].clone()
    };
    let millis = |record: &Value| (record["ts"].as_f64().unwrap() / 1e3) as u64;

    for (name, from, to) in [("ack(t1)", 6, 5005), ("lease end", 4, 5004)] {
        let (begin, end) = (find("b", name), find("e", name));
        assert_eq!((millis(begin), millis(end), &begin["id2"]), (from, to, &end["id2"]));
    }
    assert_eq!(find("s", "message")["id"], find("f", "message")["id"]);
    for (phase, slice, on) in [("s", "sends 4 bytes to a: mine", "b"), ("f", "receives 4 bytes from b", "a")] {
        let (flow, slice) = (find(phase, "message"), find("X", slice));
        assert_eq!((&flow["ts"], &flow["tid"], node(flow)), (&slice["ts"], &slice["tid"], on.into()));
    }
    let starts: Vec<f64> = records.iter().filter(|r| r["ph"] == "X").map(|r| r["ts"].as_f64().unwrap()).collect();
    assert!(starts.len() == 34 && starts.is_sorted_by(|a, b| a < b));
}

#[test]
fn perfetto_ends_a_lease_where_it_is_renewed_given_up_or_over() {
    let json: Value = serde_json::from_str(&perfetto(&Request::default(), &leases())).unwrap();
    let edges = json["traceEvents"].as_array().unwrap().iter().filter(|r| r["cat"] == "lease" && r["ph"] != "X");
    let millis: Vec<u64> = edges.map(|record| (record["ts"].as_f64().unwrap() / 1e3) as u64).collect();
    assert_eq!(millis, [0, 500, 1000, 2000, 2000, 3000]);
}

proptest! {
    #[test]
    fn any_story_fits_its_lines(
        events in prop::collection::vec((0..3usize, 0..KINDS.len(), "[a1\n]{0,3}", prop::option::of(0..80u64)), 0..80),
        message in "[a1\n]{0,40}",
    ) {
        let mut run = Sample::default();
        for (node, kind, text, link) in events {
            let (node, kind) = (["a", "b", "c"][node], KINDS[kind].1);
            match link {
                Some(link) => run.answer(link, node, kind, &text),
                None => drop(run.add(node, kind, &text)),
            }
        }
        let outcome = run.failed("check", &message);
        let report = format!("{}\n{}", sentence(outcome.failure.as_ref().unwrap()), tell(&outcome));
        prop_assert!(report.lines().count() <= 21, "{report}");
        prop_assert!(report.contains("<- failure"));
    }
}
