//! What long and hard histories cost. Time is judged by the budget's steps, and memory by counting allocations.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::time::Duration;

use rerace_check::linearizable::QueueCall::{Dequeue, Enqueue};
use rerace_check::linearizable::RegisterCall::{Read, Write};
use rerace_check::linearizable::Reply::{Done, Empty, Value};
use rerace_check::linearizable::{History, Model, Queue, QueueCall, Register, Reply, Verdict};

thread_local! {
    /// The bytes that this thread has in use, and the most that it has had.
    static BYTES: Cell<(i64, i64)> = const { Cell::new((0, 0)) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(change: i64) {
    let (used, most) = BYTES.get();
    BYTES.set((used + change, most.max(used + change)));
}

// SAFETY: every call is passed on to the system's allocator as it is.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as i64);
        // SAFETY: as the caller promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as i64));
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(block, layout) }
    }
}

/// The verdict within so many steps, and the most memory that it took.
fn measured<M: Model>(history: History<M>, steps: u64) -> (Verdict, i64) {
    BYTES.set((0, 0));
    let history = history.budget(steps);
    (history.check(), BYTES.get().1)
}

/// It passes in five steps an operation, and one ten times as long takes at most fifteen times the memory.
#[track_caller]
fn assert_is_linear<M: Model>(operations: u64, history: impl Fn(u64) -> History<M>) {
    let [short, long] = [operations, 10 * operations].map(|operations| {
        let (verdict, bytes) = measured(history(operations), 5 * operations);
        assert_eq!(verdict, Verdict::Linearizable);
        bytes
    });
    assert!(short < 20_000_000 && long <= 15 * short, "{short} bytes, and then {long}");
}

const T: fn(u64) -> Duration = Duration::from_millis;

fn serial<M: Model>(history: &mut History<M>, at: u64, call: M::Call, reply: M::Reply) {
    let call = history.begin("a", T(2 * at), call);
    history.end(call, T(2 * at + 1), reply);
}

/// The enqueues overlap in pairs, and the later of each pair comes out first. `taken` may spoil a dequeue's reply.
fn two_producers<M>(model: M, operations: u64, taken: impl Fn(u64) -> Reply<u64>) -> History<M>
where
    M: Model<Call = QueueCall<u64>, Reply = Reply<u64>>,
{
    let (mut history, pairs) = (History::new(model), operations / 4);
    for i in 0..pairs {
        let calls = [("a", 2 * i + 1), ("b", 2 * i)].map(|(who, it)| history.begin(who, T(2 * i), Enqueue(it)));
        calls.into_iter().for_each(|call| history.end(call, T(2 * i + 1), Done));
    }
    (0..2 * pairs).for_each(|i| serial(&mut history, pairs + i, Dequeue, taken(i)));
    history
}

fn fill_then_drain<M: Model<Call = QueueCall<u64>, Reply = Reply<u64>>>(model: M, operations: u64) -> History<M> {
    let (mut history, values) = (History::new(model), operations / 2);
    (0..values).for_each(|i| serial(&mut history, i, Enqueue(i), Done));
    (0..values).for_each(|i| serial(&mut history, values + i, Dequeue, Value(i)));
    history
}

/// A queue as a user would write it, with no short cut.
struct Plain;

impl Model for Plain {
    type State = <Queue<u64> as Model>::State;
    type Call = QueueCall<u64>;
    type Reply = Reply<u64>;

    fn start(&self) -> Self::State {
        Self::State::new()
    }

    fn step(&self, queue: &mut Self::State, call: &Self::Call) -> Reply<u64> {
        Queue::new().step(queue, call)
    }
}

#[test]
fn enqueues_that_overlap_cost_no_guesses() {
    assert_is_linear(100, |operations| two_producers(Queue::new(), operations, Value));
}

#[test]
fn a_state_that_grows_is_not_kept_at_each_step() {
    assert_is_linear(10_000, |operations| fill_then_drain(Queue::new(), operations));
    assert_is_linear(2_000, |operations| fill_then_drain(Plain, operations));
}

#[test]
fn calls_with_no_reply_cost_nothing_until_they_are_needed() {
    for (operations, some_take_effect) in [(20_000, false), (2_000, true)] {
        assert_is_linear(operations, |operations| {
            let mut history = History::new(Register::new());
            for i in 0..operations / 2 {
                let lost = (i % 25 == 0).then(|| history.begin("c", T(4 * i), Write(u64::MAX - i)));
                serial(&mut history, 2 * i, Write(i), Done);
                let is_seen = some_take_effect && lost.is_some() && i % 50 == 0;
                serial(&mut history, 2 * i + 1, Read, Value(if is_seen { u64::MAX - i } else { i }));
            }
            history
        });
    }
}

#[test]
fn a_queue_may_lose_replies_to_both_its_calls() {
    let mut history = History::new(Queue::new());
    let calls = (0..2_000).map(|i| (Enqueue(i), Done)).chain((0..2_000).map(|i| (Dequeue, Value(i))));
    for ((call, reply), at) in calls.zip(0..) {
        if at % 49 == 7 { drop(history.begin("c", T(2 * at), call)) } else { serial(&mut history, at, call, reply) }
    }
    assert_eq!(history.budget(100_000).check(), Verdict::Linearizable);
}

#[test]
fn a_wrong_reply_in_a_long_queue_is_found() {
    let told = |wrong: Reply<u64>| {
        let history = two_producers(Queue::new(), 1_000, |i| if i == 400 { wrong.clone() } else { Value(i) });
        let Verdict::Violated(violation) = history.check() else { panic!("{wrong:?} was not refused") };
        violation.explanation
    };
    assert!(told(Empty).contains("Yet a's Dequeue returned Empty (1.300 s"));
    assert!(told(Value(3)).starts_with("a's Dequeue returned Value(3) (0.506 s"));
    assert!(told(Value(999)).starts_with("a's Dequeue returned Value(999)"));

    let swapped = |i| Value([(400, 402), (402, 400)].iter().find(|it| it.0 == i).map_or(i, |it| it.1));
    let Verdict::Violated(violation) = two_producers(Queue::new(), 1_000, swapped).check() else { panic!("it passed") };
    assert_eq!(violation.operations, [401, 403, 900]);
}

#[test]
fn the_budget_bounds_memory() {
    let steps = 300_000;
    for operations in [100, 2_000] {
        let (verdict, bytes) = measured(two_producers(Plain, operations, Value), steps);
        assert!(matches!(verdict, Verdict::Unknown(_)), "{verdict:?}");
        assert!(bytes < (32 * steps + 1_000 * operations) as i64, "{bytes} bytes");
    }
}
