//! What a crash ends, what it frees, and what it leaves.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, sleep};

use rerace::{Sim, ms, secs};
use rusqlite::Connection;

use crate::faults::{connect, next, on, send};

fn forever() {
    loop {
        thread::park();
    }
}

#[rerace::test(seeds = 20)]
fn a_crash_runs_no_destructor_and_healing_starts_the_program_again(sim: Sim) {
    struct Doomed;
    impl Drop for Doomed {
        fn drop(&mut self) {
            panic!("a destructor ran");
        }
    }
    thread_local!(static LOCAL: Doomed = const { Doomed });
    static TICKS: AtomicU32 = AtomicU32::new(0);

    let lives = Arc::new(Mutex::new(Vec::new()));
    let record = lives.clone();
    let a = sim.node("a").start(move || {
        record.lock().unwrap().push(std::process::id());
        async {
            let _on_the_stack = LOCAL.with(|_| Doomed);
            for _ in 0..100 {
                tokio::time::sleep(secs(1)).await;
                TICKS.fetch_add(1, SeqCst);
            }
        }
    });
    let (in_a_thread, in_a_task) = (Doomed, Doomed);
    let thread = a.thread(move || (forever(), drop(in_a_thread)));
    let task = a.spawn(async { (std::future::pending::<()>().await, drop(in_a_task)) });
    sleep(ms(2500));
    let crash = a.crash();
    assert!(thread.wait().is_err() && task.wait().is_err() && a.thread(|| {}).wait().is_err());
    sleep(secs(10));
    assert_eq!(TICKS.load(SeqCst), 2);
    crash.heal();
    sleep(ms(1500));
    assert_eq!(TICKS.load(SeqCst), 3);
    assert!(matches!(lives.lock().unwrap()[..], [first, second] if first != second));
}

#[rerace::test(seeds = 20)]
fn a_crash_resets_connections_and_frees_ports(sim: Sim) {
    let (a, main) = (sim.node("a"), sim.current_node());
    let bind = || (TcpListener::bind("0.0.0.0:1").unwrap(), UdpSocket::bind("0.0.0.0:1").unwrap());
    let _sockets = on(&a, bind);
    let ((inward, accepted), (_outward, ours)) = (connect(&main, &a), connect(&a, &main));
    let unaccepted = TcpStream::connect("a:1").unwrap();
    send(&accepted, 1);
    let crash = a.crash();
    assert_eq!(next(&inward), Ok(1), "it had already left");
    assert_eq!([&inward, &ours, &unaccepted].map(next), [Err(ErrorKind::ConnectionReset); 3]);
    assert_eq!(TcpStream::connect("a:1").unwrap_err().kind(), ErrorKind::ConnectionRefused);
    crash.heal();
    let _sockets = on(&a, bind);
    TcpStream::connect("a:1").unwrap();
}

#[rerace::test(seeds = 5)]
fn word_of_a_crash_does_not_cross_a_partition(sim: Sim) {
    let (a, main) = (sim.node("a"), sim.current_node());
    let (ours, _theirs) = connect(&main, &a);
    let cut = sim.partition([&main], [&a]);
    a.crash().heal();
    assert_eq!(next(&ours), Err(ErrorKind::WouldBlock));
    cut.heal();
    assert_eq!(next(&ours), Err(ErrorKind::ConnectionReset));
}

#[rerace::test(seeds = 5)]
fn written_bytes_stay_buffered_ones_are_lost_and_a_file_lock_is_freed(sim: Sim) {
    // SAFETY: the call takes no pointer.
    let lock = |file: &File, flags| unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | flags) };
    let (a, path) = (sim.node("a"), sim.scratch().join("log"));
    let mut writer = std::io::BufWriter::new(File::create(&path).unwrap());
    a.thread(move || {
        assert_eq!(lock(writer.get_ref(), 0), 0);
        writer.write_all(b"written").and(writer.flush()).and(writer.write_all(b" buffered")).unwrap();
        forever();
    });
    sleep(secs(1));
    let file = File::open(&path).unwrap();
    assert_eq!(lock(&file, libc::LOCK_NB), -1);
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!((lock(&file, 0), sim.now().as_secs()), (0, 2)));
        sleep(secs(1));
        a.crash().keep();
    });
    assert_eq!(fs::read_to_string(path).unwrap(), "written");
}

