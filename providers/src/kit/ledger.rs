//! What the dispatchers of one test share: the history, the names in it, and the true time.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rerace::Sim;
use tokio::time::Instant;

use crate::history::{Call, History, Pending, Reply, Rule, Violation};

/// Stores keep time in whole milliseconds, which can end a lease that much early at either end.
const RESOLUTION: Duration = Duration::from_millis(2);

/// Fails the seed, or panics on the real clock.
pub(super) fn fail(rule: Rule, explanation: impl Display) -> ! {
    rerace::fail!(rule.name(), "{explanation}")
}

fn report(verdict: Result<(), Violation>) {
    if let Err(violation) = verdict {
        fail(violation.rule, violation.explanation);
    }
}

pub(super) struct Ledger {
    /// `None` on the real clock.
    pub sim: Option<Sim>,
    origin: Instant,
    skew: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    history: History,
    /// The provider's tokens, in order of first appearance.
    tokens: Vec<String>,
    serials: BTreeMap<&'static str, u64>,
    /// By the token's short name.
    lease_ends: BTreeMap<String, Duration>,
    last_lease_end: Duration,
}

impl Ledger {
    pub fn new(skew: Duration) -> Self {
        let skew = skew + RESOLUTION;
        let state = State { history: History::with_skew(skew), ..State::default() };
        Self { sim: Sim::current(), origin: Instant::now(), skew, state: Mutex::new(state) }
    }

    pub fn now(&self) -> Duration {
        self.sim.as_ref().map_or_else(|| self.origin.elapsed(), Sim::now)
    }

    pub async fn sleep_until(&self, time: Duration) {
        while let Some(left) = time.checked_sub(self.now()).filter(|left| !left.is_zero()) {
            tokio::time::sleep(left).await;
        }
    }

    /// The next number in a series, from 1.
    pub fn serial(&self, series: &'static str) -> u64 {
        let mut state = self.state();
        let last = state.serials.entry(series).or_default();
        *last += 1;
        *last
    }

    /// A short name for a token, such as `t1`.
    pub fn token_name(&self, token: &str) -> String {
        let tokens = &mut self.state().tokens;
        let index = tokens.iter().position(|known| known == token).unwrap_or_else(|| {
            tokens.push(token.to_owned());
            tokens.len() - 1
        });
        format!("t{}", index + 1)
    }

    /// Notes that a token's lease runs for at least `length` from now, and returns its end.
    pub fn leased_for(&self, token: &str, length: Duration) -> Duration {
        let now = self.now();
        let end = {
            let mut state = self.state();
            state.last_lease_end = state.last_lease_end.max(now + length + self.skew);
            let end = state.lease_ends.entry(token.to_owned()).or_default();
            *end = (now + length).max(*end);
            *end
        };
        self.draw_lease(token, end - now);
        end
    }

    /// Notes that a token has been acknowledged or abandoned.
    pub fn released(&self, token: &str) {
        self.state().lease_ends.remove(token);
        self.draw_lease(token, Duration::ZERO);
    }

    fn draw_lease(&self, token: &str, left: Duration) {
        if let Some(sim) = &self.sim {
            sim.lease(&format!("lease {token}"), left);
        }
    }

    /// When every lease granted so far has ended, by every clock.
    pub fn last_lease_end(&self) -> Duration {
        self.state().last_lease_end
    }

    pub fn begin(&self, client: &str, call: Call) -> Pending {
        let now = self.now();
        self.state().history.begin(client, now, call)
    }

    pub fn end(&self, call: Pending, reply: Reply) {
        // Read under the lock: an end's time must not be earlier than its place in the order.
        let verdict = {
            let mut state = self.state();
            state.history.end(call, self.now(), reply)
        };
        report(verdict);
    }

    pub fn finish(&self, stored: Vec<String>) {
        let history = self.state().history.clone();
        report(history.finish(stored));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
