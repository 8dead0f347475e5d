//! Stock servers, clients and program set-up.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use rerace::{Sim, ms};
use rerace_testbed::driver;
use tokio::signal::unix::{SignalKind, signal};

#[test]
fn http_and_grpc_survive_each_fault_and_run_the_same_twice() {
    let report = driver!().run("verify service --seeds 0..20 --json").exits(0).json();
    let passed: Vec<_> = report["scenarios"].as_array().unwrap().iter().map(|it| it["passed"].as_u64()).collect();
    assert_eq!(passed, [Some(20); 2]);
}

#[test]
fn the_trace_names_the_nodes_of_each_message_and_fault() {
    let trace = driver!().run("replay service/http --seed 0 --trace").exits(0).out;
    for (node, text) in [
        ("client", "connect to server"),
        ("server", "connect from client"),
        ("server", "to client: H"),
        ("client", "connections with server reset"),
        ("server", "crashed"),
        ("server", "restarted"),
    ] {
        let shows = |line: &str| line.split_once(text).is_some_and(|(before, _)| before.contains(node));
        assert!(trace.lines().any(shows), "no {text:?} on {node} in\n{trace}");
    }
}

#[test]
fn two_hundred_nodes_exchange_heartbeats() {
    let report = driver!().run("sweep cluster/heartbeats --set nodes=200 --seeds 0..2 --json").exits(0).json();
    assert_eq!(report["scenarios"][0]["passed"], 2);
}

static HANGUPS: AtomicU32 = AtomicU32::new(0);

#[tokio::main]
async fn server_main() -> std::io::Result<()> {
    let (mut terminate, mut hangup) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let stop = async move {
        loop {
            tokio::select! {
                _ = tokio::signal::ctrl_c() => panic!("no one pressed it"),
                _ = hangup.recv() => HANGUPS.fetch_add(1, SeqCst),
                _ = terminate.recv() => break,
            };
        }
    };
    let listener = tokio::net::TcpListener::bind("0.0.0.0:80").await?;
    let routes = axum::Router::new().route("/", axum::routing::get(async || "up"));
    axum::serve(listener, routes).with_graceful_shutdown(stop).await
}

fn signal_self(signal: i32) {
    // SAFETY: the signal goes to the seed's own process, which has a handler for it.
    assert_eq!(unsafe { libc::kill(libc::getpid(), signal) }, 0);
}

#[rerace::test(seeds = 20)]
async fn a_tokio_main_handles_signals_before_and_after_a_crash(sim: Sim) -> anyhow::Result<()> {
    let (server, client) = (sim.node("server"), reqwest::Client::builder().no_proxy().build()?);
    for life in 1..=2 {
        let main = server.thread(server_main);
        tokio::time::sleep(ms(100)).await;
        assert_eq!(client.get("http://server/").send().await?.text().await?, "up");
        signal_self(libc::SIGHUP);
        tokio::time::sleep(ms(100)).await;
        assert_eq!(HANGUPS.load(SeqCst), life);
        if life == 1 {
            server.crash().heal();
        } else {
            signal_self(libc::SIGTERM);
            main.await??;
        }
    }
    Ok(())
}
