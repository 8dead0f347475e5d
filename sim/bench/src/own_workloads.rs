//! The workloads that only rerace can run.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use rerace::{Scenario, Sim, always, ms};
use rerace_kit::workload::Workload;
use tokio::sync::{Mutex, Semaphore, mpsc, oneshot};

pub fn scenarios() -> [Scenario; 5] {
    [
        Scenario::new("service", service).flavor("multi_thread"),
        Scenario::blocking("disk", disk),
        Scenario::blocking("program", program),
        Scenario::new("workload", workload).param("calls", ["100", "10000"]),
        Scenario::blocking("shrink", shrink).param("draws", ["100", "10000"]),
    ]
}

/// On four workers, 8 clients each make 25 requests of a task that spawns a handler for each.
async fn service(_: Sim) -> io::Result<()> {
    let ((requests, mut inbox), count) = (mpsc::channel::<oneshot::Sender<()>>(4), Arc::new(Mutex::new(0)));
    let handled = count.clone();
    tokio::spawn(async move {
        while let Some(reply) = inbox.recv().await {
            let handled = handled.clone();
            tokio::spawn(async move {
                *handled.lock().await += 1;
                reply.send(())
            });
        }
    });
    let client = async |requests: mpsc::Sender<_>| {
        for _ in 0..25 {
            let (reply, replied) = oneshot::channel();
            requests.send(reply).await.map_err(io::Error::other)?;
            replied.await.map_err(io::Error::other)?;
        }
        io::Result::Ok(())
    };
    for client in Vec::from_iter((0..8).map(|_| tokio::spawn(client(requests.clone())))) {
        client.await??;
    }
    assert_eq!(*count.lock().await, 200);
    Ok(())
}

/// A node appends and syncs 50 records, and loses power.
fn disk(sim: Sim) -> io::Result<()> {
    let node = sim.node("store");
    let folder = node.disk().path().to_owned();
    let log = folder.join("log");
    let path = log.clone();
    let write = move || {
        let mut file = File::create(path)?;
        File::open(folder)?.sync_all()?;
        (0..50).try_for_each(|_| file.write_all(&[7; 100]).and_then(|()| file.sync_data()))
    };
    node.thread(write).wait().map_err(io::Error::other)??;
    node.power_cut().keep();
    assert_eq!(fs::read(log)?.len(), 5000);
    Ok(())
}

/// A function starts as a program, with a libc and statics of its own, and answers one connection.
fn program(sim: Sim) -> io::Result<()> {
    let serve = || TcpListener::bind("0.0.0.0:7000").unwrap().accept().unwrap().0.write_all(b"ok").unwrap();
    sim.node("server").exec(&rerace::command(serve));
    std::thread::sleep(ms(100));
    let mut reply = [0; 2];
    TcpStream::connect("server:7000")?.read_exact(&mut reply)?;
    assert_eq!(&reply, b"ok");
    Ok(())
}

/// The seed writes up to so many calls of a semaphore, and cancels some.
async fn workload(sim: Sim) {
    Workload::new(Arc::new(Semaphore::new(3)))
        .cancellable("borrow", |permits, draw| async move {
            let _held = permits.acquire_many(draw.number(1..=3) as u32).await.unwrap();
            tokio::task::yield_now().await;
        })
        .operation("try", |permits, _| async move { drop(permits.try_acquire()) })
        .check(|permits| async move { always!("none-is-lost", permits.available_permits() == 3) })
        .max_calls(sim.param("calls").parse().unwrap())
        .run(&sim)
        .await;
}

/// Of so many draws, with a sleep after each, the failure needs three.
fn shrink(sim: Sim) {
    let draws = (0..sim.param("draws").parse().unwrap()).map(|_: u32| {
        std::thread::sleep(ms(1));
        sim.number("draw", 0..4)
    });
    always!("fewer-than-three-threes", draws.filter(|&draw| draw == 3).count() < 3);
}
