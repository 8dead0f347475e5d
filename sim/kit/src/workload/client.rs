//! Takes one client's steps, in a task or on a thread.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use rerace::{__kit, EventKind, Sim, fail, operation};
use tokio::runtime::Handle;

use super::draw::{Draw, Locker};
use super::journal::{self, Call, Ending, Entry, SharedJournal, name_of_client};
use super::operation::{Action, Boxed, Kept, Manner, Operation, Spec};
use super::plan::{Kind, Step};
use super::random::Random;
use super::style;
use super::waiting::{Waited, wait};

/// A burst takes a step of the run after so many calls, so that honest work is no timeout.
const CALLS_PER_STEP: u64 = 64;

/// What a client runs on. The same async code serves both, and on a thread it is never pending.
pub(super) enum Host {
    Task,
    Thread(Handle),
}

impl Host {
    pub async fn complete<F: Future>(&self, future: F) -> F::Output {
        match self {
            Host::Task => future.await,
            Host::Thread(runtime) => runtime.block_on(future),
        }
    }

    /// Runs work that waits only through its host, on the current thread.
    pub fn on_this_thread<F: Future>(runtime: Handle, work: impl FnOnce(Host) -> F) -> F::Output {
        let _entered = runtime.enter();
        let work = std::pin::pin!(work(Host::Thread(runtime.clone())));
        let Poll::Ready(output) = work.poll(&mut Context::from_waker(Waker::noop())) else {
            unreachable!("a thread blocks where a task would be pending")
        };
        output
    }

    async fn pause(&self, length: Duration) {
        match self {
            Host::Thread(_) if length.is_zero() => {}
            Host::Thread(_) => std::thread::sleep(length),
            // Calls that are never pending would otherwise keep the other tasks out for the whole round.
            Host::Task if length.is_zero() => tokio::task::yield_now().await,
            Host::Task => tokio::time::sleep(length).await,
        }
    }
}

pub(super) struct Client<T> {
    pub sim: Sim,
    pub spec: Arc<Spec<T>>,
    pub journal: SharedJournal,
    pub number: u64,
    pub locker: Locker,
    /// Its name in the printed workload.
    pub who: String,
    /// The numbers, in the printed workload, of its round and of the step in slot 0.
    pub round: u64,
    pub first_number: u64,
}

impl<T: Clone> Client<T> {
    /// Gives the value back, or the one that has replaced it.
    pub async fn take_steps(self, host: Host, steps: Vec<Step>, mut value: Arc<T>) -> Arc<T> {
        for (nth, step) in steps.into_iter().enumerate() {
            if nth > 0 || !step.pause.is_zero() {
                host.pause(step.pause).await;
            }
            let Kind::Call(place) = step.kind else { unreachable!("a client's steps are calls") };
            let may_freeze = step.calls == 1 && matches!(host, Host::Thread(_));
            let often = if may_freeze { self.journal.with(|journal| journal.freezes) } else { 0 };
            let freeze = style::freeze(&mut Random(__kit::random()), often);
            let work = __kit::with_freeze(freeze, self.take_step(place, step, value));
            value = match self.spec.operations[place].action {
                Action::Blocking(_) => work.await,
                _ => host.complete(work).await,
            };
        }
        value
    }

    /// It is never pending if the operation blocks.
    async fn take_step(&self, place: usize, step: Step, mut value: Arc<T>) -> Arc<T> {
        let called @ Operation { name, action, .. } = &self.spec.operations[place];
        let client = name_of_client(self.number);
        let story = match step.calls {
            1 => operation(format_args!("{client}: {name}")),
            calls => operation(format_args!("{client}: {calls} x {name}")),
        };
        let (entry, is_judged) = self.journal.with(|journal| {
            journal.entries.push(Entry {
                number: self.first_number + step.slot,
                round: self.round,
                who: self.who.clone(),
                name: name.clone(),
                is_running: true,
                begun: 0,
                cancelled: 0,
                calls: Vec::new(),
                is_traced: __kit::is_traced(),
            });
            (journal.entries.len() - 1, journal.is_judged)
        });
        let draw = Draw::live(self.number, self.locker.clone(), self.journal.clone(), entry, step.slot);
        let now = || if is_judged { self.sim.now() } else { Duration::ZERO };
        let (mut outcome, mut cancelled) = (String::new(), 0);
        for nth in 0..step.calls {
            let is_kept = is_judged || journal::is_shown(nth);
            if is_kept {
                let call = Call::new(place, self.number, (step.calls == 1).then(|| story.id()), now());
                self.journal.with(|journal| journal.begin_call(entry, call));
            } else {
                self.journal.with(|journal| journal.count_call(entry, cancelled));
            }
            let mut ending = match action {
                Action::Blocking(call) => Ending::Returned(call(T::clone(&value), draw.clone())),
                Action::Async(call) if called.manner == Manner::Waiting => {
                    self.wait(name, call(T::clone(&value), draw.clone())).await
                }
                Action::Async(call) => {
                    call(T::clone(&value), draw.clone()).await.map_or(Ending::Cancelled, Ending::Returned)
                }
                Action::Replace(replace) => {
                    value = Arc::new(replace(Arc::unwrap_or_clone(value), draw.clone()).await);
                    Ending::Returned(None)
                }
            };
            if is_kept {
                let (time, result) = (now(), if journal::is_shown(nth) { ending.result() } else { String::new() });
                if step.calls == 1 {
                    outcome.clone_from(&result);
                }
                ending = self.journal.with(|journal| journal.end_call(entry, time, ending, result));
            }
            match ending {
                Ending::Cancelled => cancelled += 1,
                Ending::GaveUp => outcome = "it waited in vain".to_owned(),
                // Each such call multiplies the orders that there are to try.
                Ending::Unknown if is_judged => outcome = "unknown".to_owned(),
                Ending::Unknown | Ending::Returned(_) | Ending::Unfinished => {}
            }
            if nth % CALLS_PER_STEP == CALLS_PER_STEP - 1 {
                self.sim.event(EventKind::Point, format_args!("{client} has made {} calls of {name}", nth + 1));
            }
            if nth % 16 == 0 && outcome.is_empty() && nth + 1 < step.calls && !__kit::has_room() {
                outcome = format!("ended after {} calls, to stay within max_steps", nth + 1);
            }
            if !outcome.is_empty() {
                break;
            }
        }
        self.journal.with(|journal| {
            let entry = &mut journal.entries[entry];
            (entry.is_running, entry.cancelled) = (false, cancelled);
            entry.tell();
        });
        match (outcome.as_str(), cancelled) {
            ("", 0) => story.end("done"),
            ("", _) if step.calls == 1 => story.end("cancelled"),
            ("", _) => story.end(format_args!("done, {cancelled} cancelled")),
            (outcome, _) => story.end(outcome),
        }
        value
    }

    async fn wait(&self, name: &str, call: Boxed<Option<Kept>>) -> Ending {
        match wait(&self.sim, self.number, self.spec.longest_wait(), call).await {
            Waited::Finished(output) => output.map_or(Ending::Cancelled, Ending::Returned),
            Waited::Unwoken(None) | Waited::InVain => Ending::GaveUp,
            Waited::Unwoken(Some(_)) => fail!(
                "lost-wake-up",
                "{}'s {name} could go on, but nothing had woken it; it finished as soon as it was polled again",
                name_of_client(self.number),
            ),
        }
    }
}
