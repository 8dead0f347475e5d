//! What release ce30008 added, in every crate.

use std::net::IpAddr;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use rerace::{
    ChaosPlan, Disk, Fault, FaultKind, FileSystem, Fixture, Named, Node, OperationId, Scenario, Sim, Sweep, SweepError,
    SweepFailure, SweepReport, Task, secs,
};
use rerace_kit::jobs::{Failed, Handler, JobQueue, Promise};
use rerace_kit::lease::{self, Call, Rule};
use rerace_kit::linearizable::{
    History, Lock, LockCall, Map, MapCall, Model, Pending, Queue, QueueCall, Register, RegisterCall, Reply, Verdict,
    Violation,
};
use rerace_kit::lock::{LockClient, LockService};
use rerace_kit::{Error, LeaseCall, LeaseHistory, StoreCall, StoreHistory};
use rerace_postgres::Postgres;
use rerace_providers::Store;

const _: [FaultKind; 5] = {
    use FaultKind::*;
    [PowerCut, DiskError, DiskFull, SlowDisk, Custom]
};
const _: [FileSystem; 2] = [FileSystem::Ext4, FileSystem::Posix];
const _: fn() -> Vec<Scenario> = rerace_redis::scenarios;

implements!(Disk, Handler => Clone + Send + Sync);
implements!(SweepError, Failed => std::error::Error + Send + Sync);
implements!(SweepReport, SweepFailure, Verdict, Violation => Clone + std::fmt::Debug + Eq);

rerace::named! {
    enum Flaw { Early = "early", Late = "late" }
}

fn scenarios(scenario: Scenario, fixture: impl Fixture, store: impl Store) -> Result<SweepReport, SweepError> {
    let _: (Option<String>, Scenario) = (fixture.settings(), rerace_providers::power_storm(store));
    let _: (&str, Option<Flaw>) = (Flaw::Early.name(), Flaw::from_name("late"));
    let scenario = (scenario.param_of::<Option<Flaw>>("flaw").needs_program("name", "how"))
        .allow_panics(true)
        .should_panic("text")
        .flavor("multi_thread")
        .worker_threads(2_usize)
        .configure_runtime(|builder| _ = builder.enable_all())
        .free_work(1_u64)
        .slow_threads(secs(1))
        .reorder_tasks(false)
        .start_date("2026-07-01");
    let report = Sweep::new(scenario).seeds(0..1_u64).set("flaw", "early").jobs(1_usize).run()?;
    let _: (u64, u64, &Vec<String>) = (report.passed, report.failed, &report.notices);
    let SweepFailure { check, place, seed, message, count, .. } = report.failures[0].clone();
    let _: (String, Option<String>, u64, String, u64) = (check, place, seed, message, count);
    Ok(report)
}

