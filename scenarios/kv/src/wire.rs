//! Lines of JSON over TCP, and the client's side of them.

use std::time::Duration;

use anyhow::Result;
use omnipaxos::messages::Message;
use omnipaxos::storage::{Entry, NoSnapshot};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

pub const SERVERS: [u64; 3] = [1, 2, 3];
pub const PORT: u16 = 7000;
/// How long a client waits for one server, and how long it rests before it tries the next.
const PATIENCE: Duration = Duration::from_millis(1500);
const REST: Duration = Duration::from_millis(100);

/// A read, or a write of `put`. Both go through the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    /// The same in each retry.
    pub id: u64,
    pub key: char,
    pub put: Option<u64>,
}

impl Entry for Command {
    type Snapshot = NoSnapshot;
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Peer(Message<Command>),
    /// Answered with the key's value.
    Client(Command),
}

pub fn host(server: u64) -> String {
    format!("n{server}")
}

pub struct Connection(pub BufReader<TcpStream>);

impl Connection {
    pub async fn to(server: u64) -> Result<Self> {
        Ok(Self(BufReader::new(TcpStream::connect((host(server), PORT)).await?)))
    }

    pub async fn send(&mut self, message: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        Ok(self.0.write_all(line.as_bytes()).await?)
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = String::new();
        self.0.read_line(&mut line).await?;
        Ok(serde_json::from_str(&line)?)
    }
}

/// Tries the servers in turn, from the one at `place`, until one answers.
pub async fn request(mut place: usize, command: &Command) -> Option<u64> {
    loop {
        let attempt = async move {
            let mut connection = Connection::to(SERVERS[place % SERVERS.len()]).await?;
            connection.send(&Request::Client(command.clone())).await?;
            connection.receive().await
        };
        if let Ok(Ok(value)) = timeout(PATIENCE, attempt).await {
            return value;
        }
        place += 1;
        sleep(REST).await;
    }
}
