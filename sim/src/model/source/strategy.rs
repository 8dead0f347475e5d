//! The source that draws choices from the seed.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::RngCore;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::pct::Priorities;
use super::script::Script;
use super::stream::{Draw, generator};
use super::switches::Switches;
use super::tasks::Deferrals;
use super::{Aim, Ask, HoldAim, Odds, PointKind, Pull, Source, Stall, Stream, tuning};
use crate::model::{FaultKind, Plan, Request, Strategy};

/// In a survey with this seed, a thread that is started or woken runs at once, and is not switched at atomics.
pub(crate) const EAGER_SURVEY: u64 = 1;

const MILLISECOND: u64 = 1_000_000;

/// Who runs next.
enum Schedule {
    /// Probabilities of a random place in the queue, of preemption at a wake, and of preemption at an allocation.
    Random {
        shuffle: f64,
        at_wake: f64,
        at_allocation: f64,
    },
    Priority(Box<Priorities>),
}

pub(crate) struct Search {
    seed: u64,
    salt: u64,
    schedule: Schedule,
    /// Whether holds favour boundaries, and durations aim at deadlines.
    aimed: bool,
    /// The probability of taking a hold at a point.
    hold: f64,
    /// Multiplies the probability of each fault point.
    fault_scale: f64,
    /// The probability that a round of chaos injects something.
    chaos: f64,
    noise: f64,
    /// Decides which kinds of fault this seed leaves out, after Groce and others, "Swarm Testing" (ISSTA 2012).
    swarm: u64,
    /// How a send ranks as a point beside a boundary. Most seeds pass sends by, to reach the points that lie behind them.
    send_weight: f64,
    /// `None` until a survey has been made.
    aim: Option<Aim>,
    /// How holds are aimed, if not by the survey.
    fixed_hold_aim: Option<HoldAim>,
    /// How many holds have been aimed.
    holds: u64,
    /// Boxed, like the next: most short runs need neither.
    switches: Option<Box<Switches>>,
    deferrals: Option<Box<Deferrals>>,
    deferral_period: Option<u64>,
    /// How many draws have been made that belong to no choice.
    asides: u64,
}

impl Search {
    pub(super) fn new(request: &Request, salt: u64) -> Search {
        let Request { strategy, seed, .. } = *request;
        let mut draw = generator(seed, salt, "strategy", 0);
        let pct = || Schedule::Priority(Box::new(Priorities::new(generator(seed, salt, "priorities", 0))));
        let unpreempted = Schedule::Random { shuffle: 1.0, at_wake: 0.0, at_allocation: 0.0 };
        let round = match &request.plan {
            Plan::Survey { .. } if seed == EAGER_SURVEY => Some(EAGER_SURVEY),
            Plan::Survey { logging: Some(logging), .. } => Some(logging.round),
            _ => None,
        };
        let schedule = match (strategy, draw.up_to(3)) {
            // Between them, these two take both sides of most branches that depend on who came first.
            _ if round == Some(0) => Schedule::Random { shuffle: 0.0, at_wake: 0.0, at_allocation: 0.0 },
            _ if round == Some(EAGER_SURVEY) => Schedule::Random { shuffle: 0.0, at_wake: 1.0, at_allocation: 0.0 },
            (Strategy::Uniform, _) => Schedule::Random {
                shuffle: 1.0,
                at_wake: tuning::UNIFORM_AT_WAKE,
                at_allocation: tuning::UNIFORM_AT_ALLOCATION,
            },
            (Strategy::Pct, _) | (Strategy::Default, 0) => pct(),
            (Strategy::Deadline, _) | (Strategy::Default, 1) => unpreempted,
            (Strategy::Default, _) => Schedule::Random {
                shuffle: draw.one_of(&tuning::SHUFFLE),
                at_wake: draw.one_of(&tuning::AT_WAKE),
                at_allocation: draw.one_of(&tuning::AT_ALLOCATION),
            },
        };
        let varied = strategy == Strategy::Default;
        let aimed = strategy == Strategy::Deadline || (varied && draw.chance(tuning::AIMED));
        let (aim, fixed_hold_aim) = match request.plan {
            Plan::Survey { .. } => (Some(Aim::of_a_survey(round)), Some(HoldAim::Never)),
            _ => (request.aim.clone(), (!aimed).then_some(HoldAim::Early)),
        };
        let switches = aim.as_ref().filter(|aim| aim.has_switches());
        Search {
            switches: switches.map(|aim| Box::new(Switches::new(aim, generator(seed, salt, "switches", 0)))),
            deferrals: None,
            aim,
            fixed_hold_aim,
            holds: 0,
            asides: 0,
            seed,
            salt,
            schedule,
            aimed,
            hold: if aimed { draw.one_of(&tuning::HOLD) } else { tuning::UNAIMED_HOLD },
            fault_scale: if varied { draw.one_of(&tuning::FAULT_SCALE) } else { 1.0 },
            chaos: if varied { draw.one_of(&tuning::CHAOS) } else { tuning::FIXED_CHAOS },
            noise: if varied { draw.one_of(&tuning::NOISE) } else { tuning::FIXED_NOISE },
            swarm: draw.next_u64(),
            send_weight: draw.one_of(&tuning::SEND_WEIGHT),
            deferral_period: if varied { draw.one_of(&tuning::DEFERRAL_PERIOD) } else { tuning::FIXED_DEFERRAL_PERIOD },
        }
    }

