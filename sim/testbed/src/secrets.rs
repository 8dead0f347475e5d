//! A scenario that is careless with a secret.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use rerace::{Scenario, Sim, note};

const LOG_IN: &[u8] = b"*2\r\n$4\r\nAUTH\r\n$7\r\nhunter2\r\n";

pub fn scenarios() -> Vec<Scenario> {
    vec![Scenario::blocking("secret/everywhere", everywhere)]
}

fn everywhere(sim: Sim) {
    let (listener, token) = (TcpListener::bind("0.0.0.0:80").unwrap(), std::env::var("API_TOKEN").unwrap_or_default());
    let line = format!("LOGIN {token}\r\n");
    sim.node("client").thread(move || {
        let mut socket = TcpStream::connect("main:80").unwrap();
        socket.write_all(line.as_bytes()).and_then(|()| socket.write_all(LOG_IN))
    });
    std::io::read_to_string(listener.accept().unwrap().0).unwrap();
    note!("connects to postgres://me:hunter2@db with {token}");
    eprintln!("{token}");
    panic!("{token} was refused");
}
