//! An ordinary server, which knows nothing of rerace. It counts visits in a file, and ends gracefully at SIGTERM.

use std::io::Write;
use std::sync::Mutex;
use std::time::Duration;

use axum::extract::Path;
use axum::routing::get;
use tokio::signal::unix::{SignalKind, signal};

fn visit() -> std::io::Result<u64> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let mut file = std::fs::File::options().append(true).create(true).open("visits")?;
    file.write_all(b".")?;
    file.sync_all()?;
    Ok(file.metadata()?.len())
}

async fn ask(Path(peer): Path<String>) -> String {
    let reply = async { reqwest::get(format!("http://{peer}/name")).await?.text().await };
    reply.await.unwrap_or_else(|error| error.to_string())
}

async fn slow() -> &'static str {
    tokio::time::sleep(Duration::from_secs(10)).await;
    "done"
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().init();
    let name = std::env::args().nth(1).unwrap_or_default();
    let mut terminated = signal(SignalKind::terminate())?;
    let routes = axum::Router::new()
        .route("/name", get(async move || name))
        .route("/visit", get(async || visit().map(|count| count.to_string()).map_err(|error| error.to_string())))
        .route("/ask/{peer}", get(ask))
        .route("/slow", get(slow));
    let listener = tokio::net::TcpListener::bind(std::env::var("LISTEN")?).await?;
    tracing::info!("listening");
    axum::serve(listener, routes).with_graceful_shutdown(async move { terminated.recv().await.unwrap_or(()) }).await?;
    Ok(())
}
