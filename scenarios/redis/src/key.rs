//! The commands on a lock's key.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, RedisResult, cmd};

use crate::flaw::Flaw;

/// How long a lock lasts unless it is renewed.
pub const LIFE: Duration = Duration::from_secs(1);
pub const KEY: &str = "lock";

const RENEW: &str = "return redis.call('get', KEYS[1]) == ARGV[1] and redis.call('pexpire', KEYS[1], ARGV[2]) or 0";
const RELEASE: &str = "return redis.call('get', KEYS[1]) == ARGV[1] and redis.call('del', KEYS[1]) or 0";

pub type Connection = MultiplexedConnection;

/// Each call on it is given up after `patience`.
pub async fn connect(host: &str, patience: Duration) -> RedisResult<Connection> {
    let limits =
        AsyncConnectionConfig::new().set_connection_timeout(Some(patience)).set_response_timeout(Some(patience));
    Client::open(format!("redis://{host}"))?.get_multiplexed_async_connection_with_config(&limits).await
}

/// A value that no other owner has.
pub fn new_owner() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

pub fn life_in_ms() -> u64 {
    LIFE.as_millis() as u64
}

pub async fn take(redis: &mut Connection, owner: &str) -> RedisResult<bool> {
    cmd("SET").arg(KEY).arg(owner).arg("NX").arg("PX").arg(life_in_ms()).query_async(redis).await
}

pub async fn renew(redis: &mut Connection, owner: &str) -> RedisResult<bool> {
    cmd("EVAL").arg(RENEW).arg(1).arg(KEY).arg(owner).arg(life_in_ms()).query_async(redis).await
}

pub async fn release(redis: &mut Connection, owner: &str, flaw: Option<Flaw>) -> RedisResult<bool> {
    if flaw == Some(Flaw::BlindRelease) {
        return cmd("DEL").arg(KEY).query_async(redis).await;
    }
    cmd("EVAL").arg(RELEASE).arg(1).arg(KEY).arg(owner).query_async(redis).await
}
