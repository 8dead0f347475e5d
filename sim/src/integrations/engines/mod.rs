//! Simulations that were written for another engine.
//!
//! Such an engine runs all its hosts on one of our threads, and schedules them itself. We follow its `tracing` spans
//! and events: a span says which host is running, and an event becomes a message or a fault in the trace.

#![cfg_attr(not(any(feature = "turmoil", madsim)), allow(dead_code))]

#[cfg_attr(not(all(madsim, feature = "madsim")), path = "no_madsim.rs")]
pub(crate) mod madsim;
#[cfg(feature = "turmoil")]
pub mod turmoil;

#[cfg(all(madsim, not(feature = "madsim")))]
compile_error!("a build with `--cfg madsim` needs the `madsim` feature of rerace");

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::{Debug, Display};

use tracing::Metadata;
use tracing::field::{Field, Visit};

use crate::kernel::NodeId;
use crate::model::EventKind;
use crate::sys::{self, kernel};

pub(crate) trait Engine: Sync {
    /// Whether this span or event is one that the engine's part of the trace is made from.
    fn claims(&self, metadata: &Metadata<'_>) -> bool;

    /// Whom a new span stands for, given whom its parent does.
    fn host(&self, span: &str, fields: &Fields, parent: Option<Host>) -> Option<Host>;

    fn event(&self, fields: &Fields);
}

const ENGINES: &[&dyn Engine] = &[
    #[cfg(feature = "turmoil")]
    &turmoil::Turmoil,
    #[cfg(all(madsim, feature = "madsim"))]
    &madsim::Madsim,
];

/// Whether this build follows any engine.
pub(crate) const ANY: bool = !ENGINES.is_empty();

pub(crate) fn claiming(metadata: &Metadata<'_>) -> Option<&'static dyn Engine> {
    ENGINES.iter().copied().find(|engine| engine.claims(metadata))
}

/// The fields of a span or an event, as text.
#[derive(Default)]
pub(crate) struct Fields(Vec<(&'static str, String)>);

impl Fields {
    /// Empty if there is no such field.
    fn get(&self, name: &str) -> &str {
        self.0.iter().find(|field| field.0 == name).map_or("", |field| &field.1)
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.push((field.name(), value.to_owned()));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.0.push((field.name(), format!("{value:?}")));
    }
}

/// What runs while a span is entered.
#[derive(Clone, Copy)]
pub(crate) struct Host {
    node: NodeId,
    /// The engine's number for a task, if each of the task's turns is to be a step.
    task: Option<u64>,
}

thread_local! {
    /// How many hosts' spans the thread is in, and its own node. A program may enter a span again, inside any turn.
    static INSIDE: Cell<(u32, NodeId)> = const { Cell::new((0, NodeId::MAIN)) };
    /// The steps that still await an answer, oldest first, by what they were about.
    static OPEN: RefCell<BTreeMap<String, Vec<u64>>> = const { RefCell::new(BTreeMap::new()) };
}

impl Host {
    fn named(name: &str) -> Host {
        Host { node: kernel(|kernel| kernel.node_named(name)), task: None }
    }

    pub fn enter(self) {
        let (depth, own) = INSIDE.get();
        if depth > 0 {
            return INSIDE.set((depth + 1, own));
        }
        madsim::catch_up();
        INSIDE.set((1, kernel(|kernel| kernel.threads.act_for(self.node))));
        if let Some(task) = self.task {
            kernel(|kernel| kernel.record_turn(task));
        }
    }

    pub fn leave(self) {
        let (depth, own) = INSIDE.get();
        INSIDE.set((depth.saturating_sub(1), own));
        if depth == 1 {
            kernel(|kernel| kernel.threads.act_for(own));
        }
    }
}

/// Records a send or a fault, which a later [`answer`] about the same subject will point back to.
fn open(subject: String, node: Option<NodeId>, kind: EventKind, text: impl Display) -> u64 {
    let step = if kind == EventKind::Fault {
        let step = sys::inject(node, crate::model::Family::Custom, format_args!("{text}"));
        sys::kernel(|kernel| kernel.run.tag(step, crate::model::Tag::Lasting));
        step
    } else {
        sys::say(node, kind, None, format_args!("{text}"))
    };
    OPEN.with_borrow_mut(|open| open.entry(subject).or_default().push(step));
    step
}

/// Records a receipt or a healing. It answers the latest step about the subject, as earlier ones may have been lost.
fn answer(subject: &str, node: Option<NodeId>, kind: EventKind, text: impl Display) {
    sys::say(node, kind, close(subject), format_args!("{text}"));
}

fn close(subject: &str) -> Option<u64> {
    OPEN.with_borrow_mut(|open| {
        let steps = open.get_mut(subject)?;
        let step = steps.pop();
        if steps.is_empty() {
            open.remove(subject);
        }
        step
    })
}
