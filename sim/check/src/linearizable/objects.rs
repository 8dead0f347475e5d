//! The ready-made models: a register, a map, a queue and a lock.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::hash::Hash;
use std::marker::PhantomData;

use super::Model;
use super::foresight::{self, Calls, Foresight};

/// What the ready-made models answer.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reply<V> {
    /// The change was made.
    Done,
    /// The call's condition did not hold, and nothing changed.
    Refused,
    /// The value that was found.
    Value(V),
    /// There was no value.
    Empty,
}

impl<V> From<Option<V>> for Reply<V> {
    fn from(found: Option<V>) -> Self {
        found.map_or(Reply::Empty, Reply::Value)
    }
}

fn done_if<V>(condition: bool, change: impl FnOnce()) -> Reply<V> {
    condition.then(change).map_or(Reply::Refused, |()| Reply::Done)
}

/// One value, or none.
#[derive(Debug, Clone)]
pub struct Register<V>(Option<V>);

/// A call on a [`Register`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum RegisterCall<V> {
    /// Answered by [`Reply::Value`] or [`Reply::Empty`].
    Read,
    /// Answered by [`Reply::Done`].
    Write(V),
    /// Writes the second value if the register holds the first. Answered by [`Reply::Done`] or [`Reply::Refused`].
    CompareAndSet(Option<V>, V),
}

impl<V> Register<V> {
    /// A register that starts empty.
    pub fn new() -> Self {
        Self(None)
    }

    /// A register that starts with this value.
    pub fn holding(value: V) -> Self {
        Self(Some(value))
    }
}

impl<V> Default for Register<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<V: Clone + Eq + Hash + Debug> Model for Register<V> {
    type State = Option<V>;
    type Call = RegisterCall<V>;
    type Reply = Reply<V>;

    fn start(&self) -> Option<V> {
        self.0.clone()
    }

    fn step(&self, held: &mut Option<V>, call: &RegisterCall<V>) -> Reply<V> {
        match call {
            RegisterCall::Read => held.clone().into(),
            RegisterCall::Write(new) => done_if(true, || *held = Some(new.clone())),
            RegisterCall::CompareAndSet(expected, new) => done_if(held == expected, || *held = Some(new.clone())),
        }
    }

    fn only_reads(&self, call: &RegisterCall<V>, reply: Option<&Reply<V>>) -> bool {
        matches!(call, RegisterCall::Read) || reply == Some(&Reply::Refused)
    }
}

/// A register for each key, each empty at first. Keys are told apart by `==`.
///
/// Beyond 2,000 keys, two that `Debug` shows differently are taken to differ, unless an earlier such pair was equal.
#[derive(Debug, Clone)]
pub struct Map<K, V>(PhantomData<fn(K, V)>);

/// A call on a [`Map`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum MapCall<K, V> {
    /// Answered by [`Reply::Value`] or [`Reply::Empty`].
    Get(K),
    /// Answered by [`Reply::Done`].
    Put(K, V),
    /// Answered by [`Reply::Done`], whether or not the key had a value.
    Delete(K),
    /// Writes the second value if the key has the first. Answered by [`Reply::Done`] or [`Reply::Refused`].
    CompareAndSet(K, Option<V>, V),
}

impl<K, V> MapCall<K, V> {
    fn key(&self) -> &K {
        let (MapCall::Get(key) | MapCall::Put(key, _) | MapCall::Delete(key) | MapCall::CompareAndSet(key, ..)) = self;
        key
    }
}

