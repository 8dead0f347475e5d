//! What happens while threads stay busy: the others get a turn, and time passes.
//!
//! Work is counted in units, of which an atomic operation is one, and the kernel is told of it once for each [`TICK`].
//! A busy spell is all the work that is done without every thread having waited for longer than that work takes.
//!
//! There is one rule for time. Beyond the scenario's free work, all work takes time, whatever it is, if a timer is set or
//! the threads keep reading the clock. Nothing else could tell.
//!
//! The price errs toward a fast machine at first, so honest work raises no false alarm. Once it has doubled it errs the other
//! way: honest work of a hundred million units can outlast a timeout that it would meet on a real machine.
//!
//! | Rule | Detail |
//! |---|---|
//! | The first 1,000,000 units are free | They are counted from when the threads last all waited for 0.1 ms, and `free_work` changes their number |
//! | Further work takes time | If a timer is set or the threads keep reading the clock, since nothing else could tell |
//! | A unit costs 25 ns, and waking a thread 10 µs | After 0.4 s of units their price doubles every 4 million, so that a distant timer is reached |
//! | No timer is skipped | Time stops at each, and the price drops back to 25 ns. After each, it doubles twice as soon |
//! | Threads that only spin need not | They do if none blocks or reads the clock, and the words that they poll stay the same. Time jumps to the next timer after four times the free work, or at once behind a stalled thread |
//! | Busy for ever is a livelock | When they only spin and no timer is set. Otherwise after 256 units for each of `max_steps`, and at least 200 million |
//! | The others get a turn | After 128 turns of a spin loop, or once one has been ready for about 131,000 units. That limit then halves each time. Threads that have had 256 such turns, with no timer set, get much shorter ones, since they are most likely waiting for each other |
//! | A deadline is passed | A thread that waits for no time 64 times in a row sleeps for 1 ns, which ends the loop in `wait_timeout_while` |

use std::ops::Range;
use std::time::Duration;

use super::spinning::Spinning;
use super::{Kernel, Time};
use crate::model::{EventKind, Failure, FailureKind};

pub(crate) const TICK: u64 = 4096;

/// In ticks. The first is long, since a switch that no seed chose ties a run to one build's counts.
const FIRST_SLICE: u64 = 32;
const LEAST_SLICE: u64 = 1;
/// Threads that keep being made to take turns are most likely spinning on each other, and waste all of a turn but its
/// start. Each turn is a step, so a true livelock goes back to long ones.
const SHORT_TURNS: Range<u64> = 256..400_000;
const SHORT_TICK: u64 = 256;
/// The nanoseconds that a unit costs at first, which is about what it does on a real machine.
const PRICE: u64 = 25;
/// If the threads wait for less than this in a tick, they spend more time working than waiting, and their spell goes on.
const LEAST_REST: Duration = Duration::from_nanos(TICK * PRICE);
/// What it takes a real machine to wake a thread, beyond the work of the calls. This part never doubles.
const WAKE_PRICE: u64 = 10_000;
/// The price stops doubling at about a millisecond.
const MOST_DOUBLINGS: u64 = 15;
/// The work that is charged at the first price: 0.4 s of it. A spinning thread pays for all this in real time.
const STEADY_WORK: u64 = 4096 * TICK;
/// The price then doubles at each quarter of that.
const DOUBLINGS_IN_STEADY_WORK: u64 = 4;
/// What halving `STEADY_WORK` at each timer comes down to.
const LEAST_STEADY_WORK: u64 = 16 * TICK;
/// Threads keep reading the clock if they have done so in this many of a spell's ticks.
const TICKS_WITH_READS: u64 = 8;
/// A spell may have this much work for each of `max_steps`, and at least enough to reach a timer that is a day off.
const WORK_PER_STEP: u64 = 256;
const LEAST_LIMIT: u64 = 200_000_000;
/// Threads are taken to spin until a timer, or for ever, after this many times the free work: half a million turns of a
/// spin loop. A loop that gives up after a count of turns has done so by then.
const HOPELESS_SPINNING: u64 = 4;
const LEAST_HOPELESS_SPINNING: u64 = 4_000_000;
/// Behind a stalled thread it takes far less. The stall is ours, and any thread may be as slow as that one.
const SPINNING_BEHIND_A_STALL: u64 = TICK;

/// One busy spell.
pub(super) struct Spell {
    /// The clock at its latest tick. Invariant: whatever time passes before the next, every thread has waited for.
    until: Time,
    work: u64,
    slice: u64,
    /// How often a thread has run because it had been ready for a whole slice.
    turns: u64,
    /// The work from the latest tick to the next.
    tick: u64,
    ticks_with_reads: u64,
    /// The work that has been charged since the price was last at its lowest.
    charged: u64,
    steady_work: u64,
    pub(super) spinning: Spinning,
}

