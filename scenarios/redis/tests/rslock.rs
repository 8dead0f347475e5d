//! The published crate rslock 0.10, on three real servers. No bug has been found in it.

use std::process::Command;

use rerace::{Sim, secs};
use rerace_kit::Error;
use rerace_kit::lock::{LockClient, LockService};
use rslock::{Lock, LockManager};

struct Client(LockManager);

impl LockClient for Client {
    type Guard = Lock;

    async fn acquire(&mut self) -> Result<Option<Lock>, Error> {
        Ok(self.0.lock("report", secs(2)).await.ok())
    }

    async fn release(&mut self, lock: Lock) -> Result<(), Error> {
        self.0.unlock(&lock).await;
        Ok(())
    }
}

#[rerace::test(seeds = 20)]
#[ignore = "needs redis-server: apt install redis-server"]
async fn rslock_has_one_owner_through_crashes_of_its_clients_and_faults_of_the_network(sim: Sim) {
    let mut redis = Command::new("redis-server");
    redis.args(["--save", "", "--protected-mode", "no"]);
    let servers = ["r0", "r1", "r2"].map(|name| sim.node(name).exec(&redis));
    let connect = async || Ok(Client(LockManager::new(vec!["redis://r0", "redis://r1", "redis://r2"])));
    LockService::new(secs(2), connect).servers(&servers).check(&sim).await;
}
