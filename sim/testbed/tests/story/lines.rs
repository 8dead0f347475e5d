//! Reports on code that has no annotations: each kind, as a user sees it.

use rerace_testbed::driver;

use super::find;

/// The report from its second line to the saved file, without what an edit to the specimens or a new toolchain moves.
fn report(scenario: &str) -> String {
    let (report, _) = find(&driver!(), scenario);
    assert!(report.lines().count() <= 40, "{report}");
    let steady = |line: &str| {
        let Some((before, after)) = line.split_once("sim/testbed/src/unannotated.rs") else { return line.to_owned() };
        let after = after.trim_start_matches(|c: char| c == ':' || c.is_numeric());
        // Whether a closure is named after its function is the compiler's choice.
        let after = after.split_once(" | ").map_or(after.to_owned(), |(_, source)| format!(" | {source}"));
        format!("{before}unannotated.rs{after}")
    };
    let lines = report.lines().skip(1).take_while(|line| !line.starts_with("saved"));
    Vec::from_iter(lines.filter(|line| !line.contains("Scenario::")).map(steady)).join("\n")
}

/// The passage that has this title, and those after it.
fn from(title: &str, report: &str) -> String {
    let start = report.rfind(title).unwrap_or_else(|| panic!("no {title:?} in\n{report}"));
    report[start..].lines().skip(1).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_race_shows_its_window_and_who_came_between() {
    // Which thread loses depends on the first seed that fails.
    let report =
        from("the switch at step", &report("bare/last-ticket")).replace("main.1", "main.N").replace("main.2", "main.N");
    let is_numbered = |line: &&str| line.trim_start().starts_with(char::is_numeric);
    assert!(report.lines().filter(is_numbered).any(|line| line.contains("checked_sub")), "{report}");
    // Whether the rival also went through `is_empty` meanwhile depends on that seed too.
    let (window, rivals) = report.split_once("    meanwhile").unwrap_or_else(|| panic!("{report}"));
    assert!(rivals.contains("takes a lock, the same one") && rivals.contains("let mut left"), "{report}");
    insta::assert_snapshot!(window);
}

#[test]
fn a_deadlock_of_threads_names_each_holder() {
    insta::assert_snapshot!(report("bare/lock-order"));
}

#[test]
fn holders_are_found_in_the_midst_of_a_long_run() {
    let [short, long] = ["bare/lock-order", "bare/lock-order-amid-work"].map(|name| from("where each", &report(name)));
    assert_eq!(short, long);
}

#[test]
fn a_deadlock_of_tasks_names_each_await_and_each_holder() {
    insta::assert_snapshot!(report("bare/task-lock-order"));
    let on_workers = report("bare/task-lock-order-on-workers");
    for line in ["payer.await", "locks.1.lock().await", "same.0.lock().await", "held by task", "idle in a runtime"] {
        assert!(on_workers.contains(line), "no {line:?} in\n{on_workers}");
    }
}

#[test]
fn each_branch_of_a_select_is_named_and_no_await_that_is_over() {
    insta::assert_snapshot!(from("where each", &report("bare/select")));
}

#[test]
fn a_lost_wake_names_the_line_that_should_have_woken() {
    insta::assert_snapshot!(report("bare/lost-wake"));
}

#[test]
fn a_task_that_never_began_is_named_by_its_spawn() {
    insta::assert_snapshot!(from("where each", &report("bare/never-began")));
}

#[test]
fn a_livelock_names_the_loop_and_the_task_that_it_waits_for() {
    for name in ["bare/livelock", "bare/livelock-a-step-later", "bare/livelock-two-steps-later"] {
        let report = from("where each", &report(name));
        // Which line of the loop it has reached depends on the step at which it is stopped.
        let (looping, waiting) = report.split_once("task 1 on main.0 waits in").unwrap_or_else(|| panic!("{report}"));
        assert!(["sleep(ms(1)).await", "while !done.load"].iter().any(|line| looping.contains(line)), "{report}");
        insta::allow_duplicates!(insta::assert_snapshot!(waiting.trim(), @"unannotated.rs | inbox.recv().await;"));
    }
}

#[test]
fn a_timeout_names_the_spinning_thread_and_the_waiting_task() {
    let report = from("where each", &report("bare/timeout"));
    let (spinning, waiting) = report.split_once("task 1 on main.0 waits in").unwrap_or_else(|| panic!("{report}"));
    assert!(spinning.contains("main.0 is running in\n        unannotated.rs"), "{report}");
    assert!(waiting.contains("Notify::new().notified().await"), "{report}");
}

#[test]
fn a_choice_shows_the_line_that_it_led_to() {
    let report = from("the choice at step", &report("bare/refund"));
    insta::assert_snapshot!(Vec::from_iter(report.lines().map(|line| line.split(" #").next().unwrap())).join("\n"));
}

#[test]
fn json_and_the_page_have_the_lines_too() {
    let driver = driver!();
    let (_, file) = find(&driver, "bare/last-ticket");
    let run = driver.run(&format!("replay {file} --json --html page.html")).exits(1).json();
    let page = std::fs::read_to_string(driver.folder().join("page.html")).unwrap();
    for text in [run["runs"][0]["detail"].as_str().unwrap(), &page] {
        assert!(text.contains("is stopped before taking a lock") && text.contains("if !stock.is_empty()"), "{text}");
    }
    driver.run(&format!("replay {file} --kind choice")).exits(1).says("(at sim/testbed/src/unannotated.rs:");
}