impl Spell {
    pub fn at(now: Time) -> Spell {
        Spell {
            until: now,
            work: 0,
            slice: FIRST_SLICE,
            turns: 0,
            tick: TICK,
            ticks_with_reads: 0,
            charged: 0,
            steady_work: STEADY_WORK,
            spinning: Spinning::default(),
        }
    }

    /// What a tick costs in which threads were woken so many times.
    fn charge(&mut self, wakes: u64) -> Duration {
        let doubling = self.steady_work / DOUBLINGS_IN_STEADY_WORK;
        let doublings = (self.charged / doubling).saturating_sub(DOUBLINGS_IN_STEADY_WORK - 1);
        self.charged += TICK;
        Duration::from_nanos(((TICK * PRICE) << doublings.min(MOST_DOUBLINGS)) + wakes * WAKE_PRICE)
    }
}

impl Kernel {
    /// Counts a tick's work. If true, the running thread is back in the queue.
    pub fn tick(&mut self) -> bool {
        let activity = self.activity.take();
        if self.now().since(self.spell.until) >= LEAST_REST {
            self.spell = Spell::at(self.now());
        }
        self.spell.until = self.now();
        let (settings, next_alarm) = (self.run.settings, self.run.clock.next_alarm());
        let is_behind_a_stall = !settings.longest_stall.is_zero() && self.threads.has_a_timed_stall();
        self.spell.ticks_with_reads += u64::from(activity.has_read_a_clock);
        let reads_clock = self.spell.ticks_with_reads >= TICKS_WITH_READS;
        let wants_time = reads_clock || next_alarm.is_some();
        let is_waiting = 2 * activity.waiting >= self.spell.tick;
        if wants_time || is_waiting || self.threads.others_are_ready() {
            self.spell.work += self.spell.tick;
        }
        let spun = self.spell.spinning.tick(&activity, self.spell.tick, is_waiting, is_behind_a_stall);
        let hopeless = match is_behind_a_stall {
            true => SPINNING_BEHIND_A_STALL,
            false => settings.free_work.saturating_mul(HOPELESS_SPINNING).max(LEAST_HOPELESS_SPINNING),
        };
        let (charged_work, only_spins) = (self.spell.work.saturating_sub(settings.free_work), spun >= hopeless);
        if only_spins && next_alarm.is_none() {
            self.fail_as_busy("every thread that can run only spins, and no timer is set");
        } else if charged_work > self.run.trace.limit().saturating_mul(WORK_PER_STEP).max(LEAST_LIMIT) {
            self.fail_as_busy("the threads never all waited");
        }
        let rang =
            (only_spins || (wants_time && charged_work > 0)) && self.pass_time(next_alarm, only_spins, activity.wakes);
        let starved = self.threads.tick(self.spell.slice);
        if starved.is_some() {
            self.spell.slice = (self.spell.slice / 2).max(LEAST_SLICE);
            self.spell.turns += 1;
        }
        let is_short = !wants_time && self.threads.others_are_ready() && SHORT_TURNS.contains(&self.spell.turns);
        self.spell.tick = if is_short { SHORT_TICK } else { TICK };
        let gives_way = rang || starved.is_some();
        if gives_way {
            self.run.findings.was_busy = true;
            self.sched().interrupt(starved);
        }
        gives_way
    }

    /// The work after which [`tick`](Self::tick) is due again.
    pub fn work_until_tick(&self) -> u64 {
        self.spell.tick
    }

    /// Moves the clock on by a tick's price, or if it `jumps` as far as it can, but not beyond the next alarm. True if that
    /// rang.
    fn pass_time(&mut self, next_alarm: Option<Time>, jumps: bool, wakes: u64) -> bool {
        if !self.threads.is_charged_at(self.now()) {
            let text = match jumps {
                true => "the threads only spin, so time passes".to_owned(),
                false => format!(
                    "busy for {} units of work, so time passes while threads run; if that was honest work, {}",
                    self.spell.work,
                    self.run.settings.remedy("free_work")
                ),
            };
            self.run.say(self.current_node(), EventKind::Fault, None, &text);
            (self.run.findings.was_busy, self.spell.slice) = (true, LEAST_SLICE);
        }
        let until = self.now() + self.spell.charge(wakes);
        let rings = next_alarm.is_some_and(|alarm| jumps || alarm <= until);
        if rings {
            self.advance();
            (self.spell.charged, self.spell.steady_work) = (0, (self.spell.steady_work / 2).max(LEAST_STEADY_WORK));
            self.spell.spinning = Spinning::default();
        } else {
            assert!(self.run.clock.skip_to(until), "no alarm is set before the next one");
        }
        self.spell.until = self.now();
        self.threads.charged_until = Some(self.now());
        rings
    }

    #[cold]
    fn fail_as_busy(&mut self, why: &str) {
        let message = format!(
            "still busy after {} units of work: {why}; the busiest thread is {}. If the run is meant to be this long, {}",
            self.spell.work,
            self.describe_thread(self.threads.current()),
            self.run.settings.remedy("free_work"),
        );
        self.run.trace.fail(Failure::new(FailureKind::Livelock, message));
    }
}
