//! An axum server, built as an ordinary binary, on three nodes.

use std::process::Command;

use rerace::{FaultKind, Node, Sim, always, ms, secs};
use tokio::time::{sleep, timeout};

fn start(sim: &Sim) -> [Node; 3] {
    ["a", "b", "c"].map(|name| {
        let (node, mut server) = (sim.node(name), Command::new(env!("CARGO_BIN_EXE_web-server")));
        node.exec(server.arg(name).env("LISTEN", "0.0.0.0:80").current_dir(node.disk().path()))
    })
}

async fn get(url: &str) -> Option<String> {
    let reply = async { reqwest::get(format!("http://{url}")).await?.text().await };
    timeout(secs(15), reply).await.ok()?.ok()
}

#[rerace::test(seeds = 10)]
async fn it_serves_through_crashes_and_partitions_and_ends_gracefully(sim: Sim) {
    let servers = start(&sim);
    let kinds = [FaultKind::Crash, FaultKind::Partition, FaultKind::Pause];
    let chaos = sim.chaos(&servers).only(kinds).every(ms(500)).lasting(ms(10)..secs(2)).start();
    let mut counts = [0; 3];
    for (at, server) in servers.iter().enumerate().cycle().take(20) {
        if let Some(count) = get(&format!("{}/visit", server.name())).await.map(|text| text.parse().unwrap()) {
            always!("visits-are-kept", count > std::mem::replace(&mut counts[at], count));
        }
        sleep(ms(300)).await;
    }
    chaos.heal();
    sleep(secs(1)).await;
    assert_eq!(get("a/ask/b").await.as_deref(), Some("b"));

    let slow = tokio::spawn(get("c/slow"));
    sleep(secs(1)).await;
    servers[2].signal(libc::SIGTERM);
    sleep(secs(1)).await;
    assert_eq!((get("c/name").await, get("a/name").await.as_deref()), (None, Some("a")));
    assert_eq!(slow.await.unwrap().as_deref(), Some("done"));
    assert!(servers[2].exited().await.unwrap().success());
}
