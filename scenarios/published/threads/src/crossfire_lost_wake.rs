//! Bug: a bounded channel loses a wake-up under many senders, and hangs.
//! Source: https://github.com/frostyplanet/crossfire-rs/issues/22. Buggy: 2.0.12, which is yanked. Fixed: 2.0.13.

/// Several senders and receivers press on a channel that holds one message.
#[tokio::main(flavor = "multi_thread", worker_threads = 3)]
pub async fn body() {
    let (sender, receiver) = crossfire::mpmc::bounded_async::<u32>(1);
    for _ in 0..3 {
        let sender = sender.clone();
        tokio::spawn(async move {
            for number in 0..3 {
                sender.send(number).await.unwrap();
            }
        });
    }
    drop(sender);
    let readers = [receiver.clone(), receiver].map(|receiver| {
        tokio::spawn(async move {
            let mut count = 0;
            while receiver.recv().await.is_ok() {
                count += 1;
            }
            count
        })
    });
    let mut total = 0;
    for reader in readers {
        total += reader.await.unwrap();
    }
    assert_eq!(total, 9);
}
