//! Saying who is stuck, in a deadlock or a livelock.

use std::fmt::Write;

use super::{Call, Object, State, Threads};
use crate::kernel::ids::ThreadId;
use crate::kernel::nodes::Nodes;
use crate::kernel::time::Time;
use crate::model::{Failure, FailureKind, SeenThread, Standing};

impl Threads {
    /// As in `a.1`.
    pub fn label(&self, id: ThreadId) -> &str {
        &self.labels[id as usize]
    }

    /// As in `a.1 (tokio-runtime-w)`.
    pub(in crate::kernel) fn describe(&self, nodes: &Nodes, id: ThreadId) -> String {
        match (self.labels.get(id as usize), self.all.get(id as usize)) {
            (Some(label), Some(thread)) if thread.name.is_empty() || thread.name == nodes.name(thread.node) => {
                label.clone()
            }
            (Some(label), Some(thread)) => format!("{label} ({})", thread.name),
            _ => "none".to_owned(),
        }
    }

    /// The threads that are neither finished nor dead, by node.
    pub fn live(&self) -> Vec<ThreadId> {
        self.groups.iter().flat_map(|group| group.live.iter().copied()).collect()
    }

    /// Every thread that the run has had, as it now stands.
    pub fn seen(&self, nodes: &Nodes) -> Vec<SeenThread> {
        let see = |id: ThreadId| {
            let standing = match (self.get(id).state, self.get(id).awaits) {
                (State::Running, _) => Standing::Running,
                (State::Ready, _) => Standing::Ready,
                (State::Parked, _) => Standing::Stopped,
                (State::Blocked, Some(Object::Thread(other))) => Standing::Joining(other),
                (State::Blocked, _) => Standing::Waiting,
                (State::Exited, _) => Standing::Exited,
                (State::Dead, _) => Standing::Dead,
            };
            let (label, description) = (self.labels[id as usize].clone(), self.describe(nodes, id));
            SeenThread { label, description, standing, left_at: None }
        };
        (0..self.all.len() as ThreadId).map(see).collect()
    }

    pub(in crate::kernel) fn deadlock(&self, nodes: &Nodes, why: &str, stuck: &[ThreadId]) -> Failure {
        let (mut message, mut locks) = (why.to_owned(), Vec::new());
        for &id in stuck {
            let thread = self.get(id);
            let what = match (thread.state, thread.awaits) {
                (State::Parked, _) => "its node to be resumed".to_owned(),
                (_, Some(Object::Thread(other))) => format!("{} to exit", self.describe(nodes, other)),
                (_, Some(Object::Hold(_))) => "a hold".to_owned(),
                (_, Some(Object::Children(_))) => "a child process to end".to_owned(),
                (_, Some(Object::Process(_))) if thread.call == Call::Stop => "SIGCONT".to_owned(),
                (_, Some(Object::Process(_))) => "a child process to start".to_owned(),
                (_, Some(Object::Disk(_))) => "a slow disk".to_owned(),
                (_, Some(Object::Address(address))) => {
                    // Addresses differ between builds, so locks are numbered as they come up.
                    if !locks.contains(&address) {
                        locks.push(address);
                    }
                    let number = 1 + locks.iter().take_while(|&&other| other != address).count();
                    format!("lock or signal #{number}, in {}", thread.call.name())
                }
                (_, None) if thread.call == Call::EpollWait => "a task to wake or a socket to be ready".to_owned(),
                (_, None) => format!("{} to return", thread.call.name()),
            };
            let _ = write!(message, "\n  {} waits for {what}", self.describe(nodes, id));
        }
        Failure::new(FailureKind::Deadlock, message)
    }

    /// The failure of a run whose last allowed step was this one.
    pub(in crate::kernel) fn livelock(&self, nodes: &Nodes, step: u64, at: Time, remedy: &str) -> Failure {
        // The call that took the step may have gone on to begin a turn, which does not count.
        let turns = |&id: &ThreadId| self.get(id).turns - u64::from(id == self.current && self.turn_began > step);
        let busiest = self.live().into_iter().max_by_key(turns).unwrap_or(self.current);
        let message = format!(
            "still running after {step} steps and {:?} of simulated time; the busiest thread is {}. If the run is \
             meant to be this long, {remedy}",
            at.since_start(),
            self.describe(nodes, busiest),
        );
        Failure::new(FailureKind::Livelock, message)
    }
}
