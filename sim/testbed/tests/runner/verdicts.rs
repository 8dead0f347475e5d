//! No false pass and no false failure from the command line.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use rerace_testbed::driver::Ran;
use serde_json::{Value, json};

use crate::place::Place;

/// One key of each of the first scenario's groups of failures.
fn groups(report: &Value, key: &str) -> Vec<Value> {
    report["scenarios"][0]["failures"].as_array().unwrap().iter().map(|group| group[key].clone()).collect()
}

fn signal(process: i32, signal: i32) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(process, signal) };
}

/// Waits for the seed of `verdict/computes` to begin, and returns its process.
fn computing_seed(place: &Place) -> i32 {
    loop {
        match std::fs::read_to_string(place.path("computing")).unwrap_or_default().split_once(' ') {
            Some((process, _)) => return process.parse().unwrap(),
            None => std::thread::sleep(Duration::from_millis(1)),
        }
    }
}

#[test]
fn a_sweep_goes_on_past_a_declared_failure() {
    let place = Place::new();
    assert_eq!(place.json(0, "sweep verdict/beside-declared --seeds 0..5")["scenarios"][0]["seeds"], 5);
    place.run(1, "sweep verdict/beside-declared --seeds 0..5 --require-reached").says("never reached: \"never\"");
    assert_eq!(groups(&place.json(1, "sweep verdict/beside-declared"), "check"), ["old", "new"]);
}

#[test]
fn a_sweep_that_did_less_than_its_options_suggest_says_so() {
    let place = Place::new();
    place.run(0, "sweep runner/dice --seeds 0..1000000 --for 0s").says("ran out after 1 of the 1000000 seeds");
    place.run(0, "sweep stable/uuid --seeds 0..1 --require-reached").says("has no sometimes! of its own");
}

#[test]
fn a_variable_that_is_not_heeded_gets_a_warning() {
    let run = |variable: &str| Place::new().run(0, &format!("{variable} sweep runner/dice --seeds 0..1"));
    run("RERACE_SHRAD=0/2").says("RERACE_SHRAD is not one of rerace's variables").says("the nearest is RERACE_SHARD\n");
    run("rerace_tmpdir=x").says("the nearest is RERACE_TMPDIR");
    run("RERACE_SEEDS=0..9").says("RERACE_SEEDS is ignored: only tests read it");
    assert_eq!(run("RERACE_SHARD=0/1").err, "");
}

#[test]
fn panics_are_told_apart_by_place_in_groups_files_and_declarations() {
    let place = Place::new();
    let report = place.json(1, "sweep verdict/panics --keep-going");
    assert_eq!((groups(&report, "check"), groups(&report, "count")), (vec![json!("panic"); 2], vec![json!(4); 2]));
    let file = groups(&report, "file")[0].as_str().unwrap().to_owned();
    place.edit(&file, "expect = \"pass\"", "expect = \"fail\"");
    place.run(0, &format!("replay {file}"));
    place.edit(&file, "first = \"panics\"", "first = \"fixed\"");
    place.run(1, &format!("replay {file}")).says("but is expected to fail panic at sim/testbed/src/verdicts.rs:");
    place.run(1, &format!("shrink {file}")).says("left as it was");
    place.edit(&file, "place = ", "# place = ");
    place.run(0, &format!("replay {file}"));

    place.run(0, "sweep verdict/any-panic").says("covers 2 different failures");
    place.run(0, "sweep verdict/one-panic --seeds 0..1");
    place.run(1, "sweep verdict/one-panic").says("elsewhere");
}

#[test]
fn a_file_for_one_build_is_judged_like_any_other_in_another() {
    let place = Place::new();
    let file = place.failure("runner/dice --set flaw=loaded");
    place.edit(&file, "choices = [", "build_specific = true\nbuild = \"another\"\nchoices = [");
    place.run(1, &format!("replay {file}")).says("fails no-rich-five");
    place.edit(&file, "flaw = \"loaded\"", "flaw = \"none\"");
    place.run(0, &format!("replay {file}")).says("not found in 80 runs nearby");
}

#[test]
fn a_run_that_outlasts_the_time_allowed_is_given_up_and_is_no_pass() {
    let place = Place::new();
    place.run(1, "sweep verdict/computes-on --for 0s").says("the time ran out before its first seed had ended");
    assert!(!place.path("seeds").exists());
}

