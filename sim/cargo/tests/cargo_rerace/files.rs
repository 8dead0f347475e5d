//! A failure's life: found, saved, replayed, explained and fixed.

use crate::{Project, RACE, result};

#[test]
fn a_race_is_found_saved_replayed_explained_and_fixed() {
    let project = Project::new(RACE, "");
    let ran = project.run("test --json").exits(1);
    ran.says("1 failed in some seeds").says("src/lib.rs:5").says("tickets.lock().unwrap().push(guest);");
    assert!(!ran.err.contains("RERACE_") && !ran.err.contains("cargo test"), "{}", ran.err);
    let failure = &result(&ran, "/a_seat_is_sold_once")["failures"][0];
    let file = failure["file"].as_str().unwrap();
    assert!(file.starts_with("seeds/shop/a_seat_is_sold_once/"), "{file}");

    project.obey(&failure["replay"]).exits(1).says("the test panicked at src/lib.rs:16");
    let run = project.run("replay seeds --json").exits(1).json()["runs"][0].clone();
    assert_eq!((&run["outcome"], &run["fingerprint_changed"]), (&"fail".into(), &false.into()));
    assert!(run["choices"].as_u64().unwrap() <= 3, "{run}");
    project.run(&format!("replay {file} --html race.html")).exits(1);
    assert!(project.read("race.html").contains("a_seat_is_sold_once"));
    project.run(&format!("replay a_seat_is_sold_once --seed {}", failure["first_seed"])).exits(1);
    assert!(project.run(&format!("explain {file} --json")).exits(1).json()["explanation"].is_object());
    let first = project.run("test --seeds 0..1 --json").exits(1);
    assert_eq!(result(&first, "once")["seed_files"][0]["outcome"], "fail");

    let fixed = RACE.replace("    if tickets", "    let mut tickets = tickets.lock().unwrap();\n    if tickets");
    project.write(
        "src/lib.rs",
        &fixed
            .replace("tickets.lock().unwrap().is", "tickets.is")
            .replace("tickets.lock().unwrap().push", "tickets.push"),
    );
    project.run(&format!("replay {file}")).exits(1).says("cargo rerace shrink");
    project.run(&format!("shrink {file}")).exits(0);
    project.run("test --seeds 0..100").exits(0).says("1 passed");
}

#[test]
fn a_seed_file_cannot_make_cargo_run_anything() {
    let project = Project::new(RACE, "");
    let ran = project.run("test --no-shrink --json").exits(1);
    let file = result(&ran, "once")["failures"][0]["file"].as_str().unwrap().to_owned();
    project.write(&file, &project.read(&file).replace("\"--lib\"", "\"--config=build.rustc='false'\""));
    project.run(&format!("replay {file}")).exits(2).says("may hold only cargo's options for packages");
}
