//! The seeded mix of faults.

use std::collections::BTreeSet;
use std::net::{IpAddr, UdpSocket};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::sleep;

use rerace::{ChaosPlan, FaultKind, Node, Scenario, Sim, Sweep, always, ms, secs};
use rerace_testbed::driver;

use crate::faults::{connect, datagrams, on, skew, transit};

/// The kinds of fault in one seed of `cluster/chaos`, as its trace tells them.
fn kinds(seed: u64) -> BTreeSet<&'static str> {
    let trace = driver!().run(&format!("replay cluster/chaos --seed {seed} --trace")).exits(0).out;
    let signs = [
        ("partition", "cut off from"),
        ("partition", "cannot send to"),
        ("latency", "  latency "),
        ("reset", "connections with"),
        ("loss", "loses datagrams"),
        ("pause", "paused"),
        ("hold", "held before"),
        ("clock", "clock corrected"),
        ("crash", "crashed"),
    ];
    signs.into_iter().filter(|(_, sign)| trace.contains(sign)).map(|(kind, _)| kind).collect()
}

#[test]
fn each_seed_has_its_own_mix_and_every_kind_turns_up() {
    let mixes: BTreeSet<_> = (0..48).map(kinds).collect();
    assert!(mixes.len() >= 24, "{mixes:?}");
    assert_eq!(mixes.iter().flatten().collect::<BTreeSet<_>>().len(), 8, "{mixes:?}");
}

#[test]
fn chaos_runs_the_same_twice() {
    driver!().run("verify cluster/chaos --seeds 0..20").exits(0);
}

#[test]
fn chaos_finds_a_client_that_never_reconnects_and_shrinks_to_one_fault() {
    let driver = driver!();
    let report = driver.run("sweep cluster/chaos --set flaw=no-reconnect --seeds 0..20 --json").exits(1).json();
    let failure = &report["scenarios"][0]["failures"][0];
    assert_eq!(failure["check"], "recovers");
    let file = std::fs::read_to_string(driver.folder().join(failure["file"].as_str().unwrap())).unwrap();
    assert_eq!(file.matches("chaos fault").count(), 1, "{file}");
}

#[rerace::test(seeds = 40)]
fn healing_undoes_every_fault_and_injects_no_more(sim: Sim) {
    let nodes = ["a", "b", "c"].map(|name| sim.node(name));
    let chaos = sim.chaos(&nodes).every(ms(100)).lasting(secs(1)..secs(60)).start();
    sleep(secs(3));
    chaos.heal();
    for (from, to) in nodes.iter().zip(nodes.iter().cycle().skip(1)) {
        let (near, far) = connect(from, to);
        assert_eq!((datagrams(from, to, || {}).len(), skew(from)), (100, 0));
        assert!(transit(&near, &far).max(transit(&far, &near)) <= ms(10));
    }
}

#[rerace::test(seeds = 20)]
fn chaos_keeps_to_the_kinds_nodes_and_skew_that_it_is_given(sim: Sim) {
    let (a, b) = (sim.node("a"), sim.node("b"));
    let _chaos = sim.chaos([&a]).only([FaultKind::Clock]).every(ms(100)).lasting(..secs(1)).max_skew(ms(40)).start();
    let mut worst = 0;
    for tick in 1..=50 {
        on(&a, || sleep(ms(200)));
        assert_eq!((sim.now(), skew(&b)), (ms(200) * tick, 0));
        worst = worst.max(skew(&a).abs());
    }
    assert!((1..=40).contains(&worst), "{worst}");
}

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

/// The nodes that this one's datagrams reach, itself included, as in `abd`.
fn reached(from: &Node, nodes: &[Node]) -> String {
    let sockets = Vec::from_iter(nodes.iter().map(|node| on(node, || UdpSocket::bind("0.0.0.0:0").unwrap())));
    let sender = on(from, || UdpSocket::bind("0.0.0.0:0").unwrap());
    for (node, socket) in nodes.iter().zip(&sockets) {
        sender.send_to(b"x", (node.ip(), socket.local_addr().unwrap().port())).unwrap();
        socket.set_nonblocking(true).unwrap();
    }
    sleep(ms(11));
    nodes.iter().zip(sockets).filter(|(_, socket)| socket.recv(&mut [0]).is_ok()).map(|(node, _)| node.name()).collect()
}

