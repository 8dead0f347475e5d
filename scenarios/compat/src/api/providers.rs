//! `rerace-providers`. Its macro is used in `tests/compat/contract.rs`.

use std::error::Error;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use duroxide::provider_validations::ProviderFactory;
use duroxide::providers::{Provider, ProviderError};
use rerace::{Scenario, Sim};
use rerace_providers::history::{Call, History, Pending, Reply, Rule, Violation};
use rerace_providers::sqlite::{Flaw, SqliteFactory, SqliteProvider};
use rerace_providers::{self as kit, Store};

use super::output_of_send;

implements!(
    Call, Flaw, History, Pending, Reply, Rule, SqliteFactory, SqliteProvider, Violation
    => Debug + Send + Sync + Unpin + 'static
);
implements!(Call, Flaw, History, Pending, Reply, Rule, SqliteFactory, Violation => UnwindSafe + RefUnwindSafe);
implements!(Call, History, Reply, SqliteFactory, Violation => Clone);
implements!(Reply, Violation => Eq);
implements!(Flaw, Rule => Copy + Eq);
implements!(Call, Rule => Display);
implements!(History => Default);
implements!(Rule => Hash);
implements!(Violation => Error);
implements!(SqliteFactory => ProviderFactory);
implements!(SqliteProvider => Provider);

const _: [Rule; 7] = {
    use Rule::*;
    [FencedAck, AtomicAck, DeadRenewal, RenewalNeverShortens, OneOwner, ConsumedOnce, NothingLost]
};

const _: [Flaw; 10] = [
    Flaw::CheckThenCommit,
    Flaw::RenewalShortens,
    Flaw::RenewalRelocks,
    Flaw::RenewalIgnoresToken,
    Flaw::RenewalDoesNothing,
    Flaw::PartialAck,
    Flaw::AckDeletesUnfetched,
    Flaw::AbandonIgnoresToken,
    Flaw::FetchThenLock,
    Flaw::ReusedToken,
];

fn history(history: History, reply: Reply, violation: Violation) {
    let _: fn() -> History = History::new;
    let _: fn(Duration) -> History = History::with_skew;
    let _: fn(&mut History, &str, Duration, Call) -> Pending = History::begin;
    let _: fn(&mut History, Pending, Duration, Reply) -> Result<(), Violation> = History::end;
    let _: [Result<(), Violation>; 2] = [history.clone().finish::<&str>([]), history.finish(vec![String::new()])];
    let _: [Call; 6] = [
        Call::enqueue("message"),
        Call::fetch(Duration::ZERO),
        Call::renew("token", Duration::ZERO),
        Call::ack(String::new()),
        Call::ack_with("token", vec![String::new()], vec![String::new()]),
        Call::abandon("token"),
    ];
    let _ = [Reply::Done, Reply::Empty, Reply::Refused, Reply::Unknown, Reply::leased("key", "token", ["message"])];
    if let Reply::Leased { key, token, messages, .. } = reply {
        let _: (String, String, Vec<String>) = (key, token, messages);
    }
    let Violation { rule, explanation, .. } = violation;
    let _: (Rule, String) = (rule, explanation);
    let _: fn(Rule) -> &'static str = Rule::name;
}

fn sqlite() {
    let _: &'static [Flaw] = Flaw::ALL;
    let _: fn(Flaw) -> &'static str = Flaw::name;
    let _: [SqliteFactory; 2] = [SqliteFactory::new("file"), SqliteFactory::new(PathBuf::new())];
    let _: fn(SqliteFactory, Duration) -> SqliteFactory = SqliteFactory::with_lock_timeout;
    let _: fn(SqliteFactory, Flaw) -> SqliteFactory = SqliteFactory::with_planted_flaw;
    let _: Option<Result<SqliteProvider, ProviderError>> = output_of_send(SqliteProvider::open(Path::new("file")));
}

/// Has only the method that is required, and its future is not `Send`.
struct Plain;

impl Store for Plain {
    async fn open(&self, sim: &Sim) -> Arc<dyn ProviderFactory> {
        let folder = Rc::new(sim.scratch());
        tokio::task::yield_now().await;
        Arc::new(SqliteFactory::new(folder.join("file")))
    }
}

struct Configured;

impl Store for Configured {
    fn configure(&self, name: &str, scenario: Scenario) -> Scenario {
        scenario.about(name)
    }

    fn open(&self, sim: &Sim) -> impl Future<Output = Arc<dyn ProviderFactory>> {
        Plain.open(sim)
    }
}

fn contract(factory: fn() -> Arc<dyn ProviderFactory>) {
    let _: [Vec<Scenario>; 2] = [kit::lease_scenarios(Plain), kit::runtime_scenarios(Configured)];
    let _: [Option<()>; 6] = [
        output_of_send(kit::test_ack_after_takeover_commits_nothing(factory())),
        output_of_send(kit::test_orchestration_lock_renewal_extends_lock(factory())),
        output_of_send(kit::test_orchestration_renewal_after_release_fails(factory())),
        output_of_send(kit::test_orchestration_renewal_after_takeover_fails(factory())),
        output_of_send(kit::test_orchestration_renewal_never_shortens(factory())),
        output_of_send(kit::test_acknowledged_messages_never_redelivered_under_takeover_race(factory(), Some(1_u32))),
    ];
}
