//! The workloads on turmoil, at its default tick: `on-turmoil WORKLOAD PERCENT SEEDS` prints the work done.

#![forbid(unsafe_code)]

mod workloads;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::spawn;
use tokio::time::{Instant, sleep, sleep_until};
use turmoil::net::{TcpListener, TcpStream};
use workloads::{SERVER, Workload, workload};

fn main() -> turmoil::Result {
    let [_, name, percent, seeds] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: on-turmoil WORKLOAD PERCENT SEEDS".into());
    };
    let work = Rc::new(Cell::new(0));
    for seed in 0..seeds.parse()? {
        let Workload { server, clients } = workload(name, percent.parse()?);
        let mut sim = turmoil::Builder::new()
            .rng_seed(seed)
            .min_message_latency(Duration::from_millis(1))
            .max_message_latency(Duration::from_millis(10))
            .simulation_duration(Duration::MAX)
            .build();
        if let Some(server) = server {
            let server = Cell::new(Some(server));
            sim.host(SERVER, move || {
                let server = server.take().expect("the server never restarts");
                async { Ok(server.await.map(drop)?) }
            });
        }
        for (id, client) in clients.into_iter().enumerate() {
            let work = work.clone();
            sim.client(format!("client{id}"), async move {
                let done = client.await?;
                work.set(work.get() + done);
                Ok(())
            });
        }
        sim.run()?;
    }
    println!("{}", work.get());
    Ok(())
}
