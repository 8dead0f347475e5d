//! The seeded mix of faults.

use std::collections::BTreeSet;
use std::thread::sleep;

use rerace::{FaultKind, Sim, ms, secs};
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
