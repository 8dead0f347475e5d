//! Drawing, from a [`Survey`], where one run will put its switches and its holds.
//!
//! Seeds take these styles in turn. A *shared word* is a memory location that several threads used in the survey.
//!
//! | Style | Where it switches | Seeds in 11, under `default` |
//! |---|---|--:|
//! | A few targets | At one to six places that touch a shared word. A place that is reached once is as likely as a hot one, and the switches are spread over all the times that it is reached. The thread that next touches the word is often stopped too | 2 |
//! | Running ahead | Likewise, but the threads that come to the first place run ahead of all others until one stops there | 3 |
//! | Partial order sampling | At up to 48 shared places, by random priorities, after Yuan, Yang and Gu, "Partial Order Aware Concurrency Sampling" | 3 |
//! | A crowd | At one place that three or more threads come to. Every one of them is held there, however many there are | 1 |
//! | Scattered | At random counts of work, evenly over the run. It reaches code that no survey saw | 1 |
//! | None | | 1 |
//!
//! `pct` uses a few targets in a third of its seeds, `uniform` scatters, and `deadline` has none. Unlocks and std's own
//! bookkeeping are seldom targets, nor is an `Arc`'s count unless the program looks at it. A crate with many places does not
//! crowd out one with few.
//!
//! Here is each style's share of failing seeds, on the testbed's `textbook/` races, `plain/lost-wake` and `crowd/40`, unoptimised.
//! Each row is from one to three of the shards of `--seeds 0..2200 --shard K/11`, which hold 200 seeds of one style each. Where no
//! place has three threads, a crowd's seeds use a few targets.
//!
//! | Style | `lock-order` | `empty-then-done` | `torn-snapshot` | `lost-wake` | `crowd/40` |
//! |---|--:|--:|--:|--:|--:|
//! | A few targets | 47% | 11% | 2.5% | 19% | 0 |
//! | Running ahead | 47% | 13% | 2.2% | 33% | 0 |
//! | Partial order sampling | 31% | 8% | 3.8% | 18% | 0 |
//! | A crowd | 48% | 10% | 2.0% | 22% | 26% |
//! | Scattered | 17% | 2% | 0.5% | 0.5% | 0 |

use std::collections::{BTreeMap, BTreeSet};

use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::holds::HoldAim;
use super::stream::{Draw, generator};
use super::{PointKind, tuning};
use crate::model::{Place, Plan, Priority, Request, Strategy, Survey, SurveyedHold, SurveyedPlace};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Aim {
    pub(super) targets: Vec<Target>,
    /// A bit for each thread that runs ahead of the others until the first switch. They are those that come to the first
    /// target, which a rival would otherwise often have passed already.
    pub(super) leaders: u64,
    pub(super) crowd: Option<Crowd>,
    /// The places at which an operation fails for no reason.
    pub(super) failures: Vec<Target>,
    /// The mean work between two switches that fall wherever the program happens to be.
    pub(super) scatter: Option<u64>,
    /// After how many switches the other threads are watched for a conflict.
    pub(super) pursuits: u64,
    /// Whether the targets take part in [partial order sampling](super::pos).
    pub(super) samples_partial_orders: bool,
    /// For each surveyed hold, in order: its key, and its aim.
    pub(super) holds: Vec<(u64, HoldAim)>,
    /// The names of all the surveyed points.
    pub(super) points: BTreeSet<u64>,
}

/// A place at which threads are switched, once in `period` arrivals.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Target {
    pub place: Place,
    pub period: u64,
}

/// A place at which every thread is held, from its own arrival number `first` on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Crowd {
    pub place: Place,
    pub first: u64,
}

/// A way to spend a run's switches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Style {
    /// A few places, at which a thread stops while the others go as far as they can.
    Few,
    /// Like that, but the threads that come to the first place run ahead of the others until they stop.
    Ahead,
    /// Every shared place, with priorities that decide which thread goes on.
    Dense,
    /// One place, at which every thread stops, however many there are.
    Crowd,
    /// At random instants of the work clock, which also reaches code that no survey saw.
    Scattered,
    None,
}

/// A survey, made ready for drawing many aims from.
pub(crate) struct Aimer {
    survey: Survey,
    slow: bool,
    /// By place.
    weights: Vec<f64>,
    /// The places that partial order sampling may pick, and their weights.
    dense: (Vec<SurveyedPlace>, Vec<f64>),
}

impl Aimer {
    /// `slow` says that a stall may take time, so that it matters even at a word that no other thread touches.
    pub fn new(survey: Survey, slow: bool) -> Aimer {
        let weights = weights(&survey.places, slow);
        let is_dense = |(it, _): &(SurveyedPlace, f64)| it.is_shared && it.place.priority == Priority::Full;
        let dense = survey.places.iter().cloned().zip(weights.iter().copied()).filter(is_dense).unzip();
        Aimer { survey, slow, weights, dense }
    }

