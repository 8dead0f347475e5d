//! A commit writes its pages and its header, and syncs once. If a power cut keeps the header and loses a page, repair
//! should see a bad checksum and go back to the commit before. It panics on the page's unknown type instead.
//!
//! From the changelog of redb 1.0.5. Buggy: 1.0.4. Fixed: 1.0.5.

use std::path::Path;

use old_redb::{Database, Durability, ReadableTable, TableDefinition};
use rerace::{Sim, always, fail, secs};

const COUNTER: TableDefinition<u64, u64> = TableDefinition::new("counter");

fn set(database: &Database, value: u64, durability: Durability) -> anyhow::Result<()> {
    let mut transaction = database.begin_write()?;
    transaction.set_durability(durability);
    transaction.open_table(COUNTER)?.insert(0, value)?;
    Ok(transaction.commit()?)
}

pub fn body(sim: Sim) -> anyhow::Result<()> {
    let store = sim.node("store");
    let path: &Path = Box::leak(store.disk().path().join("db").into_boxed_path());
    let database = store.thread(move || Database::create(path)).wait()??;
    let database = store.thread(move || set(&database, 1, Durability::Immediate).map(|()| database)).wait()??;
    store.disk().sync();

    let cut = store.power_cut_within(secs(1));
    store.thread(move || {
        set(&database, 2, Durability::None)?;
        set(&database, 3, Durability::Immediate).map(|()| database)
    });
    cut.wait()?.heal();

    let database = Database::open(path).unwrap_or_else(|error| fail!("opens", "{error}"));
    let value = database.begin_read()?.open_table(COUNTER)?.get(0)?.map(|value| value.value());
    always!("committed-value", matches!(value, Some(1..=3)), "the counter is {value:?}");
    Ok(())
}
