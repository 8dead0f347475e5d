//! The lock kit, on a lock in memory.

use std::sync::Mutex;
use std::time::Duration;

use rerace::{Sim, point, real_io, secs};
use rerace_kit::Error;
use rerace_kit::lock::{LockClient, LockService};

const LIFE: Duration = secs(4);

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    /// An acquire sees that the lock is free, and then takes it without looking again.
    TakesBlindly,
    ReleasesAnyOwner,
    RenewsAnyOwner,
    RenewalDoesNothing,
    /// The tokens start again when the lock is released.
    ForgetsTokens,
    NeverExpires,
    ReleaseDoesNothing,
}

struct Row {
    grants: u64,
    token: u64,
    end: Duration,
}

fn transaction<T>(name: &str, action: impl FnOnce(&mut Row, Duration) -> T) -> T {
    static ROW: Mutex<Row> = Mutex::new(Row { grants: 0, token: 0, end: Duration::ZERO });
    point(name);
    let now = Sim::current().unwrap().now();
    real_io(name, || action(&mut ROW.lock().unwrap(), now))
}

struct Client(Flaw);

impl LockClient for Client {
    /// The grant's number, and its fencing token.
    type Guard = (u64, u64);

    async fn acquire(&mut self) -> Result<Option<(u64, u64)>, Error> {
        let was_free = transaction("look", |row, now| row.end <= now);
        Ok(transaction("take", |row, now| {
            (was_free && (row.end <= now || self.0 == Flaw::TakesBlindly)).then(|| {
                let end = if self.0 == Flaw::NeverExpires { Duration::MAX } else { now + LIFE };
                *row = Row { grants: row.grants + 1, token: row.token + 1, end };
                (row.grants, row.token)
            })
        }))
    }

    async fn renew(&mut self, guard: &mut (u64, u64)) -> Result<bool, Error> {
        Ok(transaction("renew", |row, now| {
            let renews = row.end > now && (row.grants == guard.0 || self.0 == Flaw::RenewsAnyOwner);
            if renews && self.0 != Flaw::RenewalDoesNothing {
                row.end = row.end.max(now + LIFE);
            }
            renews
        }))
    }

    async fn release(&mut self, guard: (u64, u64)) -> Result<(), Error> {
        transaction("release", |row, now| {
            if (row.grants == guard.0 || self.0 == Flaw::ReleasesAnyOwner) && self.0 != Flaw::ReleaseDoesNothing {
                row.end = now;
                row.token *= u64::from(self.0 != Flaw::ForgetsTokens);
            }
        });
        Ok(())
    }

    fn fencing_token(guard: &(u64, u64)) -> Option<u64> {
        Some(guard.1)
    }
}

async fn check(sim: Sim, flaw: Flaw) {
    LockService::new(LIFE, async move || Ok(Client(flaw))).check(&sim).await;
}

#[rerace::test(seeds = 300)]
async fn a_sound_lock_keeps_every_rule(sim: Sim) {
    check(sim, Flaw::None).await;
}

/// A connection on which the reply to a call that was dropped is taken for that of the next.
struct Pipelined(Client, std::collections::VecDeque<Option<(u64, u64)>>);

impl LockClient for Pipelined {
    type Guard = (u64, u64);

    async fn acquire(&mut self) -> Result<Option<(u64, u64)>, Error> {
        self.1.push_back(self.0.acquire().await?);
        tokio::time::sleep(rerace::ms(1)).await;
        Ok(self.1.pop_front().flatten())
    }

    async fn release(&mut self, guard: (u64, u64)) -> Result<(), Error> {
        self.0.release(guard).await
    }
}

async fn check_pipelined(sim: Sim, cancels: bool) {
    let connect = async || Ok(Pipelined(Client(Flaw::None), Default::default()));
    LockService::new(LIFE, connect).faults([rerace::FaultKind::Clock]).cancel_calls(cancels).check(&sim).await;
}

#[rerace::test(seeds = 100, known_failure = "one-owner")]
async fn a_reply_that_outlives_a_cancelled_call_is_caught(sim: Sim) {
    check_pipelined(sim, true).await;
}

#[rerace::test(seeds = 20)]
async fn unless_no_call_is_cancelled(sim: Sim) {
    check_pipelined(sim, false).await;
}

macro_rules! caught {
    ($($test:ident: $flaw:ident => $check:literal,)*) => {$(
        #[rerace::test(seeds = 100, known_failure = $check)]
        async fn $test(sim: Sim) {
            check(sim, Flaw::$flaw).await;
        }
    )*};
}

caught! {
    a_stale_release_is_caught: ReleasesAnyOwner => "one-owner",
    a_renewal_that_does_nothing_is_caught: RenewalDoesNothing => "one-owner",
    tokens_that_start_again_are_caught: ForgetsTokens => "fencing-tokens-rise",
    a_lock_that_never_expires_is_caught: NeverExpires => "lock-comes-free",
    a_release_that_does_nothing_is_caught: ReleaseDoesNothing => "release-frees",
}

/// For a flaw that breaks other rules too, in some seeds.
#[track_caller]
fn is_caught_among_others(flaw: Flaw, rule: &str) {
    let sweep = rerace::Sweep::new(rerace::Scenario::new("flawed", move |sim| check(sim, flaw)));
    let failures = sweep.seeds(0..100).run().unwrap().failures;
    assert!(failures.iter().any(|failure| failure.check == rule), "{failures:?}");
}

/// If the renewal was under way while another client got the lock, that grant is what looks wrong.
#[test]
fn a_stale_renewal_is_caught() {
    is_caught_among_others(Flaw::RenewsAnyOwner, "dead-renewal");
}

/// If one of two owners at once releases the lock in time, the other's renewal is what looks wrong.
#[test]
fn a_blind_take_is_caught() {
    is_caught_among_others(Flaw::TakesBlindly, "one-owner");
}
