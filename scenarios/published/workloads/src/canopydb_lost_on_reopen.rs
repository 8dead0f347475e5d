//! Commits are gone when the database is opened again, after a session that began with an empty log.
//!
//! arthurprs/canopydb #18. Buggy: 0.2.2. Fixed: 0.2.3.

use std::sync::{Arc, Mutex};

use canopydb::Database;
use rerace::{Sim, always};
use rerace_kit::workload::Workload;

pub async fn body(sim: Sim) {
    let folder = sim.scratch();
    Workload::new((Arc::new(Database::new(folder).unwrap()), Arc::new(Mutex::new(Vec::new()))))
        .blocking("commit", |(database, committed), draw| {
            let (row, writing) = (draw.unique(), database.begin_write().unwrap());
            writing.get_or_create_tree(b"rows").unwrap().insert(&row.to_be_bytes(), b"row").unwrap();
            writing.commit().unwrap();
            committed.lock().unwrap().push(row);
        })
        .blocking("checkpoint", |(database, _), _| database.checkpoint().unwrap())
        .replace("reopen", move |(database, committed), _| async move {
            drop(database);
            (Arc::new(Database::new(folder).unwrap()), committed)
        })
        .check(|(database, committed)| async move {
            let reading = database.begin_read().unwrap();
            let rows = reading.get_tree(b"rows").unwrap();
            for row in committed.lock().unwrap().iter() {
                let is_there = rows.as_ref().is_some_and(|rows| rows.get(&row.to_be_bytes()).unwrap().is_some());
                always!("commits-last", is_there, "row {row} was committed, and is gone");
            }
        })
        .run(&sim)
        .await;
}
