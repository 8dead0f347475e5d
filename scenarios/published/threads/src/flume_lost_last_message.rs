//! Bug: a re-polled `recv_async` looks at the queue and then, separately, at the disconnect flag. A send and a drop
//! that fall between the two make it report the end of the channel with a message still inside.
//! Source: https://github.com/zesterer/flume/issues/120. Buggy: 0.10.14. Fixed: 0.11.0.

use std::thread;

const LINES: usize = 3;

async fn collect(lines: flume::Receiver<String>) -> usize {
    let mut count = 0;
    while lines.recv_async().await.is_ok() {
        count += 1;
    }
    count
}

/// One task gathers a job's two output streams, each of which is fed by a thread.
pub fn body() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let (out, err) = (flume::unbounded(), flume::unbounded());
    thread::scope(|scope| {
        for stream in [out.0, err.0] {
            scope.spawn(move || (0..LINES).for_each(|n| stream.send(format!("line {n}")).unwrap()));
        }
        let counts = runtime.block_on(async { tokio::join!(collect(out.1), collect(err.1)) });
        assert_eq!(counts, (LINES, LINES), "lines were sent but never received");
    });
}
