//! What we know of Go's runtime.

/// The section by which an executable of Go's is known.
pub(in crate::sys) const SECTION: &str = ".go.buildinfo";

/// Its scheduler takes a processor and gives it back, with no system call between, until a thread that it has woken runs.
pub(in crate::sys) const SCHEDULER_LOOP: [&str; 2] = ["runtime.acquirep", "runtime.releasep"];

/// Why such an executable is not patched, given where it has the functions of that loop. Zero is for one that it lacks.
pub(in crate::sys) fn why_unpatched(scheduler_loop: &[u64]) -> String {
    let reason = "it is written in Go, whose stacks have no room for a patch";
    match scheduler_loop.iter().position(|&address| address == 0) {
        Some(missing) => format!(
            "{reason}. It also has no function named {}, so its scheduler may spin until the run times out; do not strip it",
            SCHEDULER_LOOP[missing]
        ),
        None => reason.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_function_of_the_scheduler_is_named() {
        assert!(why_unpatched(&[64, 0]).contains("no function named runtime.releasep"));
        assert!(!why_unpatched(&[64, 128]).contains("no function"));
    }
}
