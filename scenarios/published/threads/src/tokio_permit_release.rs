//! Bug: `OwnedPermit::release` gives its slot back without waking a receiver that has closed the channel and waits
//! for the last permit, so that receiver sleeps for as long as any sender lives.
//! Source: https://github.com/tokio-rs/tokio/pull/8075. Buggy: 1.52.2 (and 1.52.0). Fixed: 1.52.3.

use rerace::ms;
use tokio::time::sleep;

use crate::draw;

/// Producers book a slot, look for work, and use the slot or hand it back. The consumer shuts down gracefully.
pub async fn body() {
    let (handle, mut inbox) = tokio::sync::mpsc::channel(4);
    for _ in 0..2 {
        let mut sender = handle.clone();
        tokio::spawn(async move {
            while let Ok(slot) = sender.reserve_owned().await {
                sleep(draw::duration("lookup", ms(1)..ms(20))).await;
                sender = if draw::chance("nothing to do", 0.3) { slot.release() } else { slot.send("job") };
            }
        });
    }
    for _ in 0..3 {
        inbox.recv().await.unwrap();
    }
    inbox.close();
    while inbox.recv().await.is_some() {}
    assert!(handle.is_closed());
}
