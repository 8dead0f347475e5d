//! The kinds of fault that chaos injects.

/// A kind of fault that [`Sim::chaos`](crate::Sim::chaos) can inject.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// A node or a group is cut off from the others, or a node from one other, in one direction or both.
    Partition,
    /// A node's messages are slow.
    Latency,
    /// A node's connections are reset.
    Reset,
    /// A node's UDP datagrams are lost and repeated.
    Loss,
    /// A node stops while time goes on.
    Pause,
    /// A node stops at a point, in the middle of what it is doing.
    Hold,
    /// A node's wall clock steps or drifts.
    Clock,
    /// A node crashes, and later restarts.
    Crash,
    /// One that the scenario defines, with [`ChaosPlan::fault`](crate::ChaosPlan::fault).
    Custom,
}

impl FaultKind {
    /// Those that chaos knows how to inject.
    pub(crate) const BUILT_IN: [FaultKind; 8] = [
        FaultKind::Partition,
        FaultKind::Latency,
        FaultKind::Reset,
        FaultKind::Loss,
        FaultKind::Pause,
        FaultKind::Hold,
        FaultKind::Clock,
        FaultKind::Crash,
    ];

    /// The word for it in seed files, as in `slow a`.
    pub(crate) fn verb(self) -> &'static str {
        match self {
            FaultKind::Partition => "partition",
            FaultKind::Latency => "slow",
            FaultKind::Reset => "reset",
            FaultKind::Loss => "lossy",
            FaultKind::Pause => "pause",
            FaultKind::Hold => "hold",
            FaultKind::Clock => "skew",
            FaultKind::Crash => "crash",
            FaultKind::Custom => "custom",
        }
    }
}
