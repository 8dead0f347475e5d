//! The corners of the wire protocol: notifications, pipelines, portals, Flush and bad input.

use anyhow::Result;
use futures::StreamExt;
use rerace::{Scenario, Sim, secs};
use rerace_postgres::Database;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, NoTls};

use crate::{connect, run, scenario, value};

pub fn all() -> Vec<Scenario> {
    vec![scenario("works/notify", notify), scenario("works/extended", extended), scenario("works/raw", raw)]
}

async fn notify(sim: Sim, db: Database) -> Result<()> {
    let (listener, mut connection) = tokio_postgres::connect(db.url(), NoTls).await?;
    let (sender, mut heard) = futures::channel::mpsc::unbounded();
    let messages = futures::stream::poll_fn(move |context| connection.poll_message(context));
    tokio::spawn(messages.map(Ok).forward(sender));
    let mut hear = async || match timeout(secs(5), heard.next()).await {
        Ok(Some(Ok(AsyncMessage::Notification(n)))) => Some((n.payload().to_owned(), n.process_id())),
        Ok(other) => panic!("heard {other:?}"),
        Err(_) => None,
    };
    listener.batch_execute("LISTEN news").await?;

    let speaker = connect(db.url()).await?;
    let pid = value(&speaker, "SELECT pg_backend_pid()").await?;
    speaker.batch_execute("BEGIN; NOTIFY news, 'one'").await?;
    assert_eq!(hear().await, None);
    speaker.batch_execute("COMMIT").await?;
    assert_eq!(hear().await, Some(("one".to_owned(), pid)));

    // A listener inside a transaction hears nothing until that ends.
    listener.batch_execute("BEGIN").await?;
    speaker.batch_execute("SELECT pg_notify('news', 'two')").await?;
    run(&sim, &db, "a", "BEGIN; NOTIFY news, 'never'; ROLLBACK").await??;
    assert_eq!(hear().await, None);
    listener.batch_execute("COMMIT").await?;
    assert_eq!(hear().await, Some(("two".to_owned(), pid)));
    assert_eq!(hear().await, None);
    Ok(())
}

async fn extended(_: Sim, db: Database) -> Result<()> {
    assert_eq!(std::env::var("PGPORT")?, "5432");
    assert_eq!(std::env::var_os("PGOPTIONS"), None);
    let mut client = connect(db.url()).await?;
    let insert = client.prepare("INSERT INTO jobs (owner) VALUES ($1) RETURNING id, owner").await?;
    let long = "CURRENT_TIMESTAMP ".repeat(30_000);
    let pipelined = ["short", &long].map(async |owner| client.query_one(&insert, &[&owner]).await);
    let rows = futures::future::try_join_all(pipelined).await?;
    assert_eq!((rows[1].get(0), rows[1].get(1)), (2, long.as_str()));

    let mut transaction = client.transaction().await?;
    let savepoint = transaction.savepoint("attempt").await?;
    let error = savepoint.execute("INSERT INTO accounts VALUES (1, 0)", &[]).await.unwrap_err();
    assert_eq!(error.code(), Some(&SqlState::UNIQUE_VIOLATION));
    savepoint.rollback().await?;
    let portal = transaction.bind("SELECT id FROM accounts ORDER BY id", &[]).await?;
    for id in [1, 2] {
        assert_eq!(transaction.query_portal(&portal, 1).await?[0].get::<_, i32>(0), id);
    }
    transaction.commit().await?;

    for (wrong, code) in [("dbname=absent user=app", "3D000"), ("dbname=app user=stranger", "28000")] {
        let error = connect(&format!("host=postgres {wrong}")).await.err();
        assert_eq!(error.as_ref().and_then(|e| e.code()).map(SqlState::code), Some(code));
    }
    Ok(())
}

/// Sends messages, and checks the tags of what comes back before the server falls silent.
async fn exchange(socket: &mut TcpStream, messages: &[(u8, &[u8])]) -> Result<String> {
    for (tag, body) in messages {
        socket.write_all(&[&[*tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()).await?;
    }
    let mut tags = String::new();
    while let Ok(Ok(tag)) = timeout(secs(1), socket.read_u8()).await {
        let mut body = vec![0; socket.read_u32().await? as usize - 4];
        socket.read_exact(&mut body).await?;
        tags.push(tag.into());
    }
    Ok(tags)
}

async fn raw(_: Sim, db: Database) -> Result<()> {
    let mut socket = TcpStream::connect("postgres:5432").await?;
    socket.write_all(b"\0\0\0\x12\0\x03\0\0user\0app\0\0").await?;
    assert!(exchange(&mut socket, &[]).await?.ends_with("KZ"));

    let parse: (u8, &[u8]) = (b'P', b"\0UPDATE accounts SET balance = 7\0\0\0");
    let [bind, execute, close, flush, sync]: [(u8, &[u8]); 5] =
        [(b'B', &[0; 8]), (b'E', &[0; 5]), (b'C', b"P\0"), (b'H', b""), (b'S', b"")];
    assert_eq!(exchange(&mut socket, &[parse, bind, execute, close, flush]).await?, "12C3");
    assert_eq!(crate::balance(&db).await?, 100);
    assert_eq!(exchange(&mut socket, &[sync]).await?, "Z");
    assert_eq!(crate::balance(&db).await?, 7);

    // After an error everything is skipped up to the Sync.
    assert_eq!(exchange(&mut socket, &[(b'P', b"\0nonsense\0\0\0"), flush]).await?, "E");
    assert_eq!(exchange(&mut socket, &[parse, bind, execute, flush]).await?, "");
    assert_eq!(exchange(&mut socket, &[sync]).await?, "Z");

    assert_eq!(exchange(&mut socket, &[(b'Q', b"no terminator")]).await?, "EZ");
    assert_eq!(exchange(&mut socket, &[(b'?', b"")]).await?, "E");
    assert_eq!(socket.read(&mut [0]).await?, 0);
    Ok(())
}
