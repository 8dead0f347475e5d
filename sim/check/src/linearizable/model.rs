//! What a model is.

use std::fmt::Debug;
use std::hash::Hash;

use super::foresight::{Calls, Foresight};

/// How a store should behave if it took one call at a time: a state, and a step.
///
/// ```
/// use rerace_check::linearizable::Model;
///
/// /// Each call adds its amount, and returns the new total.
/// struct Counter;
///
/// impl Model for Counter {
///     type State = i64;
///     type Call = i64;
///     type Reply = i64;
///
///     fn start(&self) -> i64 {
///         0
///     }
///
///     fn step(&self, total: &mut i64, amount: &i64) -> i64 {
///         *total += amount;
///         *total
///     }
/// }
/// ```
pub trait Model {
    /// All that the store holds, or all that it holds under one [key](Model::key). Its memory is estimated from what it
    /// hashes.
    type State: Clone + Eq + Hash;
    /// A request. Reports show it as `Debug` does.
    type Call: Debug + PartialEq;
    /// An answer. Reports show it as `Debug` does.
    type Reply: Debug + PartialEq;

    /// The state before any call.
    fn start(&self) -> Self::State;

    /// Applies a call, and gives its reply. The same state and call must always give the same result.
    fn step(&self, state: &mut Self::State, call: &Self::Call) -> Self::Reply;

    /// The one key that the call touches. Each key then has a state of its own and is judged apart, which is far
    /// quicker. Either every call has a key, or none has; by default none has.
    fn key(&self, _call: &Self::Call) -> Option<String> {
        None
    }

    /// Whether two calls touch the same key, for keys that their text may not tell apart. By default this gives `None`,
    /// and the text decides.
    fn same_key(&self, _one: &Self::Call, _other: &Self::Call) -> Option<bool> {
        None
    }

    /// Whether the call leaves alone every state in which it gives this reply, as a read or a refused update does. With
    /// no reply, whether it leaves every state alone.
    ///
    /// Saying so makes the search quicker, and `false` is always safe. A check panics if it sees such a call change a
    /// state.
    fn only_reads(&self, _call: &Self::Call, _reply: Option<&Self::Reply>) -> bool {
        false
    }

    /// False only if the call would not give this reply, which spares the search a copy of the state.
    #[doc(hidden)]
    fn __may_reply(&self, _state: &Self::State, _call: &Self::Call, _reply: &Self::Reply) -> bool {
        true
    }

    #[doc(hidden)]
    fn __foresee(&self, _calls: &Calls<Self::Call, Self::Reply>) -> Foresight {
        Foresight::default()
    }
}
