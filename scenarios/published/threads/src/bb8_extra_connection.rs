//! Bug: returning a connection when nobody waits leaves a wake-up behind. The next `get` on an empty pool takes it,
//! goes round its loop again, and orders a second connection that nobody needs.
//! Source: djc/bb8 commit f02f40f. Buggy: 0.8.5. Fixed: 0.8.6.

use std::convert::Infallible;

use rerace::ms;
use tokio::time::sleep;

use crate::draw;

const CLIENTS: u32 = 3;

struct Server;

#[async_trait::async_trait]
impl bb8::ManageConnection for Server {
    type Connection = ();
    type Error = Infallible;

    async fn connect(&self) -> Result<(), Infallible> {
        sleep(draw::duration("connect", ms(1)..ms(20))).await;
        Ok(())
    }

    async fn is_valid(&self, _: &mut ()) -> Result<(), Infallible> {
        Ok(())
    }

    fn has_broken(&self, _: &mut ()) -> bool {
        false
    }
}

pub async fn body() {
    let pool = bb8::Pool::builder().max_size(10).build(Server).await.unwrap();
    let mut clients = tokio::task::JoinSet::new();
    for _ in 0..CLIENTS {
        let pool = pool.clone();
        clients.spawn(async move {
            for _ in 0..4 {
                sleep(draw::duration("think", ms(0)..ms(50))).await;
                let _connection = pool.get().await.unwrap();
                sleep(draw::duration("query", ms(1)..ms(20))).await;
            }
        });
    }
    clients.join_all().await;
    let open = pool.state().connections;
    assert!(open <= CLIENTS, "{CLIENTS} clients made the pool open {open} connections");
}
