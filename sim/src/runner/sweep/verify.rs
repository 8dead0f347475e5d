//! Running each seed twice, in separate launches. The first may rewind its processes, and the second never does.
//! Some second runs keep a trace, which must not change them either.

use std::ops::ControlFlow;

use super::summary::{Mode, Summary};
use crate::model::{Outcome, Request, Seeds, Shard, Strategy};
use crate::runner::catalog::Target;
use crate::runner::observer::Stage;
use crate::runner::pool::Pool;
use crate::runner::replay::{Divergence, divergence};
use crate::runner::{Error, Pools};

/// How many outcomes wait for their second run.
const BATCH: u64 = 128;
/// One seed in so many is traced, for so many steps. The number is prime to the count of the search's styles.
const TRACED_SEEDS: u64 = 5;
const TRACED_STEPS: u64 = 50_000;

/// Stops at the lowest seed that diverges. Other failures are counted, and neither shrunk nor saved.
/// `as_failure` puts a divergence into words, as the run that is counted for it.
pub(crate) fn verify(
    pools: &Pools,
    target: &Target<'_>,
    seeds: Seeds,
    strategy: Strategy,
    as_failure: fn(&Divergence) -> Outcome,
) -> (Summary, Result<(), Error>) {
    let range = seeds.or_count(target.scenario.seeds);
    let mut summary = Summary::new(target, strategy, Mode::Verify, range, Shard::WHOLE);
    let result = compare(pools, target, &mut summary, as_failure);
    summary.stopped_early = !matches!(result, Ok(ControlFlow::Continue(())));
    summary.update_covered();
    (summary, result.map(drop))
}

fn compare(
    pools: &Pools,
    target: &Target<'_>,
    summary: &mut Summary,
    as_failure: fn(&Divergence) -> Outcome,
) -> Result<ControlFlow<()>, Error> {
    let (scenario, strategy) = (target.scenario, summary.strategy);
    let mut left = Shard::WHOLE.share(summary.range);
    let stage = Stage::begin(pools.first.observer(), &scenario.name, Some(left.len().saturating_mul(2)));
    let run = |pool: &Pool, requests: &mut (dyn Iterator<Item = Request> + Send)| {
        let mut runs = Vec::new();
        pool.stream(scenario, requests, |request, outcome| {
            stage.count_run();
            runs.push((request, Outcome { events: Vec::new(), workload: Vec::new(), ..outcome }));
            ControlFlow::Continue(())
        })?;
        Ok::<_, Error>(runs)
    };
    while left.len() > 0 {
        let batch = left.first(BATCH);
        let requests = || batch.seeds().map(|seed| target.request(seed, strategy));
        // Backwards the second time, so that a seed also has other seeds before it.
        let mut again = requests().rev().map(|mut request| {
            request.keep.events = if request.seed % TRACED_SEEDS == 1 { 0..TRACED_STEPS } else { 0..0 };
            request
        });
        let (firsts, seconds) = (run(&pools.first, &mut requests())?, run(&pools.second, &mut again)?);
        for ((request, first), (_, second)) in firsts.iter().zip(seconds.iter().rev()) {
            if first.differs_from(second) {
                let diverged = divergence(pools, scenario, request, [first, second])?;
                summary.record(request.seed, &as_failure(&diverged));
                return Ok(ControlFlow::Break(()));
            }
            summary.record(request.seed, if second.timed_out() { second } else { first });
            summary.cpu_s += if second.timed_out() { first.cpu } else { second.cpu }.as_secs_f64();
            summary.makes_no_choice = first.is_invariant;
            if first.is_invariant {
                return Ok(ControlFlow::Continue(()));
            }
        }
        left = left.after(BATCH);
    }
    Ok(ControlFlow::Continue(()))
}
