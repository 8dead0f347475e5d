//! A store keeps what it has committed, through reopenings and power cuts.

use std::collections::BTreeMap;
use std::sync::Arc;

use redb::{CompactionMode, Database, ReadableDatabase, ReadableTable, TableDefinition};
use rerace::{FaultKind, Sim};
use rerace_kit::workload::Workload;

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
        .most_calls(24)
        .run(&sim)
        .await;
}
