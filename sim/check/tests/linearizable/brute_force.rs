//! The checker agrees with trying every order, and the operations that it names are a contradiction by themselves.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rerace_check::linearizable::{
    History, Lock, LockCall, Map, MapCall, Model, Queue, QueueCall, Register, RegisterCall, Reply, Verdict,
};

const CASES: u32 = 1500;

#[derive(Debug, Clone)]
struct Operation<C> {
    call: C,
    begun: u64,
    /// `None` if the reply was lost.
    ended: Option<u64>,
    /// `None` if it may have any reply, or no effect.
    reply: Option<Reply<u8>>,
}

type States<M> = BTreeMap<Option<String>, <M as Model>::State>;

fn step<M: Model>(model: &M, states: &mut States<M>, call: &M::Call) -> M::Reply {
    model.step(states.entry(model.key(call)).or_insert_with(|| model.start()), call)
}

/// Tries every order of all the keys together, with no memory and no short cut.
fn has_order<M: Model<Reply = Reply<u8>>>(model: &M, states: &States<M>, left: &[&Operation<M::Call>]) -> bool {
    left.is_empty()
        || left.iter().enumerate().any(|(index, next)| {
            if left.iter().any(|other| other.ended.is_some_and(|ended| ended < next.begun)) {
                return false;
            }
            let (rest, mut after) = ([&left[..index], &left[index + 1..]].concat(), states.clone());
            let reply = step(model, &mut after, &next.call);
            match &next.reply {
                Some(recorded) => *recorded == reply && has_order(model, &after, &rest),
                None => has_order(model, &after, &rest) || has_order(model, states, &rest),
            }
        })
}

