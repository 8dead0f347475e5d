//! The cluster's start and end.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rerace::Fixture;
use rerace_driver::{Driver, Ran};
use rerace_postgres::Postgres;

use crate::TESTBED;

fn open_folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o1777)).unwrap();
    folder
}

fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The process id of a server under `folder` whose migrations have run.
fn server_under(folder: &Path) -> Option<String> {
    let cluster = fs::read_dir(folder).ok()?.flatten().find(|entry| entry.path().join("data/turn").exists())?;
    let running = !fs::read_to_string(cluster.path().join("data/turn")).ok()?.starts_with('0');
    let file = fs::read_to_string(cluster.path().join("data/postmaster.pid")).ok()?;
    file.lines().next().filter(|_| running).map(str::to_owned)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn no_cluster_outlives_an_interrupted_or_killed_sweep() {
    for signal in [libc::SIGINT, libc::SIGKILL] {
        let (temporary, work) = (open_folder(), open_folder());
        let mut sweep = Command::new(TESTBED);
        sweep.args(["sweep", "works/reset", "--seeds", "0..1000000", "--jobs", "1"]).stdout(Stdio::null());
        let mut sweep = sweep.env("TMPDIR", temporary.path()).current_dir(&work).process_group(0).spawn().unwrap();
        let server = eventually("the server to start", || server_under(temporary.path()));
        // SAFETY: `kill` has no preconditions, and the group is that of our own child.
        unsafe { libc::kill(-(sweep.id() as i32), signal) };
        sweep.wait().unwrap();
        eventually("the folders to go", || fs::read_dir(&temporary).unwrap().next().is_none().then_some(()));
        assert!(!Path::new("/proc").join(server).exists());
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_ordinary_user_runs_it_whatever_libpq_variables_are_set_and_leaves_nothing() {
    let (temporary, work) = (open_folder(), open_folder());
    // The build folder may be closed to another user. `cp` keeps a writable descriptor out of this process,
    // where a test forking at that moment would make the copy busy.
    assert!(Command::new("cp").arg(TESTBED).arg(work.path()).status().unwrap().success());
    let mut sweep = Command::new(work.path().join("postgres-testbed"));
    sweep.args(["sweep", "works/many-waiters", "works/extended", "--seeds", "0..3", "--jobs", "1"]).current_dir(&work);
    sweep.env("TMPDIR", temporary.path()).env("PGDATA", temporary.path().join("theirs")).env("PGPORT", "1");
    sweep.env("PGOPTIONS", "-c nonsense=1");
    // SAFETY: `geteuid` has no preconditions.
    if unsafe { libc::geteuid() } == 0 {
        sweep.uid(65_534).gid(65_534);
    }
    Ran::of(&mut sweep).exits(0);
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}

#[test]
fn without_a_server_the_error_says_what_to_install() {
    let driver = Driver::new(TESTBED);
    let mut sweep = driver.command("sweep works/clock");
    Ran::of(sweep.env("RERACE_POSTGRES_BIN", driver.folder())).exits(2).says("apt-get install postgresql");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_failed_migration_is_reported_with_its_cause() {
    let folder = open_folder();
    let client = Postgres::new().migrate_sql("CREATE TABLE t ()").migrate(async |url| {
        let (client, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await?;
        tokio::spawn(connection);
        client.batch_execute("CREATE TABLE t ()").await
    });
    let real_clock = Postgres::new().migrate_sql("SELECT 'now'::timestamptz");
    for (mut fixture, words) in [(client, ["migration 2", "already exists"]), (real_clock, ["migration 1", "'now'"])] {
        let error = fixture.set_up(folder.path()).unwrap_err().to_string();
        assert!(words.iter().all(|word| error.contains(word)), "{error}");
    }
}
