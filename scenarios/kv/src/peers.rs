//! A server's connections: those that it accepts, and one to each of its peers.

use std::time::Duration;

use anyhow::Result;
use omnipaxos::messages::Message;
use tokio::io::BufReader;
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::wire::{Command, Connection, Request};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

pub enum Event {
    Peer(Message<Command>),
    Client(Command, oneshot::Sender<Option<u64>>),
    /// Messages to this peer may have been lost.
    Reconnected(u64),
}

pub async fn accept(listener: TcpListener, events: UnboundedSender<Event>) {
    loop {
        if let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(listen(Connection(BufReader::new(socket)), events.clone()));
        }
    }
}

async fn listen(mut connection: Connection, events: UnboundedSender<Event>) -> Result<()> {
    loop {
        match connection.receive().await? {
            Request::Peer(message) => events.send(Event::Peer(message))?,
            Request::Client(command) => {
                let (reply, value) = oneshot::channel();
                events.send(Event::Client(command, reply))?;
                connection.send(&value.await?).await?;
            }
        }
    }
}

/// The way to send to a peer. What is sent while it cannot be reached is dropped.
pub fn dial(peer: u64, events: UnboundedSender<Event>) -> UnboundedSender<Message<Command>> {
    let (sender, mut outgoing) = unbounded_channel();
    tokio::spawn(async move {
        loop {
            if let Ok(Ok(mut connection)) = timeout(CONNECT_TIMEOUT, Connection::to(peer)).await {
                let _ = events.send(Event::Reconnected(peer));
                while let Some(message) = outgoing.recv().await
                    && connection.send(&Request::Peer(message)).await.is_ok()
                {}
            }
            sleep(RECONNECT_PAUSE).await;
            while outgoing.try_recv().is_ok() {}
        }
    });
    sender
}
