//! A commit that grows the file does not sync the new length before it writes the header that has it. A power cut can
//! keep the header and lose the length, and the database then never opens again.
//!
//! From the changelog of redb 4.2.0. Buggy: 4.1.0. Fixed: 4.2.0.

use std::path::Path;

use redb::{Database, ReadableDatabase, TableDefinition};
use rerace::{Sim, always, fail, secs};

const ROWS: TableDefinition<u64, &[u8]> = TableDefinition::new("rows");

fn insert(database: &Database, row: u64, size: usize) -> anyhow::Result<()> {
    let transaction = database.begin_write()?;
    transaction.open_table(ROWS)?.insert(row, &*vec![1; size])?;
    Ok(transaction.commit()?)
}

pub fn body(sim: Sim) -> anyhow::Result<()> {
    let store = sim.node("store");
    let path: &Path = Box::leak(store.disk().path().join("db").into_boxed_path());
    let database = store.thread(move || Database::create(path)).wait()??;
    let database = store.thread(move || insert(&database, 0, 100).map(|()| database)).wait()??;
    store.disk().sync();

    let cut = store.power_cut_within(secs(1));
    // A new file has a megabyte.
    store.thread(move || insert(&database, 1, 1_000_000).map(|()| database));
    cut.wait()?.heal();

    let database = Database::open(path).unwrap_or_else(|error| fail!("opens", "{error}"));
    always!("committed-row", database.begin_read()?.open_table(ROWS)?.get(0)?.is_some());
    Ok(())
}
