//! Holds across a deadline, at named points, gates, sends and SQLite statements, with a pause and a skew aimed at it.

use std::time::SystemTime;

use rerace::{Sim, ms, note, operation, point, secs};
use rusqlite::Connection;
use tokio::net::UdpSocket;
use tokio::time::sleep;

fn open(sim: &Sim) -> rusqlite::Result<Connection> {
    let db = Connection::open(sim.scratch().join("lease.db"))?;
    db.busy_timeout(secs(1))?;
    Ok(db)
}

fn owner(db: &Connection) -> rusqlite::Result<String> {
    db.query_row("SELECT owner FROM lease", [], |row| row.get(0))
}

/// Checks the lease and then writes, which is the bug.
async fn write(sim: Sim, end: SystemTime) -> anyhow::Result<()> {
    let (db, socket) = (open(&sim)?, UdpSocket::bind("0.0.0.0:0").await?);
    for _ in 0..2 {
        let writing = operation("write");
        point("check");
        if SystemTime::now() >= end || owner(&db)? != "a" {
            writing.idle("not the owner");
            break;
        }
        socket.send_to(b"writing", "b:9").await?;
        sim.current_node().gate("proxy").boundary().await;
        db.execute_batch("BEGIN IMMEDIATE; INSERT INTO writes SELECT owner FROM lease; COMMIT")?;
        sim.current_node().gate("reply").await;
        writing.end("ok");
        sleep(secs(1)).await;
    }
    Ok(())
}

pub async fn run(sim: Sim) -> anyhow::Result<()> {
    let db = open(&sim)?;
    db.execute_batch("CREATE TABLE lease (owner); INSERT INTO lease VALUES ('a'); CREATE TABLE writes (owner)")?;
    let (end, deadline) = (SystemTime::now() + secs(5), sim.deadline("lease end", secs(5)));
    sim.lease("row", secs(5));
    let (a, b) = (sim.node("a"), sim.node("b").clock_skew(ms(0)..ms(500)));
    let hold = a.hold_across(&deadline);
    let writer = a.spawn(write(sim.clone(), end));
    let rival = b.spawn({
        let sim = sim.clone();
        async move {
            sleep(end.duration_since(SystemTime::now()).unwrap_or_default()).await;
            open(&sim)?.execute("UPDATE lease SET owner = 'b'", [])
        }
    });
    let pause = b.pause();
    sleep(sim.duration("pause", ms(0)..secs(6))).await;
    pause.heal();
    let (wrote, took) = (writer.await?.is_ok(), rival.await?.is_ok());
    note!("wrote: {wrote}, took over: {took}, held at {:?}", hold.point());
    let late: u32 = db.query_row("SELECT count(*) FROM writes WHERE owner = 'b'", [], |row| row.get(0))?;
    super::conclude(&sim, "owner-writes", late == 0, late);
    Ok(())
}
