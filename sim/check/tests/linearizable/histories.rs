//! The checker on literal histories.

use std::time::Duration;

use rerace_check::linearizable::RegisterCall::{CompareAndSet, Read, Write};
use rerace_check::linearizable::Reply::{Done, Empty, Refused, Value};
use rerace_check::linearizable::{
    History, Lock, LockCall, Map, MapCall, Model, Queue, QueueCall, Register, RegisterCall, Reply, Verdict, Violation,
};

const fn s(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// A call's first second, the call, and its last second and reply if it had one.
type Line<M> = (u64, <M as Model>::Call, Option<(u64, <M as Model>::Reply)>);

fn history<M: Model>(model: M, lines: impl IntoIterator<Item = Line<M>>) -> History<M> {
    let mut history = History::new(model);
    for (number, (begun, call, ended)) in lines.into_iter().enumerate() {
        let call = history.begin(&format!("c{number}"), s(begun), call);
        if let Some((time, reply)) = ended {
            history.end(call, s(time), reply);
        }
    }
    history
}

#[track_caller]
fn violation<M: Model>(history: &History<M>) -> Violation {
    match history.check() {
        Verdict::Violated(violation) => violation,
        other => panic!("{other:?}"),
    }
}

#[track_caller]
fn passes<M: Model>(model: M, lines: impl IntoIterator<Item = Line<M>>) -> bool {
    let verdict = history(model, lines).check();
    assert!(!matches!(verdict, Verdict::Unknown(_)));
    verdict == Verdict::Linearizable
}

#[test]
fn a_read_may_see_either_side_of_a_write_in_flight_but_cannot_go_back() {
    let reads = |first, second| {
        let lines = [(0, Write(1), Some((9, Done))), (1, Read, Some((2, first))), (3, Read, Some((4, second)))];
        passes(Register::holding(0), lines)
    };
    assert!(reads(Value(0), Value(0)) && reads(Value(0), Value(1)) && reads(Value(1), Value(1)));
    assert!(!reads(Value(1), Value(0)));
}

#[test]
fn a_call_with_no_reply_takes_effect_once_at_any_later_time_or_never() {
    let reads = |values: [u8; 3]| {
        let [first, second, third] = values.map(Value);
        let lost = (2, Write(9), None);
        let lines = [(0, Read, Some((1, first))), lost, (3, Read, Some((4, second))), (5, Write(1), Some((6, Done)))];
        passes(Register::holding(0), lines.into_iter().chain([(7, Read, Some((8, third)))]))
    };
    assert!(reads([0, 0, 1]) && reads([0, 9, 1]) && reads([0, 0, 9]));
    assert!(!reads([9, 9, 1]), "before it began");
    assert!(!reads([0, 9, 9]), "twice");
}

#[test]
fn a_discarded_call_has_no_effect() {
    let mut history = history(Register::new(), [(2, Read, Some((3, Value(1))))]);
    let write = history.begin("a", s(0), Write(1));
    assert_eq!(history.check(), Verdict::Linearizable);
    history.discard(write);
    assert_eq!(violation(&history).operations, [0]);
}

#[test]
fn calls_at_one_instant_are_ordered_as_they_were_recorded() {
    assert!(!passes(Register::new(), [(0, Write(1), Some((0, Done))), (0, Read, Some((0, Empty)))]));
    let mut history = History::new(Register::new());
    let (write, read) = (history.begin("a", s(0), Write(1)), history.begin("b", s(0), Read));
    history.end(write, s(0), Done);
    history.end(read, s(0), Empty);
    assert_eq!(history.check(), Verdict::Linearizable);
}

#[test]
fn only_one_of_two_swaps_wins() {
    let swaps = |a, b| {
        passes(Register::new(), [(0, CompareAndSet(None, 1), Some((2, a))), (1, CompareAndSet(None, 2), Some((3, b)))])
    };
    assert!(swaps(Done, Refused) && swaps(Refused, Done));
    assert!(!swaps(Done, Done) && !swaps(Refused, Refused));
}

#[test]
fn a_maps_keys_are_apart() {
    use MapCall::{Delete, Get, Put};
    let get = |key, reply| {
        let lines = [(0, Put("x", 1), Some((1, Done))), (0, Put("y", 2), Some((1, Done)))];
        passes(
            Map::new(),
            lines.into_iter().chain([(2, Delete("y"), Some((3, Done))), (4, Get(key), Some((5, reply)))]),
        )
    };
    assert!(get("x", Value(1)) && get("y", Empty) && get("z", Empty));
    assert!(!get("x", Empty) && !get("y", Value(2)) && !get("z", Value(1)));
}

#[test]
fn a_queue_keeps_the_order_of_enqueues_that_do_not_overlap() {
    use QueueCall::{Dequeue, Enqueue};
    let first_out = |second_begins, reply| {
        let enqueues = [(0, Enqueue(1), Some((2, Done))), (second_begins, Enqueue(2), Some((4, Done)))];
        passes(Queue::new(), enqueues.into_iter().chain([(5, Dequeue, Some((6, reply)))]))
    };
    assert!(first_out(3, Value(1)) && first_out(1, Value(2)));
    assert!(!first_out(3, Value(2)) && !first_out(1, Empty));
}

#[test]
fn a_lock_passes_on_only_by_its_owners_release() {
    use LockCall::{Acquire, Release};
    let after = |release: Line<Lock<&'static str>>| {
        passes(Lock::new(), [(0, Acquire("a"), Some((1, Done))), release, (4, Acquire("b"), Some((5, Done)))])
    };
    assert!(after((2, Release("a"), Some((3, Done)))) && after((2, Release("a"), None)));
    assert!(!after((2, Release("c"), None)) && !after((6, Release("a"), Some((7, Done)))));
}

