//! A receiver that is dropped while the sender wakes it frees the channel, which the sender is still using.
//!
//! Buggy: 0.2.1. No fixed release. The fix for RUSTSEC-2026-0005 closed a window beside this one.

use std::sync::{Arc, mpsc};
use std::thread;

/// A worker answers requests. The client is impatient, and gives up on those that are not answered soon.
pub fn body() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let answer = Arc::new(42);
    let (requests, inbox) = mpsc::channel::<oneshot::Sender<Arc<i32>>>();
    thread::scope(|scope| {
        scope.spawn(|| inbox.into_iter().for_each(|reply| drop(reply.send(answer.clone()))));
        runtime.block_on(async move {
            for _ in 0..20 {
                let (reply, response) = oneshot::channel();
                requests.send(reply).unwrap();
                tokio::select! {
                    value = response => assert_eq!(*value.unwrap(), 42),
                    () = tokio::task::yield_now() => {}
                }
            }
        });
    });
    assert_eq!(Arc::strong_count(&answer), 1, "an answer was not dropped exactly once");
}
