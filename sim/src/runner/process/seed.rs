//! A seed's process, from the fork to the start of the scenario, and the copies that it makes of itself at a checkpoint.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::{Pid, getpid, getppid};

use super::child::{fork, own_cpu, reap};
use super::shared::{Order, SharedMemory};
use crate::api::{Scenario, Sim, fail_with_error, uncaught};
use crate::integrations::logging;
use crate::kernel::Kernel;
use crate::model::{Checkpoint, Failure, FailureKind, Outcome, Request};
use crate::sys::{self, Launch, Parent};

/// A set-up that costs less than this is cheaper to repeat than to copy, since a copy pays for a fork and cannot be rewound.
const DEAR_SETUP: Duration = Duration::from_millis(5);
/// A process that waits for an order looks again this often, since one that slept through it would be judged to have timed out.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// What a run with a checkpoint remembers. Only the simulator's own code touches it.
struct Pending {
    request: Request,
    /// The CPU time as the run began, if the process may be copied.
    began: Option<Duration>,
}

static PENDING: Mutex<Option<Pending>> = Mutex::new(None);

fn pending() -> MutexGuard<'static, Option<Pending>> {
    PENDING.lock().expect("no holder panics")
}

impl Parent for SharedMemory {
    fn deliver(&self, outcome: &Outcome) {
        self.header().delivered.store(self.put(outcome).is_ok(), SeqCst);
    }

    fn is_ending(&self) {
        self.header().is_ending.store(true, SeqCst);
    }

    fn awaits_debugger(&self) {
        self.header().awaits_debugger.store(true, SeqCst);
    }

    fn left_no_trace(&self) {
        self.header().left_no_trace.store(true, SeqCst);
    }

    fn wants_copies(&self) -> bool {
        pending().as_ref().and_then(|it| it.began).is_some_and(|began| own_cpu() - began > DEAR_SETUP)
    }

    fn make_copies(&self) {
        let (header, own, mut of_copies, mut is_first) = (self.header(), getpid(), Duration::ZERO, true);
        loop {
            let (status, cpu) = match fork() {
                Err(errno) => (-(errno as i32), Duration::ZERO),
                Ok(None) => break,
                Ok(Some(copy)) => {
                    while waitid(Id::Pid(copy), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT) == Err(nix::Error::EINTR) {
                    }
                    header.process.store(own.as_raw(), SeqCst);
                    reap(copy)
                }
            };
            (of_copies, is_first) = (of_copies + cpu, false);
            header.is_at_checkpoint.store(true, SeqCst);
            self.await_order(status, own_cpu() + of_copies);
        }
        die_with(own);
        header.process.store(getpid().as_raw(), SeqCst);
        if !is_first {
            let order: Order = self.take().unwrap_or_else(|error| give_up(error.to_string()));
            *pending() = Some(Pending { request: order.request, began: None });
        }
    }

    fn request(&self) -> Request {
        pending().as_ref().expect("the run has a checkpoint").request.clone()
    }
}

impl SharedMemory {
    /// Tells how the last run ended, and waits for the next. The worker ends this process if none will come.
    fn await_order(&self, status: i32, cpu: Duration) {
        let header = self.header();
        header.waiting.post(status, cpu, &header.for_runner);
        while header.for_seed.wait(LONGEST_WAIT, || header.order.take()).is_none() {}
    }
}

fn die_with(parent: Pid) {
    if prctl::set_pdeathsig(Signal::SIGKILL).is_err() || getppid() != parent {
        let _ = nix::sys::signal::kill(getpid(), Signal::SIGKILL);
    }
}

fn give_up(message: String) -> ! {
    sys::finish(Some(Failure::new(FailureKind::Unsupported, message)))
}

fn find(scenarios: &'static [Scenario], name: &str) -> &'static Scenario {
    let lack = || give_up("a new launch of this program lacks the scenario; list the same ones each time".to_owned());
    scenarios.iter().find(|scenario| scenario.name == name).unwrap_or_else(lack)
}

pub(super) fn run(scenarios: &'static [Scenario], shared: &'static SharedMemory) -> ! {
    sys::lay_tripwire();
    if shared.header().may_rewind.load(SeqCst)
        && let Some(cpu) = sys::mark_for_rewind()
    {
        shared.await_order(0, cpu);
    }
    sys::enter(shared);
    let Order::<Request> { request, fixtures, may_copy } =
        shared.take().unwrap_or_else(|error| give_up(error.to_string()));
    let mut scenario = find(scenarios, &request.scenario);
    logging::set_filter(&scenario.log_filter).unwrap_or_else(|message| give_up(message));
    let mut kernel = Kernel::new(&request, scenario.settings_for(&request.params), &shared.header().steps);
    let texts = request.params.values().chain(fixtures.values());
    texts.for_each(|text| kernel.mention(text.as_bytes()));
    let (params, checkpoint) = (request.params.clone(), request.setup.map(|setup| setup.end));
    let has_servers = scenario.has_servers(&params);
    if checkpoint.is_some() {
        *pending() = Some(Pending { request, began: may_copy.then(own_cpu) });
    }
    sys::run(Launch {
        kernel,
        max_memory: scenario.max_memory,
        main: Box::new(move || {
            let sim = Sim::begin(params.clone(), fixtures);
            if has_servers {
                uncaught(|| scenario.start_servers(&sim));
            }
            if checkpoint == Some(Checkpoint::BeforeBody) {
                sys::pass_checkpoint();
                scenario = sys::privately(|| find(scenarios, &shared.request().scenario));
            }
            match uncaught(|| (scenario.body)(sim, &scenario.runtime)) {
                Some(error) => fail_with_error("the scenario", &error),
                None => {
                    crate::integrations::engines::madsim::demand_a_runtime();
                    crate::api::judge_exits();
                    crate::api::kit::judge_obligations();
                    crate::api::judge_setup();
                    sys::finish(None)
                }
            }
        }),
    })
}