#[test]
fn a_run_that_passes_and_then_diverges_says_why_it_failed() {
    Place::new().run(3, "replay verdict/flaky --seed 0 --trace").says("diverged: ").says("one run passed");
}

#[test]
fn no_words_of_the_programs_begin_a_workflow_command() {
    let ran = Place::new().run(1, "GITHUB_ACTIONS=true sweep verdict/lines");
    let commands = Vec::from_iter(ran.out.lines().filter(|line| line.trim_start().starts_with("::")));
    assert!(matches!(commands[..], [only] if only.starts_with("::error ")), "{commands:?}");
    ran.says("\n  | ::warning::second");
}

#[test]
fn a_low_limit_on_open_files_is_raised_or_named() {
    let place = Place::new();
    let limited = |mut command: Command, rlim_max| {
        let limit = libc::rlimit { rlim_cur: 256, rlim_max };
        // SAFETY: the closure makes one system call, which reads the limit.
        unsafe {
            command.pre_exec(move || match libc::setrlimit(libc::RLIMIT_NOFILE, &limit) {
                0 => Ok(()),
                _ => Err(std::io::Error::last_os_error()),
            })
        };
        Ran::of(&mut command)
    };
    limited(place.command("sweep runner/dice --seeds 0..2"), 1024).exits(0);
    limited(place.command("sweep runner/dice --seeds 0..2"), 256).exits(2).says("limit on open files");
}

/// A stopped process stands for one that gets no processor.
#[test]
fn time_in_which_a_seed_cannot_run_does_not_count_against_it() {
    let place = Place::new();
    let sweep = place.command("sweep verdict/computes").stdout(Stdio::piped()).spawn().unwrap();
    let seed = computing_seed(&place);
    signal(seed, libc::SIGSTOP);
    std::thread::sleep(Duration::from_millis(1500));
    signal(seed, libc::SIGCONT);
    let output = sweep.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

#[test]
fn a_seed_that_is_killed_from_outside_is_no_failure_of_the_program() {
    let place = Place::new();
    let mut sweep = place.command("sweep verdict/computes-on");
    let sweep = sweep.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    signal(computing_seed(&place), libc::SIGKILL);
    let output = sweep.wait_with_output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("killed from outside"), "{output:?}");
    assert_eq!((output.status.code(), place.path("seeds").exists()), (Some(2), false));
}

#[test]
fn fixtures_of_one_name_are_shared_only_if_their_settings_agree() {
    let place = Place::new();
    place.run(0, "sweep verdict/schema --jobs 1");
    assert_eq!(place.read("set-ups"), "orders users ");
    place.run(2, "sweep verdict/fixtures-clash").says("two fixtures of this name");
}

#[test]
fn a_fixture_that_hangs_is_given_up() {
    Place::new().run(2, "sweep verdict/fixture-hangs --jobs 1").says("fixture db: not set up or reset after 20s");
}

#[test]
fn any_call_on_a_crashed_nodes_connection_is_refused_by_name() {
    for call in ["query", "prepare", "drop"] {
        let ran = Place::new().run(3, &format!("replay verdict/sqlite/dead --seed 0 --set then={call}"));
        ran.says("using or dropping an SQLite connection that a crashed node opened or was using is not simulated");
    }
}

#[test]
fn a_connection_that_loses_its_points_says_so() {
    Place::new().run(0, "sweep verdict/sqlite/own-trace").says("no longer points");
}

#[test]
fn errors_are_told_apart_by_origin_and_panics_by_place_even_under_another_hook() {
    let place = Place::new();
    let report = place.json(1, "sweep verdict/errors --keep-going");
    assert_eq!(groups(&report, "place"), ["the scenario: no disk", "the scenario: lost message"]);
    assert_eq!(groups(&report, "check"), ["error"; 2]);
    assert_eq!(groups(&place.json(1, "sweep verdict/own-hook --keep-going"), "count"), [2, 2]);
}

#[test]
fn only_a_panic_that_might_have_been_handled_names_the_option() {
    Place::new().run(1, "sweep verdict/handled").says("set allow_panics = true");
    assert!(!Place::new().run(1, "sweep verdict/panics").out.contains("allow_panics"));
}

