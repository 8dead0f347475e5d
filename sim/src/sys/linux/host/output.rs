//! Turning standard output and standard error into events, a line at a time.

use std::collections::BTreeMap;

use crate::kernel::{Kernel, NodeId, ThreadId};
use crate::model::EventKind;
use crate::sys::linux::base::mode::{SeedCell, kernel};

/// A longer line is cut into several events.
const LINE_LIMIT: usize = 4000;

struct Output {
    /// Each thread's unfinished line.
    partial: BTreeMap<ThreadId, (NodeId, Vec<u8>)>,
    last_error: String,
}

static OUTPUT: SeedCell<Output> = SeedCell::new(Output { partial: BTreeMap::new(), last_error: String::new() });

fn record(kernel: &mut Kernel, node: NodeId, line: &[u8]) -> String {
    let text = String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(line)).into_owned();
    kernel.run.say(node, EventKind::Output, None, &text);
    text
}

pub(in crate::sys) fn write(is_error: bool, bytes: &[u8]) {
    kernel(|kernel| {
        OUTPUT.with(|output| {
            let (thread, node) = (kernel.threads.current(), kernel.current_node());
            let mut line = output.partial.remove(&thread).unwrap_or((node, Vec::new())).1;
            for piece in bytes.split_inclusive(|&byte| byte == b'\n').flat_map(|line| line.chunks(LINE_LIMIT)) {
                line.extend(piece);
                if line.ends_with(b"\n") || line.len() >= LINE_LIMIT {
                    let text = record(kernel, node, &std::mem::take(&mut line));
                    if is_error && !text.is_empty() && !text.starts_with("note: ") {
                        output.last_error = text;
                    }
                }
            }
            if !line.is_empty() {
                output.partial.insert(thread, (node, line));
            }
        });
    });
}

pub(in crate::sys) fn flush_thread() {
    flush(kernel(|kernel| kernel.threads.current()));
}

pub(in crate::sys) fn flush(thread: ThreadId) {
    kernel(|kernel| {
        if let Some((node, line)) = OUTPUT.with(|output| output.partial.remove(&thread)) {
            record(kernel, node, &line);
        }
    });
}

/// Only for the end of a run.
pub(in crate::sys) fn flush_all(kernel: &mut Kernel) {
    // SAFETY: the run is ending, so whatever was interrupted never runs again.
    for (node, line) in std::mem::take(&mut unsafe { OUTPUT.seize() }.partial).into_values() {
        record(kernel, node, &line);
    }
}

/// The last line on standard error, as the end of a sentence. It often says why a program aborted. Only for the end
/// of a run.
pub(in crate::sys) fn last_error_line() -> String {
    // SAFETY: the run is ending, so whatever was interrupted never runs again.
    match &unsafe { OUTPUT.seize() }.last_error {
        line if line.is_empty() => String::new(),
        line => format!(" after printing: {line}"),
    }
}
