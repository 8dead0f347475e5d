//! Two bugs from redb's changelog. Buggy: 4.1.0. Fixed: 4.2.0.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use redb::{Database, ReadableTable, TableDefinition};
use rerace::{Sim, always, fail, secs};

const ROWS: TableDefinition<u64, &[u8]> = TableDefinition::new("rows");

static COMMITTED: AtomicU64 = AtomicU64::new(0);

/// A cut while the file grows can keep the header with the new size and lose the size. It then never opens again.
pub fn while_growing(sim: Sim) -> anyhow::Result<()> {
    through_cuts(sim, 200_000, &[2])
}

/// A cut in a commit, and another in the repair that follows, can roll back or corrupt earlier commits.
pub fn while_repairing(sim: Sim) -> anyhow::Result<()> {
    through_cuts(sim, 100, &[1, 0])
}

/// Each life commits so many rows of this size, and ends with a power cut.
fn through_cuts(sim: Sim, size: usize, lives: &[u64]) -> anyhow::Result<()> {
    let store = sim.node("store");
    let path: &Path = Box::leak(store.disk().path().join("db").into_boxed_path());
    drop(Database::create(path)?);
    live(path, 2, 100)?;
    store.disk().sync();
    for &rows in lives {
        let cut = store.power_cut_within(secs(1));
        store.thread(move || live(path, rows, size).unwrap());
        cut.wait()?.heal();
    }
    live(path, 0, 0)
}

fn live(path: &Path, rows: u64, size: usize) -> anyhow::Result<()> {
    let database = Database::open(path).unwrap_or_else(|error| fail!("opens", "{error}"));
    let transaction = database.begin_write()?;
    let found = transaction.open_table(ROWS)?.iter()?.collect::<Result<Vec<_>, _>>()?.len() as u64;
    transaction.abort()?;
    let committed = COMMITTED.load(SeqCst);
    always!("committed-rows", found >= committed, "{found} rows are left of {committed}");
    for row in found..found + rows {
        let transaction = database.begin_write()?;
        transaction.open_table(ROWS)?.insert(row, &*vec![1; size])?;
        transaction.commit()?;
        COMMITTED.store(row + 1, SeqCst);
    }
    Ok(())
}
