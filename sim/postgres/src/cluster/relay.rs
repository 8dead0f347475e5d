//! Carries the migrations to the server, rewriting `CURRENT_TIMESTAMP` and its kin on the way.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use bytes::BytesMut;

use crate::backend::ClusterPaths;
use crate::wire::{Message, Opening};
use crate::{APP, Error, sql};

/// Only a part of the socket's name.
const PORT: u16 = 5433;

/// A second socket beside the server's. It closes when dropped.
pub(crate) struct Relay {
    folder: PathBuf,
    closing: Arc<AtomicBool>,
    refusal: Arc<OnceLock<String>>,
}

impl Relay {
    pub(super) fn start(server: &ClusterPaths) -> Result<Self, Error> {
        let relay = Self { folder: server.folder().to_owned(), closing: Arc::default(), refusal: Arc::default() };
        let listener = UnixListener::bind(relay.socket())?;
        let (closing, refusal) = (relay.closing.clone(), relay.refusal.clone());
        let socket = server.socket();
        thread::spawn(move || {
            let open = |_: &UnixStream| !closing.load(Ordering::SeqCst);
            for client in listener.incoming().map_while(Result::ok).take_while(open) {
                let (refusal, server) = (refusal.clone(), UnixStream::connect(&socket));
                // A client learns of a failure here from its closed connection.
                thread::spawn(move || forward_messages(&client, &server?, &refusal));
            }
        });
        Ok(relay)
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.join(format!(".s.PGSQL.{PORT}"))
    }

    pub fn url(&self) -> String {
        let folder = self.folder.as_os_str().as_encoded_bytes();
        let host: String = folder.iter().map(|byte| format!("%{byte:02X}")).collect();
        format!("postgres://{APP}:{APP}@{host}:{PORT}/{APP}?sslmode=disable")
    }

    /// Why a statement was not passed on, if one was not.
    pub(super) fn refusal(&self) -> Option<String> {
        self.refusal.get().cloned()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.closing.store(true, Ordering::SeqCst);
        let _ = UnixStream::connect(self.socket());
    }
}

fn forward_messages(client: &UnixStream, server: &UnixStream, refusal: &OnceLock<String>) -> Result<(), Error> {
    thread::scope(|scope| {
        scope.spawn(|| {
            let _ = io::copy(&mut &*server, &mut &*client);
            let _ = client.shutdown(Shutdown::Both);
        });
        let outcome = forward(client, server, refusal);
        let _ = server.shutdown(Shutdown::Both);
        outcome
    })
}

fn forward(mut client: &UnixStream, mut server: &UnixStream, refusal: &OnceLock<String>) -> Result<(), Error> {
    let mut input = BytesMut::new();
    let mut chunk = [0; 8192];
    let mut started = false;
    loop {
        let length = client.read(&mut chunk)?;
        if length == 0 {
            return Ok(());
        }
        input.extend_from_slice(&chunk[..length]);
        while !started && let Some(opening) = Opening::take(&mut input)? {
            match opening {
                Opening::Encryption => client.write_all(b"N")?,
                Opening::Cancel => return Ok(()),
                Opening::Session(parameters) => {
                    server.write_all(&Opening::session(&parameters))?;
                    started = true;
                }
            }
        }
        while started && let Some(mut message) = Message::take(&mut input)? {
            if let Some(text) = message.sql()? {
                let text = sql::simulate_clock(text).inspect_err(|what| {
                    let _ = refusal.set(format!("rerace cannot simulate {what}"));
                })?;
                message = message.with_sql(&text)?;
            }
            server.write_all(message.bytes())?;
        }
    }
}