    /// Whether it can place switches and holds. If not, a run that needs either must wait for a survey.
    pub fn has_aim(&self) -> bool {
        self.aim.is_some()
    }

    /// `None` if this run makes no switch at an atomic.
    pub fn switches(&mut self) -> Option<&mut Switches> {
        self.switches.as_deref_mut()
    }

    pub fn deferrals(&mut self) -> &mut Deferrals {
        let first = || Box::new(Deferrals::new(self.deferral_period, generator(self.seed, self.salt, "tasks", 0)));
        self.deferrals.get_or_insert_with(first)
    }

    /// The aim of the next hold with this key, whose deadline is `span` nanoseconds away. `None` if it needs a survey.
    pub fn aim_hold(&mut self, key: u64, span: u64) -> Option<HoldAim> {
        if self.fixed_hold_aim.is_some() {
            return self.fixed_hold_aim;
        }
        let surveyed = &mut self.aim.as_mut()?.holds;
        self.holds += 1;
        Some(match surveyed.iter().position(|hold| hold.0 == key) {
            Some(index) => surveyed.remove(index).1,
            None => HoldAim::by_time(&mut generator(self.seed, self.salt, "holds", self.holds), span),
        })
    }

    fn aside(&mut self) -> ChaCha8Rng {
        self.asides += 1;
        generator(self.seed, self.salt, "asides", self.asides)
    }

    /// Aims a hold at one of the next so many points.
    pub fn aim_among(&mut self, points: u64) -> HoldAim {
        HoldAim::After(self.aside().up_to(points.saturating_sub(1)))
    }

    /// May aim a hold at one of these names, so that a rare one is as likely as a common one.
    pub fn aim_by_name(&mut self, names: &[u64]) -> Option<HoldAim> {
        let mut draw = self.aside();
        let is_by_name = self.aimed && !names.is_empty() && draw.chance(tuning::CHAOS_BY_NAME);
        is_by_name.then(|| HoldAim::Next(draw.one_of(names)))
    }

    /// Whether a crash passes every point by.
    pub fn strikes_last(&mut self) -> bool {
        self.aside().chance(tuning::STRIKES_LAST)
    }

    pub fn odds(&mut self, odds: Odds) -> f64 {
        odds.draw(&mut self.aside())
    }

    /// Whether the survey met a point of this name.
    pub fn knows_point(&self, name: u64) -> bool {
        self.aim.as_ref().is_some_and(|aim| aim.points.contains(&name))
    }

    fn duration(&self, draw: &mut ChaCha8Rng, first: u64, last: u64, aim: Option<u64>) -> u64 {
        let span = last - first;
        if let Some(aim) = aim.filter(|_| self.aimed && draw.chance(tuning::AT_DEADLINE)) {
            let near = aim.saturating_add(draw.up_to(2) * MILLISECOND).saturating_sub(MILLISECOND);
            // A skew too small to span the time left still does the most harm at its limit.
            if (first..=last).contains(&near) {
                return near - first;
            } else if draw.chance(tuning::AT_LIMIT) {
                return span;
            }
        }
        // Whole microseconds read better, and lose nothing that timers could tell apart.
        if span >= MILLISECOND { draw.up_to(span / 1000) * 1000 } else { draw.up_to(span) }
    }

