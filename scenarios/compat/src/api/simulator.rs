//! `rerace`. Its test attribute is used in `tests/compat/attribute.rs`.

use std::error::Error;
use std::fmt::Debug;
use std::hash::Hash;
use std::net::IpAddr;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::pin::Pin;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use rerace::{
    Chaos, ChaosPlan, Crashed, Deadline, EventKind, Fault, FaultKind, Fixture, Gate, Hold, Node, Scenario, Sim, Task,
    Verdict, ms, real_io, secs, trace_layer,
};
use tracing_subscriber::layer::SubscriberExt;

use super::output_of_send;

implements!(
    Chaos, ChaosPlan, Crashed, Deadline, EventKind, Fault, FaultKind, Gate, Hold, Node, Scenario, Sim, Task<u8>
    => Debug + Send + Sync + Unpin + 'static
);
implements!(
    Chaos, ChaosPlan, Crashed, Deadline, EventKind, FaultKind, Gate, Hold, Node, Sim => UnwindSafe + RefUnwindSafe
);
implements!(Deadline, Node, Sim => Clone);
implements!(Node => Eq);
implements!(Crashed, EventKind, FaultKind => Copy + Eq);
implements!(Crashed => Error);
implements!(EventKind => Ord + Hash + serde::Serialize + serde::de::DeserializeOwned);
implements!(Task<u8> => Future<Output = Result<u8, Crashed>>);
implements!(Gate => IntoFuture<Output = (), IntoFuture = Pin<Box<dyn Future<Output = ()> + Send>>>);
implements!((), Result<(), Rc<u8>>, anyhow::Result<()> => Verdict);

const _: [Duration; 2] = [ms(1_u64), secs(1_u64)];
const _: fn(Vec<Scenario>) -> ExitCode = rerace::main;

const _: [FaultKind; 8] = {
    use FaultKind::*;
    [Partition, Latency, Reset, Loss, Pause, Hold, Clock, Crash]
};

const _: [EventKind; 17] = {
    use EventKind::*;
    [Run, Choice, Point, Sql, Note, Begin, End, Idle, Deadline, Lease, Fault, Heal, Send, Receive, Log, Output, Failure]
};

struct Server;

impl Fixture for Server {
    fn name(&self) -> &str {
        "server"
    }

    fn set_up(&mut self, folder: &Path) -> Result<String, Box<dyn Error + Send + Sync>> {
        Ok(folder.display().to_string())
    }

    fn reset(&mut self) -> Result<(), Box<dyn Error + Send + Sync>> {
        Ok(())
    }

    fn tear_down(&mut self) {}
}

implements!(Box<dyn Fixture> => Send + Sync);

/// A body or a program need not be `Send`.
async fn unsendable() -> Result<(), Rc<u8>> {
    let held = Rc::new(0);
    tokio::task::yield_now().await;
    Err(held)
}

fn scenarios<V: Verdict + 'static>(body: fn(Sim) -> V) {
    let _: Scenario = Scenario::blocking(String::from("name"), body);
    let scenario: Scenario = Scenario::new("name", |_: Sim| unsendable())
        .about("line")
        .about(String::new())
        .param("key", ["value"])
        .param("other", vec![String::new()])
        .fixture(Server)
        .fixture_when("key", "value", Server);
    let _: &str = scenario.name();
    let _: [fn(Scenario, u64) -> Scenario; 3] = [Scenario::seeds, Scenario::max_steps, Scenario::max_memory];
    let _: [fn(Scenario, &str) -> Scenario; 3] = [Scenario::known_failure, Scenario::covers, Scenario::log_filter];
    let _: fn(Scenario, &str, &str, &str) -> Scenario = Scenario::param_needs;
    let _: fn(Scenario, &str, &str, &str) -> Scenario = Scenario::known_failure_when;
    let _: fn(Scenario, Duration) -> Scenario = Scenario::timeout;
    let _: fn(Scenario) = Scenario::test;
}

