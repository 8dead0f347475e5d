//! A seed's process, from the fork to the start of the scenario.

use std::sync::atomic::Ordering::SeqCst;

use super::shared::{Order, SharedMemory};
use crate::api::{Scenario, Sim, fail_with_error, uncaught};
use crate::integrations::logging;
use crate::kernel::Kernel;
use crate::model::{Failure, FailureKind, Outcome};
use crate::sys::{self, Launch, Parent};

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
}

pub(super) fn run(scenarios: &'static [Scenario], shared: &'static SharedMemory) -> ! {
    let header = shared.header();
    sys::lay_tripwire();
    if header.may_rewind.load(SeqCst)
        && let Some(cpu) = sys::mark_for_rewind()
    {
        header.rewound.post(0, cpu, &header.for_runner);
        // The worker ends this process if no order will come.
        while header.for_seed.wait(None, || header.order.take()).is_none() {}
    }
    sys::enter(shared);
    let found = shared.take().map_err(|error| error.to_string()).and_then(|order: Order| {
        let scenario = scenarios.iter().find(|scenario| scenario.name == order.request.scenario);
        let scenario =
            scenario.ok_or("a new launch of this program lacks the scenario; list the same ones each time")?;
        logging::set_filter(&scenario.log_filter)?;
        Ok((scenario, order))
    });
    let (scenario, Order { request, fixtures }) =
        found.unwrap_or_else(|message| sys::finish(Some(Failure::new(FailureKind::Unsupported, message))));
    let mut kernel = Kernel::new(&request, scenario.settings_for(&request.params), &shared.header().steps);
    let texts = request.params.values().chain(fixtures.values());
    texts.for_each(|text| kernel.mention(text.as_bytes()));
    sys::run(Launch {
        kernel,
        max_memory: scenario.max_memory,
        main: Box::new(move || {
            match uncaught(|| (scenario.body)(Sim::begin(request.params.clone(), fixtures), &scenario.runtime)) {
                Some(error) => fail_with_error("the scenario", &error),
                None => {
                    crate::integrations::engines::madsim::demand_a_runtime();
                    crate::api::judge_exits();
                    crate::api::kit::judge_obligations();
                    sys::finish(None)
                }
            }
        }),
    })
}
