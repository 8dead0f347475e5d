//! The order of a run: rounds of steps, with the checks at each rest, and nodes that crash and come back.

use std::collections::BTreeMap;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use rerace::__kit::{self, Obligation, Unswitched};
use rerace::{Crashed, FaultKind, Node, Sim, Task, ms, note, secs};
use tokio::runtime::Handle;
use tokio::task::LocalSet;
use tokio::time::{sleep, timeout};

use super::client::{Client, Host};
use super::draw::{self, Locker};
use super::journal::{Call, Ending, Journal, SharedJournal, name_of_client};
use super::operation::{Action, Boxed, Check, Manner, Spec};
use super::plan::{self, ALONE, Kind, Round, SLOTS, Step};
use super::random::Random;
use super::style;
use crate::NOTHING_ANSWERED;

/// How often a node that is down is asked whether it is back, and for how long its clients wait.
const KNOCKS: Duration = ms(250);
const LONGEST_OUTAGE: Duration = secs(60);
/// How many times each operation is called again while no call has been answered. The pauses between double from 1 s.
const RETRIES: u32 = 10;

/// A node that clients run on.
struct Site {
    node: Node,
    /// Its runtime, and a task that ends only when it crashes. `None` while it is not known to be up.
    life: Option<(Handle, Option<Task<()>>)>,
    /// Its clients have waited for it in vain, and do not wait again.
    is_given_up: bool,
}

struct Course<'a, T> {
    sim: &'a Sim,
    spec: &'a Arc<Spec<T>>,
    journal: SharedJournal,
    /// `None` from a crash that has taken it until it is reopened.
    value: Option<Arc<T>>,
    /// The first is the node that runs the workload, and the rest are those of the spec.
    sites: Vec<Site>,
    lockers: BTreeMap<u64, Locker>,
    has_threads: bool,
}

/// The number of the next round in the printed workload, which a run's workloads share.
fn next_round() -> u64 {
    static ROUNDS: Unswitched<u64> = Unswitched::new(0);
    ROUNDS.with(|rounds| std::mem::replace(rounds, *rounds + 1))
}

/// A round has fewer slots than this.
const NUMBERS_PER_ROUND: u64 = 1 << 32;

/// Runs the seed's workload. If it `is_judged`, this gives all its calls.
pub(super) async fn run<T>(sim: &Sim, spec: &Arc<Spec<T>>, value: T, is_judged: bool) -> Vec<Call>
where
    T: Clone + Send + Sync + 'static,
{
    let (mut random, is_survey) = (Random(__kit::random()), __kit::is_survey());
    let proposal = __kit::unseen(|| style::propose(spec, &mut random, is_judged, is_survey));
    let max_calls = if is_judged { spec.max_calls.min(style::JUDGED_CALLS) } else { spec.max_calls };
    let steps = plan::choose(spec, &proposal.steps, max_calls);
    let may_have_tasks =
        spec.nodes.is_empty() && spec.operations.iter().any(|it| matches!(it.action, Action::Async(_)));
    let has_threads = may_have_tasks
        && __kit::pick(__kit::WORKLOAD_HOSTS, None, &["tasks", "threads"], proposal.has_threads.into(), true) == 1;
    let journal = Arc::new(Unswitched::new(Journal {
        is_judged,
        numbers: proposal.numbers,
        cancellation_odds: proposal.cancellation_odds,
        freezes: proposal.freezes,
        cancellations_left: if is_judged { style::JUDGED_CANCELLATIONS } else { u64::MAX },
        clock: 0,
        entries: Vec::new(),
    }));
    __kit::expect_freezes(proposal.freezes > 0);
    let own = sim.current_node();
    let site = |node: &Node| Site {
        node: node.clone(),
        life: (*node == own).then(|| (Handle::current(), None)),
        is_given_up: false,
    };
    let sites = [&own].into_iter().chain(&spec.nodes).map(site).collect();
    let value = Some(Arc::new(value));
    let course = Course { sim, spec, journal: journal.clone(), value, sites, lockers: BTreeMap::new(), has_threads };
    watch(sim, spec, &journal, LocalSet::new().run_until(course.run(plan::rounds(steps)))).await;
    journal.with(|journal| journal.calls().filter(|_| is_judged).cloned().collect())
}

