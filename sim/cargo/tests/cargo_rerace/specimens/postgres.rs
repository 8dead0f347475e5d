use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

/// The least of a client: the simple protocol.
struct Session(TcpStream);

impl Session {
    fn open() -> Session {
        let variable = |name, usual: &str| std::env::var(name).unwrap_or(usual.to_owned());
        let mut session = Session(TcpStream::connect(format!("localhost:{}", variable("PGPORT", "5432"))).unwrap());
        let (user, database) = (variable("PGUSER", "nobody"), variable("PGDATABASE", "none"));
        session.send(b"", &format!("\0\x03\0\0user\0{user}\0database\0{database}\0")).unwrap();
        session
    }

    fn run(&mut self, sql: &str) -> Result<String, String> {
        self.send(b"Q", sql)
    }

    /// The first column of the last row, or the error.
    fn send(&mut self, tag: &[u8], body: &str) -> Result<String, String> {
        self.0.write_all(&[tag, &(body.len() as u32 + 5).to_be_bytes(), body.as_bytes(), b"\0"].concat()).unwrap();
        let (mut head, mut result) = ([0; 5], Ok(String::new()));
        while self.0.read_exact(&mut head).is_ok() {
            let mut body = vec![0; u32::from_be_bytes(head[1..].try_into().unwrap()) as usize - 4];
            self.0.read_exact(&mut body).unwrap();
            match head[0] {
                b'Z' => break,
                b'R' if body[3] == 3 => return self.send(b"p", &std::env::var("PGPASSWORD").unwrap()),
                b'D' => result = Ok(String::from_utf8_lossy(&body[6..]).into_owned()),
                b'E' => result = Err(String::from_utf8_lossy(&body).replace('\0', " ")),
                _ => {}
            }
        }
        result
    }
}

#[test]
fn sound_select() {
    assert_eq!(Session::open().run("SELECT 1").unwrap(), "1");
}

#[test]
fn sound_administration() {
    let (mut admin, mut victim, began) = (Session::open(), Session::open(), Instant::now());
    admin.run("CREATE DATABASE other").unwrap();
    let timed_out = admin.run("SET statement_timeout = '1h'; SELECT pg_sleep(4000)").unwrap_err();
    assert!(timed_out.contains("statement timeout") && began.elapsed() >= Duration::from_secs(3600), "{timed_out}");
    victim.run("SELECT pg_advisory_lock(1)").unwrap();
    admin.run("SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory'").unwrap();
    assert_eq!(admin.run("SELECT pg_try_advisory_lock(1)").unwrap(), "t");
}

/// The buyer checks and then acts, just before the sale ends. Only a stall inside the function lets the count come between.
#[test]
fn nothing_is_sold_after_the_count() {
    let (mut buyer, mut clerk) = (Session::open(), Session::open());
    let schema = "CREATE TABLE sales (id int);
        CREATE FUNCTION buy(closing timestamptz) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
            IF clock_timestamp() < closing THEN INSERT INTO sales VALUES (1); END IF;
        END $$";
    clerk.run(schema).unwrap();
    let (closing, began) = (clerk.run("SELECT now() + '1 s'").unwrap(), Instant::now());
    let count = scope(|scope| {
        scope.spawn(|| {
            sleep(Duration::from_millis(995) - began.elapsed());
            buyer.run(&format!("SELECT buy('{closing}')")).unwrap()
        });
        sleep(Duration::from_millis(1002) - began.elapsed());
        clerk.run("SELECT count(*) FROM sales")
    });
    assert_eq!(clerk.run("SELECT count(*) FROM sales"), count);
}

#[test]
fn waits_for_ever() {
    let (mut first, mut second) = (Session::open(), Session::open());
    first.run("SELECT pg_advisory_lock(1)").unwrap();
    second.run("SELECT pg_advisory_lock(1)").unwrap();
}

#[test]
fn finds_what_was_set_up() {
    let found = Session::open().run("SELECT current_user || ' ' || current_database() || ' ' || word FROM notes");
    assert_eq!(found.unwrap(), "o'brien my \"db\" hello");
}
