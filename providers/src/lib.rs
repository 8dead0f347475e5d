//! The lease contract for queue providers, its history checker, and a SQLite provider that honours it.
