//! Scenarios that tempt the runner to a false verdict.

use std::error::Error;
use std::hint::black_box;
use std::panic::{catch_unwind, resume_unwind};
use std::path::Path;
use std::time::Duration;

use rerace::{Fixture, Scenario, Sim, always, ms, sometimes};
use rusqlite::Connection;

/// Every scenario under `verdict/`.
pub(crate) fn scenarios() -> Vec<Scenario> {
    let hidden = |sim: Sim| {
        sometimes!("never", false);
        always!("new", sim.seed() < 5);
        always!("old", false);
    };
    vec![
        Scenario::blocking("verdict/beside-declared", hidden).seeds(9).known_failure("old"),
        Scenario::blocking("verdict/panics", panics).seeds(8).param("first", ["panics", "fixed"]),
        Scenario::blocking("verdict/any-panic", panics).seeds(8).param("first", ["panics"]).known_failure("panic"),
        Scenario::blocking("verdict/one-panic", |sim| assert!(sim.seed() > 0 && elsewhere()))
            .seeds(2)
            .known_failure(&format!("panic at {}:{}", file!(), line!() - 2)),
        Scenario::blocking("verdict/lines", |_| always!("::notice::a", false, "first\n::warning::second")),
        // SAFETY: both strings are terminated.
        Scenario::blocking("verdict/stdio", |_| _ = unsafe { libc::fopen(c"written".as_ptr(), c"w".as_ptr()) }),
        Scenario::blocking("verdict/flaky", flaky),
        Scenario::blocking("verdict/computes", |_| compute(ms(200))).seeds(1).timeout(ms(700)),
        Scenario::blocking("verdict/computes-on", |_| compute(Duration::MAX)).seeds(1),
        Scenario::blocking("verdict/crashes", crashes).seeds(1).param("count", ["1000", "10000"]),
        Scenario::blocking("verdict/sqlite/dead", dead_connection).seeds(1).param("then", ["query", "prepare", "drop"]),
        Scenario::blocking("verdict/sqlite/own-trace", own_trace).seeds(1),
        Scenario::blocking("verdict/errors", errors).seeds(9),
        Scenario::blocking("verdict/own-hook", own_hook).seeds(4),
        Scenario::blocking("verdict/handled", |_| assert!(catch_unwind(|| panic!("handled")).is_err())),
        Scenario::new("verdict/escapes", escapes)
            .allow_panics(true)
            .param("from", ["body", "start", "spawn", "thread"]),
        Scenario::new("verdict/unawaited/node", |sim| async move { drop(sim.node("a").spawn(async {})) }).seeds(5),
        Scenario::new("verdict/unawaited/task", |_| async { drop(tokio::spawn(async {})) }).seeds(5),
        Scenario::blocking("verdict/label", |sim| always!("x", !sim.chance("order of payment is reversed", 0.5))),
        Scenario::blocking("verdict/repeats", |sim| always!("x", sim.pick("op", &["write", "write", "read"]) != 1)),
        Scenario::blocking("verdict/tempdir", |sim| {
            let folder = tempfile::tempdir().unwrap();
            always!("x", !sim.chance("fails", 0.5), "in {:?}", folder.path().canonicalize());
        }),
        Scenario::blocking("verdict/addresses", |_| {
            always!("order", hashbrown::HashSet::<u32>::from_iter(0..8).iter().next() != Some(&0));
        }),
        Scenario::blocking("verdict/long-trace", |_| {
            (0..100_000).for_each(|line| rerace::note!("{line:300}"));
            always!("end", false);
        })
        .timeout(ms(200)),
        Scenario::blocking("verdict/many-senders", many_senders).seeds(12).max_steps(5000),
        schema("a", "orders"),
        schema("b", "orders"),
        schema("c", "users"),
        Scenario::blocking("verdict/fixtures-clash", |_| ()).fixture(Schema("a")).fixture(Schema("b")),
        Scenario::blocking("verdict/fixture-hangs", |_| ()).fixture(Schema("hang")).timeout(ms(100)),
    ]
}

fn panics(sim: Sim) {
    if sim.seed().is_multiple_of(2) && sim.param("first") == "panics" {
        panic!("the same words");
    }
    panic!("the same words");
}

fn elsewhere() -> bool {
    panic!("elsewhere")
}

/// Two errors, of which one has a number that varies.
fn errors(sim: Sim) -> anyhow::Result<()> {
    anyhow::ensure!(!sim.seed().is_multiple_of(3), "no disk");
    anyhow::bail!("lost message {}", sim.seed())
}

