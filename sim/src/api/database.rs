//! What `rerace-postgres` needs beyond the public API. It must be of the very same version.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::Node;
use super::program::recipe_of;
pub use crate::kernel::Commit;
use crate::kernel::nanos;
use crate::sys::{self, Exit, Owner, ProgramId, Recipe, Role, Unpreempted, kernel, last_lines};

/// Makes a node a database's, and lays a cluster of the machine's on its disk. Gives the cluster's path there.
pub fn install(node: &Node, cluster: Option<&str>, gates_reads: bool) -> io::Result<PathBuf> {
    let path = node.disk().path().join("postgres");
    kernel(|kernel| {
        kernel.database(node.id()).gates_reads = gates_reads;
        cluster.map_or(Ok(()), |it| kernel.lay_on_disk(it.as_bytes(), path.as_os_str().as_encoded_bytes()))
    })
    .map_err(|errno| io::Error::from_raw_os_error(errno.number()))?;
    Ok(path)
}

/// Has a folder belong to whom a server runs as.
pub fn give_to_server(folder: &Path) {
    kernel(|kernel| kernel.give_to_server(folder.as_os_str().as_encoded_bytes()));
}

/// Sets the node's wall clock to this time since 1970 while `work` runs.
pub fn at_date<T>(node: &Node, date: Duration, work: impl FnOnce() -> T) -> T {
    let step = kernel(|kernel| i128::from(nanos(date)) - i128::from(nanos(kernel.run.clock.wall(node.id()))));
    kernel(|kernel| kernel.run.clock.adjust(node.id(), step, 0));
    let result = work();
    kernel(|kernel| kernel.run.clock.adjust(node.id(), -step, 0));
    result
}

/// A program of the current node's that is not under test, and does not run as root.
#[derive(Debug)]
pub struct Server {
    id: ProgramId,
    end: mpsc::Receiver<Result<(), String>>,
}

struct Messenger(mpsc::Sender<Result<(), String>>);

impl Owner for Messenger {
    fn has_begun(&self) {}

    fn has_ended(self: Arc<Self>, exit: &Exit) {
        let _whole = Unpreempted::begin();
        let _is_unwanted =
            self.0.send(if exit.status == 0 { Ok(()) } else { Err(exit.told.clone() + &last_lines(&exit.last_words)) });
    }
}

impl Server {
    /// If it cannot be started, the run ends with the cause.
    pub fn start(command: &Command) -> Server {
        let (_whole, (sender, end)) = (Unpreempted::begin(), mpsc::channel());
        let (node, recipe) =
            (kernel(|kernel| kernel.current_node()), Recipe { role: Role::Server, ..recipe_of(command) });
        Server { id: sys::start_program(node, &recipe, Arc::new(Messenger(sender))), end }
    }

    /// It must not have ended.
    pub fn signal(&self, signal: i32) {
        sys::signal_program(self.id, signal);
    }

    /// Waits for its end, for so long at most. An error says how it failed.
    pub fn wait(&self, limit: Duration) -> Option<Result<(), String>> {
        self.end.recv_timeout(limit).ok()
    }
}

/// See `Database::lose_connection`.
pub fn lose_connection(node: &Node, client: &Node, when: Commit) {
    kernel(|kernel| kernel.database(node.id()).losses.push((client.id(), when)));
}

/// See `Database::lose_connections`.
pub fn lose_connections(node: &Node, chance: f64) {
    kernel(|kernel| kernel.database(node.id()).loss_chance = chance);
}

/// See `Database::slow_gates`.
pub fn slow_gates(node: &Node, chance: f64, longest: Duration) {
    kernel(|kernel| {
        let database = kernel.database(node.id());
        (database.delay_chance, database.longest_delay) = (chance, longest);
    });
}

/// See `Database::forbid_deadlocks`.
pub fn forbid_deadlocks(node: &Node) {
    kernel(|kernel| kernel.database(node.id()).forbids_deadlocks = true);
}
