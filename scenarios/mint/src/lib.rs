//! Shard selection behind graced flags, as rerace scenarios.
//!
//! A fleet of pods chooses a shard for each new run from flags that it caches. Operators change those flags while it
//! runs, and a stamp on each change makes every pod switch at one moment.
//!
//! | Module | Job |
//! |---|---|
//! | `system` | The system under test, with its planted flaws |
//! | `store` | Its flag store, on SQLite and on PostgreSQL |
//! | `check` | The checks, over a history of commits and answers |
//! | `world` | The nodes, the replica, the traffic and the faults |
//! | `scenarios` | What the operators do |

#![forbid(unsafe_code)]

mod check;
mod scenarios;
mod store;
mod system;
mod world;

pub use scenarios::scenarios;
