//! The life of a seed file: saved, replayed, outliving edits and fixes, and being mended.

use crate::place::Place;

/// A place with the lease race saved in it, after which the code was edited.
fn edited(edit: &str) -> (Place, String) {
    let place = Place::new();
    let file = place.failure("runner/lease");
    place.edit(&file, "edit = \"none\"", &format!("edit = \"{edit}\""));
    (place, file)
}

#[test]
fn the_printed_commands_show_the_failure_again() {
    let place = Place::new();
    let swept = place.run(1, "sweep runner/lease --strategy uniform --save-dir kept");
    let command = swept.out.lines().find_map(|line| line.strip_prefix("replay  ")).unwrap();
    place.run(1, command.split_once(' ').unwrap().1).says("held before commit").says("fenced: a committed after");
    let run = &place.json(1, "replay kept --html a/page.html --perfetto a/trace.json")["runs"][0];
    assert_eq!([&run["outcome"], &run["check"], &run["strategy"]], ["fail", "fenced", "uniform"]);
    assert!(
        place.read("a/page.html").contains("held before commit") && place.read("a/trace.json").contains("traceEvents")
    );
    place.run(1, &format!("replay runner/lease --seed {} --strategy uniform", run["seed"])).says("fenced");
    place.run(1, &format!("explain {} --html why.html", run["file"].as_str().unwrap())).says("hold before commit");
    assert!(place.path("why.html").exists());
}

#[test]
fn a_file_survives_an_added_log_line_choice_and_node() {
    let (place, file) = edited("unrelated");
    assert!(!place.read(&file).contains("build_specific"));
    place.run(1, &format!("replay {file}")).says("fails fenced").says("the fingerprint has changed");
}

#[test]
fn a_file_is_red_when_it_does_not_do_what_it_expects() {
    let (place, file) = edited("fixed");
    place.run(0, &format!("replay {file}"));
    place.edit(&file, "expect = \"pass\"", "expect = \"fail\"");
    place.run(1, &format!("replay {file}")).says("passes, but is expected to fail fenced");
    let before = place.read(&file);
    place.run(1, &format!("shrink {file}")).says("left as it was");
    assert_eq!(place.read(&file), before);
    place.edit(&file, "edit = \"fixed\"", "edit = \"none\"");
    place.run(0, &format!("replay {file}")).says("as expected");
    place.edit(&file, "check = \"fenced\"", "check = \"other\"");
    place.run(1, &format!("replay {file}")).says("fails fenced, but is expected to fail other");
}

#[test]
fn a_failure_that_has_moved_is_found_nearby_and_only_shrink_writes_it_down() {
    for (edit, label) in [("renamed", "hold before the commit"), ("moved", "occurrence = 1")] {
        let (place, file) = edited(edit);
        let before = format!("# Keep me.\n{}", place.read(&file));
        place.write(&file, &before);
        let ran = place.run(1, &format!("replay {file}"));
        ran.says("fails fenced in a run nearby").says("held before").says(&format!("shrink {file}"));
        place.run(1, &format!("sweep runner/lease --set edit={edit} --seeds 1..2 --save-dir seeds")).says("nearby");
        place.run(1, &format!("explain {file}")).says("hold before");
        assert_eq!(place.read(&file), before);

        place.edit(&file, "expect = \"pass\"", "expect = \"fail\"");
        assert_eq!(place.json(0, &format!("replay {file}"))["runs"][0]["nearby"]["found"], true);
        assert_eq!(place.json(0, &format!("shrink {file}"))["runs"][0]["choices"], 1);
        assert!(place.read(&file).starts_with("# Keep me.\n") && place.read(&file).contains(label));
        assert_eq!(place.json(0, &format!("replay {file}"))["runs"][0]["fingerprint_changed"], false);
    }
}

