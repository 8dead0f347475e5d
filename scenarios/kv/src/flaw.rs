//! The planted flaws. Each is a small branch beside the right behaviour; search for its name to find it.

rerace::named! {
    pub enum Flaw {
        /// A server that believes itself the leader answers reads from its own copy.
        StaleRead = "stale-read",
        /// A command that a client sent twice is applied twice.
        NoDedupe = "no-dedupe",
        /// The log is never synced.
        NoFsync = "no-fsync",
        /// The file with the server's promise is truncated and written again, and not replaced by a rename.
        Truncate = "truncate",
    }
}
