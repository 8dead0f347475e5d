//! Points, deadlines and holds.

use std::time::Duration;

use rerace::{Sim, always, ms, point, secs, sometimes};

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
