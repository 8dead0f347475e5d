//! A lease takeover on turmoil: a worker's commit is held up on the network until its lease has passed to another.
//!
//! All but `main`, `always!`, `note!` and the last line of `takeover` is an ordinary turmoil simulation.
//!
//! ```text
//! cargo run --features turmoil --bin turmoil-lease -- sweep --set flaw=no-fencing
//! ```

use std::process::ExitCode;
use std::time::{Duration, Instant};

use rerace::{Scenario, Sim, always, ms, note, sometimes};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::sleep;
use turmoil::net::{TcpListener, TcpStream};

const LEASE: Duration = ms(500);
/// A request is this, or else a token to commit with. A reply is a token, or [`REFUSED`].
const ACQUIRE: u64 = 0;
const REFUSED: u64 = 0;

/// Hands out the lease on one job. It reads `std::time`, which turmoil alone would leave running in real time.
async fn store(fencing: bool) -> turmoil::Result {
    let listener = TcpListener::bind("0.0.0.0:7000").await?;
    let (mut token, mut lease_end) = (0, Instant::now());
    loop {
        let (mut stream, _) = listener.accept().await?;
        let reply = match stream.read_u64().await? {
            ACQUIRE if Instant::now() < lease_end => REFUSED,
            ACQUIRE => {
                (token, lease_end) = (token + 1, Instant::now() + LEASE);
                note!("lease granted with token {token}");
                sometimes!("the lease was taken over", token > 1);
                token
            }
            stale if fencing && stale != token => REFUSED,
            committed => {
                always!("owner-commits", committed == token, "token {committed} committed after {token} was granted");
                committed
            }
        };
        stream.write_u64(reply).await?;
    }
}

async fn ask(request: u64) -> turmoil::Result<u64> {
    let mut stream = TcpStream::connect("store:7000").await?;
    stream.write_u64(request).await?;
    Ok(stream.read_u64().await?)
}

/// Takes the lease, works, and commits. Its link to the store stalls for a while just before the commit.
async fn worker(name: &str, stall: Duration) -> turmoil::Result {
    let token = loop {
        match ask(ACQUIRE).await? {
            REFUSED => sleep(ms(50)).await,
            token => break token,
        }
    };
    turmoil::hold(name, "store");
    let commit = tokio::task::spawn_local(ask(token));
    sleep(stall).await;
    turmoil::release(name, "store");
    let reply = commit.await??;
    note!("commit with token {token}: {}", if reply == REFUSED { "refused" } else { "ok" });
    Ok(())
}

fn takeover(scenario: Sim) -> turmoil::Result {
    let fencing = scenario.param("flaw") != "no-fencing";
    let mut sim = turmoil::Builder::new().min_message_latency(ms(1)).max_message_latency(ms(10)).build();
    sim.host("store", move || store(fencing));
    for name in ["a", "b"] {
        sim.client(name, worker(name, scenario.duration(&format!("stall of {name}"), ..ms(700))));
    }
    rerace::turmoil::run(&mut sim)
}

fn main() -> ExitCode {
    rerace::main(vec![Scenario::blocking("lease/takeover", takeover).param("flaw", ["none", "no-fencing"])])
}
