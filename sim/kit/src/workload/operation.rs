//! What a test has named: its operations, its checks and its limits.

use std::any::Any;
use std::fmt::Debug;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use rerace::{FaultKind, Node, secs};

use super::Draw;

pub(super) type Boxed<R> = Pin<Box<dyn Future<Output = R>>>;
pub(super) type Check<T> = Box<dyn Fn(T) -> Boxed<()> + Send + Sync>;

/// A call's result, of any type that can be compared.
pub trait Reply: Any + Debug + Send + Sync {
    /// `None` if the other is of another type.
    fn equals(&self, other: &dyn Reply) -> Option<bool>;
    fn type_name(&self) -> &'static str;
}

impl<R: PartialEq + Debug + Send + Sync + 'static> Reply for R {
    fn equals(&self, other: &dyn Reply) -> Option<bool> {
        (other as &dyn Any).downcast_ref::<R>().map(|other| self == other)
    }

    fn type_name(&self) -> &'static str {
        std::any::type_name::<R>()
    }
}

/// A call's result, if results are judged.
pub(super) type Kept = Option<Arc<dyn Reply>>;

pub(super) enum Action<T> {
    /// The future gives `None` if the seed has cancelled the call.
    Async(Box<dyn Fn(T, Draw) -> Boxed<Option<Kept>> + Send + Sync>),
    Blocking(Box<dyn Fn(T, Draw) -> Kept + Send + Sync>),
    Replace(Box<dyn Fn(T, Draw) -> Boxed<T> + Send + Sync>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Manner {
    Plain,
    Cancellable,
    Waiting,
    Alone,
}

impl Manner {
    pub fn may_be_dropped(self) -> bool {
        matches!(self, Manner::Cancellable | Manner::Waiting)
    }
}

pub(super) struct Operation<T> {
    pub name: String,
    pub manner: Manner,
    pub action: Action<T>,
    /// The one client that calls it, if it has one. Clients are numbered from 1.
    pub owner: Option<u64>,
}

pub(super) struct Crashes<T> {
    pub kinds: Vec<FaultKind>,
    pub reopen: Box<dyn Fn() -> Boxed<T> + Send + Sync>,
}

pub struct Spec<T> {
    pub(super) operations: Vec<Operation<T>>,
    pub(super) checks: Vec<Check<T>>,
    pub(super) last_checks: Vec<Check<T>>,
    /// How many clients own operations.
    pub(super) owners: u64,
    pub(super) max_clients: u64,
    pub(super) max_calls: u64,
    pub(super) longest_pause: Duration,
    pub(super) patience: Duration,
    /// Empty if the clients run on the node that runs the workload.
    pub(super) nodes: Vec<Node>,
    pub(super) crashes: Option<Crashes<T>>,
}

impl<T> Spec<T> {
    pub(super) fn crash_kinds(&self) -> &[FaultKind] {
        self.crashes.as_ref().map_or(&[], |crashes| &crashes.kinds)
    }

    /// How long a call that may wait for ever does so.
    pub(super) fn longest_wait(&self) -> Duration {
        self.longest_pause.saturating_add(secs(1))
    }
}

impl<T> Default for Spec<T> {
    fn default() -> Self {
        Spec {
            operations: Vec::new(),
            checks: Vec::new(),
            last_checks: Vec::new(),
            owners: 0,
            max_clients: 16,
            max_calls: 10_000,
            longest_pause: secs(2),
            patience: secs(2 * 3600),
            nodes: Vec::new(),
            crashes: None,
        }
    }
}
