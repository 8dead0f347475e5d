//! A pod's wrapper around the resolver: it caches flags, passes in the time, and reports what is stale.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use chrono::Utc;
use tokio::time::Instant;

use super::cache::Cached;
use super::grace::{Graced, Group};
use super::reported::Reported;
use super::resolve::{Pins, ShardFlags, needs_pins, resolve};
use super::{Flag, Flags, Flaw, MintKind, Release, Replica, Scope, Settings, ShardList, Stale, Target, Time};

/// How one of a decision's reads went.
#[derive(Clone, Debug)]
pub enum Lookup<T> {
    Skipped,
    Failed,
    Read(T),
}

/// A graced value as one call found it.
#[derive(Clone, Debug)]
pub struct Observed<T> {
    pub in_effect: T,
    /// The stored flags that it came from.
    pub rows: Arc<Flags>,
    /// The pod's two clocks at that moment.
    pub instant: Instant,
    pub wall: Time,
}

/// Where a trigger's run goes, and on what grounds.
#[derive(Clone, Debug)]
pub struct Decision {
    pub target: Result<Target, Stale>,
    pub kind: Lookup<Observed<MintKind>>,
    /// The list in effect, before unroutable shards are taken out.
    pub list: Lookup<Observed<ShardList>>,
    pub pins: Lookup<Arc<Flags>>,
    /// What this call reported.
    pub reported: Vec<Stale>,
}

/// Stored flags and what they parse to.
struct Entry<T> {
    rows: Arc<Flags>,
    parsed: T,
}

pub struct Pod {
    settings: Settings,
    replica: Arc<dyn Replica>,
    /// The list as of this pod's deploy, which only `Flaw::ListInEnvVar` uses.
    deployed_list: String,
    kind: Cached<Entry<Graced<MintKind>>>,
    shards: Cached<Entry<ShardFlags>>,
    pins: Mutex<BTreeMap<String, Arc<Cached<Entry<Pins>>>>>,
    reported: Mutex<Reported>,
}

impl Pod {
    pub fn start(settings: Settings, replica: Arc<dyn Replica>, deployed_list: String) -> Self {
        if let Some(warning) = settings.warning() {
            tracing::warn!("{warning}");
        }
        Pod {
            kind: Cached::new(settings.flag_cache),
            shards: Cached::new(settings.flag_cache),
            pins: Mutex::default(),
            reported: Mutex::default(),
            settings,
            replica,
            deployed_list,
        }
    }

    /// Decides where a new root run of this environment goes. Whatever cannot be read, the answer is `new`.
    pub async fn mint(&self, organization: &str, environment: &str) -> Decision {
        let kind = self.mint_kind().await;
        let sharded = matches!(&kind, Lookup::Read(seen) if seen.in_effect == MintKind::RunOpsId);
        let mut decision = Decision {
            target: Ok(Target::New),
            kind,
            list: Lookup::Skipped,
            pins: Lookup::Skipped,
            reported: Vec::new(),
        };
        if sharded && self.settings.release == Release::Current {
            self.choose_shard(organization, environment, &mut decision).await;
        }
        decision
    }

    async fn mint_kind(&self) -> Lookup<Observed<MintKind>> {
        let parser = || |rows: &mut Flags| Group::KIND.read(rows, |text| text.parse().unwrap_or_default());
        let Some((entry, instant)) = self.read("mint kind", &self.kind, || (Scope::Global, parser())).await else {
            return Lookup::Failed;
        };
        let wall = Utc::now();
        let in_effect = *entry.parsed.in_effect(wall, self.settings.grace);
        Lookup::Read(Observed { in_effect, rows: Arc::clone(&entry.rows), instant, wall })
    }

    async fn choose_shard(&self, organization: &str, environment: &str, decision: &mut Decision) {
        let settings = &self.settings;
        let Some((shards, instant)) = self.shard_flags().await else {
            decision.list = Lookup::Failed;
            if settings.flaw == Flaw::GuessOnReadFailure {
                let guess = super::hash::place(environment, settings.routable.keys(), settings);
                decision.target = Ok(guess.map_or(Target::New, Target::Shard));
            }
            return;
        };
        let wall = Utc::now();
        let in_effect = shards.parsed.list.in_effect(wall, settings.grace).clone();
        decision.list = Lookup::Read(Observed { in_effect, rows: Arc::clone(&shards.rows), instant, wall });

        let resolution = if needs_pins(&shards.parsed, wall, settings) {
            let Some(pins) = self.pins(organization).await else {
                decision.pins = Lookup::Failed;
                return;
            };
            decision.pins = Lookup::Read(Arc::clone(&pins.rows));
            resolve(&shards.parsed, &pins.parsed, environment, wall, settings)
        } else {
            resolve(&shards.parsed, &Pins::default(), environment, wall, settings)
        };
        decision.target = resolution.map(|resolution| {
            decision.reported = resolution.stale.into_iter().filter(|stale| self.report(stale)).collect();
            resolution.target
        });
    }

    async fn shard_flags(&self) -> Option<(Arc<Entry<ShardFlags>>, Instant)> {
        let query = || {
            let flaw = self.settings.flaw;
            let from_environment = (flaw == Flaw::ListInEnvVar).then(|| self.deployed_list.clone());
            let parse = move |rows: &mut Flags| {
                if let Some(list) = from_environment {
                    rows.retain(|flag, _| !flag.is_stamp());
                    rows.insert(Flag::List, list);
                }
                ShardFlags::read(rows, flaw)
            };
            (Scope::Global, parse)
        };
        self.read("shard list", &self.shards, query).await
    }

    async fn pins(&self, organization: &str) -> Option<Arc<Entry<Pins>>> {
        let empty = || Arc::new(Cached::new(self.settings.organization_cache));
        let cache = Arc::clone(self.pins.lock().unwrap().entry(organization.to_owned()).or_insert_with(empty));
        let query = || (Scope::Organization(organization.to_owned()), |rows: &mut Flags| Pins::read(rows));
        self.read("pins", &cache, query).await.map(|(entry, _)| entry)
    }

    /// Reads through `cache` and reports a failure. On a miss, `query` says which scope to read and how to parse it.
    async fn read<T, P>(
        &self,
        what: &str,
        cache: &Cached<Entry<T>>,
        query: impl FnOnce() -> (Scope, P),
    ) -> Option<(Arc<Entry<T>>, Instant)>
    where
        T: Send + Sync + 'static,
        P: FnOnce(&mut Flags) -> T + Send + 'static,
    {
        let fill = || {
            let (replica, (scope, parse)) = (Arc::clone(&self.replica), query());
            async move {
                let mut rows = replica.read(&scope).await?;
                Ok(Entry { parsed: parse(&mut rows), rows: Arc::new(rows) })
            }
        };
        cache.get(fill).await.inspect_err(|error| tracing::warn!("could not read the {what}: {error}")).ok()
    }

    /// Reports `stale` unless that was done lately, and returns whether it did.
    fn report(&self, stale: &Stale) -> bool {
        let news = self.reported.lock().unwrap().insert(stale, Instant::now());
        let report = news || self.settings.flaw == Flaw::ReportEveryTime;
        if report {
            tracing::warn!("passing over {stale}");
        }
        report
    }
}
