//! Ordinary tests for `cargo rerace test` to be timed on. Each does as much as the variable `SIZE` says.

use std::process::Command;
use std::sync::mpsc;
use std::{env, fs, io::Write, thread};

fn size() -> usize {
    env::var("SIZE").expect("SIZE is set").parse().expect("SIZE is a number")
}

#[test]
fn messages() {
    let (sender, receiver) = mpsc::channel();
    let thread = thread::spawn(move || (0..size()).for_each(|number| sender.send(number).unwrap()));
    assert_eq!(receiver.iter().count(), size());
    thread.join().unwrap();
}

#[tokio::test]
async fn selects() {
    let url = env::var("DATABASE_URL").unwrap();
    let (client, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    for _ in 0..size() {
        assert_eq!(client.query_one("SELECT 1", &[]).await.unwrap().get::<_, i32>(0), 1);
    }
}

#[test]
fn children() {
    for _ in 0..size() {
        assert!(Command::new("true").status().unwrap().success());
    }
}

#[test]
fn megabytes() {
    let mut file = fs::File::create(env::temp_dir().join("large")).unwrap();
    for _ in 0..size() * 125 {
        file.write_all(&[7; 8000]).unwrap();
    }
    assert_eq!(file.metadata().unwrap().len(), size() as u64 * 1_000_000);
}
