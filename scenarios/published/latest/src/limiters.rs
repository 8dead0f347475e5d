//! A limiter grants no more than its rate allows, holds no more than its size, and serves every waiter.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rerace::{Sim, always, ms};
use rerace_kit::workload::Workload;

const SIZE: u64 = 3;

/// Both limiters start empty, and gain a token every 10 ms.
fn granted(tokens: u64) {
    static GRANTED: AtomicU64 = AtomicU64::new(0);
    let (granted, now) = (GRANTED.fetch_add(tokens, SeqCst) + tokens, Sim::current().unwrap().now());
    always!("within-rate", u128::from(granted) <= now.as_millis() / 10, "{granted} tokens were granted in {now:?}");
}

pub async fn leaky_bucket(sim: Sim) {
    let mut limiter = leaky_bucket::RateLimiter::builder();
    limiter.max(SIZE as usize).initial(0).refill(1).interval(ms(10));
    Workload::new(Arc::new(limiter.fair(sim.chance("it is fair", 0.5)).build()))
        .cancellable("acquire", |limiter, draw| async move {
            let tokens = draw.number(1..=2 * SIZE);
            limiter.acquire(tokens as usize).await;
            granted(tokens);
        })
        .blocking("try", |limiter, draw| {
            let tokens = draw.number(1..=SIZE);
            limiter.try_acquire(tokens as usize).then(|| granted(tokens))
        })
        .check(|limiter| async move { always!("within-size", limiter.balance() as u64 <= SIZE, "{limiter:?}") })
        .max_calls(300)
        .run(&sim)
        .await;
}

pub async fn ratelimit(sim: Sim) {
    Workload::new(Arc::new(ratelimit::Ratelimiter::builder(100).max_tokens(SIZE).build().unwrap()))
        .blocking("try", |limiter, draw| {
            let tokens = draw.number(1..=SIZE);
            limiter.try_wait_n(tokens).map(|()| granted(tokens))
        })
        .blocking("wait", |limiter, _| {
            while let Err(ratelimit::TryWaitError::Insufficient(wait)) = limiter.try_wait() {
                std::thread::sleep(wait);
            }
            granted(1);
        })
        .check(|limiter| async move { always!("within-size", limiter.available() <= SIZE, "{limiter:?}") })
        .max_calls(300)
        .run(&sim)
        .await;
}
