//! Clusters that exchange heartbeats: of any size with the same work in all, and under chaos.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use rerace::{Scenario, Sim, always, ms, secs};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

/// Each node talks to this many others.
const PEERS: usize = 4;

pub(crate) fn scenarios() -> Vec<Scenario> {
    let scenario = Scenario::new("cluster/heartbeats", heartbeats)
        .about("each node exchanges heartbeats with four others")
        .param("protocol", ["tcp", "http"])
        .param("nodes", ["5", "200"])
        .param("heartbeats", ["4000", "100000"]);
    let chaos = Scenario::new("cluster/chaos", chaos)
        .about("heartbeats go on once chaos has healed")
        .param("flaw", ["none", "no-reconnect"]);
    vec![scenario, chaos]
}

async fn heartbeats(sim: Sim) -> anyhow::Result<()> {
    let [count, total] = ["nodes", "heartbeats"].map(|key| sim.param(key).parse::<usize>().unwrap());
    let is_http = sim.param("protocol") == "http";
    let nodes = (0..count).map(|index| sim.node(&format!("n{index}")));
    let nodes: Vec<_> = nodes.map(|node| if is_http { node.start(answer_http) } else { node.start(answer) }).collect();
    tokio::time::sleep(ms(1)).await;
    let mut tasks = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        for step in 1..=PEERS {
            let peer = nodes[(index + step) % count].name().to_owned();
            let each = (total / count / PEERS) as u64;
            tasks.push(if is_http { node.spawn(beat_http(peer, each)) } else { node.spawn(beat(peer, each)) });
        }
    }
    for task in tasks {
        task.await??;
    }
    Ok(())
}

async fn chaos(sim: Sim) {
    static ROUNDS: AtomicU32 = AtomicU32::new(0);
    let reconnects = sim.param("flaw") == "none";
    let server = sim.node("server").start(answer);
    let client = sim.node("client").start(move || async move {
        loop {
            tokio::time::sleep(ms(100)).await;
            match beat("server".to_owned(), 5).await {
                Ok(()) => drop(ROUNDS.fetch_add(1, SeqCst)),
                Err(_) if reconnects => {}
                Err(_) => break,
            }
        }
    });
    let chaos = sim.chaos([&server, &client]).every(ms(500)).lasting(ms(10)..secs(2)).start();
    tokio::time::sleep(secs(15)).await;
    chaos.heal();
    let before = ROUNDS.load(SeqCst);
    tokio::time::sleep(secs(5)).await;
    always!("recovers", ROUNDS.load(SeqCst) > before, "no heartbeats in the 5 s after healing");
}

async fn answer() -> io::Result<()> {
    let listener = TcpListener::bind("0.0.0.0:7000").await?;
    loop {
        let (mut stream, _) = listener.accept().await?;
        tokio::spawn(async move {
            while let Ok(number) = stream.read_u64().await
                && stream.write_u64(!number).await.is_ok()
            {}
        });
    }
}

async fn answer_http() -> io::Result<()> {
    let routes = axum::Router::new().route("/", axum::routing::post(async |text: String| text));
    axum::serve(TcpListener::bind("0.0.0.0:80").await?, routes).await
}

async fn beat_http(peer: String, count: u64) -> anyhow::Result<()> {
    let (client, url) = (reqwest::Client::builder().no_proxy().build()?, format!("http://{peer}/"));
    for number in 0..count {
        assert_eq!(client.post(&url).body(number.to_string()).send().await?.text().await?, number.to_string());
        tokio::time::sleep(ms(100)).await;
    }
    Ok(())
}

async fn beat(peer: String, count: u64) -> anyhow::Result<()> {
    let mut stream = TcpStream::connect((peer, 7000)).await?;
    for number in 0..count {
        stream.write_u64(number).await?;
        assert_eq!(stream.read_u64().await?, !number);
        tokio::time::sleep(ms(100)).await;
    }
    Ok(())
}
