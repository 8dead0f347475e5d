//! Bug: a read transaction signs off before it lets go of its cached root page. A writer that reuses the page in
//! between trips redb's own debug assertions.
//! Source: cberner/redb commit 211a1e17, and the changelog of 2.5.0. Buggy: 2.4.0. Fixed: 2.5.0.

use std::thread;

use redb::{Database, TableDefinition, backends::InMemoryBackend};

const COUNTERS: TableDefinition<&str, u64> = TableDefinition::new("counters");

fn set(db: &Database, value: u64) {
    let transaction = db.begin_write().unwrap();
    transaction.open_table(COUNTERS).unwrap().insert("visits", value).unwrap();
    transaction.commit().unwrap();
}

fn get(db: &Database) -> u64 {
    let transaction = db.begin_read().unwrap();
    let table = transaction.open_table(COUNTERS).unwrap();
    table.get("visits").unwrap().unwrap().value()
}

/// Two readers watch a counter that a writer raises.
pub fn body() {
    let db = Database::builder().create_with_backend(InMemoryBackend::new()).unwrap();
    set(&db, 0);
    thread::scope(|scope| {
        scope.spawn(|| (1..=5).for_each(|value| set(&db, value)));
        for _ in 0..2 {
            scope.spawn(|| {
                let seen: Vec<_> = (0..10).map(|_| get(&db)).collect();
                assert!(seen.is_sorted(), "the counter went back: {seen:?}");
            });
        }
    });
}
