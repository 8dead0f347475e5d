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
    project.run(&format!("replay {file}")).exits(0).says("not found in 80 runs nearby");
    project.run("shrink seeds").exits(0).says("looks fixed");
    project.run("test --seeds 0..100").exits(0).says("1 passed  (100 seeds)").says("--set slow=200ms");
    project.write("src/lib.rs", &format!("// The bug is back, a line further down.\n{RACE}"));
    project.run(&format!("replay {file}")).exits(1).says("the test panicked at src/lib.rs:17");
}

#[test]
fn a_seed_file_cannot_make_cargo_run_anything() {
    let project = Project::new(RACE, "");
    let ran = project.run("test --no-shrink --json").exits(1);
    let file = result(&ran, "once")["failures"][0]["file"].as_str().unwrap().to_owned();
    project.write(&file, &project.read(&file).replace("\"--lib\"", "\"--config=build.rustc='false'\""));
    project.run(&format!("replay {file}")).exits(2).says("may hold only cargo's options for packages");
}

#[test]
fn no_saved_failure_is_skipped_in_silence() {
    let slow = "#[test] fn waits() {
        let (sender, receiver) = std::sync::mpsc::channel();
        std::thread::spawn(move || sender.send(()));
        receiver.recv_timeout(std::time::Duration::from_millis(1900)).unwrap();
    }";
    let project = Project::new(slow, "");
    project.run("test --set slow=2s").exits(1);
    project.run("test --seeds 0..5").exits(1).says("1 failed in a saved run");
    project.run("test --seeds 0..5 --set slow=none").exits(0).says("left out 1 seed file saved with other parameters");
    project.write("src/lib.rs", &slow.replace("waits", "renamed"));
    project.run("test --seeds 0..5").exits(0).says("nothing here is named \"shop/waits\"");
}

#[test]
fn tests_with_names_outside_ascii_keep_their_files_apart() {
    let (head, test) = RACE.split_once("#[test]").unwrap();
    let named = |name| format!("#[test]{}", test.replace("a_seat_is_sold_once", name));
    let project = Project::new(&[head, &named("支付"), &named("退款")].concat(), "");
    project.run("test").exits(1);
    assert!(project.path("seeds/shop/支付").is_dir() && project.path("seeds/shop/退款").is_dir());
    let again = project.run("test --seeds 0..1 --json").exits(1);
    assert!(again.scenarios().iter().all(|it| it["seed_files"].as_array().unwrap().len() == 1), "{}", again.out);
}

#[test]
fn a_released_file_of_a_plain_test_still_shows_its_failure() {
    let project = Project::new(RACE, "");
    project.write("seeds/shop/a_seat_is_sold_once/old.toml", include_str!("specimens/format-2.toml"));
    let ran = project.run("test --seeds 0..1 --json").exits(1);
    assert_eq!(result(&ran, "once")["seed_files"][0]["check"], "panic");
}
