//! An axum server, built as an ordinary binary, on three nodes, and a server that is written in Go.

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

#[rerace::test(seeds = 2)]
#[ignore = "needs etcd: micromamba install --channel conda-forge etcd"]
async fn etcd_keeps_a_key_through_a_crash_and_ends_its_lease_in_simulated_time(sim: Sim) -> anyhow::Result<()> {
    let (node, mut etcd) = (sim.node("etcd"), Command::new("etcd"));
    etcd.args(["--listen-client-urls", "http://0.0.0.0:2379", "--advertise-client-urls", "http://etcd:2379"]);
    node.exec(etcd.current_dir(node.disk().path()));
    let call = async |path: &str, body: &'static str| {
        reqwest::Client::new().post(format!("http://etcd:2379/v3/{path}")).body(body).send().await?.text().await
    };
    sleep(secs(3)).await;
    call("lease/grant", r#"{"ID": 7, "TTL": 20}"#).await?;
    call("kv/put", r#"{"key": "a2V5", "value": "a2VwdA==", "lease": 7}"#).await?;
    node.crash().heal();
    for (wait, is_kept) in [(5, true), (25, false)] {
        sleep(secs(wait)).await;
        assert_eq!(call("kv/range", r#"{"key": "a2V5"}"#).await?.contains("a2VwdA=="), is_kept);
    }
    Ok(())
}
