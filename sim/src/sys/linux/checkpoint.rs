//! The end of a run's [set-up](crate::model::Setup), where its process may be copied for each seed of the block.
//!
//! All simulated threads share one OS thread, and all files lie in memory, so a real `fork` copies the whole run. Invariant:
//! a copy and a run that was never copied do the same here, so they are the same run.

use super::base::meter;
use super::base::mode::{self, kernel, privately};
use super::host::ending::{self, PARENT};
use super::host::rewind::tripwire;
use super::host::{heap, real_io, signals};
use super::instrument::watch;
use super::loader;
use super::syscall::{mappings, real_files};
use crate::model::Checkpoint;

/// The run has reached its checkpoint.
pub(crate) fn pass() {
    if kernel(|kernel| kernel.run.checkpoint == Some(Checkpoint::Sought)) {
        kernel(|kernel| kernel.run.findings.has_checkpoint = true);
        ending::finish(None);
    }
    privately(|| {
        let parent = PARENT.get().expect("a run has one");
        let can_be_copied = kernel(mappings::settle) && !real_io::HAS_BEEN_USED.get();
        if can_be_copied && parent.wants_copies() {
            tripwire::trip();
            parent.make_copies();
            // A fork ends the trapping of calls.
            signals::trap_while(mode::trapping());
        }
        if can_be_copied {
            real_files::unshare_memories();
            mode::peek(mappings::map_all_again);
        }
        let request = parent.request();
        meter::restart();
        kernel(|kernel| {
            kernel.pass_checkpoint(&request);
            heap::begin_watching(kernel);
        });
        watch::begin_search();
        // SAFETY: the set-up has had the same sites, so no code is changed.
        loader::each_patched(&mut |patched| unsafe { patched.begin_search() });
    });
}
