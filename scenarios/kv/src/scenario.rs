//! The whole test: servers, clients, chaos and the check.

use futures::future::join_all;
use rerace::FaultKind::{Crash, Hold, Latency, Partition, Pause, PowerCut, Reset, SlowDisk};
use rerace::{Scenario, Sim, always, ms, secs};
use rerace_kit::StoreHistory;
use rerace_kit::linearizable::{Map, MapCall, Reply};
use tokio::time::{sleep, timeout};

use crate::flaw::Flaw;
use crate::server::serve;
use crate::wire::{Command, SERVERS, host, request};

pub fn scenario() -> Scenario {
    Scenario::new("kv/chaos", run)
        .about("Three clients read and write a replicated store under chaos")
        .param_of::<Option<Flaw>>("flaw")
}

async fn run(sim: Sim) {
    let servers = SERVERS.map(|id| {
        let node = sim.node(&host(id));
        let (folder, flaw) = (node.disk().path(), sim.param_as("flaw"));
        node.start(move || serve(id, folder, flaw))
    });
    let history = StoreHistory::new(&sim, Map::new());
    let clients = [1, 2, 3].map(|id| sim.node(&format!("c{id}")).spawn(client(sim.clone(), id, history.clone())));

    let kinds = [Partition, Latency, Reset, Pause, Hold, Crash, PowerCut, SlowDisk];
    let chaos = sim.chaos(&servers).only(kinds).every(secs(1)).lasting(ms(10)..secs(5)).start();
    sleep(secs(25)).await;
    chaos.heal();
    let finished = timeout(secs(90), join_all(clients)).await;
    history.check();
    always!("live-after-heal", finished.is_ok(), "a client is still waiting 90 s after the faults healed");
}

async fn client(sim: Sim, id: u64, history: StoreHistory<Map<char, u64>>) {
    for serial in 1..=60 {
        sleep(sim.duration("think", ms(100)..ms(600))).await;
        // Each value is written once, so a report can say where it came from.
        let (id, key) = (100 * id + serial, sim.pick_value("key", &[("x", 'x'), ("y", 'y')]));
        let put = sim.chance("put", 0.5).then_some(id);
        let reply = async {
            let found = request(sim.number("first server", 0..3) as usize, &Command { id, key, put }).await;
            Some(if put.is_some() { Reply::Done } else { found.into() })
        };
        history.record(put.map_or(MapCall::Get(key), |value| MapCall::Put(key, value)), reply).await;
    }
}
