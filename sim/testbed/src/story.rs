//! Failures with a known cause, for the reports that should point at it.

use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::Duration;

use rerace::{Scenario, Sim, always, ms, note, operation, point, secs};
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
