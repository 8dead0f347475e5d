//! Carries a client's migrations to the server, rewriting `CURRENT_TIMESTAMP` and its kin on the way.
//!
//! It listens on a port of the loopback address, since every client can read such a URL. Any user of the machine can
//! reach that port, and a migration is a superuser's, so the URL has a random password.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use bytes::BytesMut;

use crate::backend::ClusterPaths;
use crate::wire::{Malformed, Message, Opening};
use crate::{APP, Error, sql};

/// The request for a password in the clear.
const ASK_FOR_PASSWORD: u32 = 3;

/// It closes when dropped.
pub(super) struct Relay {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    server: PathBuf,
    password: String,
    closing: AtomicBool,
    refusal: OnceLock<String>,
}

impl Relay {
    pub fn start(server: &ClusterPaths) -> Result<Self, Error> {
        let mut entropy = [0; 16];
        File::open("/dev/urandom")?.read_exact(&mut entropy)?;
        let password = format!("{:032x}", u128::from_ne_bytes(entropy));
        let shared = Shared { server: server.socket(), password, closing: false.into(), refusal: OnceLock::new() };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let relay = Self { address: listener.local_addr()?, shared: Arc::new(shared) };
        let shared = relay.shared.clone();
        thread::spawn(move || {
            let open = |_: &TcpStream| !shared.closing.load(Ordering::SeqCst);
            for client in listener.incoming().map_while(Result::ok).take_while(open) {
                let shared = shared.clone();
                // A client learns of a failure here from its closed connection.
                thread::spawn(move || shared.serve(Client { socket: &client, input: BytesMut::new() }));
            }
        });
        Ok(relay)
    }

    pub fn url(&self) -> String {
        format!("postgres://{APP}:{}@{}/{APP}?sslmode=disable", self.shared.password, self.address)
    }

    /// Why a statement was not passed on, if one was not.
    pub fn refusal(&self) -> Option<String> {
        self.shared.refusal.get().cloned()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.closing.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

struct Client<'a> {
    socket: &'a TcpStream,
    input: BytesMut,
}

impl Client<'_> {
    fn next<T>(&mut self, take: fn(&mut BytesMut) -> Result<Option<T>, Malformed>) -> Result<T, Error> {
        let mut chunk = [0; 8192];
        loop {
            if let Some(taken) = take(&mut self.input)? {
                return Ok(taken);
            }
            match self.socket.read(&mut chunk)? {
                0 => return Err("the client has closed its connection".into()),
                length => self.input.extend_from_slice(&chunk[..length]),
            }
        }
    }
}

impl Shared {
    fn serve(&self, mut client: Client) -> Result<(), Error> {
        let mut socket = client.socket;
        socket.set_nodelay(true)?;
        let parameters = loop {
            match client.next(Opening::take)? {
                Opening::Encryption => socket.write_all(b"N")?,
                Opening::Cancel => return Ok(()),
                Opening::Session { parameters, negotiation } => {
                    negotiation.iter().try_for_each(|message| socket.write_all(message.bytes()))?;
                    break parameters;
                }
            }
        };
        socket.write_all(Message::new(b'R', &[&ASK_FOR_PASSWORD.to_be_bytes()]).bytes())?;
        if client.next(Message::take)? != Message::new(b'p', &[self.password.as_bytes(), b"\0"]) {
            let refusal = Message::fatal("28P01", "use the password in the URL that the migration was given");
            return Ok(socket.write_all(refusal.bytes())?);
        }

        let mut server = &UnixStream::connect(&self.server)?;
        server.write_all(&Opening::session(&parameters))?;
        thread::scope(|scope| {
            scope.spawn(move || {
                let _ = io::copy(&mut server, &mut socket);
                let _ = socket.shutdown(Shutdown::Both);
            });
            let Err(end) = self.forward(client, server);
            let _ = server.shutdown(Shutdown::Both);
            Err(end)
        })
    }

    fn forward(&self, mut client: Client, mut server: &UnixStream) -> Result<std::convert::Infallible, Error> {
        loop {
            let mut message = client.next(Message::take)?;
            if let Some(text) = message.sql()? {
                let text = sql::simulate_keywords(text).inspect_err(|what| {
                    let _ = self.refusal.set(format!("rerace cannot simulate {what}"));
                })?;
                message = message.with_sql(&text)?;
            }
            server.write_all(message.bytes())?;
        }
    }
}
