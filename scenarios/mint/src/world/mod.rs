//! The simulated environment: a control plane, a fleet of pods, web servers for operators, and their faults.

mod admin;
mod fleet;
mod judge;
mod plane;
mod wire;

use std::sync::Arc;

use anyhow::Result;
use rerace::{Named, Scenario, Sim};
use rerace_postgres::{Database, Postgres};

pub use self::admin::{Admin, Edit, Server};
pub use self::fleet::{Fleet, ORGANIZATIONS};
use self::judge::Judge;
use self::plane::ControlPlane;
use crate::check::{Check, CheckSettings, Keys, ORDINARY_STALENESS};
use crate::store::SCHEMA;
use crate::store::postgres::PostgresStore;
use crate::store::sqlite::SqliteStore;
use crate::system::{Flag, FlagStore, Flaw, Hosting, Release, Settings, ShardList};

/// The shards that exist.
pub const ROUTABLE: &str = "a,b,c,d,e,f";

/// Declares the parameters that every scenario has. `guard` gives that parameter's values, the default first.
pub fn with_parameters(scenario: Scenario, guard: [&str; 2]) -> Scenario {
    scenario
        .param_of::<Flaw>("flaw")
        .param("store", ["sqlite", "postgres"])
        .param("guard", guard)
        .param("faults", ["all", "none"])
        .param("check", ["all"].into_iter().chain(Check::named().map(|(name, _)| name)))
        .param("score-bits", ["8", "16", "32"])
        .fixture_when("store", "postgres", Postgres::new().migrate_sql(SCHEMA))
}

/// How a scenario begins.
pub struct Start<'a> {
    pub flags: &'a [(Flag, &'a str)],
    pub release: Release,
    /// Demands agreement after a late second flip even without the guard.
    pub strict: bool,
}

impl<'a> Start<'a> {
    pub fn with(flags: &'a [(Flag, &'a str)]) -> Self {
        Start { flags, release: Release::Current, strict: false }
    }

    /// Brings up the database with these flags, then the web servers and the pods, and warms the pods' caches.
    pub async fn up(self, sim: &Sim) -> Result<(Fleet, Admin)> {
        let settings = settings(sim)?;
        let terms = CheckSettings {
            grace: settings.grace,
            routable: Keys::parse(ROUTABLE),
            self_hosted: settings.hosting == Hosting::SelfHosted,
            late_flips_excused: !self.strict && settings.guard.is_none(),
        };
        let store: Box<dyn FlagStore> = match sim.param("store") {
            "postgres" => Box::new(PostgresStore { url: Database::start(sim).await.url().to_owned() }),
            _ => Box::new(SqliteStore::start(sim).await?),
        };
        let judge = Judge::new(terms, Check::from_name(sim.param("check")));
        let plane = Arc::new(ControlPlane::new(sim, store, judge));

        let admin = Admin::new(&plane, settings.clone());
        admin.install(self.flags).await?;
        plane.allow_faults(sim.param("faults") == "all");
        admin.skew_clocks();
        let mut fleet = Fleet::deploy(&plane, Settings { release: self.release, ..settings });
        fleet.warm_up().await;
        Ok((fleet, admin))
    }
}

fn settings(sim: &Sim) -> Result<Settings> {
    Ok(Settings {
        hosting: sim.pick_value("hosting", &[("self-hosted", Hosting::SelfHosted), ("managed", Hosting::Managed)]),
        routable: ShardList::parse(ROUTABLE, Flaw::None)?,
        guard: (sim.param("guard") == "on").then_some(ORDINARY_STALENESS),
        narrow_score_bits: sim.param("score-bits").parse()?,
        ..Settings::new(sim.param_as("flaw"))
    })
}