    pub fn draw(&self, request: &Request) -> Aim {
        let &Aimer { ref survey, slow, ref weights, ref dense } = self;
        let salt = match request.plan {
            Plan::Branch { salt, .. } | Plan::Reschedule { salt, .. } => salt.wrapping_add(1),
            _ => 0,
        };
        let draw = &mut generator(request.seed, salt, "aim", 0);
        // The styles take turns, so that even a few seeds have them all.
        let in_turn = |styles: &[Style]| styles[(request.seed.wrapping_add(salt) % styles.len() as u64) as usize];
        let style = match request.strategy {
            Strategy::Default if slow => in_turn(&tuning::SLOW_STYLES),
            Strategy::Default => in_turn(&tuning::STYLES),
            Strategy::Uniform => Style::Scattered,
            Strategy::Pct => draw.one_of(&tuning::PCT_STYLES),
            Strategy::Deadline => Style::None,
        };
        let crowd = (style == Style::Crowd).then(|| crowd(draw, &survey.places, weights)).flatten();
        let has_failures = request.strategy == Strategy::Default && draw.chance(tuning::SPURIOUS_FAILURES);
        let scatter = (survey.work / draw.one_of(&tuning::SCATTERED_SWITCHES)).max(tuning::LEAST_GAP);
        let targets = match style {
            Style::Crowd if crowd.is_some() => Vec::new(),
            Style::Few | Style::Ahead | Style::Crowd => few_targets(draw, &survey.places, weights),
            Style::Dense => dense_targets(draw, &dense.0, &dense.1),
            Style::Scattered | Style::None => Vec::new(),
        };
        let first = targets.first().filter(|_| style == Style::Ahead);
        let first = first.and_then(|first| survey.places.iter().find(|it| it.place.id == first.place.id));
        Aim {
            targets,
            leaders: first.map_or(0, |it| it.threads),
            holds: survey.holds.iter().map(|hold| (hold.key, aim_hold(draw, hold))).collect(),
            points: survey.holds.iter().flat_map(|hold| &hold.points).map(|point| point.name).collect(),
            crowd,
            failures: if has_failures { failures(draw, &survey.places) } else { Vec::new() },
            scatter: (style == Style::Scattered).then_some(scatter),
            pursuits: draw.one_of(&tuning::PURSUITS),
            samples_partial_orders: style == Style::Dense,
        }
    }
}

impl Aim {
    /// That of a survey's own run. It has some switches, so that it also sees the paths that contention takes.
    /// `round` is for one that logs its accesses, or keeps to the fixed order of round 0 or 1.
    pub(super) fn of_a_survey(round: Option<u64>) -> Aim {
        let scatter = round.map_or(Some(tuning::SURVEY_GAP), |round| (round > 1).then_some(tuning::LOGGING_GAP));
        Aim { scatter, ..Aim::default() }
    }

    pub(super) fn has_switches(&self) -> bool {
        self.scatter.is_some() || self.crowd.is_some() || !self.targets.is_empty() || !self.failures.is_empty()
    }
}

/// Each place has about the same chance however hot it is, so one that a long run reaches once is not drowned out.
fn sample<'a>(
    draw: &mut ChaCha8Rng,
    places: &'a [SurveyedPlace],
    mut weights: Vec<f64>,
    count: u64,
) -> Vec<&'a SurveyedPlace> {
    let pick = |_| draw.weighted(&weights).inspect(|&index| weights[index] = 0.0).map(|index| &places[index]);
    (0..count).map_while(pick).collect()
}

fn few_targets(draw: &mut ChaCha8Rng, places: &[SurveyedPlace], weights: &[f64]) -> Vec<Target> {
    let count = draw.one_of(&tuning::TARGETS);
    let sampled = sample(draw, places, weights.to_vec(), count);
    let target = |it: &SurveyedPlace| Target {
        place: it.place,
        period: (2 * it.arrivals / draw.one_of(&tuning::SWITCHES_AT_A_TARGET)).max(1),
    };
    sampled.into_iter().map(target).collect()
}

fn dense_targets(draw: &mut ChaCha8Rng, places: &[SurveyedPlace], weights: &[f64]) -> Vec<Target> {
    let target = |it: &SurveyedPlace| Target { place: it.place, period: (it.arrivals / tuning::DENSE_SWITCHES).max(1) };
    sample(draw, places, weights.to_vec(), tuning::DENSE_TARGETS).into_iter().map(target).collect()
}

/// `None` unless some place was reached by three threads. A few targets can hold two.
fn crowd(draw: &mut ChaCha8Rng, places: &[SurveyedPlace], weights: &[f64]) -> Option<Crowd> {
    let weight =
        |(it, weight): (&SurveyedPlace, &f64)| weight * f64::from(it.threads.count_ones().saturating_sub(2)).sqrt();
    let it = &places[draw.weighted(&Vec::from_iter(places.iter().zip(weights).map(weight)))?];
    let later = draw.up_to((it.arrivals / u64::from(it.threads.count_ones())).saturating_sub(1));
    Some(Crowd { place: it.place, first: if draw.chance(tuning::CROWD_FROM_FIRST) { 0 } else { later } })
}

