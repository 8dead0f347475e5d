//! When a sweep must end, and how much of the time that is left each turn may use.

use std::time::{Duration, Instant};

use super::Options;

/// What a suite's plain tests get in all, if the user has given neither seeds nor a time.
const USUAL: Duration = Duration::from_secs(50);
/// What they get after their first seeds, however long those took.
const LEAST: Duration = Duration::from_secs(15);
/// What shrinking may then take beyond that, for all the failures and for each one.
const USUAL_SHRINKING: [Duration; 2] = [Duration::from_secs(30), Duration::from_secs(10)];
/// How long after the time that the user has given tests still get their first seeds, and failures are still shrunk.
const GRACE: Duration = Duration::from_secs(3);
/// The part of the time that is left which each round plans to use. Costs are rough at first, and a round that
/// overran would starve the tests at its end.
const ROUNDS: [f64; 4] = [0.3, 0.6, 0.8, 1.0];

pub(super) struct Timetable {
    start: Instant,
    /// The time that the user has given.
    given: Option<Duration>,
    /// Whether plain tests get the usual time.
    is_usual: bool,
    /// When seeds stop. With the usual time it is unknown until every test has had its first.
    end: Option<Instant>,
    rounds: usize,
    /// The real and the CPU seconds of the plain tests' turns in this round.
    spent: (Duration, f64),
    jobs: usize,
}

impl Timetable {
    pub fn begin(options: &Options) -> Timetable {
        let (start, given) = (Instant::now(), options.time);
        let is_usual = given.is_none() && options.scope.seeds.end.is_none();
        let end = given.and_then(|time| start.checked_add(time));
        Timetable { start, given, is_usual, end, rounds: 0, spent: Default::default(), jobs: 1 }
    }

    /// Whether the clock, and not a count, ends the sweep of a plain test or of another case.
    pub fn limits(&self, is_plain: bool) -> bool {
        self.given.is_some() || (is_plain && self.is_usual)
    }

    /// When runs that are still going begin to be given up.
    pub fn deadline(&self) -> Option<Instant> {
        self.end
    }

    /// When the plain tests of this round stop starting seeds.
    pub fn end_of_round(&self) -> Option<Instant> {
        self.end.and_then(|end| end.checked_add(if self.rounds == 0 { GRACE } else { Duration::ZERO }))
    }

    /// The time for a case that has one turn, and is the next of `waiting`.
    pub fn share(&self, waiting: usize) -> Option<Duration> {
        self.given.map(|time| time.saturating_sub(self.start.elapsed()) / waiting.max(1) as u32)
    }

    /// Counts a turn of plain tests.
    pub fn count(&mut self, real: Duration, cpu: f64, jobs: usize) {
        (self.spent, self.jobs) = ((self.spent.0 + real, self.spent.1 + cpu), jobs);
    }

    /// The CPU seconds to share out next, unless the time is up.
    pub fn next_round(&mut self) -> Option<f64> {
        let (real, cpu) = std::mem::take(&mut self.spent);
        if self.is_usual && self.rounds == 0 {
            self.end = Some(Instant::now() + USUAL.saturating_sub(real).max(LEAST));
        }
        let left = self.end?.checked_duration_since(Instant::now())?;
        // The first seeds pay for the workers too, so they say little of how many cores there are to be had.
        let is_measured = self.rounds > 0 && real > Duration::from_secs(1);
        let cores =
            if is_measured { (cpu / real.as_secs_f64()).clamp(0.1, self.jobs as f64) } else { self.jobs as f64 };
        self.rounds += 1;
        Some(left.as_secs_f64() * cores * ROUNDS[self.rounds.min(ROUNDS.len()) - 1])
    }

    /// Has the next round use all the time that is left. False if this one already did.
    pub fn skip_to_last_round(&mut self) -> bool {
        let was_last = self.rounds >= ROUNDS.len();
        self.rounds = self.rounds.max(ROUNDS.len() - 1);
        !was_last
    }

    /// The most time for shrinking the next failure of a plain test or of another case.
    pub fn for_shrinking(&self, is_plain: bool) -> Duration {
        let left = |beyond: Duration| {
            let end = self.end.unwrap_or(self.start + USUAL).checked_add(beyond);
            end.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()))
        };
        match self.given {
            Some(time) if self.end.is_some() => left((time / 10).max(GRACE)),
            None if self.limits(is_plain) => left(USUAL_SHRINKING[0]).clamp(Duration::from_secs(1), USUAL_SHRINKING[1]),
            _ => Duration::MAX,
        }
    }
}