#[test]
fn a_fixed_bugs_file_is_green_after_a_bounded_search_and_keeps_every_choice() {
    let (place, file) = edited("rewritten");
    let (before, run) = (place.read(&file), place.json(0, &format!("replay {file}"))["runs"][0].take());
    assert_eq!((&run["outcome"], &run["unused"], &run["nearby"]["runs"]), (&"pass".into(), &1.into(), &80.into()));
    let ran = place.run(1, &format!("shrink {file} --shrink-for 0s"));
    ran.says("stale").says("the time ran out").says("left as it was");
    place.run(0, "shrink seeds").says("not found in 1000 runs").says("looks fixed");
    assert_eq!(place.read(&file), before);
    place.edit(&file, "edit = \"rewritten\"", "edit = \"none\"");
    assert!(place.json(1, &format!("replay {file}"))["runs"][0]["nearby"].is_null());
}

#[test]
fn a_drawn_file_of_an_earlier_release_is_red_while_its_bug_is_there() {
    let place = Place::new();
    let file = |flaw: &str| {
        let head =
            format!("format = 1\nscenario = 'runner/dice'\nparams = {{ flaw = '{flaw}' }}\nseed = 2\nexpect = 'pass'");
        place.write("old.toml", &format!("{head}\ncheck = 'no-rich-five'\nfingerprint = '1'\nchoices = 'drawn'\n"));
    };
    file("loaded");
    place.run(1, "replay old.toml").says("fails no-rich-five in a run nearby");
    file("none");
    place.run(0, "replay old.toml").says("not found in 1000 runs").says("`shrink` upgrades it");
    place.run(0, "shrink old.toml");
    place.run(0, "replay old.toml").says("not found in 80 runs");
}

#[test]
fn a_file_of_a_renamed_scenario_or_in_the_wrong_folder_gets_a_warning() {
    let place = Place::new();
    let file = place.failure("runner/lease");
    place.edit(&file, "runner/lease", "runner/old-name");
    place.run(0, "sweep runner/dice --seeds 0..1").says(&file).says("nothing here is named \"runner/old-name\"");
    place.edit(&file, "runner/old-name", "runner/dice");
    place.run(0, "sweep runner/dice --seeds 0..1").says("so it belongs in seeds/runner/dice");
}

#[test]
fn shrinking_later_gives_what_the_sweep_would_have_saved() {
    let place = Place::new();
    let long = place.failure("runner/dice --set flaw=loaded --no-shrink --save-dir long");
    let short = place.failure("runner/dice --set flaw=loaded --save-dir short");
    let before = place.read(&long);
    assert_eq!(place.json(1, &format!("shrink {long} --out out.toml"))["runs"][0]["choices"], 2);
    assert_eq!((place.read("out.toml"), place.read(&long)), (place.read(&short), before));
}

#[test]
fn a_sweep_first_runs_the_files_that_match_it_on_the_first_shard_only() {
    let place = Place::new();
    let file = place.failure("runner/dice --set flaw=loaded --seeds 20..");
    let sweep =
        |code, more: &str| place.json(code, &format!("sweep runner/dice --seeds 2..3 {more}"))["scenarios"][0].take();
    let summary = sweep(1, "--set flaw=loaded");
    assert_eq!((summary["seed_files"][0]["file"].as_str(), summary["failed"].as_u64()), (Some(&*file), Some(0)));
    assert!(sweep(0, "--set flaw=loaded --shard 1/2")["seed_files"][0].is_null());
    assert!(sweep(0, "")["seed_files"][0].is_null());
    place.run(0, "sweep runner/dice --seeds 2..3").says("left out 1 seed file saved with other parameters").says(&file);
    place.edit(&file, "seed = ", "<<<<<<< HEAD\nseed = ");
    place.run(2, "sweep runner/dice").says(&format!("{file}:6: the file has an unresolved merge conflict"));
}

#[test]
fn a_file_that_cannot_be_saved_is_printed() {
    let place = Place::new();
    place.write("blocked", "a file, where a folder is needed");
    let ran = place.run(1, "sweep runner/dice --set flaw=loaded --save-dir blocked");
    let content = ran.says("cannot write blocked/").out.split_once("would hold:\n\n").unwrap().1;
    place.write("copied.toml", content.split_once("\n\n").unwrap().0);
    place.run(1, "replay copied.toml").says("fails no-rich-five");
}
