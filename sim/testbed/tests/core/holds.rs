//! Points, deadlines and holds.

use std::time::{Duration, Instant};

use rerace::{Scenario, Sim, Sweep, always, ms, point, secs, sometimes};

#[rerace::test(seeds = 200, known_failure = "every-placement-seen")]
fn some_seed_holds_at_the_second_point_until_exactly_the_deadline(sim: Sim) {
    let a = sim.node("a");
    let hold = a.hold_across(&sim.deadline("end", secs(5)));
    let now = sim.clone();
    let pass = move |name| {
        point(name);
        now.now()
    };
    let times = a.thread(move || ["first", "second"].map(pass)).wait().unwrap();
    let placements = [Duration::ZERO, secs(5) - ms(1), secs(5), secs(5) + ms(1)];
    assert!(placements.contains(&times[1]) && [Duration::ZERO, times[1]].contains(&times[0]), "{times:?}");
    sometimes!("never held", hold.point().is_none());
    always!("every-placement-seen", !(hold.point().as_deref() == Some("second") && times[1] == secs(5)));
}

#[rerace::test(seeds = 20)]
async fn a_held_node_stops_whole_while_the_others_run(sim: Sim) -> anyhow::Result<()> {
    let (a, path) = (sim.node("a"), sim.scratch().join("orders.db"));
    let reader = rusqlite::Connection::open(&path)?;
    reader.execute_batch("CREATE TABLE orders (id)")?;
    let count = || reader.query_row("SELECT count(*) FROM orders", [], |row| row.get::<_, u32>(0));

    let hold = a.hold_at("INSERT INTO orders");
    let ticker = a.thread(|| {
        std::thread::sleep(secs(1));
        Sim::current().unwrap().now()
    });
    let writer = a.thread(move || rusqlite::Connection::open(path)?.execute("insert into orders values (1)", []));
    hold.reached().await;
    tokio::time::sleep(secs(10)).await;
    assert_eq!((hold.point().as_deref(), count()?), (Some("INSERT INTO orders"), 0));
    drop(hold);
    assert_eq!((writer.await??, count()?), (1, 1));
    assert!(ticker.await? >= secs(10));
    Ok(())
}

#[rerace::test(seeds = 20)]
async fn a_gate_stops_one_task_and_neither_node(sim: Sim) {
    let (client, server) = (sim.node("client"), sim.node("server"));
    let hold = client.hold_at("commit");
    let gate = client.gate("commit");
    let clock = sim.clone();
    let query = server.spawn(async move {
        gate.await;
        clock.now()
    });
    hold.reached().await;
    for node in [client, server] {
        node.run(async { tokio::time::sleep(secs(1)).await }).await;
    }
    drop(hold);
    assert!(query.await.unwrap() >= secs(2));
}

#[rerace::test(seeds = 3)]
async fn a_hold_that_meets_no_point_ends_at_its_deadline(sim: Sim) {
    let deadline = sim.deadline("end", secs(5));
    let hold = sim.node("idle").hold_across(&deadline);
    hold.reached().await;
    assert_eq!((hold.point(), deadline.remaining()), (None, Duration::ZERO));
}

/// How many of 400 seeds fail each check.
fn tally(body: fn(Sim)) -> impl Fn(&str) -> u64 {
    let report = Sweep::new(Scenario::blocking("tally", body)).seeds(0..400).run().unwrap();
    move |check| report.failures.iter().find(|failure| failure.check == check).map_or(0, |failure| failure.count)
}

/// Whether the node was held during this work.
fn is_held_in(work: impl FnOnce()) -> bool {
    let start = Instant::now();
    work();
    start.elapsed() > secs(1)
}

fn statement(name: &str) {
    point(name);
    std::thread::sleep(ms(10));
}

#[test]
fn each_half_of_a_nodes_points_gets_a_third_of_the_holds() {
    let count = tally(|sim| {
        let worker = sim.node("worker");
        let _hold = worker.hold_across(&sim.deadline("lease end", secs(15)));
        let held = worker.thread(|| (0..200).find(|_| is_held_in(|| statement("statement")))).wait().unwrap();
        always!(if held < Some(100) { "early" } else { "late" }, held.is_none());
    });
    let (early, late) = (count("early"), count("late"));
    assert!(early + late > 300 && 3 * early.min(late) >= early + late, "{early} early and {late} late");
}

fn job_after(sim: Sim, start_up: u32) {
    let worker = sim.node("worker");
    let _hold = worker.hold_across(&sim.deadline("lease end", secs(15)));
    let work = move || {
        (0..start_up).for_each(|number| statement(&format!("prepare s{number}")));
        is_held_in(|| {
            ["claim", "charge", "mail"].into_iter().for_each(statement);
            std::thread::sleep(ms(900));
            statement("commit");
        })
    };
    always!("held-in-the-job", !worker.thread(work).wait().unwrap());
}

#[test]
fn a_long_start_up_does_not_use_up_the_hold() {
    let held = tally(|sim| job_after(sim, 200))("held-in-the-job");
    assert!(held >= 200, "{held} of 400");
}

/// By chance alone one stop in 500 would fall there.
#[rerace::test(seeds = 20, known_failure = "never-stopped-there")]
async fn chaos_stops_a_node_at_a_rare_point_among_common_ones(sim: Sim) {
    let clock = sim.clone();
    let a = sim.node("a");
    a.thread(move || {
        loop {
            for _ in 0..500 {
                point("poll");
                std::thread::sleep(ms(2));
            }
            let before = clock.now();
            point("commit");
            always!("never-stopped-there", clock.now() - before < ms(10));
        }
    });
    tokio::time::sleep(secs(2)).await;
    let _chaos = sim.chaos([&a]).only([rerace::FaultKind::Pause]).start();
    tokio::time::sleep(secs(10)).await;
}
