//! Races of plain loads and stores in C, and its misuses of freed memory.

use tempfile::TempDir;

use crate::c::compile_named;
use crate::with_program;

fn line_of(text: &str) -> usize {
    1 + include_str!("races.c").lines().position(|line| line.contains(text)).unwrap()
}

#[test]
fn each_race_fails_a_twentieth_of_the_seeds_optimised_or_not_and_sound_code_none() {
    for level in ["-O0", "-O2"] {
        let folder = TempDir::new().unwrap();
        let program = compile_named("races", &folder, &[level]);
        for race in ["increment", "atomics", "pair", "parent", "use-after-free"] {
            let ran =
                with_program("sweep program/named --seeds 0..200 --keep-going --no-shrink --json", &program, race);
            let scenario = &ran.exits(1).scenarios()[0];
            assert!(scenario["failed"].as_u64().unwrap() >= 10, "{race} {level}: {scenario}");
        }
        with_program("verify program/named --seeds 0..40", &program, "sound").exits(0);
    }
}

#[test]
fn a_race_is_found_in_a_loop_that_is_longer_than_any_survey() {
    let folder = TempDir::new().unwrap();
    with_program("sweep program/named --no-shrink", compile_named("races", &folder, &[]), "long")
        .exits(1)
        .says("guarded ==");
}

/// These seeds share the first two logging runs, and neither of those draws the path.
#[test]
fn a_race_is_found_on_a_path_that_no_logging_run_takes() {
    for level in ["-O0", "-O2"] {
        let folder = TempDir::new().unwrap();
        let program = compile_named("races", &folder, &[level]);
        with_program("sweep program/named --seeds 0..160 --no-shrink", program, "rare-path").exits(1).says("SIGSEGV");
    }
}

#[test]
fn a_use_after_free_is_told_with_the_lines_of_the_use_and_of_the_free() {
    let folder = TempDir::new().unwrap();
    let ran = with_program("sweep program/named", compile_named("races", &folder, &["-g"]), "use-after-free").exits(1);
    ran.says("use after free").says("a block of 64 bytes").says("had freed it in");
    ran.says(&format!("races.c:{}", line_of("record[5] = 1"))).says(&format!("races.c:{}", line_of("free(listed)")));
}

#[test]
fn a_crash_is_told_with_its_line() {
    let folder = TempDir::new().unwrap();
    let ran = with_program("sweep program/named", compile_named("races", &folder, &["-g"]), "parent").exits(1);
    let told = ran.out.lines().find(|line| line.contains("died of SIGSEGV in follow at ")).expect(&ran.out);
    assert!(told.ends_with(&format!("races.c:{}", line_of("*target = 1"))), "{told}");
}
