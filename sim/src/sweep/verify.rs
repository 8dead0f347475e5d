//! Running each seed twice, in separate launches.

use std::ops::ControlFlow;

use super::report::{Mode, Summary};
use super::{Seeds, Shard};
use crate::catalog::Target;
use crate::model::{Request, Strategy};
use crate::process;
use crate::shell::{Error, Session};

/// How many outcomes wait for their second run.
const BATCH: u64 = 128;

impl Session {
    /// Stops at the lowest seed that diverges. Other failures are counted, and neither shrunk nor saved.
    pub fn verify(&self, target: &Target<'_>, seeds: Seeds, strategy: Strategy) -> (Summary, Result<(), Error>) {
        let range = seeds.or_count(target.scenario.seeds);
        let mut summary = Summary::new(target, strategy, Mode::Verify, range, Shard::WHOLE);
        let result = self.compare(target, &mut summary);
        summary.stopped_early = !matches!(result, Ok(ControlFlow::Continue(())));
        summary.covered = vec![Shard::WHOLE.share(range).first(summary.seeds)];
        for group in &mut summary.failures {
            group.replay = self.invocation.replay_seed(&target.request(group.first_seed, strategy));
        }
        (summary, result.map(drop))
    }

    fn compare(&self, target: &Target<'_>, summary: &mut Summary) -> Result<ControlFlow<()>, Error> {
        let (scenario, strategy) = (target.scenario, summary.strategy);
        let mut left = Shard::WHOLE.share(summary.range);
        let progress = self.console.progress(&scenario.name, Some(left.len().saturating_mul(2)));
        let run = |pool: &crate::pool::Pool, requests: &mut (dyn Iterator<Item = Request> + Send)| {
            let mut runs = Vec::new();
            pool.stream(scenario, requests, |request, outcome| {
                progress.advance();
                runs.push((request, outcome));
                ControlFlow::Continue(())
            })?;
            Ok::<_, process::Error>(runs)
        };
        while left.len() > 0 {
            let batch = left.first(BATCH);
            let requests = || batch.seeds().map(|seed| target.request(seed, strategy));
            // Backwards the second time, so that a seed also has other seeds before it.
            let (firsts, seconds) = (run(&self.pool, &mut requests())?, run(&self.second_pool, &mut requests().rev())?);
            for ((request, first), (_, second)) in firsts.iter().zip(seconds.iter().rev()) {
                if first.differs_from(second) {
                    summary.record(request.seed, &self.divergence(scenario, [request, request], [first, second])?);
                    return Ok(ControlFlow::Break(()));
                }
                summary.record(request.seed, if second.timed_out() { second } else { first });
                summary.cpu_s += if second.timed_out() { first.cpu } else { second.cpu }.as_secs_f64();
            }
            left = left.after(BATCH);
        }
        Ok(ControlFlow::Continue(()))
    }
}