/// A wait that no other thread ever ends is left alone. It is how a test sleeps, or blocks for ever, on any real machine.
fn failures(draw: &mut ChaCha8Rng, places: &[SurveyedPlace]) -> Vec<Target> {
    let weights = places.iter().map(|it| f64::from(u8::from(it.may_fail && (it.is_shared || !it.waits)))).collect();
    let sampled = sample(draw, places, weights, tuning::FAILING_PLACES);
    sampled.into_iter().map(|it| Target { place: it.place, period: 1 + draw.up_to(it.arrivals / 2) }).collect()
}

/// Only square roots and the four basic operations are used, which round alike on every machine.
fn weights(places: &[SurveyedPlace], slow: bool) -> Vec<f64> {
    let mut siblings: BTreeMap<(u64, bool, Priority), f64> = BTreeMap::new();
    let family = |it: &SurveyedPlace| (it.owner, it.is_shared, it.place.priority);
    places.iter().for_each(|it| *siblings.entry(family(it)).or_default() += 1.0);
    let factor = |applies: bool, factor: f64| if applies { factor } else { 1.0 };
    let weight = |it: &SurveyedPlace| {
        factor(it.place.priority == Priority::Routine, tuning::ROUTINE_WEIGHT)
            * factor(it.place.priority == Priority::Low, tuning::LOW_WEIGHT)
            * factor(it.arrivals == 0, tuning::UNCONTESTED_WEIGHT)
            * factor(!it.is_shared, if slow { tuning::SLOW_PRIVATE_WEIGHT } else { tuning::PRIVATE_WEIGHT })
            // A runtime has hundreds of places and the code under test a few, so a crate's share grows more slowly.
            / siblings[&family(it)].sqrt()
    };
    places.iter().map(weight).collect()
}

fn aim_hold(draw: &mut ChaCha8Rng, hold: &SurveyedHold) -> HoldAim {
    let weight = |kind| match kind {
        PointKind::Boundary => 1.0,
        PointKind::Inside => tuning::INSIDE_WEIGHT,
        PointKind::Send => tuning::NAMED_SEND_WEIGHT,
        PointKind::Call => tuning::CALL_WEIGHT,
    };
    let weights: Vec<f64> = hold.points.iter().map(|point| weight(point.kind)).collect();
    // The first few points of a long run are its start-up.
    let is_long =
        hold.points.iter().filter(|it| it.kind != PointKind::Call).map(|it| it.count).sum::<u64>() > tuning::FEW_POINTS;
    let by_name = if is_long { tuning::LONG_HOLD_BY_NAME } else { tuning::HOLD_BY_NAME };
    match draw
        .weighted(&weights)
        .filter(|_| draw.chance(by_name) || (is_long && hold.span == 0))
        .map(|index| &hold.points[index])
    {
        Some(point) if is_long && draw.chance(tuning::HOLD_LATE) => HoldAim::At {
            name: point.name,
            earlier: point.count - 1 - draw.up_to((point.count - 1).min(tuning::LATE_POINTS)),
        },
        Some(point) => HoldAim::At { name: point.name, earlier: draw.up_to(point.count - 1) },
        None if is_long => HoldAim::From(draw.up_to(hold.span)),
        None => HoldAim::by_time(draw, hold.span),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(id: u64, owner: u64, is_shared: bool, is_routine: bool, arrivals: u64) -> SurveyedPlace {
        let priority = if is_routine { Priority::Routine } else { Priority::Full };
        SurveyedPlace {
            place: Place { id, site: 0, priority },
            owner,
            is_shared,
            arrivals,
            threads: 2,
            may_fail: false,
            waits: false,
        }
    }

    /// How many of 2,000 seeds make each place their first target.
    fn firsts(places: &[SurveyedPlace]) -> Vec<u32> {
        let mut counts = vec![0; places.len()];
        for seed in 0..2000 {
            counts
                [few_targets(&mut generator(seed, 0, "", 0), places, &weights(places, false))[0].place.id as usize] +=
                1;
        }
        counts
    }

    #[test]
    fn a_shared_place_is_favoured_however_seldom_it_is_reached() {
        let (rare, hot) = (place(0, 0, true, false, 1), place(1, 0, true, false, 1_000_000));
        let counts = firsts(&[rare, hot, place(2, 0, false, false, 1), place(3, 0, true, true, 1)]);
        assert!(counts[..2].iter().all(|&count| count > 700), "{counts:?}");
        assert!(counts[2..].iter().all(|count| (1..300).contains(count)), "{counts:?}");
    }

    #[test]
    fn a_large_crate_does_not_drown_out_a_small_one() {
        let places: Vec<_> = (0..101).map(|id| place(id, u64::from(id == 0), true, false, 1)).collect();
        assert!(firsts(&places)[0] > 140);
    }
}