async fn runs(sim: Sim, node: Node, plan: ChaosPlan, operation: OperationId) {
    let _: (Flaw, u8, Disk) =
        (sim.param_as("flaw"), sim.pick_value("label", &[("one", 1)]), rerace_providers::store_disk(&sim));
    let _: [bool; 2] =
        [sim.wait_until(secs(1), secs(1), async || true).await, sim.block_until(secs(1), secs(1), || true)];
    sim.mark_evidence(operation);
    let _: ChaosPlan = plan.at_most_down(1_usize).keep_majority().fault("name", |node: &Node| node.pause());

    let _: (IpAddr, Node, Fault) = (node.ipv6(), node.any_flavor(), node.power_cut());
    let _: [Task<Fault>; 2] = [node.crash_within(secs(1)), node.power_cut_within(secs(1))];
    let command: Command = rerace::command(|| ());
    let _: (Node, (), Task<ExitStatus>) = (node.exec(&command), node.signal(15_i32), node.exited());
    node.jitter("text");

    let disk: Disk = node.disk().file_system(FileSystem::default());
    let _: (&'static Path, ()) = (disk.path(), disk.sync());
    let _: [Fault; 4] = [disk.errors(0.5), disk.errors_at("fsync"), disk.one_error(), disk.short_writes()];
    let _: [Fault; 2] = [disk.full(0_u64), disk.slow(secs(1)..secs(2))];
    let _: Postgres = Postgres::new().locale("C").icu_locale("en");
}

struct Counter;

impl Model for Counter {
    type State = u8;
    type Call = ();
    type Reply = u8;

    fn start(&self) -> u8 {
        0
    }

    fn step(&self, state: &mut u8, (): &()) -> u8 {
        *state
    }

    fn key(&self, (): &()) -> Option<String> {
        None
    }

    fn only_reads(&self, (): &(), _: Option<&u8>) -> bool {
        true
    }
}

async fn histories(sim: Sim, time: Duration) {
    fn has<M: Model<Reply = Reply<u8>>, const N: usize>(_: M, _: [M::Call; N]) {}
    has(Register::new(), [RegisterCall::Read, RegisterCall::Write(0), RegisterCall::CompareAndSet(None, 0)]);
    has(Register::holding(0), []);
    has(Map::new(), [MapCall::Get("key"), MapCall::Put("key", 0), MapCall::Delete("key")]);
    has(Map::new(), [MapCall::CompareAndSet(String::new(), None, 0)]);
    has(Queue::new(), [QueueCall::Enqueue(0), QueueCall::Dequeue]);
    has(Lock::new(), [LockCall::Acquire(0), LockCall::Release(0)]);
    let _: [Reply<u8>; 5] = [Reply::Done, Reply::Refused, Reply::Value(0), Reply::Empty, None.into()];

    let mut history = History::new(Counter).budget(1_u64);
    let [one, other]: [Pending; 2] = [(); 2].map(|call| history.begin("client", time, call));
    let _: ((), (), bool) = (history.end(one, time, 0), history.discard(other), history.is_empty());
    match history.check() {
        Verdict::Linearizable => {}
        Verdict::Violated(Violation { explanation, operations, .. }) => {
            drop::<(String, Vec<usize>)>((explanation, operations))
        }
        Verdict::Unknown(why) => drop::<String>(why),
    }

    let [store, _] = [StoreHistory::from_history(&sim, history), StoreHistory::new(&sim, Counter)];
    let _: Option<u8> = store.record((), async { None }).await;
    let [one, other]: [StoreCall<Counter>; 2] = [store.begin(()), store.begin(())];
    let _: [(); 3] = [one.end(0), other.discard(), store.check()];

    let leases = lease::History::with_skew(time).without_tokens().except([Rule::OneOwner]).only([Rule::OneOwner]);
    let leases = LeaseHistory::new(&sim, leases);
    let reply: lease::Reply = leases.record(Call::fetch(time), async { None }).await;
    let call: LeaseCall = leases.begin(Call::ack("token"));
    let _: [(); 3] = [call.end(reply), leases.finish(["message"]), drop(lease::Reply::delivered("message"))];
}

struct Client;

impl LockClient for Client {
    type Guard = u64;

    async fn acquire(&mut self) -> Result<Option<u64>, Error> {
        Ok(None)
    }

    async fn renew(&mut self, _: &mut u64) -> Result<bool, Error> {
        Ok(true)
    }

    async fn release(&mut self, _: u64) -> Result<(), Error> {
        Ok(())
    }

    fn fencing_token(guard: &u64) -> Option<u64> {
        Some(*guard)
    }
}

async fn kits(sim: Sim, node: Node, promise: Promise) {
    let locks = LockService::new(secs(1), async || Ok(Client)).servers([&node]);
    locks.faults([FaultKind::Crash]).except([Rule::OneOwner]).check(&sim).await;

    let worker = async |handler: Handler| {
        let _: (String, Result<(), Failed>) = (handler.worker(), handler.run("job").await);
        Ok(handler.run_then("job", async { Ok::<u8, std::io::Error>(0) }).await?)
    };
    let jobs = JobQueue::new(async |_: String| Ok(()), worker).lease(secs(1)).heartbeat(secs(1)).max_attempts(1_u32);
    let jobs =
        jobs.effects(async || Ok(Vec::<String>::new())).except([promise]).server(&node).faults([FaultKind::Crash]);
    jobs.workers(1_usize).jobs(1_usize).drain_within(secs(1)).check(&sim).await;
}