fn simulation(sim: &Sim) -> ! {
    let _: fn() -> Option<Sim> = Sim::current;
    let _: fn(&Sim) -> u64 = Sim::seed;
    let _: [fn(&Sim, &str) -> &'static str; 2] = [Sim::param, Sim::fixture];
    let _: fn(&Sim) -> Duration = Sim::now;
    let _: fn(&Sim) -> &'static Path = Sim::scratch;
    let _: fn(&Sim, &str) -> Node = Sim::node;
    let _: fn(&Sim) -> Node = Sim::current_node;
    let _: fn(&Sim, IpAddr) -> Option<Node> = Sim::node_at;
    let _: fn(&Sim, &str, f64) -> bool = Sim::chance;
    let _: fn(&Sim, &str, Duration) = Sim::lease;
    let _: [u64; 3] = [sim.number("label", 0..2), sim.number("label", 0..=2), sim.number("label", ..)];
    let _: [Duration; 2] = [sim.duration("label", ms(1)..ms(2)), sim.duration("label", ..=ms(2))];
    let _: [usize; 2] = [sim.pick("label", &["name"]), sim.pick("label", &[String::new()])];
    let _: Option<()> = output_of_send(sim.reorder("label"));
    let () = sim.event(EventKind::Note, 1);
    let _: Rc<u8> = real_io("what", || Rc::new(0));
    let _ = tracing::Dispatch::new(tracing_subscriber::registry().with(trace_layer()));
    sim.unsupported(1)
}

fn nodes(node: &Node) {
    let _: fn(&Node) -> &str = Node::name;
    let _: [fn(&Node) -> IpAddr; 2] = [Node::ip, Node::ipv6];
    let _: fn(&Node, usize) -> Node = Node::multi_thread;
    let _: Node = node.start(unsendable).start(|| async {});
    let [spawned, thread]: [Task<u8>; 2] = [node.spawn(async { 0 }), node.thread(|| 0)];
    let _: Option<u8> = output_of_send(node.run(async { 0 }));
    let () = node.event(EventKind::Note, 1);
    let () = spawned.abort();
    let (Ok(_) | Err(Crashed { .. })): Result<u8, Crashed> = thread.wait();
}

fn faults(sim: &Sim, nodes: &Vec<Node>, node: &Node) {
    let _: [Fault; 4] = [
        sim.partition(nodes, [node]),
        sim.partition_one_way([node], nodes),
        sim.latency(nodes, [node], ms(1)..ms(2)),
        sim.loss(nodes, Some(node), 0.5_f64),
    ];
    let _: fn(&Sim, &Node, &Node) = Sim::reset_connections;
    let _: [fn(&Node) -> Fault; 2] = [Node::pause, Node::crash];
    let _: fn(&Node, Duration) = Node::crash_for;
    let _: Node = node.clock_skew(ms(1)..=ms(2));
    let _: [fn(&Node, Duration) -> Fault; 2] = [Node::clock_ahead, Node::clock_behind];
    let _: fn(&Node, i64) -> Fault = Node::clock_drift;
    let _: [fn(Fault); 2] = [Fault::heal, Fault::keep];

    let _: ChaosPlan = sim.chaos(nodes).only([FaultKind::Crash]).only(Vec::new()).lasting(ms(1)..ms(2));
    let _: [fn(ChaosPlan, Duration) -> ChaosPlan; 2] = [ChaosPlan::every, ChaosPlan::max_skew];
    let _: fn(ChaosPlan) -> Chaos = ChaosPlan::start;
    let _: fn(Chaos) = Chaos::heal;
}

fn holds(hold: &Hold) {
    let _: fn(&Sim, &str, Duration) -> Deadline = Sim::deadline;
    let _: [fn(&Deadline) -> Duration; 2] = [Deadline::at, Deadline::remaining];
    let _: fn(&Node, &Deadline) -> Hold = Node::hold_across;
    let _: fn(&Node, &str) -> Hold = Node::hold_at;
    let _: fn(&Node, &str) -> Gate = Node::gate;
    let _: fn(Gate) -> Gate = Gate::boundary;
    let _: fn(&Hold) -> Option<String> = Hold::point;
    let _: Option<()> = output_of_send(hold.reached());
}
