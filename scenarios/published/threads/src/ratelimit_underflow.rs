//! Bug: threads that share a limiter panic on an underflow.
//! Source: https://github.com/pelikan-io/rustcommon/issues/72. Buggy: 0.7.0. 0.7.1 mends it, but has another race that this
//! case finds, in which two refills overfill the bucket.

use ratelimit::Ratelimiter;
use std::{thread, time::Duration};

pub fn body() {
    let limiter = Ratelimiter::builder(1, Duration::from_millis(1)).build().unwrap();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for _ in 0..3 {
                    while let Err(wait) = limiter.try_wait() {
                        thread::sleep(wait);
                    }
                }
            });
        }
    });
}
