//! The handle to a running simulation.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::net::IpAddr;
use std::ops::RangeBounds;
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use super::{Node, span};
use crate::kernel::{NodeId, net};
use crate::model::source::Ask;
use crate::model::{EventKind, Failure, FailureKind};
use crate::sys::{self, Unpreempted, kernel};

struct Shared {
    params: BTreeMap<String, String>,
    fixtures: BTreeMap<String, String>,
    nodes: Mutex<BTreeMap<NodeId, Node>>,
}

static CURRENT: OnceLock<Shared> = OnceLock::new();

/// The running simulation: its nodes, its clock, its choices and its faults.
///
/// Every choice has a label, and a default value that shrinking moves it toward. Choices are recorded under the node that
/// asks, so a new one in one place does not move those made elsewhere.
#[derive(Clone)]
pub struct Sim(&'static Shared);

impl Sim {
    pub(crate) fn begin(params: BTreeMap<String, String>, fixtures: BTreeMap<String, String>) -> Sim {
        Sim(CURRENT.get_or_init(|| Shared { params, fixtures, nodes: Mutex::default() }))
    }

    pub(super) fn params(&self) -> &'static BTreeMap<String, String> {
        &self.0.params
    }

    /// The simulation that this code is running in, if any.
    pub fn current() -> Option<Sim> {
        CURRENT.get().map(Sim)
    }

    /// The run's seed. Draw from [`number`](Sim::number) and its kin instead where you can, since those shrink.
    pub fn seed(&self) -> u64 {
        kernel(|kernel| {
            kernel.run.has_drawn = true;
            kernel.run.seed
        })
    }

    /// The value of a [parameter](crate::Scenario::param).
    ///
    /// # Panics
    /// If the scenario does not declare it.
    #[track_caller]
    pub fn param(&self, key: &str) -> &'static str {
        let Some(value) = self.0.params.get(key) else { panic!("the scenario declares no parameter {key:?}") };
        value
    }

    /// The text that the [`Fixture`](crate::Fixture) of this name returned when it was set up.
    ///
    /// # Panics
    /// If the scenario has no such fixture.
    #[track_caller]
    pub fn fixture(&self, name: &str) -> &'static str {
        let Some(text) = self.0.fixtures.get(name) else {
            panic!("the scenario has no fixture {name:?}; add it with Scenario::fixture")
        };
        text
    }

    /// True simulated time since the run began, whatever the nodes' clocks say.
    pub fn now(&self) -> Duration {
        kernel(|kernel| kernel.now().since_start())
    }

    /// A folder that starts empty, has the same name in every run, and exists only inside the run. So is
    /// [`std::env::temp_dir`], which is another.
    pub fn scratch(&self) -> &'static Path {
        sys::scratch()
    }

    /// The node of this name, which is made on first use. Programs reach it as the host `NAME` or `NAME.test`.
    ///
    /// # Panics
    /// Unless the name is 1 to 63 ASCII letters, digits, dashes, underscores and dots, and is not `localhost`.
    #[track_caller]
    pub fn node(&self, name: &str) -> Node {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        assert!(
            (1..64).contains(&name.len()) && name.bytes().all(allowed) && !name.eq_ignore_ascii_case("localhost"),
            "{name:?} cannot name a node: use 1 to 63 letters, digits, dashes, underscores and dots, but not localhost"
        );
        let id = kernel(|kernel| kernel.node_named(name));
        assert!(usize::from(id.0) < NodeId::LIMIT, "a simulation has room for {} nodes", NodeId::LIMIT);
        self.node_by_id(id)
    }

    /// The node that the calling thread belongs to.
    pub fn current_node(&self) -> Node {
        self.node_by_id(kernel(|kernel| kernel.current_node()))
    }

    /// The node that has this address, such as a connection's peer.
    pub fn node_at(&self, ip: IpAddr) -> Option<Node> {
        kernel(|kernel| net::node_at(&kernel.run.nodes, ip)).map(|id| self.node_by_id(id))
    }

    fn node_by_id(&self, id: NodeId) -> Node {
        let _whole = Unpreempted::begin();
        let mut nodes = self.0.nodes.lock().unwrap_or_else(PoisonError::into_inner);
        nodes.entry(id).or_insert_with(|| Node::new(id)).clone()
    }

    /// A number from the range. The default one is the least.
    ///
    /// # Panics
    /// If the range is empty.
    #[track_caller]
    pub fn number(&self, label: &str, range: impl RangeBounds<u64>) -> u64 {
        let Some((first, last)) = super::kit::ends(range) else { panic!("the range for {label:?} is empty") };
        first + draw(label, &Ask::Number { first, last })
    }

    /// A duration from the range. The default one is the least, and searches favour those that end at a deadline.
    ///
    /// # Panics
    /// If the range is reversed or has no end.
    #[track_caller]
    pub fn duration(&self, label: &str, range: impl RangeBounds<Duration>) -> Duration {
        let (first, last) = span(range);
        let aim = kernel(|kernel| kernel.run.clock.until_next_deadline());
        Duration::from_nanos(first + draw(label, &Ask::Duration { first, last, aim }))
    }

    /// The index of one of the names. The default one is the first. Seed files record the name, not the index, and
    /// number its repeats.
    ///
    /// # Panics
    /// If there are no names.
    #[track_caller]
    pub fn pick(&self, label: &str, names: &[impl AsRef<str>]) -> usize {
        assert!(!names.is_empty(), "there is nothing to pick from for {label:?}");
        let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
        draw(label, &Ask::Pick(&names)) as usize
    }

    /// True with about this probability. The default value is false.
    pub fn chance(&self, label: &str, probability: f64) -> bool {
        draw(label, &Ask::Flag(probability.clamp(0.0, 1.0))) != 0
    }

    /// Lets the other tasks of this runtime go first, as often as the seed says.
    ///
    /// The seed [changes the order of tasks](crate::Scenario::reorder_tasks) without it. Where that order matters
    /// most, this makes every order likely, under a label of your own.
    pub async fn reorder(&self, label: &str) {
        for _ in 0..self.number(label, 0..8) {
            tokio::task::yield_now().await;
        }
    }

    /// Adds an event of the current node to the trace.
    pub fn event(&self, kind: EventKind, text: impl Display) {
        sys::say(None, kind, None, format_args!("{text}"));
    }

    /// Records that the current node holds a lease, a lock or a token for this long from now. Timelines draw a bar.
    ///
    /// A later call with the same name on the same node renews it, or ends it if the time left is zero. Unlike a
    /// [deadline](Sim::deadline), a lease draws no faults toward itself.
    pub fn lease(&self, name: &str, left: Duration) {
        kernel(|kernel| kernel.run.say_until(kernel.current_node(), EventKind::Lease, name, kernel.now() + left));
    }

    /// Ends the run with exit code 3, because the program asked for this and it cannot be simulated faithfully.
    pub fn unsupported(&self, what: impl Display) -> ! {
        let message = sys::render(format_args!("{what} is not simulated"));
        sys::finish(Some(Failure::new(FailureKind::Unsupported, message)))
    }
}

fn draw(label: &str, ask: &Ask<'_>) -> u64 {
    kernel(|kernel| kernel.run.draw(kernel.current_node(), label, ask))
}

impl fmt::Debug for Sim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sim").field("seed", &self.seed()).field("now", &self.now()).finish_non_exhaustive()
    }
}
