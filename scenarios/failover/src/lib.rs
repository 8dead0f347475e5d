//! A lease on a PostgreSQL primary with a streaming standby. Both are the stock server, and so is the client.
//!
//! | Module | Job |
//! |---|---|
//! | `scenario` | The test: the servers, and the lock kit |
//! | `upsets` | What befalls the primary and the first client, beyond the kit's own faults |
//! | `lease` | The lease, as one row |
//! | `flaw` | The mistakes that can be planted |

#![forbid(unsafe_code)]

mod flaw;
mod lease;
mod scenario;
mod upsets;

pub use scenario::scenarios;
