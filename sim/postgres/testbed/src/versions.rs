//! The sources of randomness that later versions have added.

use anyhow::Result;
use rerace::{Scenario, Sim, note};
use rerace_postgres::Database;

use crate::{connect, scenario, value};

pub fn all() -> Vec<Scenario> {
    vec![scenario("works/newer-randomness", randomness)]
}

/// Every value goes into the trace, where `verify` compares it.
async fn randomness(_: Sim, db: Database) -> Result<()> {
    let client = connect(db.url()).await?;
    let version: i32 = value(&client, "SELECT current_setting('server_version_num')::int / 10000").await?;
    client.batch_execute("INSERT INTO accounts SELECT n, 0 FROM generate_series(3, 64) n").await?;
    for (since, draw) in [
        (15, "(SELECT array_agg(id) FROM accounts TABLESAMPLE BERNOULLI (50))"),
        (16, "array_shuffle(ARRAY(SELECT id FROM accounts))"),
        (16, "array_sample(ARRAY(SELECT ARRAY[id, balance] FROM accounts), 20)"),
        (16, "random_normal()"),
        (17, "random(1, 2000000000)"),
        (18, "uuidv7()"),
        (18, "uuidv4()"),
    ] {
        if version >= since {
            let draw = format!("SELECT {draw}::text");
            let (first, second): (String, String) = (value(&client, &draw).await?, value(&client, &draw).await?);
            assert_ne!(first, second, "{draw}");
            note!("{first}");
        }
    }
    for (since, fact) in [
        (16, "ARRAY(SELECT unnest(array_shuffle('[2:4]={c,a,b}'::text[])) ORDER BY 1) = '{a,b,c}'"),
        (16, "array_dims(array_sample('{{1,2},{3,4},{5,6}}'::int[], 2)) = '[1:2][1:2]'"),
        (16, "array_shuffle('{}'::int[]) = '{}' AND array_sample('{1}'::int[], 0) = '{}'"),
        (18, "uuidv7() < uuidv7() AND uuid_extract_version(uuidv7()) = 7"),
        (18, "uuid_extract_timestamp(uuidv7('1 hour')) - clock_timestamp() BETWEEN '3599.99 s' AND '3600.01 s'"),
        (18, "uuid_extract_timestamp(current_setting('app.migrated')::uuid)::date = '2000-01-01'"),
    ] {
        assert!(version < since || value(&client, &format!("SELECT {fact}")).await?, "{fact}");
    }
    Ok(())
}
