//! A lease on one server. Its holder reads a counter when it gets the lease, and adds one before it lets go.
//!
//! A holder may be paused for longer than its lease. So each grant has a fencing token, and the counter refuses a write
//! whose token is older than one that it has seen.

use redis::{RedisResult, cmd};
use rerace::sometimes;
use rerace_kit::linearizable::{Register, RegisterCall, Reply};
use rerace_kit::lock::LockClient;
use rerace_kit::{Error, StoreHistory};

use crate::flaw::Flaw;
use crate::key::{self, Connection, KEY, LIFE};

const TAKE: &str = "return redis.call('set', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) and redis.call('incr', 'token')";
const READ: &str = "redis.call('set', 'newest', math.max(ARGV[1], redis.call('get', 'newest') or 0))
    return redis.call('get', 'counter')";
const WRITE: &str = "if tonumber(ARGV[1]) < tonumber(redis.call('get', 'newest') or 0) then return 0 end
    redis.call('set', 'counter', ARGV[2]) return 1";

pub struct Lease {
    redis: Connection,
    flaw: Option<Flaw>,
    counter: StoreHistory<Register<u64>>,
}

pub struct Grant {
    owner: String,
    token: u64,
    /// What the counter held.
    read: Option<u64>,
}

impl Lease {
    pub async fn connect(host: &str, flaw: Option<Flaw>, counter: StoreHistory<Register<u64>>) -> RedisResult<Lease> {
        Ok(Lease { redis: key::connect(host, 2 * LIFE).await?, flaw, counter })
    }

    /// The lease is what makes this an increment, so it is recorded as a compare-and-set.
    async fn increment(&mut self, &Grant { token, read, .. }: &Grant) -> RedisResult<()> {
        let next = read.unwrap_or(0) + 1;
        let call = self.counter.begin(RegisterCall::CompareAndSet(read, next));
        let is_written: bool = match self.flaw {
            Some(Flaw::NoFencing) => cmd("SET").arg("counter").arg(next).query_async(&mut self.redis).await?,
            _ => cmd("EVAL").arg(WRITE).arg(0).arg(token).arg(next).query_async(&mut self.redis).await?,
        };
        sometimes!("a stale holder's write was fenced off", !is_written);
        if is_written {
            call.end(Reply::Done)
        } else {
            call.discard()
        }
        self.counter.check();
        Ok(())
    }
}

impl LockClient for Lease {
    type Guard = Grant;

    async fn acquire(&mut self) -> Result<Option<Grant>, Error> {
        let (owner, redis) = (key::new_owner(), &mut self.redis);
        let taken = cmd("EVAL").arg(TAKE).arg(1).arg(KEY).arg(&owner).arg(key::life_in_ms()).query_async(redis).await?;
        let Some(token): Option<u64> = taken else { return Ok(None) };
        let read = cmd("EVAL").arg(READ).arg(0).arg(token).query_async(redis).await?;
        Ok(Some(Grant { owner, token, read }))
    }

    async fn renew(&mut self, grant: &mut Grant) -> Result<bool, Error> {
        Ok(key::renew(&mut self.redis, &grant.owner).await?)
    }

    async fn release(&mut self, grant: Grant) -> Result<(), Error> {
        self.increment(&grant).await?;
        Ok(key::release(&mut self.redis, &grant.owner, self.flaw).await.map(drop)?)
    }

    fn fencing_token(grant: &Grant) -> Option<u64> {
        Some(grant.token)
    }
}
