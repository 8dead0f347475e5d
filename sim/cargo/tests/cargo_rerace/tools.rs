//! What gdb and coverage tools see of plain tests, and what a green sweep says that it never ran.

use rerace_driver::{Ran, debug, step_of};

use crate::Project;

#[test]
#[ignore = "needs gdb"]
fn gdb_knows_the_stack_and_the_functions_of_a_test_and_of_its_fork() {
    let source = "fn first() { println!(\"inside\") }
        fn second() {}
        unsafe extern \"C\" { safe fn fork() -> i32; safe fn _exit(_: i32) -> !; fn wait(_: *mut i32) -> i32; }
        #[test] fn prints() { first(); second() }
        #[test] fn forks() { if fork() == 0 { prints(); _exit(0) } unsafe { wait(&mut 0) }; }";
    let project = Project::new(source, "");
    for test in ["prints", "forks"] {
        let replay = format!("replay shop/{test} --seed 0");
        let trace = project.run(&format!("{replay} --trace")).exits(0).out;
        let mut stopped = project.command(&format!("{replay} --break-at {}", step_of(&trace, "inside")));
        let (gdb, _) = debug(&mut stopped, &["backtrace", "break shop::second", "continue"]);
        gdb.says("shop::first () at src/lib.rs:1").says(&format!("shop::{test} () at"));
        gdb.says("Breakpoint 1, shop::second () at src/lib.rs:2");
    }
}

#[test]
fn a_coverage_profile_counts_every_seed_of_a_test_and_of_a_child_that_is_still_running() {
    let source = "fn spin(times: u32) { for turn in 0..times { std::hint::black_box(turn); } }
        #[test] #[ignore] fn child() { for turn in 0..3001 { std::hint::black_box(turn); } loop { std::thread::park() } }
        #[test] fn parent() {
            spin(1009);
            std::process::Command::new(std::env::current_exe().unwrap()).args([\"child\", \"--ignored\"]).spawn().unwrap();
            std::thread::sleep(std::time::Duration::from_secs(1));
        }";
    let project = Project::new(source, "");
    let mut command = project.command("test --seeds 0..5 --jobs 1");
    Ran::of(
        command.env("RUSTFLAGS", "-C instrument-coverage").env("LLVM_PROFILE_FILE", project.path("counts/%p.profraw")),
    )
    .exits(0);
    let profiles =
        project.path("counts").read_dir().unwrap().map(|entry| std::fs::read(entry.unwrap().path()).unwrap());
    // A profile holds each count as a plain word. Surveys count too, and so does the last test of a loop that has ended.
    let words = Vec::from_iter(profiles.flatten());
    let words = Vec::from_iter(words.chunks_exact(8).map(|word| u64::from_le_bytes(word.try_into().unwrap())));
    for turns in [1010, 3001] {
        assert!((5..20).any(|runs| words.contains(&(runs * turns))), "no line was counted {turns} times a run");
    }
}

#[test]
fn a_green_sweep_names_the_lines_that_never_ran_or_met_no_one_and_a_merge_keeps_them() {
    let source = "use std::sync::{Mutex, atomic::{AtomicU32, Ordering::SeqCst}};
        pub fn shared(count: &AtomicU32) { count.fetch_add(1, SeqCst); }
        pub fn private() { drop(Mutex::new(0).lock()); }
        pub fn unused(count: &AtomicU32) -> u32 { count.load(SeqCst) }
        #[test] fn adds() {
            let count = AtomicU32::new(0);
            std::thread::scope(|s| drop([s.spawn(|| shared(&count)), s.spawn(|| shared(&count))]));
            private();
        }";
    let project = Project::new(source, "");
    for shard in 0..2 {
        let ran = project.run(&format!("test --seeds 0..10 --untried --shard {shard}/2 --json")).exits(0);
        std::fs::write(project.path(&format!("{shard}.json")), ran.out).unwrap();
    }
    let merged = project.run("merge 0.json 1.json").exits(0);
    merged.says("1 of 3 lines with a lock, an atomic or an await never ran, or never waited\n  src/lib.rs: 4\n");
    merged.says("never met another thread or task\n  src/lib.rs: 3\n").says("a failure in over 26% of seeds");
}