#[test]
fn an_allowed_panic_that_escapes_fails_the_seed_where_it_was_raised() {
    for from in ["body", "start", "spawn", "thread"] {
        let report = Place::new().json(1, &format!("sweep verdict/escapes --set from={from}"));
        let [message, place] = ["message", "place"].map(|key| groups(&report, key)[0].to_string());
        assert!(message.ends_with(": the first\"") && place.contains("verdicts.rs:"), "{message} at {place}");
    }
}

#[test]
fn work_that_never_ran_is_mentioned() {
    let place = Place::new();
    place.run(0, "sweep verdict/unawaited/node").says("gives to a node at sim/testbed/src/verdicts.rs:");
    place.run(0, "sweep verdict/unawaited/task").says("the tasks that it spawned never ran");

    let quiet = place.json(0, "sweep stable/everything verdict/crashes --seeds 0..2");
    assert!(quiet["scenarios"].as_array().unwrap().iter().all(|it| it["notices"] == json!([])), "{quiet}");
}

#[test]
fn an_enumeration_varies_a_label_whatever_its_words_or_says_that_it_could_not() {
    Place::new().run(1, "sweep verdict/label --exhaust");
    Place::new().run(0, "sweep verdict/label --exhaust --label kard").says("no choice has a label that contains");
}

#[test]
fn failures_replay_despite_repeated_names_and_temporary_folders() {
    for scenario in ["verdict/repeats", "verdict/tempdir"] {
        let place = Place::new();
        let file = place.failure(scenario);
        assert_eq!(place.json(1, &format!("replay {file}"))["runs"][0]["fingerprint_changed"], false);
        assert!(!place.read(&file).contains("build_specific"));
    }
}

#[test]
fn a_failure_that_depends_on_addresses_is_marked_as_for_one_build() {
    let place = Place::new();
    assert!(place.read(&place.failure("verdict/addresses")).contains("build_specific = true"));
}

#[test]
fn handing_over_a_long_trace_is_no_timeout() {
    Place::new().run(1, "replay verdict/long-trace --seed 0").says("end  <- failure");
}

#[test]
fn a_livelock_always_names_a_thread() {
    let place = Place::new();
    for seed in 0..12 {
        place.run(1, &format!("replay verdict/many-senders --seed {seed}")).says("the busiest thread is main.");
    }
}

#[test]
fn a_signal_to_every_process_of_a_sweep_is_an_interruption() {
    let place = Place::new();
    let sweep = place.command("sweep verdict/computes-on --jobs 1").stdout(Stdio::piped()).spawn().unwrap();
    let seed = computing_seed(&place);
    let worker = place.read("computing").split(' ').nth(3).unwrap().parse().unwrap();
    [seed, worker].into_iter().for_each(|process| signal(process, libc::SIGTERM));
    // Long enough for the sweep to have judged the seed, had that died.
    std::thread::sleep(Duration::from_millis(300));
    signal(sweep.id() as i32, libc::SIGTERM);
    let output = sweep.wait_with_output().unwrap();
    assert_eq!((output.status.code(), place.path("seeds").exists()), (Some(143), false), "{output:?}");
}

#[test]
fn a_machine_that_cannot_trap_system_calls_is_told_so() {
    const SYSCALL_USER_DISPATCH: u32 = 59;
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let (load, compare) = (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, libc::BPF_JMP | libc::BPF_JEQ);
    // It refuses that one `prctl`, as an old Linux would.
    let mut filter = [
        step(load, 0, 0),
        step(compare, 3, libc::SYS_prctl as u32),
        step(load, 0, 16),
        step(compare, 1, SYSCALL_USER_DISPATCH),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EINVAL as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let place = Place::new();
    let mut command = place.command("sweep runner/dice verdict/stdio --seeds 0..1");
    // SAFETY: the closure makes two system calls, and the filter outlives the second.
    unsafe {
        command.pre_exec(move || {
            let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            match libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) {
                0 => Ok(()),
                _ => Err(std::io::Error::last_os_error()),
            }
        })
    };
    Ran::of(&mut command).exits(3).says("cannot be caught here").says("fopen, without Linux 5.11");
}
