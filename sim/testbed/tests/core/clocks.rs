//! Every clock follows simulated time.

use std::time::{Duration, Instant, SystemTime};

use rerace::{Sim, ms, secs};

#[rerace::test(seeds = 5)]
fn both_std_clocks_and_sqlite_follow_a_sleep(sim: Sim) -> anyhow::Result<()> {
    let connection = rusqlite::Connection::open_in_memory()?;
    let sqlite = || connection.query_row("SELECT unixepoch()", [], |row| row.get::<_, u64>(0));
    let (instant, wall, before) = (Instant::now(), SystemTime::now(), sqlite()?);
    assert_eq!(before, wall.duration_since(SystemTime::UNIX_EPOCH)?.as_secs());
    let year = secs(365 * 86_400);
    std::thread::sleep(year);
    assert_eq!([instant.elapsed(), wall.elapsed()?, secs(sqlite()? - before), sim.now()], [year; 4]);
    Ok(())
}

#[rerace::test(seeds = 5)]
async fn tokio_timers_fire_within_their_tick(sim: Sim) {
    tokio::time::sleep(secs(3600)).await;
    assert!(tokio::time::timeout(secs(60), std::future::pending::<()>()).await.is_err());
    assert!((secs(3660)..=secs(3660) + ms(2)).contains(&sim.now()));
}

#[rerace::test(seeds = 20)]
fn each_node_has_its_own_wall_clock(sim: Sim) {
    let read = |name: &str| sim.node(name).thread(SystemTime::now).wait().unwrap();
    let (a, b) = (read("a"), read("b"));
    assert_ne!(a, b);
    assert!(a.max(b).duration_since(a.min(b)).unwrap() < Duration::from_micros(1));
    sim.node("b").clock_skew(ms(100)..ms(500));
    assert!((ms(100)..ms(500)).contains(&read("b").duration_since(b).unwrap()));
    assert_eq!(read("a"), a);
}

#[rerace::test(seeds = 3)]
fn a_busy_wait_on_the_clock_ends(sim: Sim) {
    let start = Instant::now();
    while start.elapsed() < secs(2) {}
    assert!(sim.now() < secs(2) + ms(20));
}

#[rerace::test(seeds = 3)]
fn a_loop_that_yields_lets_a_sleeper_wake() {
    let sleeper = std::thread::spawn(|| std::thread::sleep(secs(1)));
    while !sleeper.is_finished() {
        std::thread::yield_now();
    }
}
