//! Bug: dropping a receiver that has been polled marks the channel as abandoned before it has finished with it, so a
//! sender uses memory that has been freed, or the message leaks.
//! Source: RUSTSEC-2026-0005. Buggy: 0.1.11. Later releases mend that window and leave another, which `latest` shows.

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
