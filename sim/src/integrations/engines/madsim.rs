//! Running a scenario on madsim, in a build with `--cfg madsim`.
//!
//! madsim defines libc's clocks and entropy itself, so ours are left out of such a build. Our clock only follows its
//! clock, for the trace.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use madsim::runtime::Runtime;
use madsim::time::TimeHandle;
use tracing::{Level, Metadata};

use super::{Engine, Fields, Host, answer, open};
use crate::kernel::Time;
use crate::model::{EventKind, Failure, FailureKind};
use crate::sys::{self, kernel};

/// Each fault, and what heals it.
const FAULTS: [(&str, &str); 4] =
    [("kill", "restart"), ("pause", "resume"), ("clog_node", "unclog_node"), ("clog_link", "unclog_link")];

static HAS_STARTED: AtomicBool = AtomicBool::new(false);

// By madsim's number for the node.
thread_local!(static NAMES: RefCell<BTreeMap<String, String>> = const { RefCell::new(BTreeMap::new()) });

/// Runs the future on madsim, in place of the runtime that an ordinary build gives it.
pub(crate) fn block_on<F: Future>(future: F, _on_tokio: impl FnOnce(F) -> F::Output) -> F::Output {
    let runtime = Runtime::with_seed_and_config(kernel(|kernel| kernel.run.seed), madsim::Config::default());
    ManuallyDrop::new(runtime).block_on(future)
}

/// Ends the run, because this code would read the real clock and real entropy.
fn refuse(what: &str) -> ! {
    let message = format!("{what} is not simulated in a build with --cfg madsim; use madsim's runtime and its nodes");
    sys::finish(Some(Failure::new(FailureKind::Unsupported, message)))
}

pub(crate) fn demand_its_own_nodes() {
    refuse("running code on a rerace Node");
}

/// A scenario may pass only if it ran on madsim.
pub(crate) fn demand_a_runtime() {
    if !HAS_STARTED.load(Relaxed) {
        refuse("a scenario that starts no madsim runtime");
    }
}

pub(super) fn catch_up() {
    if let Some(time) = TimeHandle::try_current() {
        sys::skip_to(Time::START + time.elapsed());
    }
}

/// madsim gives a node as its name, as its number or as `NodeId(number)`.
fn name_of(node: &str) -> String {
    let node = node.strip_prefix("NodeId(").and_then(|rest| rest.strip_suffix(')')).unwrap_or(node);
    NAMES.with_borrow(|names| names.get(node).cloned()).unwrap_or_else(|| node.to_owned())
}

pub(super) struct Madsim;

impl Engine for Madsim {
    fn claims(&self, metadata: &Metadata<'_>) -> bool {
        match metadata.target() {
            "madsim::sim::task" if metadata.is_span() => true,
            "madsim::sim::task" | "madsim::sim::net::network" => *metadata.level() == Level::DEBUG,
            "madsim::sim::net::endpoint" => *metadata.level() == Level::TRACE,
            _ => false,
        }
    }

    fn host(&self, span: &str, fields: &Fields, parent: Option<Host>) -> Option<Host> {
        let id = fields.get("id");
        if span == "task" {
            return Some(Host { task: id.parse().ok(), ..parent? });
        }
        HAS_STARTED.store(true, Relaxed);
        let name = match fields.get("name") {
            "madsim-main" => "main".to_owned(),
            "" => format!("node-{id}"),
            name => name.to_owned(),
        };
        let host = Host::named(&name);
        NAMES.with_borrow_mut(|names| names.insert(id.to_owned(), name));
        Some(host)
    }

    fn event(&self, fields: &Fields) {
        let what = fields.get("message");
        if let Some(route) = what.strip_prefix("send: ") {
            open(route.to_owned(), None, EventKind::Send, route);
        } else if let Some(route) = what.strip_prefix("recv: ") {
            let sent = route.split_once(" <- ").and_then(|(to, rest)| Some((to, rest.split_once(", ")?)));
            let sent = sent.map(|(to, (from, tag))| format!("{from} -> {to}, {tag}"));
            answer(&sent.unwrap_or_default(), None, EventKind::Receive, route);
        } else if let Some(&(fault, _)) = FAULTS.iter().find(|(fault, cure)| [*fault, *cure].contains(&what)) {
            let node = name_of(&["node", "id", "src"].map(|field| fields.get(field)).concat());
            let detail = match [fields.get("dst"), fields.get("direction")] {
                ["", ""] => String::new(),
                ["", direction] => format!(" ({direction})"),
                [peer, _] => format!(" to {}", name_of(peer)),
            };
            let (subject, node) = (format!("{fault} {node}{detail}"), Some(Host::named(&node).node));
            if what == fault {
                open(subject, node, EventKind::Fault, format_args!("{what}{detail}"));
            } else {
                answer(&subject, node, EventKind::Heal, format_args!("{what}{detail}"));
            }
        }
    }
}
