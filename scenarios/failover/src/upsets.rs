//! What befalls the primary and the first client, beyond the kit's own faults. Each shows in the story.

use rerace::{Sim, ms, note, sometimes};
use rerace_kit::Error;
use rerace_postgres::Database;
use tokio::time::sleep;

use crate::lease::{LIFE, connect};

/// One in each life of the lease. All are over before the clients stop.
const ROUNDS: u32 = 5;

/// Cuts the primary's power now and then, and at last it may stay down.
pub(crate) async fn of_the_primary(sim: Sim, primary: Database, standby: Database) -> Result<(), Error> {
    for _ in 0..ROUNDS {
        match sim.pick("the primary", &["is well", "loses power", "is lost"]) {
            0 => sleep(LIFE).await,
            1 => {
                let cut = primary.node().power_cut_within(LIFE).await?;
                sleep(ms(100)).await;
                cut.heal();
            }
            _ => return fail_over(&sim, &primary, &standby).await,
        }
    }
    Ok(())
}

/// A primary that is about to be lost often loses its standby first. It is off before the other is promoted.
async fn fail_over(sim: &Sim, primary: &Database, standby: &Database) -> Result<(), Error> {
    sim.partition([primary.node()], [standby.node()]).keep();
    sleep(sim.duration("the standby lags", ms(0)..LIFE)).await;
    primary.node().power_cut().keep();
    connect(&standby.superuser_url()).await?.batch_execute("SELECT pg_promote()").await?;
    note!("the standby is the primary");
    sometimes!("the standby took over", true);
    Ok(())
}

/// May cut the first client off for good, once it has the row and before it commits.
pub(crate) async fn of_a_client(sim: Sim, servers: [Database; 2]) {
    if sim.chance("a client vanishes", 0.3) {
        let client = sim.node("client1");
        let hold = client.hold_at("the next row of lease");
        hold.reached().await;
        sim.partition([&client], servers.iter().map(Database::node)).keep();
    }
}
