//! Every public item, used as it was released. None of this runs: a change that breaks a user fails to compile here.
//!
//! `ce30008.rs` has what that release added. `turmoil.rs` needs a feature, so the workspace in `sim/engines` compiles it.

/// Demands that each type has all of these traits.
macro_rules! implements {
    ($($name:ty),+ => $($bounds:tt)+) => {
        const _: fn() = || {
            fn has<T: $($bounds)+>() {}
            $(has::<$name>();)+
        };
    };
}

mod ce30008;
mod hooks;
mod postgres;
mod providers;
mod simulator;

/// The future's output, for a future that may move between threads.
fn output_of_send<T>(_: impl Future<Output = T> + Send) -> Option<T> {
    None
}

const _: [fn() -> Vec<rerace::Scenario>; 3] =
    [rerace_scenarios::scenarios, rerace_mint::scenarios, rerace_rollout::scenarios];
