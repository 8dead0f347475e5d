//! For comparison: the takeover race by real sleeps, with no simulator, on the server that libpq's variables name.

#![forbid(unsafe_code)]

use std::sync::Arc;
use std::time::{Duration, Instant};

use duroxide::provider_validations::ProviderFactory;
use duroxide::providers::Provider;
use duroxide_pg::PostgresProvider;
use rerace_providers::test_acknowledged_messages_never_redelivered_under_takeover_race as race;

#[tokio::main]
async fn main() {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|argument| argument.parse()).collect();
    let (Ok(&[lease, lanes, rounds]), Some(_)) = (numbers.as_deref(), std::env::var_os("PGDATABASE")) else {
        eprintln!("usage: pg_virtualenv real-clock LEASE_MS LANES ROUNDS_PER_LANE");
        std::process::exit(2);
    };
    let lanes: tokio::task::JoinSet<_> = (0..lanes).map(|id| lane(id, Duration::from_millis(lease), rounds)).collect();
    let (total, start) = (rounds * lanes.len() as u64, Instant::now());
    let mut failures = lanes.join_all().await.concat();
    failures.sort();
    let first = failures.first().map(|time| *time - start);
    println!("{} of {total} rounds failed in {:.0?}; the first after {first:.0?}", failures.len(), start.elapsed());
}

/// Runs rounds one after another, and returns when `consumed-once` failed.
async fn lane(id: u64, lease: Duration, rounds: u64) -> Vec<Instant> {
    let (mut failures, mut schemas) = (Vec::new(), 0);
    for _ in 0..rounds {
        let factory = Arc::new(Factory { schema: format!("rerace_{id}_{schemas}"), lease });
        if let Err(error) = tokio::spawn(race(factory, Some(1))).await {
            // A failed round leaves messages behind.
            schemas += 1;
            failures.extend(error.to_string().contains("consumed-once").then(Instant::now));
        }
    }
    failures
}

struct Factory {
    schema: String,
    lease: Duration,
}

#[async_trait::async_trait]
impl ProviderFactory for Factory {
    async fn create_provider(&self) -> Arc<dyn Provider> {
        let provider = PostgresProvider::new_with_schema("postgres://", Some(&self.schema)).await;
        Arc::new(provider.expect("duroxide-pg could not connect"))
    }

    fn lock_timeout(&self) -> Duration {
        self.lease
    }
}