fn own_hook(sim: Sim) {
    std::panic::set_hook(Box::new(|_| ()));
    assert!(sim.seed() > 1 && elsewhere());
}

/// A panic that is caught and passed on, after another that is handled.
async fn escapes(sim: Sim) {
    let fail: fn() = || {
        let first = catch_unwind(|| panic!("the first")).unwrap_err();
        drop(catch_unwind(|| panic!("the second")));
        resume_unwind(first)
    };
    match sim.param("from") {
        "start" => drop(sim.node("a").start(move || async move { fail() })),
        "spawn" => drop(sim.node("a").spawn(async move { fail() })),
        "thread" => drop(sim.node("a").thread(fail)),
        _ => fail(),
    }
    tokio::time::sleep(ms(1)).await;
}

fn many_senders(_: Sim) {
    let (sender, receiver) = std::sync::mpsc::sync_channel(5);
    for sender in vec![sender; 100] {
        std::thread::spawn(move || (0..10_000).try_for_each(|number| sender.send(number)));
    }
    receiver.iter().for_each(drop);
}

/// Passes the first time that it is run in a folder, and fails from then on.
fn flaky(_: Sim) {
    always!("first-time", rerace::real_io("a mark", || std::fs::create_dir("was-here").is_ok()));
}

/// Uses this much CPU time without a step.
fn compute(time: Duration) {
    let used = || {
        rerace::real_io("the CPU clock", || {
            let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
            // SAFETY: the call writes one `timespec`.
            unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut now) };
            Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
        })
    };
    rerace::real_io("a mark", || _ = std::fs::write("computing", std::fs::read_to_string("/proc/self/stat").unwrap()));
    while used() < time {}
}

fn crashes(sim: Sim) {
    let node = sim.node("server").start(|| async {
        let _listener = tokio::net::TcpListener::bind("0.0.0.0:7").await?;
        std::future::pending::<std::io::Result<()>>().await
    });
    for _ in 0..sim.param("count").parse().unwrap() {
        std::thread::sleep(ms(1));
        node.crash().heal();
    }
}

fn dead_connection(sim: Sim) -> anyhow::Result<()> {
    let (node, path) = (sim.node("a"), sim.scratch().join("db"));
    let open = move || {
        let connection = Connection::open(path)?;
        connection.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE t (x); INSERT INTO t VALUES (1), (2)")?;
        anyhow::Ok(connection)
    };
    let connection = node.thread(open).wait()??;
    let _down = node.crash();
    match sim.param("then") {
        "query" => drop(black_box(connection.query_row("SELECT x FROM t", [], |row| row.get::<_, i64>(0)))),
        "prepare" => drop(black_box(connection.prepare("SELECT 1 FROM absent"))),
        _ => return connection.close().map_err(|(_, error)| error.into()),
    }
    std::mem::forget(connection);
    Ok(())
}

fn own_trace(_: Sim) -> rusqlite::Result<()> {
    let connection = Connection::open_in_memory()?;
    // SAFETY: the connection is open, and no callback is a valid one.
    unsafe { rusqlite::ffi::sqlite3_trace_v2(connection.handle(), 0, None, std::ptr::null_mut()) };
    connection.execute_batch("CREATE TABLE t (x)")
}

/// A fixture that has one table, and logs its set-ups in the working folder.
struct Schema(&'static str);

fn schema(name: &str, table: &'static str) -> Scenario {
    let body = move |sim: Sim| always!("own-schema", sim.fixture("db") == table);
    Scenario::blocking(format!("verdict/schema/{name}"), body).seeds(2).fixture(Schema(table))
}

impl Fixture for Schema {
    fn name(&self) -> &str {
        "db"
    }

    fn settings(&self) -> Option<String> {
        (self.0 == "orders").then(|| self.0.to_owned())
    }

    fn set_up(&mut self, _: &Path) -> Result<String, Box<dyn Error + Send + Sync>> {
        if self.0 == "hang" {
            std::thread::sleep(Duration::MAX);
        }
        std::fs::write("set-ups", std::fs::read_to_string("set-ups").unwrap_or_default() + self.0 + " ")?;
        Ok(self.0.to_owned())
    }

    fn reset(&mut self) -> Result<(), Box<dyn Error + Send + Sync>> {
        Ok(())
    }

    fn tear_down(&mut self) {}
}
