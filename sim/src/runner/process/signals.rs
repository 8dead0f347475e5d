//! What signals do to the launched processes. Everything here may be called between a fork and an exec.
//!
//! A worker and a host for fixtures outlive a request to end, so that they can clean up once their socket closes.

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};

use crate::sys::END_REQUESTS;

/// The signals that ask a process to end.
pub(super) fn end_requests() -> SigSet {
    SigSet::from_iter(END_REQUESTS)
}

/// Blocks requests to end, and makes SIGCHLD interrupt a wait that unblocks it.
pub(super) fn block_for_worker() {
    set_action(Signal::SIGCHLD, Action::Discard);
    let _ = (end_requests() | Signal::SIGCHLD).thread_set_mask();
}

/// Discards requests to end. Unlike blocking or ignoring them, that is not passed on to a fixture's programs.
pub(super) fn discard_end_requests() {
    END_REQUESTS.into_iter().for_each(|request| set_action(request, Action::Discard));
}

/// Has a seed's process die with its worker. Requests to end stay blocked, since a scheduler sends them to every
/// process of a job, and only the first may act on one.
pub(super) fn reset_for_seed() {
    let _ = set_pdeathsig(Signal::SIGKILL);
    let _ = end_requests().thread_set_mask();
    set_action(Signal::SIGCHLD, Action::Default);
}

enum Action {
    Default,
    Discard,
}

#[allow(unsafe_code)]
fn set_action(which: Signal, action: Action) {
    extern "C" fn nothing(_: i32) {}
    let handler = match action {
        Action::Default => SigHandler::SigDfl,
        Action::Discard => SigHandler::Handler(nothing),
    };
    // SAFETY: the handler does nothing, and the one that it replaces is never called from here.
    let _ = unsafe { signal(which, handler) };
}
