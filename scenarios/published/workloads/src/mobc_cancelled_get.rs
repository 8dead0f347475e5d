//! A `get` that is dropped takes a connection with it, until the pool serves nobody.
//!
//! importcjj/mobc #63. Buggy: 0.7.3. Fixed: 0.8.1.

use mobc::{Manager, Pool, async_trait};
use rerace::{Sim, always, ms};
use rerace_kit::workload::Workload;
use tokio::time::sleep;

struct Database;

#[async_trait]
impl Manager for Database {
    type Connection = ();
    type Error = std::io::Error;

    async fn connect(&self) -> std::io::Result<()> {
        Ok(sleep(ms(1)).await)
    }

    async fn check(&self, (): ()) -> std::io::Result<()> {
        Ok(())
    }
}

pub async fn body(sim: Sim) {
    Workload::new(Pool::builder().max_open(2).build(Database))
        .cancellable("query", |pool, _| async move {
            let connection = pool.get().await;
            always!("serves", connection.is_ok(), "no connection came: {:?}", pool.state().await);
            sleep(ms(1)).await;
        })
        .run(&sim)
        .await;
}
