//! Programs that keep their data on a disk.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::thread::sleep;

use rerace::{FileSystem, Scenario, Sim, always, measure, ms, note, secs, sometimes};
use rusqlite::Connection;

/// Every scenario under `disk/`.
pub(crate) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::blocking("disk/unsynced", unsynced),
        Scenario::blocking("disk/every-point", every_point),
        Scenario::blocking("disk/busy", busy),
        Scenario::blocking("disk/sqlite", sqlite)
            .param("journal_mode", ["wal", "delete", "truncate", "persist"])
            .param("synchronous", ["full", "extra", "off"])
            .param("file_system", ["ext4", "posix"]),
    ]
}

fn unsynced(sim: Sim) -> io::Result<()> {
    let node = sim.node("a");
    let path = node.disk().path().join("wal");
    fs::write(&path, [1; 8192])?;
    node.disk().sync();
    File::options().write(true).open(&path)?.write_all_at(&[2; 512], 4096)?;
    node.power_cut().heal();
    always!("durable", fs::read(path)?[4096] == 2);
    Ok(())
}

fn every_point(sim: Sim) -> anyhow::Result<()> {
    let node = sim.node("a");
    let (path, crash) = (node.disk().path().join("f"), node.crash_within(secs(1)));
    let mut file = File::create(&path)?;
    node.thread(move || (0..40).try_for_each(|_| file.write_all(b"x")));
    let _down = crash.wait()?;
    measure("writes before the crash", fs::metadata(path)?.len() as f64);
    Ok(())
}

/// Two threads on each of two nodes replace files and tell all that they see, under every fault.
fn busy(sim: Sim) {
    let nodes = ["a", "b"].map(|name| sim.node(name));
    for (node, name) in nodes.iter().flat_map(|node| [(node, "x"), (node, "y")]) {
        let folder = node.disk().path();
        let replace = move || {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&vec![rand::random(); rand::random_range(0..3000)])?;
            file.persist(folder.join(name))?.sync_all()?;
            let seen = |entry: io::Result<fs::DirEntry>| {
                let (path, it) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
                Ok((it.dev(), it.ino(), it.modified()?, fs::read(&path)?.last().copied(), path))
            };
            fs::read_dir(folder)?.map(seen).collect::<io::Result<Vec<_>>>()
        };
        node.start_blocking::<()>(move || {
            loop {
                note!("{:?}", replace());
                sleep(ms(400));
            }
        });
    }
    let _chaos = sim.chaos(&nodes).every(ms(300)).lasting(ms(10)..ms(500)).start();
    sleep(secs(3));
}

/// Commits rows of several pages, through three power cuts. One may fall in the recovery from the last.
fn sqlite(sim: Sim) -> anyhow::Result<()> {
    static COMMITTED: AtomicI64 = AtomicI64::new(0);
    let node = sim.node("store");
    let file_system = if sim.param("file_system") == "posix" { FileSystem::Posix } else { FileSystem::Ext4 };
    let path = node.disk().file_system(file_system).path().join("db");
    let (mode, synchronous) = (sim.param("journal_mode"), sim.param("synchronous"));
    let life = move |rows| {
        let db = Connection::open(&path)?;
        db.execute_batch(&format!(
            "PRAGMA synchronous = {synchronous}; PRAGMA journal_mode = {mode}; PRAGMA wal_autocheckpoint = 8"
        ))?;
        db.execute_batch("CREATE TABLE IF NOT EXISTS t (id INTEGER PRIMARY KEY, body BLOB)")?;
        let found: i64 =
            db.query_row("SELECT count(*) FROM t WHERE body = printf('%.*c', 3000, id)", [], |row| row.get(0))?;
        let (committed, verdict) =
            (COMMITTED.load(SeqCst), db.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0))?);
        always!("committed-rows", found >= committed, "{found} rows are left of {committed}");
        always!("intact", verdict == "ok" && found <= committed + 1, "{found} rows of {committed}: {verdict}");
        sometimes!("an unfinished commit was kept", found > committed);
        COMMITTED.store(found, SeqCst);
        for id in found + 1..=found + rows {
            db.execute("INSERT INTO t VALUES (?1, printf('%.*c', 3000, ?1))", [id])?;
            COMMITTED.store(id, SeqCst);
        }
        anyhow::Ok(())
    };
    for _ in 0..3 {
        let (cut, life) = (node.power_cut_within(secs(1)), life.clone());
        node.thread(move || life(4).unwrap());
        cut.wait()?.heal();
    }
    node.thread(move || life(0)).wait()?
}