#[test]
fn chaos_splits_five_nodes_every_way_into_two_and_three() {
    let scenario = Scenario::blocking("splits", |sim| {
        let nodes = NAMES.map(|name| sim.node(name));
        let _chaos = sim.chaos(&nodes).only([FaultKind::Partition]).every(secs(10)).lasting(secs(60)..secs(60)).start();
        sleep(secs(10) - ms(20));
        let side = reached(&nodes[0], &nodes);
        always!(side, !(2..=3).contains(&side.len()));
    });
    assert_eq!(Sweep::new(scenario).seeds(0..600).run().unwrap().failures.len(), 10);
}

/// Fails once three nodes are under chaos's own faults at once.
fn count_the_down(sim: &Sim, limit: fn(ChaosPlan) -> ChaosPlan) {
    static DOWN: AtomicUsize = AtomicUsize::new(0);
    struct Outage;
    impl Drop for Outage {
        fn drop(&mut self) {
            DOWN.fetch_sub(1, SeqCst);
        }
    }
    let begin = |_: &Node| {
        always!("majority-up", DOWN.fetch_add(1, SeqCst) < 2);
        Outage
    };
    let nodes = NAMES.map(|name| sim.node(name));
    let chaos = limit(sim.chaos(&nodes).only([]).fault("unplug", begin).every(ms(100))).start();
    sleep(secs(20));
    chaos.heal();
    assert_eq!(DOWN.load(SeqCst), 0);
}

#[rerace::test(seeds = 20, known_failure = "majority-up")]
fn a_fault_of_the_scenarios_own_is_injected_on_any_number_of_nodes(sim: Sim) {
    count_the_down(&sim, |plan| plan);
}

#[rerace::test(seeds = 20)]
fn unless_chaos_keeps_a_majority(sim: Sim) {
    count_the_down(&sim, ChaosPlan::keep_majority);
}

/// Fails if the nodes that run, and that reach each other both ways, are ever fewer than three.
fn demand_a_quorum(sim: &Sim, limit: fn(ChaosPlan) -> ChaosPlan) {
    let nodes = NAMES.map(|name| sim.node(name));
    let heard = Arc::new(Mutex::new(BTreeSet::new()));
    for node in &nodes {
        let heard = heard.clone();
        node.start(move || gossip(heard.clone()));
    }
    let kinds = [FaultKind::Partition, FaultKind::Pause, FaultKind::Crash];
    // No fault heals, so what is up at the end has been up throughout.
    let _chaos = limit(sim.chaos(&nodes).only(kinds).every(ms(100)).lasting(secs(60)..secs(60))).start();
    sleep(secs(3));
    heard.lock().unwrap().clear();
    sleep(secs(1));
    let heard = heard.lock().unwrap();
    let is_quorum = |members: u32| {
        let each = || (0..5).filter(move |at| members >> at & 1 == 1).map(|at| nodes[at].ip());
        members.count_ones() == 3 && each().all(|from| each().all(|to| heard.contains(&(from, to))))
    };
    always!("has-a-quorum", (0..32).any(is_quorum));
}

async fn gossip(heard: Arc<Mutex<BTreeSet<(IpAddr, IpAddr)>>>) -> std::io::Result<()> {
    let (socket, sim) = (tokio::net::UdpSocket::bind("0.0.0.0:9").await?, Sim::current().unwrap());
    loop {
        for name in NAMES {
            socket.send_to(b"x", (sim.node(name).ip(), 9)).await?;
        }
        tokio::time::sleep(ms(200)).await;
        while let Ok((_, from)) = socket.try_recv_from(&mut [0]) {
            heard.lock().unwrap().insert((from.ip(), sim.current_node().ip()));
        }
    }
}

#[rerace::test(seeds = 20, known_failure = "has-a-quorum")]
fn unlimited_chaos_can_break_every_quorum(sim: Sim) {
    demand_a_quorum(&sim, |plan| plan);
}

#[rerace::test(seeds = 40)]
fn with_at_most_two_of_five_down_the_rest_are_a_quorum(sim: Sim) {
    demand_a_quorum(&sim, |plan| plan.at_most_down(2));
}
