//! Each released form of `lease_contract!`.

use rerace_providers::sqlite::SqliteFactory;

mod with_the_simulation {
    rerace_providers::lease_contract!(|sim| super::SqliteFactory::new(sim.scratch().join("queue.db")), seeds = 1);
}

mod with_an_expression {
    async fn factory() -> super::SqliteFactory {
        super::SqliteFactory::new(rerace::Sim::current().unwrap().scratch().join("queue.db"))
    }

    rerace_providers::lease_contract!(factory().await, seeds = 1, max_memory = 1 << 30,);
}