    #[inline(never)]
    fn fault(&self, draw: &mut ChaCha8Rng, count: usize, kind_of: &dyn Fn(usize) -> (FaultKind, f64)) -> u64 {
        if !draw.chance(self.chaos) {
            return 0;
        }
        let rank = |answer: usize| xxh3_64_with_seed(kind_of(answer).0.verb().as_bytes(), self.swarm);
        // Each kind is in half of the seeds, and every seed has at least one.
        let limit = (1..count).map(rank).min().unwrap_or(0).max(u64::MAX / 2);
        let weights = Vec::from_iter((1..count).map(|index| if rank(index) <= limit { kind_of(index).1 } else { 0.0 }));
        draw.weighted(&weights).map_or(0, |index| index as u64 + 1)
    }

    fn hold(&self, draw: &mut ChaCha8Rng, kind: PointKind, first: bool, pull: Pull) -> u64 {
        if pull != Pull::Usual {
            let takes =
                pull == Pull::Certain || (pull == Pull::Strong && draw.chance(tuning::STRONG_PULL[kind as usize]));
            return if takes { draw.one_of(&tuning::HOLD_UNTIL) } else { 0 };
        }
        if !self.aimed {
            return if draw.chance(self.hold) { 1 + draw.up_to(2) } else { 0 };
        }
        let weight = match kind {
            PointKind::Boundary if first => tuning::FIRST_BOUNDARY_WEIGHT,
            PointKind::Boundary => 1.0,
            PointKind::Inside => tuning::INSIDE_WEIGHT,
            PointKind::Send => self.send_weight,
            PointKind::Call => tuning::CALL_WEIGHT,
        };
        if draw.chance(self.hold * weight) { draw.one_of(&tuning::HOLD_UNTIL) } else { 0 }
    }
}

/// The answer that lets the leading threads run ahead, where the question is between one of them and another.
fn for_leaders(switches: &Switches, ask: &Ask<'_>) -> Option<u64> {
    match *ask {
        Ask::Order { thread, yielding: false, queue, .. } => {
            let leads = switches.leads(thread)?;
            let is_between_sorts = queue.iter().any(|&other| switches.leads(other) != Some(leads));
            is_between_sorts.then_some(if leads { ask.last() } else { 0 })
        }
        Ask::Preempt { thread, next, at_allocation: false } => {
            let next_leads = switches.leads(next)?;
            (switches.leads(thread)? != next_leads).then_some(next_leads.into())
        }
        _ => None,
    }
}

impl Source for Search {
    fn choose(&mut self, stream: &mut Stream, ask: &Ask<'_>, _: u64) -> u64 {
        // Every send asks this, so it is answered without fetching the stream if it can be.
        if matches!(ask, Ask::Noise { .. }) && self.noise == 0.0 {
            return 0;
        }
        match *ask {
            Ask::Switch { drawn, .. } => return drawn.map_or(0, Stall::answer),
            Ask::Defer { drawn } | Ask::Fail { drawn, .. } => return drawn.into(),
            Ask::Resume { stalled, .. } => return self.switches().map_or(0, |switches| switches.resume(stalled)),
            _ => {}
        }
        if let Some(answer) = self.switches.as_ref().and_then(|switches| for_leaders(switches, ask)) {
            return answer;
        }
        let (planned, occurrence) = (stream.planned == Some(stream.occurrence), stream.occurrence);
        let draw = stream.generator(self.seed, self.salt);
        match *ask {
            Ask::Flag(chance) => {
                // Scaling the rarer outcome keeps the mean over seeds, and keeps certainties certain.
                let shift = chance.min(1.0 - chance) * (self.fault_scale - 1.0);
                u64::from(draw.chance(chance + shift))
            }
            Ask::Number { .. } | Ask::Pick(_) => draw.up_to(ask.last()),
            Ask::Duration { first, last, aim } => self.duration(draw, first, last, aim),
            Ask::Fault { names, kind_of } => self.fault(draw, names.len(), kind_of),
            Ask::Noise { last }
                if draw.chance(self.noise * if occurrence == 0 { tuning::FIRST_NOISE } else { 1.0 }) =>
            {
                draw.up_to(last)
            }
            Ask::Noise { .. } | Ask::Switch { .. } | Ask::Defer { .. } | Ask::Fail { .. } | Ask::Resume { .. } => 0,
            Ask::Hold { kind, first, pull, .. } => self.hold(draw, kind, first, pull),
            Ask::Strike { kind, pull } => self.hold(draw, kind, false, pull).min(1),
            Ask::Loss { chance, .. } if !draw.chance(chance) => 0,
            Ask::Loss { most, .. } if draw.chance(tuning::LARGEST_LOSS) => most,
            Ask::Loss { most, .. } => 1 + draw.up_to(most - 1),
            Ask::Order { thread, yielding, queue, .. } => match &mut self.schedule {
                Schedule::Random { shuffle, .. } if draw.chance(*shuffle) => draw.up_to(ask.last()),
                Schedule::Random { .. } => 0,
                Schedule::Priority(priorities) => priorities.overtakes(thread, yielding, queue),
            },
            Ask::Preempt { thread, next, at_allocation } => u64::from(match &mut self.schedule {
                Schedule::Random { .. } if at_allocation => planned,
                Schedule::Random { at_wake, .. } => draw.chance(*at_wake),
                Schedule::Priority(priorities) => priorities.preempts(thread, next),
            }),
        }
    }

