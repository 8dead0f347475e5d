//! The planted flaws. Each is a small branch beside the right behaviour; search for its name to find it.

rerace::named! {
    pub enum Flaw {
        /// The primary acknowledges a commit before the standby has it.
        AsyncReplication = "async-replication",
        /// The clients run with `synchronous_commit = off`, so a commit is acknowledged before it is on any disk.
        UnsyncedCommits = "unsynced-commits",
        /// Nothing ends the transaction of a client that has gone silent.
        NoTimeout = "no-timeout",
    }
}
