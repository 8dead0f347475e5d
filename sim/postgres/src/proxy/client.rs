//! Reads a client's simulated socket, and groups its messages into requests.

use std::collections::BTreeMap;

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::sql::{self, Statement, Unsupported};
use crate::wire::{Malformed, Message, Opening, Parameters};

/// Why a session ends.
#[derive(Debug, thiserror::Error)]
pub(super) enum End {
    #[error("the connection closed")]
    Closed,
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error("{0}")]
    Unsupported(String),
}

impl From<Unsupported> for End {
    fn from(what: Unsupported) -> Self {
        Self::Unsupported(what.to_string())
    }
}

/// Messages up to a Query, Sync or Flush: the server answers nothing short of that.
#[derive(Default)]
pub(super) struct Request {
    pub messages: Vec<Message>,
    /// What it executes. Pings and prepares execute nothing.
    pub statements: Vec<Statement>,
}

impl Request {
    pub fn ends_in(&self, tag: u8) -> bool {
        self.messages.last().is_some_and(|last| last.tag() == tag)
    }
}

pub(super) struct Client {
    socket: TcpStream,
    input: BytesMut,
    partial: Request,
    prepared: BTreeMap<Vec<u8>, Statement>,
    portals: BTreeMap<Vec<u8>, Statement>,
}

impl Client {
    pub fn new(socket: TcpStream) -> Self {
        Self {
            socket,
            input: BytesMut::with_capacity(8192),
            partial: Request::default(),
            prepared: BTreeMap::new(),
            portals: BTreeMap::new(),
        }
    }

    /// Declines encryption, and returns the session's parameters.
    pub async fn opening(&mut self) -> Result<Parameters, End> {
        loop {
            match Opening::take(&mut self.input)? {
                None => self.fill().await?,
                Some(Opening::Encryption) => self.write(b"N").await,
                Some(Opening::Cancel) => return Err(End::Unsupported("a cancel request".into())),
                Some(Opening::Session { parameters, negotiation }) => {
                    if let Some(negotiation) = negotiation {
                        self.write(negotiation.bytes()).await;
                    }
                    for (name, value) in &parameters {
                        sql::check_parameter(name, value)?;
                    }
                    return Ok(parameters);
                }
            }
        }
    }

    /// The next request. Cancelling this loses nothing.
    pub async fn request(&mut self) -> Result<Request, End> {
        while !b"QSH".iter().any(|&tag| self.partial.ends_in(tag)) {
            match Message::take(&mut self.input)? {
                Some(message) => self.add(message)?,
                None => self.fill().await?,
            }
        }
        Ok(std::mem::take(&mut self.partial))
    }

    /// A failure shows at the next read. Requests that have arrived still run, as on a real server.
    pub async fn write(&mut self, bytes: &[u8]) {
        let _ = self.socket.write_all(bytes).await;
    }

    async fn fill(&mut self) -> Result<(), End> {
        match self.socket.read_buf(&mut self.input).await {
            Ok(1..) => Ok(()),
            _ => Err(End::Closed),
        }
    }

    fn add(&mut self, mut message: Message) -> Result<(), End> {
        let mut executed = None;
        if let Some(text) = message.sql()? {
            sql::check_statement(text)?;
            let statement = Statement::read(text);
            if message.tag() == b'P' {
                let [name] = message.texts()?;
                self.prepared.insert(name.to_vec(), statement);
            } else {
                executed = Some(statement);
            }
            let text = sql::gate_locked_rows(&sql::simulate_keywords(text)?)?;
            message = message.with_sql(&text)?;
        }
        match message.tag() {
            b'B' => {
                let [portal, name] = message.texts()?;
                let statement = self.prepared.get(name).cloned().unwrap_or_default();
                self.portals.insert(portal.to_vec(), statement);
            }
            b'E' => executed = self.portals.get(message.texts::<1>()?[0]).cloned(),
            b'C' => match message.texts()? {
                [[b'S', name @ ..]] => drop(self.prepared.remove(name)),
                [[b'P', name @ ..]] => drop(self.portals.remove(name)),
                _ => {}
            },
            b'Q' | b'P' | b'D' | b'S' | b'H' => {}
            b'X' => return Err(End::Closed),
            b'F' => return Err(End::Unsupported("a fast-path function call".into())),
            b'd' | b'c' | b'f' => return Err(End::Unsupported("COPY".into())),
            _ => return Err(Malformed("its type is unknown").into()),
        }
        let executed = executed.filter(|statement| !statement.text.is_empty());
        self.partial.statements.extend(executed);
        self.partial.messages.push(message);
        Ok(())
    }
}
