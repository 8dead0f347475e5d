//! Streams under scripted faults: segments, full buffers, a half close, a reset, and a runtime with several threads.

use std::io::{self, Read, Write};
use std::net::Shutdown;

use rerace::{Sim, ms, note, secs};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

/// Answers each connection with the number of bytes that it brought.
async fn serve(listener: TcpListener) {
    while let Ok((mut stream, peer)) = listener.accept().await {
        tokio::spawn(async move {
            let (mut buffer, mut reads) = (vec![0; 1 << 16], Vec::new());
            while let Ok(length @ 1..) = stream.read(&mut buffer).await {
                reads.push(length);
            }
            note!("read {reads:?} from {peer}");
            let _ = stream.write_all(format!("{:016}", reads.iter().sum::<usize>()).as_bytes()).await;
        });
    }
}

/// Returns the length of the answer's first piece. Taking that for the whole answer is the bug.
fn upload() -> io::Result<usize> {
    let mut stream = std::net::TcpStream::connect("server:80")?;
    stream.set_read_timeout(Some(secs(60)))?;
    stream.write_all(&vec![7; 300_000])?;
    stream.shutdown(Shutdown::Write)?;
    stream.read(&mut [0; 16])
}

pub async fn run(sim: Sim) -> anyhow::Result<()> {
    let (server, a, b) = (sim.node("server").multi_thread(2), sim.node("a"), sim.node("b"));
    server.spawn(serve(server.run(TcpListener::bind("0.0.0.0:80")).await?));
    let _slow = sim.latency([&a], [&server], ms(5)..ms(50));
    let uploading = a.thread(upload);
    let waiting = b.spawn(async {
        let mut stream = TcpStream::connect("server:80").await?;
        stream.write_all(b"never finished").await?;
        stream.read_u8().await
    });
    sleep(sim.duration("before the cut", ms(0)..ms(200))).await;
    let cut = sim.partition_one_way([&a], [&server]);
    sleep(secs(1)).await;
    sim.reset_connections(&b, &server);
    cut.heal();
    note!("b got {:?}", waiting.await?.map_err(|error| error.kind()));
    note!("a closed port gave {:?}", b.run(TcpStream::connect("server:81")).await.err().map(|error| error.kind()));
    let first_piece = uploading.await??;
    super::conclude(&sim, "whole-answer", first_piece == 16, first_piece);
    Ok(())
}
