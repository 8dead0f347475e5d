//! What `/proc` says of a process, whether it runs or has ended and not been waited for.

use super::identity::Ids;
use super::{Pid, Process};
use crate::kernel::Kernel;

/// What each process is told that it uses. The real figure would depend on the simulator.
const MEMORY: u64 = 64 << 20;

/// As much of a program's name as Linux keeps, and then zeroes.
#[derive(Clone, Copy)]
pub(super) struct Name([u8; 15]);

impl Name {
    pub fn of(process: &Process) -> Name {
        Name(std::array::from_fn(|at| process.image.name.as_bytes().get(at).copied().unwrap_or(0)))
    }
}

pub(crate) struct Listing {
    pub(super) pid: Pid,
    pub(super) name: Name,
    pub(super) state: char,
    pub(super) parent: Pid,
    pub(super) group: Pid,
    pub(super) session: Pid,
    pub(super) users: Ids,
    pub(super) groups: Ids,
    pub(super) threads: usize,
}

impl Listing {
    fn name(&self) -> String {
        String::from_utf8_lossy(&self.name.0).trim_end_matches('\0').to_owned()
    }

    pub fn comm(&self) -> String {
        format!("{}\n", self.name())
    }

    pub fn stat(&self) -> String {
        let Listing { pid, state, parent, group, session, threads, .. } = self;
        let (name, [counts, rest]) = (self.name(), [9, 32].map(|fields| " 0".repeat(fields)));
        format!("{pid} ({name}) {state} {parent} {group} {session} 0 -1{counts} 20 0 {threads}{rest}\n")
    }

    pub fn statm(&self) -> String {
        format!("{0} {0} 0 0 0 0 0\n", MEMORY >> 12)
    }

    pub fn status(&self) -> String {
        let Listing { pid, state, parent, threads, .. } = self;
        let ids = |[real, effective, saved]: Ids| format!("{real}\t{effective}\t{saved}\t{effective}");
        let (name, users, groups) = (self.name(), ids(self.users), ids(self.groups));
        let word = if *state == 'Z' { "zombie" } else { "sleeping" };
        let memory = ["Peak", "Size", "HWM", "RSS"].map(|it| format!("Vm{it}:\t{} kB\n", MEMORY >> 10)).concat();
        format!(
            "Name:\t{name}\nState:\t{state} ({word})\nTgid:\t{pid}\nPid:\t{pid}\nPPid:\t{parent}\nUid:\t{users}\n\
             Gid:\t{groups}\n{memory}Threads:\t{threads}\n"
        )
    }
}

impl Kernel {
    /// `None` if there is no such process.
    pub fn listing(&mut self, pid: Pid) -> Option<Listing> {
        if !self.has_process(pid) {
            return self.processes.children.ended.iter().find(|it| it.pid == pid).map(|it| it.listing());
        }
        let (threads, process) = (self.threads_of(pid).len(), &*self.process_of(pid));
        let (&Process { parent, group, session, .. }, name) = (process, Name::of(process));
        let (users, groups) = (process.identity.users, process.identity.groups);
        Some(Listing { pid, name, state: 'S', parent, group, session, users, groups, threads })
    }

    /// Those of the current node, the ended ones last.
    pub fn listed_processes(&self) -> Vec<Pid> {
        let mut all = self.processes_of(self.current_node());
        let ended = self.processes.children.ended.iter().map(|it| it.listing());
        all.extend(Vec::from_iter(ended.filter(|it| all.contains(&it.parent)).map(|it| it.pid)));
        all
    }
}
