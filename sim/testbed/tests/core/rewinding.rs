//! A process that is rewound for the next seed is as one that has just been forked.

use std::process::Stdio;

use rerace_testbed::driver;

#[test]
fn a_run_leaves_nothing_for_the_next() {
    let results = driver!().run("sweep leak --seeds 0..60 --jobs 1 --json").exits(0).scenarios();
    assert!(results.len() == 13 && results.iter().all(|result| result["passed"] == 60), "{results:?}");
}

#[test]
fn each_leak_is_seen_by_a_second_run_in_one_process() {
    let results =
        driver!().run("sweep leak --set runs=two --seeds 5..6 --no-shrink --keep-going --json").exits(1).scenarios();
    for result in results {
        assert_eq!(result["failures"][0]["check"], "nothing-left", "{result}");
    }
}

#[test]
fn rewound_runs_have_the_fingerprints_of_forked_ones() {
    let races = "textbook/lock-order textbook/torn-snapshot textbook/tokio-mutex";
    for result in driver!().run(&format!("verify {races} --seeds 0..200 --jobs 1 --json")).exits(1).scenarios() {
        assert!(result["seeds"] == 200 && !result["failures"].to_string().contains("diverged"), "{result}");
    }
    driver!().run("verify stable leak --seeds 0..24 --jobs 1").exits(0);
}

#[test]
fn atomics_lock_the_bus_again_before_memory_can_be_shared() {
    driver!().run("sweep shared-memory --seeds 0..10 --jobs 1").exits(0);
}

/// A fork costs over 60 page faults, and a rewind none.
#[test]
#[allow(clippy::zombie_processes, reason = "wait4 reaps it")]
fn small_runs_are_rewound_whether_they_pass_or_fail() {
    let (driver, sweep) = (driver!(), "sweep textbook/check-then-act --keep-going --no-shrink --jobs 1 --seeds");
    let faults = |seeds: u32| {
        let child =
            driver.command(&format!("{sweep} 0..{seeds} --save-dir {seeds}")).stdout(Stdio::null()).spawn().unwrap();
        // SAFETY: all zeroes is a valid `rusage`, and the process is our own child.
        unsafe {
            let mut usage = std::mem::zeroed();
            libc::wait4(child.id() as i32, &mut 0, 0, &mut usage);
            usage.ru_minflt
        }
    };
    let (few, many) = (faults(1000), faults(3000));
    assert!(many - few < 2000 * 10, "{few} page faults for 1,000 seeds, and {many} for 3,000");
}
