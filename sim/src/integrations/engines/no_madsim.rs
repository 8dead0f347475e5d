//! Stands in for madsim in an ordinary build, so that its callers need no `cfg`.

pub(crate) fn block_on<F: Future>(future: F, on_tokio: impl FnOnce(F) -> F::Output) -> F::Output {
    on_tokio(future)
}

pub(crate) fn demand_its_own_nodes() {}

pub(crate) fn demand_a_runtime() {}

pub(super) fn catch_up() {}
