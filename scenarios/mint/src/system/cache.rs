//! One cache entry, filled by a query that concurrent misses share.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::time::{Instant, timeout_at};

use super::StoreError;

type Query<T> = Shared<BoxFuture<'static, Result<Arc<T>, StoreError>>>;

pub struct Cached<T> {
    lifetime: Duration,
    /// The latest query, running or finished, and when its result expires.
    latest: Mutex<Option<(Query<T>, Instant)>>,
}

impl<T: Send + Sync + 'static> Cached<T> {
    pub fn new(lifetime: Duration) -> Self {
        Cached { lifetime, latest: Mutex::new(None) }
    }

    /// Returns the value and the instant at which it was found fresh.
    ///
    /// The lifetime runs from the start of the query. So a result that arrives later than that, because the replica was
    /// slow or this process was paused, is a failure: serving it would break the bound on staleness.
    pub async fn get<F>(&self, query: impl FnOnce() -> F) -> Result<(Arc<T>, Instant), StoreError>
    where
        F: Future<Output = Result<T, StoreError>> + Send + 'static,
    {
        let (running, expires) = {
            let now = Instant::now();
            let mut latest = self.latest.lock().unwrap();
            let unexpired = latest.as_ref().filter(|(_, expires)| now < *expires);
            match unexpired.map(|entry| (entry, entry.0.peek())) {
                Some((_, Some(Ok(value)))) => return Ok((Arc::clone(value), now)),
                Some((entry, None)) => entry.clone(),
                Some((_, Some(Err(_)))) | None => {
                    let expires = now + self.lifetime;
                    let bounded = timeout_at(expires, query());
                    let shared = bounded.map(|result| result.unwrap_or(Err(StoreError::TimedOut)).map(Arc::new));
                    latest.insert((shared.boxed().shared(), expires)).clone()
                }
            }
        };
        let value = running.await?;
        let now = Instant::now();
        if now < expires { Ok((value, now)) } else { Err(StoreError::TimedOut) }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join;
    use rerace::secs;
    use tokio::time::{sleep, sleep_until};

    use super::*;

    /// Reads through the cache with a query that gives `result` after `seconds`.
    async fn get(cache: &Cached<u32>, seconds: u64, result: Result<u32, StoreError>) -> Result<u32, StoreError> {
        cache.get(|| sleep(secs(seconds)).map(|()| result)).await.map(|(value, _)| *value)
    }

    #[rerace::test(seeds = 1)]
    async fn concurrent_misses_share_a_query() {
        let cache = Cached::new(secs(30));
        assert_eq!(join(get(&cache, 1, Ok(1)), get(&cache, 1, Ok(2))).await, (Ok(1), Ok(1)));
    }

    #[rerace::test(seeds = 1)]
    async fn the_lifetime_runs_from_the_start_of_the_query() {
        let (cache, start) = (Cached::new(secs(30)), Instant::now());
        assert_eq!(get(&cache, 10, Ok(1)).await, Ok(1));
        sleep_until(start + rerace::ms(29_990)).await;
        assert_eq!(get(&cache, 0, Ok(2)).await, Ok(1));
        sleep_until(start + rerace::ms(30_001)).await;
        assert_eq!(get(&cache, 0, Ok(3)).await, Ok(3));
    }

    #[rerace::test(seeds = 1)]
    async fn a_failure_is_not_cached_and_does_not_revive_an_expired_entry() {
        let cache = Cached::new(secs(30));
        assert_eq!(get(&cache, 0, Ok(1)).await, Ok(1));
        sleep(secs(31)).await;
        assert_eq!(get(&cache, 0, Err(StoreError::Disconnected)).await, Err(StoreError::Disconnected));
        assert_eq!(get(&cache, 0, Ok(2)).await, Ok(2));
    }

    #[rerace::test(seeds = 1)]
    async fn a_result_that_arrives_expired_is_a_failure() {
        assert_eq!(get(&Cached::new(secs(30)), 31, Ok(1)).await, Err(StoreError::TimedOut));
    }
}
