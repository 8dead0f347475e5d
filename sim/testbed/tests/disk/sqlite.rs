//! SQLite keeps its promises through power cuts at any of its calls, and is caught where it makes none.

use rerace_testbed::driver;

#[test]
fn with_full_syncs_every_commit_is_kept_in_every_mode() {
    for mode in ["wal", "delete", "truncate", "persist"] {
        driver!().run(&format!("sweep disk/sqlite --set journal_mode={mode} --seeds 0..60")).exits(0);
    }
}

#[test]
fn without_syncs_a_commit_is_lost() {
    for mode in ["wal", "delete"] {
        let options = format!("--set journal_mode={mode} --set synchronous=off --keep-going --no-shrink --seeds 0..40");
        driver!().run(&format!("sweep disk/sqlite {options}")).exits(1).says("committed-rows: ");
    }
}

#[test]
fn the_removal_of_a_journal_needs_extra_under_posix_and_is_mentioned_otherwise() {
    let sweep = |options| driver!().run(&format!("sweep disk/sqlite --set journal_mode=delete --no-shrink {options}"));
    sweep("--seeds 0..40").exits(0).says("unless synchronous = EXTRA");
    sweep("--set file_system=posix").exits(1).says("undid the removal of db-journal");
    sweep("--set file_system=posix --set synchronous=extra --seeds 0..60").exits(0);
}