    fn quiet_until(&mut self, stream: &mut Stream, _: u64) -> u64 {
        match &self.schedule {
            Schedule::Priority(priorities) if priorities.has_change_points() => stream.occurrence,
            Schedule::Random { at_allocation, .. } if *at_allocation > 0.0 => {
                // A geometric draw by plain multiplication: a logarithm could round differently between machines.
                let target = f64::from(stream.generator(self.seed, self.salt).next_u32()).max(1.0) / 4_294_967_296.0;
                let (mut survival, mut at) = (1.0 - at_allocation, stream.occurrence);
                while survival > target {
                    survival *= 1.0 - at_allocation;
                    at += 1;
                }
                stream.planned = Some(at);
                at
            }
            _ => u64::MAX,
        }
    }

    fn script(&self) -> Option<&Script> {
        None
    }

    fn search(&mut self) -> Option<&mut Search> {
        Some(self)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::model::Class;

    fn search_of(seed: u64) -> Search {
        Search::new(&Request { seed, ..Request::default() }, 0)
    }

    fn draws(search: &mut Search, stream: &mut Stream, ask: &Ask<'_>, count: usize) -> Vec<u64> {
        (0..count).map(|_| search.choose(stream, ask, 0)).collect()
    }

    #[test]
    fn draws_under_one_label_do_not_move_another() {
        let ask = Ask::Number { first: 0, last: 1000 };
        let alone = draws(&mut search_of(7), &mut Stream::new("a", Class::Scenario, "x"), &ask, 20);
        let mut search = search_of(7);
        let other = draws(&mut search, &mut Stream::new("a", Class::Scenario, "y"), &ask, 20);
        assert_eq!(draws(&mut search, &mut Stream::new("a", Class::Scenario, "x"), &ask, 20), alone);
        assert_ne!(other, alone);
    }

    #[test]
    fn fault_points_keep_their_mean_rate_over_seeds() {
        let hits = |chance| -> u64 {
            let run =
                |seed| draws(&mut search_of(seed), &mut Stream::new("a", Class::Scenario, "x"), &Ask::Flag(chance), 10);
            (0..2000).flat_map(run).sum()
        };
        assert!((1800..2200).contains(&hits(0.1)), "{}", hits(0.1));
        assert_eq!(hits(1.0), 20_000);
    }

    #[test]
    fn each_seed_has_its_own_subset_of_faults() {
        let kind_of = |answer: usize| ([FaultKind::Pause, FaultKind::Crash, FaultKind::Reset][answer - 1], 1.0);
        let ask = Ask::Fault { names: &["none", "pause a", "crash a", "reset a"], kind_of: &kind_of };
        let subset = |seed| -> BTreeSet<u64> {
            let drawn = draws(&mut search_of(seed), &mut Stream::new("a", Class::Scenario, "x"), &ask, 300);
            drawn.into_iter().filter(|&answer| answer != 0).collect()
        };
        let subsets: BTreeSet<_> = (0..100).map(subset).collect();
        assert_eq!(subsets.len(), 7, "every subset but the empty one: {subsets:?}");
    }
}
