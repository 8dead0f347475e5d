//! Schemas, migrations and locales.

use rerace::{Fixture, Sim};
use rerace_postgres::{Database, Postgres};
use tokio_postgres::{Client, NoTls};

async fn connect(url: &str) -> Result<Client, tokio_postgres::Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

async fn text(client: &Client, query: &str) -> anyhow::Result<String> {
    Ok(client.query_one(query, &[]).await?.try_get(0)?)
}

/// As an editor on Windows saves it.
fn assorted() -> Postgres {
    Postgres::new().migrate_sql(format!("\u{feff}{}", include_str!("assorted.sql").replace('\n', "\r\n")))
}

#[rerace::test(seeds = 3, fixture = assorted())]
#[ignore = "needs PostgreSQL"]
async fn an_assorted_schema_loads_and_is_put_back(sim: Sim) -> anyhow::Result<()> {
    let client = connect(Database::start(&sim).await.url()).await?;
    let counts = r#"SELECT concat_ws(' ', (SELECT count(*) FROM jobs), (SELECT count(*) FROM events),
        (SELECT sum(doubled) FROM "Odd 'schema'"."Order Items"), (SELECT count(*) FROM audit))"#;
    assert_eq!(text(&client, counts).await?, "1 1 4 1");
    let writes = r#"INSERT INTO jobs (owner, state) VALUES (0, 'new'); UPDATE events SET day = 15;
        INSERT INTO events VALUES (2, 2); MERGE INTO "Odd 'schema'"."Order Items" USING (SELECT) one ON true
        WHEN MATCHED THEN UPDATE SET amount = 3; SELECT * FROM take(5); REFRESH MATERIALIZED VIEW totals"#;
    client.batch_execute(writes).await?;
    assert_eq!(text(&client, counts).await?, "2 2 6 2");
    Ok(())
}

#[rerace::test(seeds = 1, fixture = Postgres::new().migrate(ordinary_url))]
#[ignore = "needs PostgreSQL"]
async fn migrations_get_an_ordinary_url(sim: Sim) -> anyhow::Result<()> {
    let client = connect(Database::start(&sim).await.url()).await?;
    assert_eq!(text(&client, "SELECT word FROM migrated").await?, "yes");
    Ok(())
}

async fn ordinary_url(url: String) -> anyhow::Result<()> {
    let (_, place) = url.split_once('@').expect("a URL with a user");
    anyhow::ensure!(place.starts_with("127.0.0.1:"), "{url}");
    Ok(connect(&url).await?.batch_execute("CREATE TABLE migrated AS SELECT 'yes' AS word").await?)
}

async fn sorted_and_lowered(sim: &Sim) -> anyhow::Result<String> {
    let client = connect(Database::start(sim).await.url()).await?;
    client.batch_execute("CREATE TABLE words AS SELECT unnest('{a,B,É,z}'::text[]) AS word").await?;
    text(&client, "SELECT string_agg(lower(word), '' ORDER BY word) FROM words").await
}

#[rerace::test(seeds = 1, fixture = Postgres::new())]
#[ignore = "needs PostgreSQL"]
async fn the_locale_is_c_by_default(sim: Sim) {
    assert_eq!(sorted_and_lowered(&sim).await.unwrap(), "bazÉ");
}

#[rerace::test(seeds = 3, fixture = Postgres::new().locale("C.UTF-8"))]
#[ignore = "needs PostgreSQL"]
async fn a_locale_of_the_machine_can_be_chosen(sim: Sim) {
    assert_eq!(sorted_and_lowered(&sim).await.unwrap(), "bazé");
}

#[rerace::test(seeds = 3, fixture = Postgres::new().icu_locale("en-US"))]
#[ignore = "needs PostgreSQL"]
async fn an_icu_locale_can_be_chosen(sim: Sim) {
    assert_eq!(sorted_and_lowered(&sim).await.unwrap(), "abéz");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_missing_locale_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let error = Postgres::new().locale("xx'; --").set_up(folder.path()).unwrap_err().to_string();
    assert!(error.contains("invalid") && error.contains("\"xx'; --\"") && error.contains("icu_locale"), "{error}");
}
