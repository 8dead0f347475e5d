//! Bug: `Receiver::len` reads the queue's tail and then its closed flag, and takes one off if that is set. When the
//! last sender goes between the two reads, an empty queue has a length of minus one.
//! Source: https://github.com/tokio-rs/tokio/pull/8062. Buggy: 1.52.2 (and 1.52.0). Fixed: 1.52.3.

use std::thread;

const JOBS: usize = 3;

/// A consumer notes its backlog after each job, as it would for a gauge.
pub fn body() {
    let (jobs, mut inbox) = tokio::sync::mpsc::channel(8);
    thread::scope(|scope| {
        scope.spawn(move || (0..JOBS).for_each(|n| jobs.blocking_send(format!("job {n}")).unwrap()));
        while inbox.blocking_recv().is_some() {
            let backlog = inbox.len();
            assert!(backlog <= JOBS, "a backlog of {backlog}");
        }
    });
}
