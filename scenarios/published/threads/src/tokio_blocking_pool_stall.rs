//! Bug: `spawn_blocking` counts a pool thread as idle after it has been woken for earlier work. Two jobs can so be
//! left to one thread, and if the first waits for the second, neither ends.
//! Source: https://github.com/tokio-rs/tokio/issues/8056. Buggy: 1.52.0. Fixed: 1.52.1.

use std::sync::mpsc;

use tokio::task::spawn_blocking;

/// A folder is made, and then each file is streamed from one blocking job to another through a small buffer.
pub async fn body() {
    tokio::fs::create_dir_all(std::env::temp_dir()).await.unwrap();
    for _file in 0..3 {
        let (chunks, inbox) = mpsc::sync_channel(1);
        let reader = spawn_blocking(move || (0..4).for_each(|n| chunks.send(n).unwrap()));
        let hasher = spawn_blocking(move || inbox.iter().sum::<u32>());
        reader.await.unwrap();
        assert_eq!(hasher.await.unwrap(), 6);
    }
}