#[rerace::test(seeds = 10)]
fn a_node_can_crash_itself_for_a_while(sim: Sim) {
    static STARTS: Mutex<Vec<u64>> = Mutex::new(Vec::new());
    sim.node("a").start(|| async {
        let sim = Sim::current().unwrap();
        STARTS.lock().unwrap().push(sim.now().as_secs());
        if sim.now() < secs(5) {
            sim.current_node().crash_for(secs(3));
            unreachable!("it outlived its own crash");
        }
    });
    sleep(secs(20));
    assert_eq!(*STARTS.lock().unwrap(), [0, 3, 6]);
}

#[rerace::test(seeds = 3, known_failure = "deadlock")]
fn a_shared_lock_stays_with_the_crashed_node_that_held_it(sim: Sim) {
    static SHARED: Mutex<()> = Mutex::new(());
    sim.node("a").thread(|| (SHARED.lock(), forever()).1);
    sleep(secs(1));
    sim.node("a").crash().heal();
    drop(SHARED.lock());
}

/// Allocates, and so may be preempted, while standard error is locked.
struct Wordy;

impl std::fmt::Display for Wordy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (0..10).try_for_each(|number| f.write_str(&std::hint::black_box(number.to_string())))
    }
}

#[rerace::test(seeds = 100)]
fn a_node_that_is_stopped_while_it_prints_blocks_no_one(sim: Sim) {
    let print = || writeln!(std::io::stderr(), "{Wordy}").unwrap();
    let nodes = ["a", "b", "c"].map(|name| sim.node(name));
    for round in 0..6 {
        for node in &nodes {
            node.thread(move || (0..3).for_each(|_| print()));
        }
        (0..sim.number("head start", 0..4)).for_each(|_| thread::yield_now());
        let _faults = [nodes[0].crash(), if round % 2 == 0 { nodes[1].pause() } else { nodes[1].crash() }];
        print();
        on(&nodes[2], print);
    }
}

fn open(sim: &Sim, mode: &str, attached: bool) -> Connection {
    let path = sim.scratch().join("db");
    let connection = if attached { Connection::open_in_memory() } else { Connection::open(&path) }.unwrap();
    if attached {
        connection.execute("ATTACH ? AS other", [path.to_str()]).unwrap();
    }
    let schema = if attached { "other" } else { "main" };
    let set_up = format!(
        "PRAGMA synchronous = OFF; PRAGMA {schema}.synchronous = OFF; PRAGMA journal_mode = {mode};
         PRAGMA {schema}.cache_size = 2; CREATE TABLE IF NOT EXISTS {schema}.t (x, padding)"
    );
    connection.execute_batch(&set_up).unwrap();
    connection
}

fn total(connection: &Connection) -> i64 {
    connection.query_row("SELECT total(x) FROM t", [], |row| row.get::<_, f64>(0)).unwrap() as i64
}

