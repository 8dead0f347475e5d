//! What a run does before its checkpoint, and once for a whole block of seeds.

use std::collections::BTreeMap;
use std::sync::PoisonError;

use super::{Scenario, Sim, servers};
use crate::model::{Checkpoint, Failure, FailureKind, NOTHING, SETUP, WITH, gist};
use crate::sys::{self, kernel};

impl Sim {
    /// Ends the set-up. All that came before is shared by a block of 256 seeds, and a sweep pays for it about once.
    ///
    /// Until here no thread is switched by the search, no message is late and no fault point fires. Entropy and the values
    /// that the scenario draws come from the block's first seed. So do the date and the addresses. From here on the run is
    /// the seed's own, and it is the same run alone, in a sweep or in a shard. Every seed must reach it. Only the first call
    /// counts, and none after a [`real_io`](crate::real_io).
    ///
    /// ```
    /// # async fn scenario(sim: rerace::Sim) {
    /// let mut primes = Vec::from_iter((2..10_000_u64).filter(|n| (2..*n).all(|factor| n % factor != 0)));
    /// sim.checkpoint();
    /// primes.swap_remove(sim.number("which", 0..1000) as usize);
    /// # }
    /// ```
    #[inline(always)]
    pub fn checkpoint(&self) {
        sys::note_checkpoint_call();
        reach_checkpoint();
    }
}

#[inline(never)]
fn reach_checkpoint() {
    const IGNORED: &str =
        "a checkpoint was ignored: only the first counts, and only if seed 0 reaches it with no fault and no real_io";
    match kernel(|kernel| kernel.run.checkpoint) {
        Some(_) => sys::pass_checkpoint(),
        None => kernel(|kernel| kernel.run.findings.notice(IGNORED)),
    }
}

/// A kit's [checkpoint](Sim::checkpoint), which gives way to the user's code in its set-up. There is none if that code has
/// taken one, or has drawn a value, since a block of seeds would then share the value.
#[inline(always)]
pub fn checkpoint() {
    sys::note_checkpoint_call();
    let is_due = kernel(|kernel| match kernel.run.checkpoint {
        Some(Checkpoint::Sought) => !kernel.run.has_drawn,
        other => other.is_some(),
    });
    if is_due {
        sys::pass_checkpoint();
    }
}

/// Fails a run whose body has returned in its set-up, since all seeds of its block would be that one run.
pub(crate) fn judge_setup() {
    if kernel(|kernel| kernel.run.checkpoint == Some(Checkpoint::InBody)) {
        let message = "the body returned before its checkpoint, which every seed must reach";
        sys::finish(Some(Failure::new(FailureKind::Unsupported, message)));
    }
}

impl Scenario {
    /// Whether a run with these parameters starts servers before its body.
    pub(crate) fn has_servers(&self, params: &BTreeMap<String, String>) -> bool {
        match self.plain {
            Some(_) => params[WITH] != NOTHING || params[SETUP] != NOTHING,
            None => self.fixtures_for(params).any(|fixture| fixture.is_simulated),
        }
    }

    /// Whether its body may ask for a checkpoint.
    pub(crate) fn may_have_checkpoint(&self) -> bool {
        self.plain.is_none() && sys::is_checkpoint_called()
    }

    /// What the scenarios have in common that share a set-up, given the same parameters. A package's plain tests do.
    pub(crate) fn setup_name(&self) -> String {
        self.plain.as_ref().map_or_else(|| self.name.clone(), |it| format!("{:?}", (&it.folder, &it.variables)))
    }

    /// Starts the servers. Their steps are left out of the trace.
    pub(crate) fn start_servers(&self, sim: &Sim) {
        let limit = kernel(|kernel| kernel.begin_starting_servers());
        self.plain.iter().for_each(|executable| servers::start(executable, sim.param(SETUP)));
        for fixture in self.fixtures_for(sim.params()).filter(|fixture| fixture.is_simulated) {
            let started = fixture.instance.lock().unwrap_or_else(PoisonError::into_inner).__start(sim);
            if let Err(cause) = started {
                let message = format!("fixture {}: {cause}", fixture.name);
                sys::finish(Some(Failure {
                    place: Some(gist(&message)),
                    ..Failure::new(FailureKind::Unsupported, message)
                }));
            }
        }
        kernel(|kernel| kernel.open_servers(limit));
    }
}
