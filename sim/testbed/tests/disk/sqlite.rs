//! SQLite keeps its promises through power cuts at any of its calls, and is caught where it makes none.

use rerace_testbed::driver;

#[test]
fn with_full_syncs_every_commit_is_kept_in_every_mode() {
    for mode in ["wal", "delete --set synchronous=extra", "truncate", "persist"] {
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
fn the_removal_of_a_journal_needs_extra_and_a_note_says_so() {
    let sweep = |options| driver!().run(&format!("sweep disk/sqlite --set journal_mode=delete --no-shrink {options}"));
    for file_system in ["ext4", "posix"] {
        sweep(format!("--set file_system={file_system}"))
            .exits(1)
            .says("undid the removal of db-journal")
            .says("only under synchronous = EXTRA");
    }
    sweep("--set file_system=posix --set synchronous=extra --seeds 0..60".to_owned()).exits(0);
}

#[rerace::test(seeds = 3)]
fn a_database_with_a_log_recovers_from_a_crash(sim: rerace::Sim) -> anyhow::Result<()> {
    let node = sim.node("a");
    let path = node.disk().path().join("db");
    let own = path.clone();
    node.start_blocking(move || {
        let database = rusqlite::Connection::open(&own)?;
        database
            .execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS t (b); INSERT INTO t VALUES (1)")?;
        std::thread::park();
        anyhow::Ok(())
    });
    for _ in 0..3 {
        std::thread::sleep(rerace::secs(1));
        node.crash().heal();
    }
    std::thread::sleep(rerace::secs(1));
    assert_eq!(
        rusqlite::Connection::open(path)?.query_row("SELECT count(*) FROM t", [], |row| row.get::<_, i64>(0))?,
        4
    );
    Ok(())
}
