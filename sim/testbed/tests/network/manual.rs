//! The examples in `docs/simulated.md` and `docs/faults.md`.

use std::io::{ErrorKind, Write};
use std::sync::Mutex;
use std::time::{Instant, SystemTime};

use rerace::{FaultKind, Sim, ms, secs};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

#[test]
fn every_example_in_the_manual_is_here() {
    for page in [include_str!("../../../../docs/simulated.md"), include_str!("../../../../docs/faults.md")] {
        let examples: Vec<_> = page.split("```rust\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
        assert!(!examples.is_empty());
        for example in examples {
            assert!(include_str!("manual.rs").contains(example), "this example is not tested:\n{example}");
        }
    }
}

#[rerace::test(seeds = 10)]
fn plain_sockets_and_sleeps_are_simulated(sim: Sim) -> std::io::Result<()> {
    sim.node("mail").thread(|| {
        let (mut stream, _) = std::net::TcpListener::bind("0.0.0.0:25")?.accept()?;
        std::thread::sleep(secs(86_400));
        stream.write_all(b"sorry for the delay")
    });
    std::thread::sleep(ms(1));
    let reply = std::io::read_to_string(std::net::TcpStream::connect("mail:25")?)?;
    assert_eq!((reply.as_str(), sim.now().as_secs()), ("sorry for the delay", 86_400));
    Ok(())
}

/// Answers each connection with the next number. The count lives in memory.
async fn count() -> std::io::Result<()> {
    let listener = TcpListener::bind("0.0.0.0:7000").await?;
    for number in 1.. {
        let _ = listener.accept().await?.0.write_u64(number).await;
    }
    Ok(())
}

async fn ask() -> std::io::Result<u64> {
    TcpStream::connect("counter:7000").await?.read_u64().await
}

#[rerace::test(seeds = 10)]
async fn a_partition_stalls_and_a_crash_forgets(sim: Sim) -> anyhow::Result<()> {
    let (counter, client) = (sim.node("counter").start(count), sim.node("client"));

    let cut = sim.partition([&client], [&counter]);
    let mut request = client.spawn(ask());
    assert!(timeout(secs(5), &mut request).await.is_err());
    cut.heal();
    assert_eq!(request.await??, 1);

    let crash = counter.crash();
    assert_eq!(client.run(ask()).await.unwrap_err().kind(), ErrorKind::ConnectionRefused);
    crash.heal();
    assert_eq!(client.run(ask()).await?, 1);
    Ok(())
}

#[rerace::test(seeds = 100, known_failure = "within-lease")]
async fn checking_a_lease_before_a_write_is_not_enough(sim: Sim) {
    let (owner, end) = (sim.node("owner"), SystemTime::now() + secs(30));
    let lease_end = sim.deadline("lease end", secs(30));
    let _hold = owner.hold_across(&lease_end);
    let work = async move {
        if SystemTime::now() < end {
            rerace::point("write");
            rerace::always!("within-lease", sim.now() < lease_end.at(), "wrote at {:?}", sim.now());
        }
    };
    owner.run(work).await;
}

#[rerace::test(seeds = 10)]
async fn the_counter_answers_once_chaos_ends(sim: Sim) -> anyhow::Result<()> {
    let (counter, client) = (sim.node("counter").start(count), sim.node("client"));
    let kinds = [FaultKind::Partition, FaultKind::Reset, FaultKind::Crash];
    let chaos = sim.chaos([&counter, &client]).only(kinds).every(secs(2)).start();
    for _ in 0..30 {
        client.spawn(ask());
        sleep(secs(1)).await;
    }
    chaos.heal();
    timeout(secs(1), client.run(ask())).await??;
    Ok(())
}

#[rerace::test(seeds = 200, slow_threads = secs(10), known_failure = "within-lease")]
fn a_lease_can_end_between_the_check_and_the_write() {
    let (end, log) = (Instant::now() + secs(5), Mutex::new(Vec::new()));
    if Instant::now() < end {
        log.lock().unwrap().push(Instant::now());
    }
    rerace::always!("within-lease", log.into_inner().unwrap().iter().all(|&written| written < end));
}
