//! A lease takeover on madsim: a worker is paused before its commit, until its lease has passed to another.
//!
//! All but `main`, `always!`, `note!` and the choice of the pause is an ordinary madsim simulation.
//!
//! ```text
//! RUSTFLAGS="--cfg madsim" cargo run --features madsim --bin madsim-lease -- sweep --set flaw=no-fencing
//! ```

use std::io;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use madsim::net::Endpoint;
use madsim::runtime::Handle;
use madsim::time::sleep;
use rerace::{Scenario, Sim, always, ms, note, sometimes};

const STORE: &str = "10.0.0.1:7000";
const TAG: u64 = 0;
const LEASE: Duration = ms(500);
const WORK: Duration = ms(100);
/// A request is this, or else a token to commit with. A reply is a token, or [`REFUSED`].
const ACQUIRE: u64 = 0;
const REFUSED: u64 = 0;

/// Hands out the lease on one job.
async fn store(fencing: bool) -> io::Result<()> {
    let endpoint = Endpoint::bind(STORE).await?;
    let (mut token, mut lease_end, mut request) = (0, Instant::now(), [0; 8]);
    loop {
        let (_, worker) = endpoint.recv_from(TAG, &mut request).await?;
        let reply = match u64::from_be_bytes(request) {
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
        endpoint.send_to(worker, TAG, &reply.to_be_bytes()).await?;
    }
}

async fn ask(endpoint: &Endpoint, request: u64) -> io::Result<u64> {
    let mut reply = [0; 8];
    endpoint.send_to(STORE, TAG, &request.to_be_bytes()).await?;
    endpoint.recv_from(TAG, &mut reply).await?;
    Ok(u64::from_be_bytes(reply))
}

/// Takes the lease, works, and commits.
async fn worker(address: String) -> io::Result<()> {
    let endpoint = Endpoint::bind(address).await?;
    let token = loop {
        sleep(ms(20)).await;
        match ask(&endpoint, ACQUIRE).await? {
            REFUSED => {}
            token => break token,
        }
    };
    sleep(WORK).await;
    let reply = ask(&endpoint, token).await?;
    note!("commit with token {token}: {}", if reply == REFUSED { "refused" } else { "ok" });
    Ok(())
}

async fn takeover(scenario: Sim) -> io::Result<()> {
    let handle = Handle::current();
    let node = |name: &str, host: u8| handle.create_node().name(name).ip([10, 0, 0, host].into()).build();
    node("store", 1).spawn(store(scenario.param("flaw") != "no-fencing"));
    let workers =
        [("a", 2), ("b", 3)].map(|(name, host)| node(name, host).spawn(worker(format!("10.0.0.{host}:7000"))));

    sleep(WORK).await;
    handle.pause("a");
    sleep(scenario.duration("pause", ..ms(700))).await;
    handle.resume("a");
    for worker in workers {
        worker.await??;
    }
    Ok(())
}

fn main() -> ExitCode {
    rerace::main(vec![Scenario::new("lease/takeover", takeover).param("flaw", ["none", "no-fencing"])])
}