/// Writes of 0, 1, 2, 0 and so on, each read back.
fn rounds(count: u64) -> impl Iterator<Item = Line<Register<u64>>> {
    (0..count).flat_map(|round| {
        [(4 * round, Write(round % 3), Some((4 * round + 1, Done))), {
            (4 * round + 2, Read, Some((4 * round + 3, Value(round % 3))))
        }]
    })
}

#[test]
fn a_stale_read_in_a_long_history_is_told_in_three_operations() {
    let violation = violation(&history(Register::new(), rounds(500).chain([(2000, Read, Some((2001, Value(0))))])));
    assert_eq!(
        violation.explanation,
        "c996's Write(0) returned Done (1992.000 s to 1993.000 s).\n\
         c998's Write(1) returned Done (1996.000 s to 1997.000 s).\n\
         Yet c1000's Read returned Value(0) (2000.000 s to 2001.000 s), but only Value(1) was possible."
    );
    assert_eq!(violation.operations, [996, 998, 1000]);
}

#[test]
fn a_value_that_nobody_wrote_is_told_alone() {
    let violation = violation(&history(Register::new(), rounds(5).chain([(20, Read, Some((21, Value(7))))])));
    assert_eq!(
        violation.explanation,
        "c10's Read returned Value(7) (20.000 s to 21.000 s), but only Value(1) was possible."
    );
}

#[test]
fn the_steps_grow_with_the_length_of_a_history_and_not_with_its_lost_writes() {
    assert_eq!(history(Register::new(), rounds(20_000)).budget(50_000).check(), Verdict::Linearizable);
    let lost = (10..70).map(|value| (0, Write(value), None));
    let stale = history(Register::new(), lost.chain(rounds(20)).chain([(80, Read, Some((81, Value(0))))]));
    assert_eq!(violation(&stale.budget(500_000)).operations.len(), 3);
}

