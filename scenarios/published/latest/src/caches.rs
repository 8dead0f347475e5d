//! A cache gives a key's own value, ends every load, and keeps within its size.

use std::sync::Arc;

use rerace::{Sim, always, ms, secs};
use rerace_kit::workload::Workload;
use tokio::time::sleep;

const KEYS: std::ops::Range<u64> = 0..40;
const SIZE: u64 = 8;

async fn load(key: u64) -> u64 {
    sleep(ms(1)).await;
    key
}

pub async fn moka(sim: Sim) {
    Workload::new(moka::future::Cache::builder().max_capacity(SIZE).time_to_live(secs(1)).build())
        .cancellable("load", |cache, draw| async move {
            let key = draw.number(KEYS);
            always!("own-value", cache.get_with(key, load(key)).await == key);
        })
        .cancellable("insert", |cache, draw| async move {
            let key = draw.number(KEYS);
            cache.insert(key, key).await;
        })
        .cancellable("remove", |cache, draw| async move { cache.remove(&draw.number(KEYS)).await })
        .cancellable("maintain", |cache, _| async move { cache.run_pending_tasks().await })
        .blocking("clear", |cache, _| cache.invalidate_all())
        .finally(|cache| async move {
            cache.run_pending_tasks().await;
            always!("within-size", cache.iter().count() as u64 <= SIZE, "it holds {}", cache.iter().count());
            sleep(secs(5)).await;
            cache.run_pending_tasks().await;
            always!("empties", cache.entry_count() == 0, "it counts {} once all have expired", cache.entry_count());
        })
        .max_calls(600)
        .run(&sim)
        .await;
}

pub async fn quick_cache(sim: Sim) {
    Workload::new(Arc::new(quick_cache::sync::Cache::new(SIZE as usize)))
        .cancellable("load", |cache, draw| async move {
            let key = draw.number(KEYS);
            always!(
                "own-value",
                cache.get_or_insert_async(&key, async { Ok::<_, ()>(load(key).await) }).await == Ok(key)
            );
        })
        .blocking("load at once", |cache, draw| {
            let key = draw.number(KEYS);
            always!("own-value", cache.get_or_insert_with(&key, || Ok::<_, ()>(key)) == Ok(key));
        })
        .blocking("insert", |cache, draw| {
            let key = draw.number(KEYS);
            cache.insert(key, key);
        })
        .blocking("remove", |cache, draw| cache.remove(&draw.number(KEYS)))
        .blocking("clear", |cache, _| cache.clear())
        .check(|cache| async move {
            always!("within-size", cache.weight() <= cache.capacity() && cache.iter().count() == cache.len());
        })
        .max_calls(600)
        .run(&sim)
        .await;
}
