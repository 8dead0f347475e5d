//! What one client does with the lock. Each call is recorded for the lease checker.

use std::sync::Arc;
use std::time::Duration;

use rerace::{Sim, fail, note, operation, sometimes};
use rerace_check::lease::{Call, Reply};
use tokio::time::{sleep, timeout};

use super::LockClient;
use super::fencing::{Grant, Grants};
use crate::cancellations::Cancellations;
use crate::shared::Shared;
use crate::{Error, LeaseHistory};

/// A call is given up after this many lives of the lock.
const PATIENCE: u32 = 2;
/// The chance that a client may be held in its next calls, until the lock has expired and another can have taken it.
const STALLS: f64 = 0.3;

pub(super) struct Rig<F> {
    pub sim: Sim,
    pub life: Duration,
    pub connect: F,
    pub history: LeaseHistory,
    pub grants: Shared<Grants>,
    pub holds: bool,
}

pub(super) struct Contender<C, F> {
    rig: Arc<Rig<F>>,
    client: Option<C>,
    cancellations: Cancellations,
}

pub(super) struct Held<G> {
    guard: G,
    /// The grant's name in the history, such as `g3`.
    name: String,
}

#[derive(Clone, Copy)]
enum Turn {
    Brief,
    Renews,
    Oversleeps,
    Vanishes,
}

impl<C: LockClient, F: AsyncFn() -> Result<C, Error>> Contender<C, F> {
    pub fn new(rig: Arc<Rig<F>>, cancellations: Cancellations) -> Self {
        Self { rig, client: None, cancellations }
    }

    pub async fn contend_until(mut self, calm: Duration) {
        let (sim, life) = (self.rig.sim.clone(), self.rig.life);
        while sim.now() < calm {
            let stall = self.may_stall(life / 2, STALLS / 3.0);
            let held = self.acquire().await;
            drop(stall);
            match held {
                Some(held) => self.take_turn(held).await,
                None => sleep(life / 5).await,
            }
        }
    }

    async fn take_turn(&mut self, mut held: Held<C::Guard>) {
        let (sim, life) = (self.rig.sim.clone(), self.rig.life);
        let turns = [
            ("is brief", Turn::Brief),
            ("renews", Turn::Renews),
            ("oversleeps", Turn::Oversleeps),
            ("vanishes", Turn::Vanishes),
        ];
        let turn = sim.pick_value("the owner", &turns);
        let _stall = self.may_stall(life * 3 / 2, STALLS);
        match turn {
            Turn::Brief => sleep(life / 10).await,
            Turn::Renews => {
                sleep(life / 2).await;
                if self.renew(&mut held).await {
                    sleep(life * 4 / 5).await;
                }
            }
            Turn::Oversleeps => {
                note!("oversleeps with {}", held.name);
                sleep(life * 13 / 10).await;
                let renewed = sim.chance("the sleeper renews", 0.5) && self.renew(&mut held).await;
                sometimes!("a sleeper had lost the lock, or let it go", !renewed);
            }
            Turn::Vanishes => {
                note!("never releases {}", held.name);
                // As in a process that has died: a guard's destructor might release the lock.
                std::mem::forget(held);
                return sleep(life).await;
            }
        }
        self.release(held).await;
        sleep(life / 4).await;
    }

    fn may_stall(&self, length: Duration, chance: f64) -> Option<rerace::Hold> {
        let sim = &self.rig.sim;
        let stalls = self.rig.holds && sim.chance("the client may stall", chance);
        stalls.then(|| sim.current_node().hold_across(&sim.deadline("the stall's end", length)))
    }

    /// Makes a call on this client's connection. `None` is an unknown outcome, and drops the connection unless the call
    /// was cancelled.
    async fn call<T>(&mut self, action: impl AsyncFnOnce(&mut C) -> Result<T, Error>) -> Option<T> {
        let attempt = async {
            let mut client = match self.client.take() {
                Some(client) => client,
                None => (self.rig.connect)().await?,
            };
            let answer = self.cancellations.call(action(&mut client)).await.transpose()?;
            self.client = Some(client);
            Ok::<_, Error>(answer)
        };
        let outcome = timeout(PATIENCE * self.rig.life, attempt).await.unwrap_or_else(|_| Err("no answer came".into()));
        outcome.inspect_err(|error| note!("the call failed: {error}")).ok().flatten()
    }

    async fn acquire(&mut self) -> Option<Held<C::Guard>> {
        let (rig, operation) = (self.rig.clone(), operation("acquire"));
        let (id, before) = (operation.id(), rig.grants.with(|grants| grants.count()));
        let call = rig.history.begin_as(operation, Call::acquire(rig.life));
        let guard = match self.call(async |client| client.acquire().await).await {
            Some(Some(guard)) => guard,
            nothing => {
                call.end(nothing.map_or(Reply::Unknown, |_| Reply::Empty));
                return None;
            }
        };
        let client = rig.sim.current_node().name().to_owned();
        let grant = Grant { client, token: C::fencing_token(&guard), operation: id };
        let (fenced, number) = rig.grants.with(|grants| (grants.add(grant, before), grants.count()));
        let name = format!("g{number}");
        call.end(Reply::leased::<String>("the lock", &name, []));
        if let Err((text, evidence)) = fenced {
            evidence.into_iter().for_each(|operation| rig.sim.mark_evidence(operation));
            fail!("fencing-tokens-rise", "{text}");
        }
        rig.sim.lease(&name, rig.life);
        Some(Held { guard, name })
    }

    pub async fn acquire_within(&mut self, limit: Duration) -> Option<Held<C::Guard>> {
        let (sim, pause, mut held) = (self.rig.sim.clone(), self.rig.life / 10, None);
        let acquire = async || {
            held = self.acquire().await;
            held.is_some()
        };
        sim.wait_until(limit, pause, acquire).await;
        held
    }

    async fn renew(&mut self, held: &mut Held<C::Guard>) -> bool {
        let call = self.rig.history.begin(Call::renew(&held.name, self.rig.life));
        let renewed = self.call(async |client| client.renew(&mut held.guard).await).await;
        call.end(renewed.map_or(Reply::Unknown, |renewed| if renewed { Reply::Done } else { Reply::Refused }));
        if renewed == Some(true) {
            self.rig.sim.lease(&held.name, self.rig.life);
        }
        renewed == Some(true)
    }

    pub async fn release(&mut self, Held { guard, name }: Held<C::Guard>) {
        let call = self.rig.history.begin(Call::release(&name));
        let released = self.call(async |client| client.release(guard).await).await;
        call.end(released.map_or(Reply::Unknown, |()| Reply::Done));
        self.rig.sim.lease(&name, Duration::ZERO);
    }
}
