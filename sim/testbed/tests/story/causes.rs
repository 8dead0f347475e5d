//! What a story keeps, what `explain` blames, and what a sweep that passes says of itself.

use rerace_testbed::driver;

use super::{explain, find, table};

#[test]
fn an_injected_fault_outranks_jitter() {
    let (report, _) = find(&driver!(), "story/jitter");
    assert!(report.contains("connections with db reset") && report.matches("slowed by").count() <= 4, "{report}");
}

#[test]
fn an_annotated_story_keeps_the_programs_own_lines_and_their_messages() {
    let (report, _) = find(&driver!(), "story/logged");
    assert!(
        report.contains("the heartbeat has stopped") && report.contains("prints giving up on the lease"),
        "{report}"
    );
    assert!(report.matches("polled for").count() <= 1, "{report}");
}

#[test]
fn a_story_has_the_rare_statement_that_changed_the_row() {
    insta::assert_snapshot!(table(&find(&driver!(), "story/requeued").0));
}

#[test]
fn sqlites_writes_have_their_row_counts_without_those_of_triggers() {
    let ran = driver!().run("replay story/row-counts --seed 0 --trace").exits(0);
    for told in ["(3) -> 3 rows", "n > 9 -> 0 rows", "RETURNING n -> 2 rows", "n = 3 -> 1 row\n"] {
        assert!(ran.out.replace(';', "").contains(told), "{told}: {}", ran.out);
    }
}

#[test]
fn a_power_cut_is_told_with_the_write_that_it_lost() {
    let (report, _) = find(&driver!(), "disk/unsynced");
    let loss = report.lines().find(|line| line.contains("power cut:")).unwrap_or_else(|| panic!("{report}"));
    let step = loss.split("at step ").nth(1).and_then(|rest| rest.split(' ').next()).unwrap();
    assert!(
        report.lines().any(|line| line.split_whitespace().next() == Some(step) && line.contains("wal")),
        "{report}"
    );
}

#[test]
fn a_more_striking_original_is_shown_beside_the_shrunk_failure() {
    let (report, _) = find(&driver!(), "story/late");
    assert!(report.contains("in-time: the reply came 100ms late\n  before shrinking: the reply came"), "{report}");
}

#[test]
fn explain_names_the_needed_fault_and_not_the_last_small_delay() {
    let text = explain("story/stale-read");
    assert!(text.contains("on main: the link fails = yes\n\nit needs the fault at step"), "{text}");
    assert!(text.contains("-> 32      main: the reader is slow"), "{text}");
}

#[test]
fn a_sweep_that_passes_says_how_much_it_explored() {
    let driver = driver!();
    let varied = driver.run("sweep story/explored --seeds 0..100").exits(0);
    varied.says("explored 2 schedules and 1 kind of choice; no new kind is turning up").says(" seeds: pause ");
    varied.says("a failure in over 3.0% of seeds would have shown");
    assert!(!varied.out.contains("nearly every seed"), "{}", varied.out);
    let summary = driver.run("sweep story/explored --seeds 0..100 --json").exits(0).scenarios().remove(0);
    let explored = &summary["explored"];
    assert_eq!((&explored["schedules"], &explored["faults"]), (&2.into(), &summary["reached"]["paused"]));

    let same = driver.run("sweep story/monotonous --seeds 0..100").exits(0);
    same.says("explored 1 schedule\n     no faults").says("nearly every seed of story/monotonous");
}
