//! Two locks on Redis, with the stock `redis-server` as a node and the stock client.
//!
//! | Module | Job |
//! |---|---|
//! | `scenarios` | The tests: servers, their faults, and the lock kit |
//! | `lease` | A `SET NX PX` lease on one server, with fencing tokens, and a counter that it guards |
//! | `redlock` | Redlock on five servers |
//! | `key` | The commands on a lock's key, which both use |
//! | `flaw` | The mistakes that can be planted |

#![forbid(unsafe_code)]

mod flaw;
mod key;
mod lease;
mod redlock;
mod scenarios;

pub use scenarios::scenarios;
