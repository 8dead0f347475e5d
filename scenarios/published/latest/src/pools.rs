//! A pool lends no more than its size, and can lend all of that again once everyone has let go.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use deadpool::managed::{Metrics, Pool, RecycleError, RecycleResult};
use rerace::{Sim, always, fault, ms, secs};
use rerace_kit::workload::Workload;
use tokio::time::{sleep, timeout};

const SIZE: u32 = 2;

/// Connects in a millisecond, and now and then finds a connection broken.
struct Database;

async fn is_healthy() -> bool {
    sleep(ms(1)).await;
    !fault("the connection is broken", 0.1)
}

async fn query() {
    static LENT: AtomicU32 = AtomicU32::new(0);
    struct Loan;
    impl Drop for Loan {
        fn drop(&mut self) {
            LENT.fetch_sub(1, SeqCst);
        }
    }
    let (lent, _loan) = (LENT.fetch_add(1, SeqCst) + 1, Loan);
    always!("within-size", lent <= SIZE, "{lent} connections are lent");
    sleep(ms(1)).await;
}

impl deadpool::managed::Manager for Database {
    type Type = ();
    type Error = ();

    async fn create(&self) -> Result<(), ()> {
        Ok(sleep(ms(1)).await)
    }

    async fn recycle(&self, _: &mut (), _: &Metrics) -> RecycleResult<()> {
        if is_healthy().await { Ok(()) } else { Err(RecycleError::Backend(())) }
    }
}

pub async fn deadpool(sim: Sim, resizes: bool) {
    Workload::new(Pool::<Database>::builder(Database).max_size(SIZE as usize).build().unwrap())
        .cancellable("query", |pool, _| async move {
            let _connection = pool.get().await.unwrap();
            query().await;
        })
        .cancellable("take", |pool, _| async move { deadpool::managed::Object::take(pool.get().await.unwrap()) })
        .blocking("retain", |pool, draw| pool.retain(|_, _| draw.number(0..2) == 0))
        .blocking("resize", move |pool, draw| resizes.then(|| pool.resize(draw.number(1..=SIZE.into()) as usize)))
        .finally(|pool| async move {
            let status = pool.status();
            always!("settles", status.waiting == 0 && status.size == status.available, "{status:?}");
            let mut held = Vec::new();
            while let Ok(connection) = timeout(secs(1), pool.get()).await {
                held.push(connection.unwrap());
            }
            always!("lends-its-size", held.len() == status.max_size, "it lent {}, with {status:?}", held.len());
        })
        .max_calls(300)
        .run(&sim)
        .await;
}

impl bb8::ManageConnection for Database {
    type Connection = ();
    type Error = ();

    async fn connect(&self) -> Result<(), ()> {
        Ok(sleep(ms(1)).await)
    }

    async fn is_valid(&self, _: &mut ()) -> Result<(), ()> {
        if is_healthy().await { Ok(()) } else { Err(()) }
    }

    fn has_broken(&self, _: &mut ()) -> bool {
        fault("the connection has broken", 0.1)
    }
}

pub async fn bb8(sim: Sim) {
    let pool = bb8::Pool::builder().max_size(SIZE).idle_timeout(secs(1)).reaper_rate(secs(1)).build_unchecked(Database);
    Workload::new(pool)
        .cancellable("query", |pool, _| async move {
            let connection = pool.get().await;
            always!("serves", connection.is_ok(), "no connection came: {:?}", pool.state());
            query().await;
        })
        .blocking("add", |pool, _| pool.add(()).is_ok())
        .check(|pool| async move { always!("within-size", pool.state().connections <= SIZE, "{:?}", pool.state()) })
        .finally(|pool| async move {
            let both = (pool.get().await, pool.get().await);
            always!("lends-its-size", both.0.is_ok() && both.1.is_ok(), "{:?}", pool.state());
        })
        .max_calls(300)
        .run(&sim)
        .await;
}
