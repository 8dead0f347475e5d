//! Timing a process by what it does, so that the machine's load never counts against it.
//!
//! A process is looked at about ten times a second, and charged for the time since the last look:
//!
//! | It, or a process that it may be waiting for, is | It is charged |
//! |---|---|
//! | Running, or waiting for a processor | The CPU time that was used |
//! | Waiting for a disk, which load slows too | A tenth of the real time, so that a dead disk still ends it |
//! | Stopped, as by a debugger or a scheduler | Nothing |
//! | Blocked in any other way | The real time |

use std::time::{Duration, Instant};

use super::family::{self, State};

/// How often a process is looked at.
pub(super) const TICK: Duration = Duration::from_millis(100);

/// What some processes are doing, and the CPU time that they have used.
#[derive(Clone, Copy, Debug, Default)]
struct Sample {
    state: State,
    cpu: Duration,
}

impl Sample {
    fn of_family(process: i32) -> Sample {
        Sample { state: family::state(process), cpu: family::cpu(process) }
    }

    /// The charge for the real time that has passed since an earlier sample.
    fn charge_since(self, earlier: Sample, passed: Duration) -> Duration {
        self.cpu.saturating_sub(earlier.cpu).max(match self.state {
            State::Runnable | State::Stopped => Duration::ZERO,
            State::AwaitsDisk => passed / 10,
            State::Blocked => passed,
        })
    }
}

/// The time that a process has been charged since it last made progress.
#[derive(Default)]
pub(super) struct Watchdog {
    charged: Duration,
    /// The last look, at the process and at its helper.
    last: Option<(Instant, [Sample; 2])>,
}

impl Watchdog {
    /// Looks again, and returns all that has been charged. While the process is blocked, it may be waiting for `helper`.
    pub fn look(&mut self, process: i32, helper: Option<i32>) -> Duration {
        let samples @ [own, helping] = [Sample::of_family(process), helper.map(Sample::of_family).unwrap_or_default()];
        if let Some((then, [own_before, helping_before])) = self.last.replace((Instant::now(), samples)) {
            // A long gap means that this process was itself kept waiting.
            let passed = then.elapsed().min(2 * TICK);
            self.charged += if own.state == State::Blocked && helping.state == State::Runnable {
                helping.charge_since(helping_before, passed)
            } else {
                own.charge_since(own_before, passed)
            };
        }
        self.charged
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_work_and_blocking_are_charged() {
        let charge = |state, cpu| Sample { state, cpu }.charge_since(Sample::default(), TICK).as_millis();
        let idle = [State::Runnable, State::Stopped, State::AwaitsDisk, State::Blocked];
        assert_eq!(idle.map(|state| charge(state, Duration::ZERO)), [0, 0, 10, 100]);
        assert_eq!(charge(State::Runnable, Duration::from_millis(30)), 30);
    }
}