impl<K, V> Map<K, V> {
    /// A map that starts empty.
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<K, V> Default for Map<K, V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: PartialEq + Debug, V: Clone + Eq + Hash + Debug> Model for Map<K, V> {
    type State = Option<V>;
    type Call = MapCall<K, V>;
    type Reply = Reply<V>;

    fn start(&self) -> Option<V> {
        None
    }

    fn step(&self, held: &mut Option<V>, call: &MapCall<K, V>) -> Reply<V> {
        match call {
            MapCall::Get(_) => held.clone().into(),
            MapCall::Put(_, new) => done_if(true, || *held = Some(new.clone())),
            MapCall::Delete(_) => done_if(true, || *held = None),
            MapCall::CompareAndSet(_, expected, new) => done_if(held == expected, || *held = Some(new.clone())),
        }
    }

    fn key(&self, call: &MapCall<K, V>) -> Option<String> {
        Some(format!("{:?}", call.key()))
    }

    fn same_key(&self, one: &MapCall<K, V>, other: &MapCall<K, V>) -> Option<bool> {
        Some(one.key() == other.key())
    }

    fn only_reads(&self, call: &MapCall<K, V>, reply: Option<&Reply<V>>) -> bool {
        matches!(call, MapCall::Get(_)) || reply == Some(&Reply::Refused)
    }
}

/// Values that leave in the order in which they came.
#[derive(Debug, Clone)]
pub struct Queue<V>(PhantomData<fn(V)>);

/// A call on a [`Queue`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum QueueCall<V> {
    /// Answered by [`Reply::Done`].
    Enqueue(V),
    /// Answered by [`Reply::Value`] or [`Reply::Empty`].
    Dequeue,
}

impl<V> Queue<V> {
    /// A queue that starts empty.
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<V> Default for Queue<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<V: Clone + Eq + Hash + Debug> Model for Queue<V> {
    type State = VecDeque<V>;
    type Call = QueueCall<V>;
    type Reply = Reply<V>;

    fn start(&self) -> VecDeque<V> {
        VecDeque::new()
    }

    fn step(&self, queue: &mut VecDeque<V>, call: &QueueCall<V>) -> Reply<V> {
        match call {
            QueueCall::Enqueue(value) => done_if(true, || queue.push_back(value.clone())),
            QueueCall::Dequeue => queue.pop_front().into(),
        }
    }

    fn only_reads(&self, _: &QueueCall<V>, reply: Option<&Reply<V>>) -> bool {
        reply == Some(&Reply::Empty)
    }

    fn __may_reply(&self, queue: &VecDeque<V>, call: &QueueCall<V>, reply: &Reply<V>) -> bool {
        match (call, reply) {
            (QueueCall::Dequeue, Reply::Value(value)) => queue.front() == Some(value),
            (QueueCall::Dequeue, _) => queue.is_empty(),
            (QueueCall::Enqueue(_), _) => true,
        }
    }

    fn __foresee(&self, calls: &Calls<QueueCall<V>, Reply<V>>) -> Foresight {
        foresight::of_a_queue(calls)
    }
}

/// A lock that has at most one owner, and never expires.
#[derive(Debug, Clone)]
pub struct Lock<O>(PhantomData<fn(O)>);

/// A call on a [`Lock`], by this owner.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum LockCall<O> {
    /// Answered by [`Reply::Done`], or by [`Reply::Refused`] if anyone has the lock, the caller included.
    Acquire(O),
    /// Answered by [`Reply::Done`], or by [`Reply::Refused`] unless the caller has the lock.
    Release(O),
}

impl<O> Lock<O> {
    /// A lock that starts free.
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<O> Default for Lock<O> {
    fn default() -> Self {
        Self::new()
    }
}

impl<O: Clone + Eq + Hash + Debug> Model for Lock<O> {
    type State = Option<O>;
    type Call = LockCall<O>;
    type Reply = Reply<O>;

    fn start(&self) -> Option<O> {
        None
    }

    fn step(&self, owner: &mut Option<O>, call: &LockCall<O>) -> Reply<O> {
        match call {
            LockCall::Acquire(caller) => done_if(owner.is_none(), || *owner = Some(caller.clone())),
            LockCall::Release(caller) => done_if(owner.as_ref() == Some(caller), || *owner = None),
        }
    }

    fn only_reads(&self, _: &LockCall<O>, reply: Option<&Reply<O>>) -> bool {
        reply == Some(&Reply::Refused)
    }
}
