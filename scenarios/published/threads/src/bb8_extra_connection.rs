//! Bug: returning a connection when nobody waits leaves a wake-up behind. The next `get` on an empty pool takes it,
//! goes round its loop again, and orders a second connection that nobody needs.
//! Source: djc/bb8 commit f02f40f. Buggy: 0.8.5. Fixed: 0.8.6.

use std::convert::Infallible;

use rerace::{Sim, ms};
use tokio::time::sleep;

const CLIENTS: u32 = 3;

struct Server(Sim);

#[async_trait::async_trait]
impl bb8::ManageConnection for Server {
    type Connection = ();
    type Error = Infallible;

    async fn connect(&self) -> Result<(), Infallible> {
        sleep(self.0.duration("connect", ms(1)..ms(20))).await;
        Ok(())
    }

    async fn is_valid(&self, _: &mut ()) -> Result<(), Infallible> {
        Ok(())
    }

    fn has_broken(&self, _: &mut ()) -> bool {
        false
    }
}

pub async fn body(sim: Sim) {
    let pool = bb8::Pool::builder().max_size(10).build(Server(sim.clone())).await.unwrap();
    let mut clients = tokio::task::JoinSet::new();
    for _ in 0..CLIENTS {
        let (pool, sim) = (pool.clone(), sim.clone());
        clients.spawn(async move {
            for _ in 0..4 {
                sleep(sim.duration("think", ms(0)..ms(50))).await;
                let _connection = pool.get().await.unwrap();
                sleep(sim.duration("query", ms(1)..ms(20))).await;
            }
        });
    }
    clients.join_all().await;
    let open = pool.state().connections;
    assert!(open <= CLIENTS, "{CLIENTS} clients made the pool open {open} connections");
}
