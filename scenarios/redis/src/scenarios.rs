//! The tests. The lock kit brings the clients, their faults and the network's, and judges the history of the lock.

use std::process::Command;
use std::time::Duration;

use rerace::{Fault, Node, Scenario, Sim, ms};
use rerace_kit::StoreHistory;
use rerace_kit::linearizable::Register;
use rerace_kit::lock::LockService;
use tokio::time::sleep;

use crate::flaw::Flaw;
use crate::key::LIFE;
use crate::lease::Lease;
use crate::redlock::{HOSTS, Redlock};

/// How many times the servers may be upset, once in each life of the lock. They are well again before the clients stop.
const UPSETS: u32 = 5;

/// The `redis/` scenarios.
pub fn scenarios() -> Vec<Scenario> {
    let lease = Scenario::new("redis/lease", lease).about("A SET NX PX lease with fencing tokens, on a real Redis");
    let redlock = Scenario::new("redis/redlock", redlock).about("Redlock on five real Redis servers");
    let all = [
        lease.param_of::<Option<Flaw>>("flaw"),
        redlock.param("flaw", ["none", "blind-release", "forgetful-restart", "clock-jump"]).seeds(20),
    ];
    all.map(|scenario| scenario.needs_program("redis-server", "apt install redis-server")).into()
}

/// It takes no snapshots, so only its log decides what a crash keeps.
fn server(node: Node, is_durable: bool) -> Node {
    let mut redis = Command::new("redis-server");
    redis.args(["--save", "", "--protected-mode", "no", "--loglevel", "warning"]).current_dir(node.disk().path());
    if is_durable {
        redis.args(["--appendonly", "yes", "--appendfsync", "always"]);
    }
    node.exec(&redis)
}

/// Crashes some of the servers now and then, each for `downtime`.
fn upset(sim: &Sim, servers: &[Node], downtime: Duration) {
    let (sim, servers) = (sim.clone(), servers.to_vec());
    let clocks_jump = sim.param_as::<Option<Flaw>>("flaw") == Some(Flaw::ClockJump);
    tokio::spawn(async move {
        // A clock that has jumped stays so, for as long as the clients contend.
        let mut jumps: Vec<Fault> = Vec::new();
        for _ in 0..UPSETS {
            sleep(sim.duration("calm", ms(1)..LIFE)).await;
            for server in &servers {
                if sim.chance(&format!("{} crashes", server.name()), 0.3) {
                    server.crash_for(downtime);
                } else if clocks_jump && sim.chance(&format!("{} jumps", server.name()), 0.3) {
                    jumps.push(server.clock_ahead(LIFE));
                }
            }
        }
        jumps.into_iter().for_each(Fault::keep);
    });
}

/// The server logs each command before it answers, so it may come back at once.
async fn lease(sim: Sim) {
    let flaw = sim.param_as("flaw");
    let servers = [server(sim.node("redis"), flaw != Some(Flaw::ForgetfulRestart))];
    upset(&sim, &servers, ms(50));
    let counter = StoreHistory::new(&sim, Register::new());
    let connect = async move || Ok(Lease::connect("redis", flaw, counter.clone()).await?);
    LockService::new(LIFE, connect).servers(&servers).check(&sim).await;
}

/// The servers keep nothing, so each must stay down until every lock that it granted has expired.
async fn redlock(sim: Sim) {
    let flaw = sim.param_as("flaw");
    let servers = HOSTS.map(|host| server(sim.node(host), false));
    upset(&sim, &servers, if flaw == Some(Flaw::ForgetfulRestart) { ms(50) } else { LIFE + LIFE / 10 });
    LockService::new(LIFE, async move || Ok(Redlock::new(flaw))).servers(&servers).check(&sim).await;
}