/// Fails the seed if the work gets nowhere. A background timer would otherwise keep a deadlock from being seen.
async fn watch<T>(sim: &Sim, spec: &Spec<T>, journal: &SharedJournal, work: impl Future<Output = ()>) {
    let (mut work, limit) = (pin!(work), spec.patience.saturating_add(spec.longest_wait()));
    let (mut clock, mut since) = (0, sim.now());
    while timeout(limit / 2, work.as_mut()).await.is_err() {
        let (now, running) = journal.with(|journal| (journal.clock, journal.running()));
        if now != clock {
            (clock, since) = (now, sim.now());
        } else if sim.now() - since >= limit {
            let stuck = if running.is_empty() { "a check, or a reopening".to_owned() } else { running.join(", ") };
            __kit::deadlock(&format!(
                "no call has begun or ended for {:?}, and the workload still waits for {stuck}\n\
                 if a call may wait for ever, add it with `waiting`; if it is only slow, raise `patience`",
                spec.patience
            ));
        }
    }
}

impl<T: Clone + Send + Sync + 'static> Course<'_, T> {
    async fn run(mut self, rounds: Vec<Round>) {
        for round in rounds {
            self.take(round).await;
            self.check(|spec| &spec.checks).await;
        }
        self.get_an_answer().await;
        self.revive().await;
        self.drop_states();
        self.check(|spec| &spec.checks).await;
        self.check(|spec| &spec.last_checks).await;
    }

    /// A history with no reply shows nothing. That may be the seed's doing or a fault's, so each operation gets more tries.
    async fn get_an_answer(&mut self) {
        let (spec, mut slot) = (self.spec, SLOTS as u64);
        self.journal.with(|journal| journal.cancellations_left = 0);
        for (retry, place) in (0..RETRIES).flat_map(|retry| (0..spec.operations.len()).map(move |it| (retry, it))) {
            let is_answered = |call: &Call| matches!(call.ending, Ending::Returned(_));
            let lacks_one = self.journal.with(|it| it.is_judged && !it.calls().any(is_answered));
            if !lacks_one && !Obligation::is_open(NOTHING_ANSWERED) {
                return;
            }
            let operation = &spec.operations[place];
            let client = if operation.manner == Manner::Alone { ALONE } else { operation.owner.unwrap_or(1) };
            if retry > 0 && place == 0 {
                sleep(secs(1 << (retry - 1))).await;
            }
            let step = Step { slot, kind: Kind::Call(place), client, calls: 1, pause: Duration::ZERO };
            self.take(Round { steps: vec![step], crash: None }).await;
            slot += 1;
        }
    }

    /// The place in `sites` of a client's node.
    fn site_of(&self, client: u64) -> usize {
        match self.spec.nodes.len() {
            0 => 0,
            _ if client == ALONE => usize::from(self.spec.crashes.is_some()),
            nodes => 1 + (client as usize - 1) % nodes,
        }
    }

    /// Starts work for a client at once. It fails if the client's node is down, or crashes meanwhile.
    fn start<F>(
        &self,
        client: u64,
        as_thread: bool,
        work: impl FnOnce(Host) -> F + Send + 'static,
    ) -> Boxed<Result<F::Output, Option<Crashed>>>
    where
        F: Future<Output: Send> + 'static,
    {
        let site = self.site_of(client);
        if site == 0 && !as_thread {
            let task = tokio::task::spawn_local(work(Host::Task));
            return Box::pin(async { Ok(task.await.unwrap_or_else(|it| std::panic::resume_unwind(it.into_panic()))) });
        }
        let Site { node, life: Some((runtime, _)), .. } = &self.sites[site] else {
            return Box::pin(async { Err(None) });
        };
        let runtime = runtime.clone();
        let thread = __kit::thread(node, &name_of_client(client), move || Host::on_this_thread(runtime, work));
        Box::pin(async { thread.await.map_err(Some) })
    }

