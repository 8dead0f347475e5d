//! Bug: `get_with` misses the cache and then registers as the key's loader, without looking again. If another caller
//! finished loading in between, the value is loaded twice.
//! Source: https://github.com/moka-rs/moka/pull/195. Buggy: 0.9.5. Fixed: 0.9.6.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

pub fn body() {
    let cache = moka::sync::Cache::new(100);
    let loads = AtomicUsize::new(0);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| cache.get_with("user", || format!("profile {}", loads.fetch_add(1, SeqCst))));
        }
    });
    assert_eq!(loads.load(SeqCst), 1, "one key was loaded more than once");
}
