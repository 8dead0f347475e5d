//! Failures with a known cause, for the reports that should point at it.

use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::Duration;

use rerace::{Scenario, Sim, always, ms, note, operation, point, secs, sometimes};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const HOSTILE: &str = "</script><img src=x onerror=alert(1)>\x1b]0;title\x07";

pub(crate) fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::blocking("story/stale-commit", stale_commit).param("later-jobs", ["0", "60000"]),
        Scenario::blocking("story/doomed", |sim| always!("doomed", sim.number("noise", 0..10) > 10)),
        Scenario::blocking("story/quiet-answer", |sim| always!("retried", sim.chance("retry", 0.7))),
        Scenario::blocking("story/hostile", hostile),
        Scenario::new("story/echo", echo),
        Scenario::new("story/stale-read", stale_read),
        Scenario::blocking("story/jitter", jitter),
        Scenario::blocking("story/logged", logged),
        Scenario::blocking("story/requeued", requeued),
        Scenario::blocking("story/row-counts", |_| row_counts()),
        Scenario::blocking("story/monotonous", |_| sleep(secs(1))),
        Scenario::blocking("story/explored", |sim| {
            let pauses = sim.chance("pause", 0.5);
            sim.current_node().jitter("slowed by 1 ms");
            sometimes!("paused", pauses);
            pauses.then(|| sim.node("a").pause());
        }),
        Scenario::blocking("story/late", |sim| {
            let delay = sim.duration("delay", ms(1)..secs(60));
            always!("in-time", delay < ms(100), "the reply came {delay:?} late");
        }),
    ]
}

/// An owner checks its lease and then commits, with a point in between. The check comes last of all.
fn stale_commit(sim: Sim) {
    let commits = Arc::new(Mutex::new(Vec::new()));
    let (a, b) = (sim.node("a"), sim.node("b"));
    let owner = a.thread({
        let commits = commits.clone();
        move || acknowledge(&commits)
    });
    let rival = b.thread({
        let commits = commits.clone();
        move || take_over(&commits)
    });
    owner.wait().unwrap();
    rival.wait().unwrap();
    for job in 0..sim.param("later-jobs").parse().unwrap() {
        operation(format_args!("job {job}")).end("ok");
    }
    let commits = commits.lock().unwrap();
    always!("consumed-once", commits.len() == 1, "the message was committed under {}", commits.join(" and "));
}

const LEASE: Duration = secs(5);

fn acknowledge(commits: &Mutex<Vec<&str>>) {
    let sim = Sim::current().unwrap();
    operation("fetch").end("token t1");
    let lease_end = sim.deadline("lease end", LEASE);
    sleep(sim.duration("work", ms(1)..=ms(100)));
    let _hold = sim.current_node().hold_across(&lease_end);
    let ack = operation("ack(t1)");
    point("check");
    if sim.now() >= lease_end.at() {
        return ack.end("expired");
    }
    point("commit");
    commits.lock().unwrap().push("t1");
    ack.end("ok");
}

fn take_over(commits: &Mutex<Vec<&str>>) {
    for _ in 0..50 {
        operation("fetch").idle("nothing");
        sleep(LEASE / 50);
    }
    let fetch = operation("fetch");
    if !commits.lock().unwrap().is_empty() {
        return fetch.idle("nothing");
    }
    fetch.end("token t2");
    commits.lock().unwrap().push("t2");
    operation("ack(t2)").end("ok");
}

fn hostile(sim: Sim) {
    note!("{HOSTILE}");
    println!("{HOSTILE}");
    let _operation = operation(HOSTILE);
    always!("stays-text", !sim.chance(HOSTILE, 0.3), "{HOSTILE}");
}

async fn echo(sim: Sim) -> std::io::Result<()> {
    sim.node("server").start(|| async {
        let (mut stream, _) = TcpListener::bind("0.0.0.0:7000").await?.accept().await?;
        let (mut from, mut to) = stream.split();
        tokio::io::copy(&mut from, &mut to).await.map(drop)
    });
    tokio::time::sleep(ms(1)).await;
    let mut stream = TcpStream::connect("server:7000").await?;
    for byte in *b"abc" {
        stream.write_u8(byte).await?;
        stream.read_u8().await?;
    }
    Ok(())
}

/// A replica is stale only while it is cut off, and is read in that time only after one rare, small delay.
async fn stale_read(sim: Sim) {
    let (leader, replica) = (sim.node("leader"), sim.node("replica"));
    let partition = sim.chance("the link fails", 0.9).then(|| sim.partition([&replica], [&leader]));
    let is_slow = sim.chance("the reader is slow", 0.05);
    always!("fresh", partition.is_none() || !is_slow, "the replica served an old value");
}

/// One fault that was injected, and then hundreds of small delays.
fn jitter(sim: Sim) {
    let (client, server) = (sim.node("a"), sim.node("db"));
    sim.reset_connections(&client, &server);
    for number in 0..600 {
        let query = operation(format_args!("query {number}"));
        sim.current_node().jitter("slowed by 10 ms");
        query.end("ok");
    }
    always!("drains", false, "a task is left");
}

/// An annotated run whose own log has the cause, behind long spans and among routine lines.
fn logged(_: Sim) {
    let id = "019d5da2-edf6-1762-81ca-4997d5a1453e";
    let _span = tracing::info_span!("process_next_task", queue.name = "charges", task.id = id, attempt = id).entered();
    for number in 0..40 {
        let job = operation(format_args!("job {number}"));
        tracing::info!("polled for {number} ms");
        if number == 7 {
            tracing::error!("the heartbeat has stopped");
            println!("\x1b[31mgiving up\x1b[0m on the lease");
        }
        job.end("ok");
    }
    always!("drains", false, "a task is left");
}

/// Its last statement is followed by no other, nor by a close.
fn row_counts() {
    let database = Box::leak(Box::new(rusqlite::Connection::open_in_memory().unwrap()));
    let batch = "CREATE TABLE t (n); CREATE TABLE log (n);
        CREATE TRIGGER logs AFTER UPDATE ON t BEGIN INSERT INTO log VALUES (1), (2); END;
        INSERT INTO t VALUES (1), (2), (3); DELETE FROM t WHERE n > 9";
    database.execute_batch(batch).unwrap();
    database.query_row("UPDATE t SET n = 0 WHERE n < 3 RETURNING n", [], |_| Ok(())).unwrap();
    database.execute("UPDATE t SET n = 4 WHERE n = 3", []).unwrap();
}

/// A job runs twice, because another node's one statement, among its routine ones, has put it back.
fn requeued(sim: Sim) {
    let path = sim.scratch().join("jobs.db");
    let on = |node: &str, statements: &'static [&str], job: Option<&'static str>| {
        let path = path.clone();
        let work = sim.node(node).thread(move || {
            let database = rusqlite::Connection::open(path).unwrap();
            statements.iter().for_each(|statement| database.execute_batch(statement).unwrap());
            job.map(|job| operation(job).end("ok"))
        });
        work.wait().unwrap();
    };
    const CLAIM: &[&str] = &["UPDATE jobs SET state = 'running' WHERE state = 'due'"];
    const BEAT: &str = "UPDATE workers SET seen = seen + 1";
    on("a", &["CREATE TABLE jobs (state); CREATE TABLE workers (seen); INSERT INTO jobs VALUES ('due')"], None);
    on("a", CLAIM, Some("run job-1"));
    on("b", &[BEAT, "UPDATE jobs SET state = 'due' WHERE 1", BEAT, BEAT, BEAT], Some("start"));
    on("b", CLAIM, Some("run job-1"));
    always!("once", false, "job-1 ran twice");
}
