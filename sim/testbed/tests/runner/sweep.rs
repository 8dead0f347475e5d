//! `list`, `sweep` and `verify`.

use serde_json::json;

use crate::place::Place;

#[test]
fn list_shows_parameters_and_their_values() {
    let listed = Place::new().json(0, "list runner/dice");
    assert_eq!(listed["format"], 1);
    assert_eq!(listed["scenarios"][0]["params"], json!({"flaw": {"default": "none", "values": ["none", "loaded"]}}));
    Place::new().run(0, "list runner").says("runner/dice  Rolls a die\n    flaw = none (default), loaded\n");
    Place::new().run(0, "completions bash").says("--keep-going");
}

#[test]
fn bad_usage_exits_2_and_names_the_cause_in_text_and_json() {
    for (words, cause) in [
        ("sweep runner/dise", r#"did you mean "runner/dice"?"#),
        ("sweep runner/dice --set colour=red", r#"no matched scenario has a parameter "colour""#),
        ("sweep runner/dice --set flaw=odd", "it can be none, loaded"),
        ("sweep runner/dice --seeds 9..3", "reversed"),
        ("sweep runner/dice --shard 4/4", "shards count from 0"),
        ("sweep runner/dice --jobs 0", "from 1 to"),
        ("sweep runner/dice --for soon", "not a duration"),
        ("replay runner/dice", "needs --seed"),
        ("replay absent.toml", "cannot read absent.toml"),
        ("replay .", "no seed files"),
    ] {
        let ran = Place::new().run(2, &format!("{words} --json"));
        assert!(
            ran.err.contains(cause) && ran.json()["error"].as_str().unwrap().contains(cause),
            "{words}: {}",
            ran.err
        );
    }
}

#[test]
fn a_sweep_stops_at_its_lowest_failing_seed_and_saves_the_same_file_on_any_job_count() {
    let [one, five] = [1, 5].map(|jobs| {
        let place = Place::new();
        let mut summary =
            place.json(1, &format!("sweep runner/dice --set flaw=loaded --jobs {jobs}"))["scenarios"][0].take();
        summary["cpu_s"].take();
        (place.read(summary["failures"][0]["file"].as_str().unwrap()), summary)
    });
    assert_eq!(one, five);
    let (file, summary) = one;
    let seed = summary["failures"][0]["first_seed"].as_u64().unwrap();
    assert_eq!([&summary["seeds"], &summary["passed"], &summary["failed"]], [seed + 1, seed, 1]);
    assert_eq!(summary["failures"][0]["file"], format!("seeds/runner/dice/no-rich-five-{seed}.toml"));
    let choices = r#"choices = [
  { node = "main", label = "roll", occurrence = 0, number = 5 },
  { node = "main", label = "stake", occurrence = 0, number = 100 },
]
"#;
    assert!(file.ends_with(choices) && file.contains("expect = \"pass\""), "{file}");
}

#[test]
fn keep_going_saves_one_file_for_each_check() {
    let place = Place::new();
    let ran = place.run(1, "sweep runner/dice --set flaw=loaded --keep-going --no-shrink --html-dir pages --json");
    let summary = &ran.json()["scenarios"][0];
    let [first, second] = summary["failures"].as_array().unwrap().as_slice() else { panic!("{summary}") };
    assert_eq!([&first["check"], &second["check"]], ["no-rich-five", "no-late-two"]);
    assert_eq!(summary["failed"], first["count"].as_u64().unwrap() + second["count"].as_u64().unwrap());
    ran.says(&format!(
        "FAIL runner/dice  seed {}  ({} of 100 seeds)\nno-late-two: a two",
        second["first_seed"], second["count"]
    ));
    assert!(place.read(&format!("pages/runner/dice/no-late-two-{}.html", second["first_seed"])).contains("rolled 2"));
    let runs = &place.json(1, "replay seeds")["runs"];
    assert_eq!([&runs[0]["check"], &runs[1]["check"]], ["no-late-two", "no-rich-five"]);
    assert!(runs[0]["choices"].as_u64().unwrap() > 5 && runs[0]["fingerprint_changed"] == false, "{runs}");
}

#[test]
fn shrinking_does_not_slip_from_one_panic_to_another() {
    let place = Place::new();
    let file = place.read(&place.failure("runner/two-panics"));
    assert!(file.contains("too much") && file.contains("number = 500 }"), "{file}");
}

#[test]
fn labels_that_no_seed_reached_are_listed_even_if_their_line_never_ran() {
    let summary = &Place::new().json(0, "sweep runner/dice")["scenarios"][0];
    assert!(summary["reached"]["rolled a one"].as_u64().unwrap() > 0);
    assert_eq!(summary["unreached"], json!(["rolled a seven", "the die is lost"]));
    assert!(summary["measures"]["noise"]["median"].as_f64() < summary["measures"]["noise"]["max"].as_f64());
    Place::new().run(1, "sweep runner/dice --seeds 0..3 --require-reached").says("\"the die is lost\"");
}

#[test]
fn a_declared_failure_must_be_found_and_is_saved_only_on_request() {
    let place = Place::new();
    place.run(0, "sweep runner/declared").says("known failure no-rich-five");
    assert!(!place.path("seeds").exists());
    place
        .run(1, "sweep runner/declared --set edit=fixed --seeds 0..9")
        .says("declared to fail, but did not in 9 seeds");
    place.run(0, "sweep runner/declared --save-dir pins");
    place.run(0, "sweep runner/declared --exhaust --label roll --label stake");
    place.run(0, "replay seeds");
    place.run(0, "replay pins").says("fails no-rich-five, as expected");
}

#[test]
fn exhaust_counts_every_run_and_finds_the_race() {
    let place = Place::new();
    let summary = &place.json(0, "sweep runner/dice --exhaust=1 --label roll")["scenarios"][0];
    assert_eq!((&summary["seeds"], &summary["exhausted"]), (&json!(6), &json!(true)));
    place
        .run(0, "sweep runner/lease --exhaust --set edit=fixed")
        .says("runs, exhausted")
        .says("\"delay\" has too many");
    let file = place.failure("runner/lease --exhaust");
    assert_eq!(place.json(1, &format!("replay {file}"))["runs"][0]["choices"], 1);
}

#[test]
fn a_run_that_cannot_be_repeated_exits_3_and_names_the_step() {
    let place = Place::new();
    place.run(0, "verify runner/lease --set edit=fixed --seeds 0..10").says("10 seeds twice");
    for command in ["verify runner/leaky", "sweep runner/leaky"] {
        let failure = &place.json(3, command)["scenarios"][0]["failures"][0];
        let message = failure["message"].as_str().unwrap();
        assert_eq!(failure["kind"], "diverged");
        assert!(
            message.starts_with("the runs first differ at step") && message.contains("the counter reads"),
            "{message}"
        );
    }
    place.run(3, "replay runner/leaky --seed 0").says("the runs first differ at step");
    assert!(!place.path("seeds").exists());
}

#[test]
fn an_unsupported_call_exits_3_and_leaves_no_file_to_turn_a_later_sweep_red() {
    let place = Place::new();
    let failure = place.json(3, "sweep runner/unsupported")["scenarios"][0]["failures"][0].take();
    assert!(failure["detail"].as_str().unwrap().contains("rerace_testbed::runner"));
    assert!(!place.path("seeds").exists());
    let replay = failure["replay"].as_str().unwrap().split_once(' ').unwrap().1;
    place.run(3, replay).says("teleport").says("rerace_testbed::runner");
}

#[test]
fn a_trace_longer_than_a_page_is_printed_without_a_gap() {
    let ran = Place::new().run(1, "replay runner/endless --seed 0 --steps 100..200200 --kind note");
    let laps = ran.out.lines().filter(|line| line.contains(" note ")).map(|line| line.rsplit(' ').next().unwrap());
    let laps: Vec<u64> = laps.map(|lap| lap.parse().unwrap()).collect();
    assert!(laps.len() > 200_000 && laps.windows(2).all(|pair| pair[1] == pair[0] + 1), "{} laps", laps.len());
    assert!(ran.out.contains("FAIL runner/endless  seed 0\nlivelock: "));
}
