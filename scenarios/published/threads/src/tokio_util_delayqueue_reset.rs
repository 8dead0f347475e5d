//! Bug: moving an entry of a `DelayQueue` to a time that has already passed does not wake the task that waits on the
//! queue. The entry comes out only with some later one, or never.
//! Source: https://github.com/tokio-rs/tokio/pull/8274. Buggy: 0.7.18. Fixed: 0.7.19.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};

use rerace::{ms, secs};
use tokio::time::{Instant, sleep};
use tokio_util::time::DelayQueue;

use crate::draw;

/// Sessions have a lifetime, which an operator may change. A reaper must end each when it is due.
pub async fn body() {
    let login = Instant::now();
    let (mut queue, mut live) = (DelayQueue::new(), HashMap::new());
    for session in 0..4 {
        let due = login + draw::duration("lifetime", secs(1)..secs(60));
        live.insert(session, (queue.insert_at(session, due), due));
    }
    let shared = Arc::new(Mutex::new((queue, live)));

    let operator = shared.clone();
    tokio::spawn(async move {
        for session in 0..4 {
            sleep(draw::duration("operator", secs(1)..secs(20))).await;
            let (queue, live) = &mut *operator.lock().unwrap();
            if let Some((key, due)) = live.get_mut(&session) {
                let end = login + draw::duration("new lifetime", secs(1)..secs(60));
                queue.reset_at(key, end);
                *due = end.max(Instant::now());
            }
        }
    });

    while let Some(entry) = poll_fn(|context| shared.lock().unwrap().0.poll_expired(context)).await {
        let (_, due) = shared.lock().unwrap().1.remove(entry.get_ref()).unwrap();
        assert!(due.elapsed() < ms(100), "session {} ended {:?} late", entry.get_ref(), due.elapsed());
    }
}