/// Histories of a store whose calls take effect up to a little outside their spans, and whose replies may be lost.
fn compare<M>(model: M, calls: impl Strategy<Value = M::Call>)
where
    M: Model<Reply = Reply<u8>, Call: Clone> + Clone,
{
    let drawn = (calls, 0..12u64, 0..6u64, 0..6u64, prop::bool::weighted(0.2), prop::bool::weighted(0.3));
    let config = Config { cases: CASES, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let violated = Cell::new(0);
    let outcome = TestRunner::new(config).run(&prop::collection::vec(drawn, 2..8), |mut drawn| {
        drawn.sort_by_key(
            |&(_, begun, length, delay, _, strays)| if strays { 2 * delay } else { begun + delay.min(length) },
        );
        let (mut states, mut operations) = (States::<M>::new(), Vec::new());
        let mut history = History::new(model.clone());
        for (call, begun, length, _, lost, _) in drawn {
            // Beginnings are even and ends are odd, so that the order of recording decides nothing.
            let (begun, ended) = (2 * begun, (!lost).then_some(2 * (begun + length) + 1));
            let reply = Some(step(&model, &mut states, &call)).filter(|_| !lost);
            let pending = history.begin("c", Duration::from_secs(begun), call.clone());
            if let Some((ended, reply)) = ended.zip(reply.clone()) {
                history.end(pending, Duration::from_secs(ended), reply);
            }
            operations.push(Operation { call, begun, ended, reply });
        }
        let possible = |all: &[Operation<M::Call>]| has_order(&model, &States::<M>::new(), &Vec::from_iter(all));
        match history.check() {
            Verdict::Linearizable => prop_assert!(possible(&operations)),
            Verdict::Violated(violation) => {
                violated.set(violated.get() + 1);
                prop_assert!(!possible(&operations));
                for (index, operation) in operations.iter_mut().enumerate() {
                    operation.reply.take_if(|_| !violation.operations.contains(&index));
                }
                prop_assert!(!possible(&operations), "the evidence is no contradiction: {violation}");
            }
            Verdict::Unknown(reason) => prop_assert!(operations.iter().all(|it| it.ended.is_none()), "{reason}"),
        }
        Ok(())
    });
    outcome.unwrap_or_else(|error| panic!("{error}"));
    assert!((CASES / 25..CASES / 2).contains(&violated.get()), "{} cases were violations", violated.get());
}

#[test]
fn on_a_register() {
    let swap = (prop::option::of(0..3u8), 0..3u8).prop_map(|(old, new)| RegisterCall::CompareAndSet(old, new));
    compare(Register::new(), prop_oneof![Just(RegisterCall::Read), (0..3u8).prop_map(RegisterCall::Write), swap]);
}

#[test]
fn on_a_map() {
    let calls = (0..6, 0..2u8, prop::option::of(0..2u8), 0..2u8).prop_map(|(kind, key, old, new)| match kind {
        0 | 1 => MapCall::Get(key),
        2 | 3 => MapCall::Put(key, new),
        4 => MapCall::Delete(key),
        _ => MapCall::CompareAndSet(key, old, new),
    });
    compare(Map::new(), calls);
}

#[test]
fn on_a_queue() {
    compare(Queue::new(), prop_oneof![Just(QueueCall::Dequeue), (0..3u8).prop_map(QueueCall::Enqueue)]);
}

#[test]
fn on_a_queue_whose_values_mostly_differ() {
    compare(Queue::new(), prop_oneof![Just(QueueCall::Dequeue), any::<u8>().prop_map(QueueCall::Enqueue)]);
}

/// A queue that starts so full that its states are changed in place, and not kept.
#[derive(Clone)]
struct Padded;

impl Model for Padded {
    type State = (Vec<u8>, <Queue<u8> as Model>::State);
    type Call = QueueCall<u8>;
    type Reply = Reply<u8>;

    fn start(&self) -> Self::State {
        (vec![0; 400], Queue::new().start())
    }

    fn step(&self, (_, queue): &mut Self::State, call: &Self::Call) -> Reply<u8> {
        Queue::new().step(queue, call)
    }

    fn only_reads(&self, call: &Self::Call, reply: Option<&Reply<u8>>) -> bool {
        Queue::new().only_reads(call, reply)
    }
}

#[test]
fn on_a_large_state() {
    compare(Padded, prop_oneof![Just(QueueCall::Dequeue), (0..3u8).prop_map(QueueCall::Enqueue)]);
}

/// These are too long to try every order of, so the queue's short cuts are compared with a search that has none.
#[test]
fn a_queues_foresight_changes_no_verdict() {
    let drawn = (any::<bool>(), 0..24u64, 0..5u64, 0..5u64, prop::bool::weighted(0.1), prop::bool::weighted(0.08));
    let config = Config { cases: CASES, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let violated = Cell::new(0);
    let outcome = TestRunner::new(config).run(&prop::collection::vec(drawn, 9..13), |mut drawn| {
        drawn.sort_by_key(
            |&(_, begun, length, delay, _, strays)| if strays { 5 * delay } else { begun + delay.min(length) },
        );
        let (mut queue, mut hinted, mut plain) =
            (Queue::new().start(), History::new(Queue::new()), History::new(Padded));
        for ((enqueues, begun, length, _, lost, _), value) in drawn.into_iter().zip(0..) {
            let call = if enqueues { QueueCall::Enqueue(value % 10) } else { QueueCall::Dequeue };
            let (reply, times) = (Queue::new().step(&mut queue, &call), [2 * begun, 2 * (begun + length) + 1]);
            let [begun, ended] = times.map(Duration::from_secs);
            let calls = (hinted.begin("c", begun, call.clone()), plain.begin("c", begun, call));
            if !lost {
                hinted.end(calls.0, ended, reply.clone());
                plain.end(calls.1, ended, reply);
            }
        }
        let (hinted, plain) = (hinted.check(), plain.check());
        violated.set(violated.get() + u32::from(matches!(plain, Verdict::Violated(_))));
        prop_assert_eq!(std::mem::discriminant(&hinted), std::mem::discriminant(&plain), "{:?} {:?}", hinted, plain);
        Ok(())
    });
    outcome.unwrap_or_else(|error| panic!("{error}"));
    assert!((CASES / 25..CASES / 2).contains(&violated.get()), "{} cases were violations", violated.get());
}

#[test]
fn on_a_lock() {
    compare(Lock::new(), prop_oneof![(0..2u8).prop_map(LockCall::Acquire), (0..2u8).prop_map(LockCall::Release)]);
}
