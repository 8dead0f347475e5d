//! Redlock, as "Distributed Locks with Redis" in the Redis manual has it: a lock is the key on most of the servers.

use std::time::{Duration, Instant};

use futures::future::join_all;
use redis::RedisResult;
use rerace_kit::Error;
use rerace_kit::lock::LockClient;

use crate::flaw::Flaw;
use crate::key::{self, Connection, LIFE};

pub const HOSTS: [&str; 5] = ["r1", "r2", "r3", "r4", "r5"];
/// It is small beside the lock's life, so that a dead server costs little of that.
const PATIENCE: Duration = Duration::from_millis(100);

pub struct Redlock {
    /// By host. Each is made when it is needed.
    connections: [Option<Connection>; HOSTS.len()],
    flaw: Option<Flaw>,
}

impl Redlock {
    pub fn new(flaw: Option<Flaw>) -> Redlock {
        Redlock { connections: Default::default(), flaw }
    }

    /// Whether most servers said yes, soon enough for the first of them still to mean it.
    async fn ask_all(&mut self, ask: impl AsyncFn(&mut Connection) -> RedisResult<bool>) -> bool {
        let began = Instant::now();
        let ask_one = async |(slot, host): (&mut Option<Connection>, &str)| {
            let mut connection = match slot.take() {
                Some(connection) => connection,
                None => key::connect(host, PATIENCE).await.ok()?,
            };
            let answer = ask(&mut connection).await.ok()?;
            *slot = Some(connection);
            Some(answer)
        };
        let answers = join_all(self.connections.iter_mut().zip(HOSTS).map(ask_one)).await;
        answers.iter().filter(|&&answer| answer == Some(true)).count() > HOSTS.len() / 2 && began.elapsed() < LIFE
    }
}

impl LockClient for Redlock {
    type Guard = String;

    async fn acquire(&mut self) -> Result<Option<String>, Error> {
        let owner = key::new_owner();
        if self.ask_all(async |redis| key::take(redis, &owner).await).await {
            return Ok(Some(owner));
        }
        self.release(owner).await.map(|()| None)
    }

    async fn renew(&mut self, owner: &mut String) -> Result<bool, Error> {
        Ok(self.ask_all(async |redis| key::renew(redis, owner).await).await)
    }

    async fn release(&mut self, owner: String) -> Result<(), Error> {
        let flaw = self.flaw;
        self.ask_all(async |redis| key::release(redis, &owner, flaw).await).await;
        Ok(())
    }
}