/// The transaction outgrows the page cache, so that some of it is in the files when the node dies.
fn crash_in_a_transaction(sim: Sim, mode: &'static str, attached: bool) {
    let (a, own) = (sim.node("a"), sim.clone());
    let bystander = sim.chance("a connection is open throughout", 0.5).then(|| open(&sim, mode, false));
    a.thread(move || {
        let connection = open(&own, mode, attached);
        let insert = "INSERT INTO t VALUES (1, zeroblob(3000));".repeat(30);
        connection.execute_batch(&format!("BEGIN; {insert} COMMIT; BEGIN; UPDATE t SET x = 100; {insert}")).unwrap();
        forever();
    });
    sleep(secs(1));
    let write = |connection: &Connection| connection.execute("INSERT INTO t VALUES (1000, 0)", []);
    if let Some(bystander) = &bystander {
        assert_eq!(write(bystander).unwrap_err().sqlite_error_code(), Some(rusqlite::ErrorCode::DatabaseBusy));
    }
    let log = sim.scratch().join(if mode == "WAL" { "db-wal" } else { "db-journal" });
    assert!(fs::metadata(log).unwrap().len() > 50_000);

    a.crash().heal();
    let survivor = bystander.unwrap_or_else(|| open(&sim, mode, false));
    assert_eq!(total(&survivor), 30);
    write(&survivor).unwrap();
    assert_eq!(survivor.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
    drop(survivor);
    assert_eq!(on(&a, move || total(&open(&sim, mode, false))), 1030);
}

#[rerace::test(seeds = 8)]
fn a_crash_rolls_back_a_transaction_in_wal_mode(sim: Sim) {
    crash_in_a_transaction(sim, "WAL", false);
}

#[rerace::test(seeds = 8)]
fn a_crash_rolls_back_a_transaction_in_journal_mode(sim: Sim) {
    crash_in_a_transaction(sim, "DELETE", false);
}

#[rerace::test(seeds = 8)]
fn a_crash_rolls_back_a_transaction_on_an_attached_database(sim: Sim) {
    let mode = ["WAL", "DELETE"][sim.seed() as usize % 2];
    crash_in_a_transaction(sim, mode, true);
}

/// Nodes die in a transaction, between two, in a read and in the busy handler.
#[rerace::test(seeds = 30)]
fn crashes_at_any_statement_keep_every_commit_and_wedge_no_one(sim: Sim) {
    static COMMITS: AtomicU32 = AtomicU32::new(0);
    let mode = ["WAL", "DELETE"][sim.pick("mode", &["WAL", "DELETE"])];
    drop(open(&sim, mode, false));
    let nodes = ["a", "b", "c"].map(|name| {
        sim.node(name).start(move || async move {
            let connection = Connection::open(Sim::current().unwrap().scratch().join("db")).unwrap();
            connection.busy_timeout(secs(3600)).unwrap();
            connection.execute_batch("PRAGMA synchronous = OFF").unwrap();
            for _ in 0..1000 {
                for sql in ["BEGIN IMMEDIATE", "INSERT INTO t VALUES (3, 0)", "INSERT INTO t VALUES (-2, 0)", "COMMIT"]
                {
                    sleep(ms(5));
                    connection.execute_batch(sql).unwrap();
                }
                COMMITS.fetch_add(1, SeqCst);
                let mut query = connection.prepare("SELECT x FROM t").unwrap();
                let mut rows = query.query([]).unwrap();
                rows.next().unwrap();
                sleep(ms(5));
            }
        })
    });
    for _ in 0..8 {
        sleep(sim.duration("uptime", ms(0)..ms(40)));
        nodes[sim.number("victim", 0..3) as usize].crash().heal();
    }
    let before = COMMITS.load(SeqCst);
    sleep(ms(300));
    let _down = nodes.map(|node| node.crash());
    assert!(COMMITS.load(SeqCst) > before);
    let connection = open(&sim, mode, false);
    assert_eq!(total(&connection), i64::from(COMMITS.load(SeqCst)));
    let blocked: bool = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0)).unwrap();
    assert!(!blocked, "a dead reader still holds its snapshot");
}

#[rerace::test(seeds = 2)]
fn a_connection_dies_with_the_node_that_is_using_it_whoever_opened_it(sim: Sim) {
    let (a, mode) = (sim.node("a"), ["WAL", "DELETE"][sim.seed() as usize % 2]);
    let lent = open(&sim, mode, false);
    a.thread(move || {
        lent.execute_batch("BEGIN IMMEDIATE; INSERT INTO t VALUES (1, 0)").unwrap();
        forever();
    });
    sleep(secs(1));
    let _down = a.crash();
    let own = open(&sim, mode, false);
    own.execute("INSERT INTO t VALUES (10, 0)", []).unwrap();
    assert_eq!(total(&own), 10);
}

#[rerace::test(seeds = 2)]
fn a_connection_outlives_a_node_that_had_finished_with_it(sim: Sim) {
    let (a, own) = (sim.node("a"), sim.clone());
    let handed_over = on(&a, move || open(&own, "WAL", false));
    handed_over.execute("INSERT INTO t VALUES (1, 0)", []).unwrap();
    let lent = open(&sim, "WAL", false);
    let lent = on(&a, move || lent.execute("INSERT INTO t VALUES (2, 0)", []).map(|_| lent).unwrap());
    let _down = a.crash();
    assert_eq!([total(&handed_over), total(&lent)], [3, 3]);
}
