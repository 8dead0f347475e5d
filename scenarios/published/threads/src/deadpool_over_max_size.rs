//! Bug: when an idle object fails its health check, the pool frees a slot that the caller still holds. Each such
//! failure lets one more object out than `max_size` allows.
//! Source: https://github.com/deadpool-rs/deadpool/issues/205. Buggy: 0.9.4. Fixed: 0.9.5.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use deadpool::managed::{Manager, Pool, RecycleError, RecycleResult};
use rerace::ms;
use tokio::time::{sleep, timeout};

use crate::draw;

const LIMIT: usize = 2;
static IN_USE: AtomicUsize = AtomicUsize::new(0);

struct Server;

#[async_trait::async_trait]
impl Manager for Server {
    type Type = ();
    type Error = ();

    async fn create(&self) -> Result<(), ()> {
        sleep(draw::duration("connect", ms(1)..ms(20))).await;
        Ok(())
    }

    async fn recycle(&self, _: &mut ()) -> RecycleResult<()> {
        sleep(draw::duration("ping", ms(1)..ms(5))).await;
        if draw::chance("connection is dead", 0.05) { Err(RecycleError::Backend(())) } else { Ok(()) }
    }
}

pub async fn body() {
    let pool: Pool<Server> = Pool::builder(Server).max_size(LIMIT).build().unwrap();
    let mut clients = tokio::task::JoinSet::new();
    for _ in 0..4 {
        let pool = pool.clone();
        clients.spawn(async move {
            for _ in 0..3 {
                let Ok(Ok(_connection)) = timeout(ms(100), pool.get()).await else { continue };
                let in_use = IN_USE.fetch_add(1, SeqCst) + 1;
                assert!(in_use <= LIMIT, "{in_use} connections are out of a pool of {LIMIT}");
                sleep(draw::duration("query", ms(1)..ms(20))).await;
                IN_USE.fetch_sub(1, SeqCst);
            }
        });
    }
    clients.join_all().await;
}
