//! Chaos with its default kinds of fault, over TCP, UDP and a file that outlives crashes.

use std::io::{self, Write};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use rerace::{Sim, ms, note, point, secs};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::time::{sleep, timeout};

/// Answers each connection with the next number. It forgets the count in a crash, which is the bug.
async fn count(folder: &Path) -> io::Result<()> {
    let listener = TcpListener::bind("0.0.0.0:7000").await?;
    let mut log = std::fs::File::options().create(true).append(true).open(folder.join("log"))?;
    note!("the log has {} bytes", log.metadata()?.len());
    for number in 1.. {
        let (mut stream, _) = listener.accept().await?;
        log.write_all(b".")?;
        log.sync_data()?;
        point("answer");
        let _ = stream.write_u64(number).await;
    }
    Ok(())
}

async fn gossip(peer: &str) -> io::Result<()> {
    let socket = UdpSocket::bind("0.0.0.0:7001").await?;
    loop {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let _ = socket.send_to(&now.as_millis().to_be_bytes(), (peer, 7001)).await;
        sleep(secs(2)).await;
        let mut bytes = [0; 16];
        while socket.try_recv(&mut bytes).is_ok() {
            note!("{peer}'s clock read {}", u128::from_be_bytes(bytes));
        }
    }
}

async fn ask() -> io::Result<u64> {
    timeout(secs(2), async { TcpStream::connect("server:7000").await?.read_u64().await }).await?
}

pub async fn run(sim: Sim) {
    let folder = sim.scratch();
    let server = sim.node("server").start(move || count(folder)).start(|| gossip("peer"));
    let (peer, client) = (sim.node("peer").start(|| gossip("server")), sim.node("client"));
    let chaos = sim.chaos([&server, &peer, &client]).every(secs(1)).lasting(ms(10)..secs(3)).start();
    let mut answers = Vec::new();
    for _ in 0..6 {
        let answer = client.spawn(ask()).await.map(|answer| answer.map_err(|error| error.kind()));
        note!("asked: {answer:?}");
        answers.extend(answer.ok().and_then(Result::ok));
        sleep(secs(1)).await;
    }
    chaos.heal();
    super::conclude(&sim, "numbers-rise", answers.is_sorted_by(|earlier, later| earlier < later), answers);
}
