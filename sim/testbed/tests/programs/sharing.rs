//! Nodes that share the process, and the threads that libraries start once in it.

use std::sync::OnceLock;

use futures_timer::Delay;
use rerace::{Node, Scenario, Sim, Sweep, always, secs};
use tokio::time::timeout;

async fn sleeps(node: &Node) -> bool {
    timeout(secs(60), node.run(async { Delay::new(secs(1)).await })).await.is_ok()
}

#[rerace::test(seeds = 5)]
async fn a_librarys_timer_thread_stops_with_no_node(sim: Sim) {
    let (a, b) = (sim.node("a"), sim.node("b"));
    assert!(sleeps(&a).await);
    let pause = a.pause();
    assert!(sleeps(&b).await);
    drop(pause);
    let crash = a.crash();
    assert!(sleeps(&b).await);
    crash.heal();
    assert!(sleeps(&a).await);
}

#[test]
fn a_wait_on_a_stopped_nodes_thread_is_told_with_its_remedy() {
    let scenario = Scenario::new("shared-pool", async |sim: Sim| {
        static POOL: OnceLock<tokio::runtime::Runtime> = OnceLock::new();
        let work = async || POOL.get_or_init(|| tokio::runtime::Runtime::new().unwrap()).spawn(async {}).await.unwrap();
        let (a, crashes) = (sim.node("a"), sim.seed().is_multiple_of(2));
        a.run(work()).await;
        tokio::time::sleep(secs(1)).await;
        let _fault = if crashes { a.crash() } else { a.pause() };
        always!(if crashes { "crash" } else { "pause" }, timeout(secs(60), sim.node("b").spawn(work())).await.is_ok());
    });
    let failures = Sweep::new(scenario).seeds(0..2).run().unwrap().failures;
    assert_eq!(failures.len(), 2);
    for (failure, fate) in failures.iter().zip(["had crashed", "was stopped"]) {
        let told = &failure.message;
        assert!(told.contains(&format!("whose node a {fate}")) && told.contains("rerace::command"), "{told}");
    }
}