    async fn take(&mut self, Round { steps, crash }: Round) {
        self.revive().await;
        let round = next_round();
        let crash = crash.map(|crash| self.arm(crash, round, &steps));
        let mut batches: BTreeMap<u64, Vec<Step>> = BTreeMap::new();
        steps.into_iter().for_each(|step| batches.entry(step.client).or_default().push(step));
        let spec = self.spec;
        let has = |steps: &[Step], is_wanted: fn(&Action<T>) -> bool| {
            steps.iter().any(|step| matches!(step.kind, Kind::Call(it) if is_wanted(&spec.operations[it].action)))
        };
        let mut running = Vec::new();
        for (number, steps) in batches {
            let replaces = has(&steps, |action| matches!(action, Action::Replace(_)));
            if replaces {
                self.drop_states();
            }
            let value = if replaces { self.value.take() } else { self.value.clone() }.expect("it has been reopened");
            let as_thread = self.has_threads || has(&steps, |action| matches!(action, Action::Blocking(_)));
            let who = match (number, self.site_of(number)) {
                (ALONE, _) => "alone".to_owned(),
                (_, 0) => format!("client {number}, a {}", if as_thread { "thread" } else { "task" }),
                (_, site) => format!("client {number}, on {}", self.sites[site].node.name()),
            };
            let client = Client {
                sim: self.sim.clone(),
                spec: spec.clone(),
                journal: self.journal.clone(),
                number,
                locker: self.lockers.entry(number).or_default().clone(),
                who,
                round,
                first_number: round * NUMBERS_PER_ROUND,
            };
            running.push(self.start(number, as_thread, move |host| client.take_steps(host, steps, value)));
        }
        let mut returned = None;
        for client in running {
            returned = client.await.ok().or(returned);
        }
        self.value = self.value.take().or(returned);
        self.journal.with(|journal| journal.entries.iter_mut().for_each(|entry| entry.is_running = false));
        if let Some(crash) = crash {
            crash.await.expect("the node main does not crash").heal();
        }
    }

    /// Kills the value's node at a point of the round that the seed picks, or else just after it.
    fn arm(&self, crash: Step, round: u64, steps: &[Step]) -> Task<rerace::Fault> {
        let (node, Kind::Crash(kind)) = (&self.sites[1].node, crash.kind) else { unreachable!("the step is a crash") };
        let what = if kind == FaultKind::PowerCut { "loses power" } else { "crashes" };
        __kit::tell_step(round * NUMBERS_PER_ROUND + crash.slot, round, 0, &node.name(), &what);
        let limit = steps.iter().fold(secs(1), |limit, step| limit.saturating_add(step.pause));
        if kind == FaultKind::PowerCut { node.power_cut_within(limit) } else { node.crash_within(limit) }
    }

    async fn check(&mut self, which: fn(&Spec<T>) -> &Vec<Check<T>>) {
        while !which(self.spec).is_empty() {
            self.revive().await;
            let (spec, value) = (self.spec.clone(), self.value.clone().expect("it has been reopened"));
            let checks = self.start(ALONE, false, async move |host| {
                for check in which(&spec) {
                    host.complete(check(T::clone(&value))).await;
                }
            });
            if checks.await.is_ok() {
                return;
            }
        }
    }

    fn drop_states(&mut self) {
        std::mem::take(&mut self.lockers).values().for_each(draw::empty);
    }

    /// Forgets what crashes have taken, waits for the nodes to be back, and reopens the value if it was on one.
    async fn revive(&mut self) {
        loop {
            for site in 1..self.sites.len() {
                if self.sites[site].has_crashed() {
                    // Like all else on a crashed node, these get no destructor.
                    let lost = Vec::from_iter(self.lockers.keys().copied().filter(|&it| self.site_of(it) == site));
                    lost.iter().for_each(|client| std::mem::forget(self.lockers.remove(client)));
                    std::mem::forget(self.value.take_if(|_| self.spec.crashes.is_some()));
                }
                self.sites[site].wait_until_up(self.spec.crashes.is_none()).await;
            }
            if self.value.is_some() {
                return;
            }
            let spec = self.spec.clone();
            let reopened = self.start(ALONE, true, async move |host| {
                let crashes = spec.crashes.as_ref().expect("only a crash takes the value");
                note!("reopens the workload's value");
                host.complete((crashes.reopen)()).await
            });
            self.value = reopened.await.ok().map(Arc::new);
        }
    }
}

impl Site {
    /// True once for each life that has ended.
    fn has_crashed(&mut self) -> bool {
        let has_ended = |task: &mut Task<()>| Pin::new(task).poll(&mut Context::from_waker(Waker::noop())).is_ready();
        let ended = self.life.take_if(|(_, task)| task.as_mut().is_some_and(has_ended));
        ended.map(std::mem::forget).is_some()
    }

    async fn wait_until_up(&mut self, may_give_up: bool) {
        let mut waited = Duration::ZERO;
        while self.life.is_none() {
            // A crash between the two ends both.
            let life = self.node.spawn(std::future::pending());
            match self.node.spawn(async { Handle::current() }).await {
                Ok(runtime) => (self.life, self.is_given_up) = (Some((runtime, Some(life))), false),
                Err(_) => {
                    life.abort();
                    self.is_given_up |= may_give_up && waited >= LONGEST_OUTAGE;
                    if self.is_given_up {
                        return note!("{} is down, so its clients miss this round", self.node.name());
                    }
                    sleep(KNOCKS).await;
                    waited += KNOCKS;
                }
            }
        }
    }
}
