//! Bug: senders spin for ever beside a slow reader.
//! Source: https://github.com/hawkw/thingbuf/issues/83. Buggy: 0.1.4. Fixed: 0.1.6.

use std::{thread, time::Duration};
use tokio::time::sleep;

const MS: Duration = Duration::from_millis(1);

/// A thread offers messages, a slow task reads them, and later a task sends as well.
#[tokio::main(flavor = "multi_thread", worker_threads = 2)]
pub async fn body() {
    let (sender, receiver) = thingbuf::mpsc::channel::<u32>(2);
    let offers = sender.clone();
    let offering = thread::spawn(move || {
        for number in 0..20 {
            if let Ok(mut slot) = offers.try_send_ref() {
                *slot = number;
            }
            thread::sleep(MS);
        }
    });
    let reader = tokio::spawn(async move {
        while let Some(_message) = receiver.recv_ref().await {
            sleep(MS * 5).await;
        }
    });
    let writer = tokio::spawn(async move {
        sleep(MS * 8).await;
        for number in 0..3 {
            sender.send(number).await.unwrap();
        }
    });
    writer.await.unwrap();
    reader.await.unwrap();
    offering.join().unwrap();
}
