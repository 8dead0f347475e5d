//! A store keeps what it has committed, through reopenings and power cuts.

use std::collections::BTreeMap;
use std::sync::Arc;

use redb::{CompactionMode, Database, ReadableDatabase, ReadableTable, TableDefinition};
use rerace::{FaultKind, Sim, ms};
use rerace_kit::workload::Workload;
use surrealkv::{Durability, Error, TreeBuilder};

const ROWS: TableDefinition<u64, &[u8]> = TableDefinition::new("rows");

pub async fn redb(sim: Sim) {
    let store = sim.node("store");
    let folder = store.disk().path();
    let open = move || async move { Arc::new(Database::create(folder.join("db")).unwrap()) };
    let database = store.run(open()).await;
    store.disk().sync();
    Workload::modelled(database, BTreeMap::new())
        .blocking("put", |database, draw| {
            let (writing, key, row) = (database.begin_write().unwrap(), draw.number(0..8), draw.number(0..100_000));
            let old = writing
                .open_table(ROWS)
                .unwrap()
                .insert(key, &*vec![7; row as usize])
                .unwrap()
                .map(|it| it.value().len());
            writing.commit().unwrap();
            old
        })
        .model(|rows, draw| rows.insert(draw.number(0..8), draw.number(0..100_000) as usize))
        .blocking("get", |database, draw| {
            let (key, rows) = (draw.number(0..8), database.begin_read().unwrap().open_table(ROWS));
            rows.ok()?.get(key).unwrap().map(|row| row.value().len())
        })
        .model(|rows, draw| rows.get(&draw.number(0..8)).copied())
        .replace("compact", |database, _| async move {
            let mut database = Arc::into_inner(database).unwrap();
            database.compact(CompactionMode::Maximum).unwrap();
            Arc::new(database)
        })
        .replace("reopen", move |database, _| {
            drop(database);
            open()
        })
        .crashes(&store, [FaultKind::Crash, FaultKind::PowerCut], open)
        .max_calls(24)
        .run(&sim)
        .await;
}

/// The memtable is small, so that a short run flushes and compacts as a long one would.
pub async fn surrealkv(sim: Sim) {
    let store = sim.node("store");
    let folder = store.disk().path();
    let open = move || async move {
        Arc::new(TreeBuilder::new().with_path(folder.into()).with_max_memtable_size(16 << 10).build().unwrap())
    };
    let tree = store.run(open()).await;
    store.disk().sync();
    Workload::modelled(tree, BTreeMap::new())
        .operation("put", |tree, draw| async move {
            let (key, row) = (draw.number(0..8).to_be_bytes(), vec![7; draw.number(1..8000) as usize]);
            loop {
                let mut writing = tree.begin().unwrap().with_durability(Durability::Immediate);
                writing.set(&key[..], &row[..]).unwrap();
                match writing.commit().await {
                    Err(Error::TransactionWriteConflict | Error::TransactionRetry) => tokio::time::sleep(ms(1)).await,
                    outcome => break outcome.unwrap(),
                }
            }
        })
        .model(|rows, draw| _ = rows.insert(draw.number(0..8), draw.number(1..8000) as usize))
        .operation("get", |tree, draw| async move {
            tree.begin().unwrap().get(&draw.number(0..8).to_be_bytes()[..]).unwrap().map(|row| row.len())
        })
        .model(|rows, draw| rows.get(&draw.number(0..8)).copied())
        .replace("reopen", move |tree, _| async move {
            tree.close().await.unwrap();
            drop(tree);
            open().await
        })
        .crashes(&store, [FaultKind::Crash, FaultKind::PowerCut], open)
        .max_calls(48)
        .run(&sim)
        .await;
}