#[test]
fn a_history_too_hard_for_its_budget_is_unknown() {
    let enqueues = (0..12).map(|value| (0, (None, QueueCall::Enqueue(value)), Some((1, Done))));
    let hard = history(Queues, enqueues.chain([(2, (None, QueueCall::Dequeue), Some((3, Value(99))))]));
    let Verdict::Unknown(reason) = hard.budget(10_000).check() else { panic!("12! orders were tried") };
    assert!(reason.contains(" did not settle whether the 13 operations are"), "{reason}");
    let Verdict::Unknown(reason) = history(Register::new(), rounds(50)).budget(10).check() else { panic!("it passed") };
    assert!(reason.starts_with("10 steps did not settle whether the 100 operations are"), "{reason}");
}

#[test]
fn a_history_with_no_reply_is_no_pass() {
    let unknown = |reason: &str| Verdict::Unknown(format!("{reason}, so the history shows nothing"));
    assert_eq!(history(Register::<u8>::new(), []).check(), unknown("no call was recorded"));
    assert_eq!(history(Register::new(), [(0, Write(1), None)]).check(), unknown("no call was answered, of 1 recorded"));
}

#[test]
fn a_maps_keys_are_told_apart_by_equality_however_they_are_shown() {
    /// Its number, and how it is shown.
    struct Key(u8, &'static str);
    impl PartialEq for Key {
        fn eq(&self, other: &Key) -> bool {
            self.0 == other.0
        }
    }
    impl std::fmt::Debug for Key {
        fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str(self.1)
        }
    }
    let get = |key, reply| {
        let lines = [(0, MapCall::Put(Key(1, "a"), 7), Some((1, Done))), (2, MapCall::Get(key), Some((3, reply)))];
        passes(Map::new(), lines)
    };
    assert!(get(Key(2, "a"), Empty) && !get(Key(2, "a"), Value(7)));
    assert!(get(Key(1, "A"), Value(7)) && !get(Key(1, "A"), Empty));
}

/// A queue for each key, with none of the short cuts of the ready-made one.
struct Queues;

impl Model for Queues {
    type State = <Queue<u8> as Model>::State;
    type Call = (Option<u8>, QueueCall<u8>);
    type Reply = Reply<u8>;

    fn start(&self) -> Self::State {
        Queue::new().start()
    }

    fn step(&self, queue: &mut Self::State, (_, call): &Self::Call) -> Reply<u8> {
        Queue::new().step(queue, call)
    }

    fn key(&self, (key, _): &Self::Call) -> Option<String> {
        key.map(|key| key.to_string())
    }
}

#[test]
fn a_hard_key_hides_no_violation_in_another() {
    let enqueues = (0..12).map(|value| (0, (Some(0), QueueCall::Enqueue(value)), Some((1, Done))));
    let invented = |key| (2, (Some(key), QueueCall::Dequeue), Some((3, Value(99))));
    assert_eq!(violation(&history(Queues, enqueues.chain([invented(0), invented(1)])).budget(10_000)).operations, [13]);
}

#[test]
#[should_panic(expected = "a key to some calls and none to others")]
fn a_model_with_keys_for_only_some_calls_is_refused() {
    passes(Queues, [Some(0), None].map(|key| (0, (key, QueueCall::Dequeue), Some((1, Empty)))));
}

#[test]
#[should_panic(expected = "the model says that Write(1) only reads")]
fn a_model_that_calls_a_write_a_read_is_refused() {
    struct Careless;
    impl Model for Careless {
        type State = Option<u8>;
        type Call = RegisterCall<u8>;
        type Reply = Reply<u8>;

        fn start(&self) -> Option<u8> {
            None
        }

        fn step(&self, held: &mut Option<u8>, call: &Self::Call) -> Reply<u8> {
            Register::new().step(held, call)
        }

        fn only_reads(&self, _: &Self::Call, _: Option<&Reply<u8>>) -> bool {
            true
        }
    }
    passes(Careless, [(0, Write(1), Some((1, Done)))]);
}

#[test]
#[should_panic(expected = "c0's Read began at 2s, so it cannot end at 1s")]
fn a_reply_before_its_call_is_refused() {
    passes(Register::<u8>::new(), [(2, Read, Some((1, Empty)))]);
}
