//! One connection to the real server over its unix socket.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use bytes::{Buf, BytesMut};

use super::ClusterPaths;
use crate::wire::{Message, Opening};
use crate::{ADMIN, Error};

pub(crate) struct Connection {
    stream: UnixStream,
    input: BytesMut,
    /// A backend at a gate reads nothing, so a long request is written as it makes room.
    output: BytesMut,
    pid: i32,
    closed: bool,
}

impl Connection {
    /// Connects and queues the opening message. The greeting is yet to be received.
    pub fn open(socket: &Path, parameters: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Self, Error> {
        let stream = UnixStream::connect(socket)?;
        stream.set_nonblocking(true)?;
        Ok(Self {
            stream,
            input: BytesMut::new(),
            output: Opening::session(parameters)[..].into(),
            pid: 0,
            closed: false,
        })
    }

    /// A superuser's session, in which no trigger fires and no setting of the application's applies.
    pub fn admin(files: &ClusterPaths, database: &str) -> Result<Self, Error> {
        let parameters = [
            ("user", ADMIN),
            ("database", database),
            ("session_replication_role", "replica"),
            ("search_path", "pg_catalog"),
            ("default_transaction_read_only", "off"),
            ("default_transaction_isolation", "read committed"),
            ("statement_timeout", "0"),
            ("lock_timeout", "0"),
            ("idle_session_timeout", "0"),
        ];
        let mut connection = Self::open(&files.socket(), &parameters)?;
        connection.rows()?;
        Ok(connection)
    }

    pub fn pid(&self) -> i32 {
        self.pid
    }

    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// Queues bytes, which go out during the next `receive`.
    pub fn send(&mut self, bytes: &[u8]) {
        self.output.extend_from_slice(bytes);
    }

    /// The next message, or `None` once the backend has exited.
    pub fn receive(&mut self) -> Result<Option<Message>, Error> {
        self.receive_within(-1)
    }

    /// As `receive`, but also `None` after that many milliseconds of silence.
    pub fn receive_within(&mut self, milliseconds: i32) -> Result<Option<Message>, Error> {
        loop {
            if let Some(message) = Message::take(&mut self.input)? {
                if message.tag() == b'K' {
                    self.pid = message.pid()?;
                }
                return Ok(Some(message));
            }
            if self.closed || !self.exchange(milliseconds)? {
                return Ok(None);
            }
        }
    }

    /// Writes and reads what it can. Returns false if the time ran out.
    fn exchange(&mut self, milliseconds: i32) -> Result<bool, Error> {
        if !self.output.is_empty() {
            match self.stream.write(&self.output) {
                Ok(length) => self.output.advance(length),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                // The backend has exited. Its last words are still to be read.
                Err(_) => self.output.clear(),
            }
        }
        let writing = if self.output.is_empty() { 0 } else { libc::POLLOUT };
        let mut wanted = libc::pollfd { fd: self.stream.as_raw_fd(), events: libc::POLLIN | writing, revents: 0 };
        // SAFETY: `wanted` is one valid `pollfd`.
        if unsafe { libc::poll(&mut wanted, 1, milliseconds) } == 0 {
            return Ok(false);
        }
        let mut chunk = [0; 8192];
        match self.stream.read(&mut chunk) {
            Ok(0) => self.closed = true,
            Ok(length) => self.input.extend_from_slice(&chunk[..length]),
            Err(error) if error.kind() == ErrorKind::ConnectionReset => self.closed = true,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error.into()),
        }
        Ok(true)
    }

    /// Runs statements and returns all their rows as text.
    pub fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>, Error> {
        self.send(Message::query(sql).bytes());
        self.rows()
    }

    /// The first column of a query's first row.
    pub fn value(&mut self, sql: &str) -> Result<String, Error> {
        let value = self.query(sql)?.into_iter().flatten().next();
        Ok(value.ok_or_else(|| format!("{sql} returned nothing"))?)
    }

    /// Receives until the backend is ready for a query.
    pub fn rows(&mut self) -> Result<Vec<Vec<String>>, Error> {
        let mut rows = Vec::new();
        let mut failure = None;
        while let Some(message) = self.receive()? {
            match message.tag() {
                b'D' => rows.push(message.row()?),
                b'E' => failure = Some(message.field(b'M')?),
                b'Z' => return failure.map_or(Ok(rows), |text| Err(text.into())),
                _ => {}
            }
        }
        Err(failure.unwrap_or("PostgreSQL hung up".into()).into())
    }

    /// Ends an idle session, and waits until its backend has let go of every lock.
    pub fn close(&mut self) -> Result<(), Error> {
        self.send(Message::new(b'X', &[]).bytes());
        while self.receive()?.is_some() {}
        Ok(())
    }
}
