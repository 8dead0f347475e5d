//! The searches, on toy programs that need no simulator.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::time::Duration;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

use super::{Coverage, Exhaust, Found, Probe, Simulator, Take};
use crate::model::{Choice, Class, Failure, FailureKind, Key, Outcome, Plan, Question, Request, Shard, Value};
use crate::runner::Error;

/// A program that asks for numbers and returns the check that it failed.
struct Toy(fn(&mut Asker) -> Option<&'static str>);

struct Asker {
    script: Option<Vec<Choice>>,
    random: ChaCha8Rng,
    outcome: Outcome,
}

/// The toys name each class by its labels' first word.
fn class_of(label: &str) -> Class {
    match label.split(' ').next() {
        Some("hold") => Class::Hold,
        Some("net") => Class::Network,
        Some("order") => Class::Order,
        Some("preempt") => Class::Preemption,
        _ => Class::Scenario,
    }
}

impl Asker {
    fn below(&mut self, label: &str, bound: u64) -> u64 {
        let Outcome { questions, choices, .. } = &mut self.outcome;
        let occurrence = questions.iter().rev().find(|it| it.key.label == label).map_or(0, |it| it.key.occurrence + 1);
        let (key, step) = (Key { node: "a".into(), label: label.into(), occurrence }, questions.len() as u64);
        let answer = match &mut self.script {
            None => self.random.next_u64() % bound,
            Some(script) => match script.iter().position(|it| it.key == key).map(|at| script.remove(at).value) {
                Some(Value::Number(number)) if number < bound => number,
                _ => 0,
            },
        };
        if answer > 0 {
            choices.push(Choice {
                key: key.clone(),
                class: class_of(label),
                value: Value::Number(answer),
                step,
                floor: Some(Value::Number(0)),
            });
        }
        let complete = bound <= 4;
        let options = if complete { Vec::from_iter(1..bound) } else { vec![bound / 2, bound - 1] };
        questions.push(Question {
            key,
            class: class_of(label),
            step,
            options: options.into_iter().map(Value::Number).collect(),
            complete,
        });
        answer
    }
}

impl Toy {
    fn run(&self, plan: &Plan) -> Outcome {
        let (script, salt) = match plan {
            Plan::Script(script) => (Some(script.clone()), 0),
            Plan::Branch { salt, .. } | Plan::Reschedule { salt, .. } => (None, salt + 1),
            Plan::Search | Plan::Survey { .. } => (None, 0),
        };
        let mut asker = Asker { script, random: ChaCha8Rng::seed_from_u64(salt), outcome: Outcome::default() };
        let failure =
            self.0(&mut asker).map(|check| Failure { check: check.into(), ..Failure::new(FailureKind::Check, "") });
        Outcome { failure, unused: asker.script.unwrap_or_default(), ..asker.outcome }
    }

    /// What is left of the failure that the plan shows, and how many runs that took.
    fn shrunk(&self, plan: Plan, budget: Duration) -> (Vec<String>, u64) {
        let (base, outcome) = (Request::default(), self.run(&plan));
        assert_eq!(outcome.failure.as_ref().map(|it| it.check.as_str()), Some("bug"));
        let mut probe = Probe::new(self, &base, "bug", budget);
        let best = probe.shrink(Found { seed: 0, outcome });
        assert_eq!(probe.cut_short, budget.is_zero());
        (words(&best.outcome.choices), probe.runs)
    }

    fn enumerate(&self, exhaust: &Exhaust, shard: Shard) -> (Vec<Vec<String>>, Coverage) {
        let (mut runs, mut coverage) = (Vec::new(), Coverage::default());
        let mut take = |_, outcome: Outcome| {
            runs.push(words(&outcome.choices));
            if outcome.failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let flow = exhaust.run(self, &Request::default(), shard, &mut coverage, &mut take).unwrap();
        assert_eq!(flow.is_break(), coverage.unfinished);
        (runs, coverage)
    }
}

impl Simulator for Toy {
    fn stream(&self, requests: &mut (dyn Iterator<Item = Request> + Send), take: &mut Take<'_>) -> Result<(), Error> {
        for request in requests {
            let outcome = self.run(&request.plan);
            if take(request, outcome).is_break() {
                break;
            }
        }
        Ok(())
    }
}

fn words(choices: &[Choice]) -> Vec<String> {
    choices.iter().map(|Choice { key, value, .. }| format!("{}#{}={value}", key.label, key.occurrence)).collect()
}

fn script(choices: &[(&str, u64, u64)]) -> Vec<Choice> {
    let choice = |&(label, occurrence, value): &(&str, u64, u64)| {
        let key = Key { node: "a".into(), label: label.into(), occurrence };
        Choice { key, class: class_of(label), value: Value::Number(value), step: 0, floor: None }
    };
    choices.iter().map(choice).collect()
}

#[test]
fn ten_thousand_choices_shrink_to_the_two_that_matter_in_few_runs() {
    let toy = Toy(|ask| {
        let latencies: Vec<u64> = (0..5000).map(|_| ask.below("net latency", 1000)).collect();
        (0..5000).for_each(|_| _ = ask.below("order of threads", 100));
        (ask.below("amount", 1 << 20) >= 700 && latencies[1234] > 0).then_some("bug")
    });
    let (left, runs) = toy.shrunk(Plan::Search, Duration::MAX);
    assert_eq!(left, ["net latency#1234=1", "amount#0=700"]);
    assert!(runs < 100, "{runs} runs");
    assert!(toy.shrunk(Plan::Search, Duration::ZERO).0.len() > 9000);
}

#[test]
fn shrinking_keeps_the_same_check() {
    let toy = Toy(|ask| match (ask.below("x", 9), ask.below("y", 9)) {
        (3.., 1..) => Some("bug"),
        _ => Some("another"),
    });
    assert_eq!(toy.shrunk(Plan::Script(script(&[("x", 0, 8), ("y", 0, 8)])), Duration::MAX).0, ["x#0=3", "y#0=1"]);
}

#[test]
fn a_plainer_choice_takes_the_place_of_preemptions_that_do_the_same() {
    let toy = Toy(|ask| (ask.below("preempt at wake", 2) + ask.below("order of threads", 2) > 0).then_some("bug"));
    let preempted = Plan::Script(script(&[("preempt at wake", 0, 1)]));
    assert_eq!(toy.shrunk(preempted, Duration::MAX).0, ["order of threads#0=1"]);
}

#[test]
fn one_hold_takes_the_place_of_a_schedule_that_does_the_same() {
    let toy = Toy(|ask| {
        let tangle = ask.below("hold before read", 2) + ask.below("order of threads", 2);
        (ask.below("hold before commit", 2) == 1 || tangle == 2).then_some("bug")
    });
    let tangled = Plan::Script(script(&[("hold before read", 0, 1), ("order of threads", 0, 1)]));
    assert_eq!(toy.shrunk(tangled, Duration::MAX).0, ["hold before commit#0=1"]);
}

#[test]
fn a_script_that_cannot_lose_a_choice_gives_way_to_a_shorter_failure() {
    let toy = Toy(|ask| {
        let all = (0..8).map(|_| ask.below("step", 2)).sum::<u64>() == 8;
        (ask.below("short cut", 2) == 1 || all).then_some("bug")
    });
    let long = Plan::Script(script(&Vec::from_iter((0..8).map(|at| ("step", at, 1)))));
    assert_eq!(toy.shrunk(long, Duration::MAX).0, ["short cut#0=1"]);
}

#[test]
fn a_renamed_point_is_found_again_and_a_fixed_bug_is_not() {
    let old = script(&[("amount", 0, 123_456), ("hold before UPDATE a", 0, 1)]);
    let recover = |toy: Toy| {
        let (base, lost) = (Request::default(), toy.run(&Plan::Script(old.clone())).unused);
        let found = Probe::new(&toy, &base, "bug", Duration::MAX).recover(0, &old, &lost, 80);
        found.map(|found| words(&found.outcome.choices))
    };
    let renamed = Toy(|ask| {
        (0..300).for_each(|_| _ = ask.below("hold before SELECT", 2));
        (ask.below("amount", 1 << 40) == 123_456 && ask.below("hold before UPDATE b", 2) == 1).then_some("bug")
    });
    assert_eq!(recover(renamed).unwrap(), ["amount#0=123456", "hold before UPDATE b#0=1"]);
    assert_eq!(recover(Toy(|ask| (ask.below("amount", 9) > 9).then_some("bug"))), None);
}

#[test]
fn holds_that_an_edit_has_moved_are_found_again_within_the_count() {
    let old = script(&[("amount", 0, 123_456), ("hold before send", 4, 1), ("hold before send", 9, 1)]);
    let recover = |toy: Toy| {
        let base = Request::default();
        let mut probe = Probe::new(&toy, &base, "bug", Duration::MAX);
        (probe.recover(0, &old, &[], 80).is_some(), probe.runs <= 80, probe.cut_short)
    };
    macro_rules! failing_at {
        ($holds:expr) => {
            Toy(|ask| {
                let held = Vec::from_iter((0..40).filter(|_| ask.below("hold before send", 2) == 1));
                (ask.below("amount", 1 << 40) == 123_456 && held == $holds).then_some("bug")
            })
        };
    }
    assert_eq!(recover(failing_at!([4, 13])), (true, true, false), "the second has moved");
    assert_eq!(recover(failing_at!([5, 10])), (true, true, false), "both have moved");
    assert_eq!(recover(failing_at!([40])), (false, true, false), "the bug is fixed");
}

#[test]
fn every_run_is_enumerated_once_whole_or_in_shards() {
    // The first choice opens a decision that the quiet run never meets.
    let toy = Toy(|ask| {
        if ask.below("open", 2) == 1 {
            ask.below("inner", 3);
        }
        (0..70).for_each(|_| _ = ask.below("hold before x", 2));
        (ask.below("net latency", 2) > 1).then_some("bug")
    });
    let exhaust = Exhaust { max_choices: 2, labels: Vec::new() };
    let (runs, coverage) = toy.enumerate(&exhaust, Shard::WHOLE);
    assert!(!coverage.unfinished && coverage.sampled.is_empty());
    assert_eq!(runs.len(), 1 + 71 + 71 * 70 / 2 + 2);
    let distinct = BTreeSet::from_iter(runs.clone());
    assert_eq!(distinct.len(), runs.len());
    let mut sharded: Vec<_> = (0..3).flat_map(|index| toy.enumerate(&exhaust, Shard { index, count: 3 }).0).collect();
    sharded.sort();
    assert_eq!(sharded, Vec::from_iter(distinct));
    let (latencies, _) = toy.enumerate(&Exhaust { labels: vec!["net ".into()], ..exhaust }, Shard::WHOLE);
    assert_eq!(latencies, [vec![], vec!["net latency#0=1"]]);
}

#[test]
fn an_enumeration_says_what_it_left_out() {
    let toy = Toy(|ask| (ask.below("wide", 100) == 50).then_some("bug"));
    let (runs, coverage) = toy.enumerate(&Exhaust { max_choices: 1, labels: Vec::new() }, Shard::WHOLE);
    assert_eq!(runs.len(), 2);
    assert_eq!((coverage.unfinished, coverage.sampled), (true, ["wide".to_owned()].into()));
}

#[test]
fn a_search_is_charged_the_cpu_time_of_its_runs_and_nothing_else() {
    struct Costly;

    impl Simulator for Costly {
        fn stream(
            &self,
            requests: &mut (dyn Iterator<Item = Request> + Send),
            take: &mut Take<'_>,
        ) -> Result<(), Error> {
            for request in requests {
                if take(request, Outcome { cpu: Duration::from_secs(3600), ..Outcome::default() }).is_break() {
                    break;
                }
            }
            Ok(())
        }
    }
    let base = Request::default();
    let mut probe = Probe::new(&Costly, &base, "bug", Duration::from_secs(7 * 3600));
    assert!(probe.recover(0, &[], &[], 1000).is_none());
    assert_eq!((probe.runs, probe.cut_short), (7, true));
}
