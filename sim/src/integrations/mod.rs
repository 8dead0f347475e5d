//! What the simulator knows of particular libraries.
//!
//! | Module | Job |
//! |---|---|
//! | [`logging`] | Puts `tracing` events into the trace |
//! | `sqlite` | Makes each statement a point and an event, and frees a crashed node's locks |
//! | `postgres` | Gives a real server its gates, and makes each of its statements an event |
//! | [`engines`] | Follows a turmoil or madsim simulation through its `tracing` spans |

pub(crate) mod engines;
pub(crate) mod logging;
#[cfg(native)]
#[allow(unsafe_code)]
mod postgres;
#[cfg(native)]
#[allow(unsafe_code)]
mod sqlite;

use crate::kernel::NodeId;

/// Hooks into the libraries, once in a worker. An error says which is too old.
#[cfg(native)]
pub(crate) fn prepare() -> Result<(), String> {
    sqlite::install()?;
    crate::sys::set_gates(postgres::gates());
    logging::prepare();
    Ok(())
}

/// Frees what the libraries hold for a node that has crashed.
pub(crate) fn release(#[cfg_attr(not(native), allow(unused_variables))] node: NodeId) {
    #[cfg(native)]
    {
        sqlite::release(node);
        postgres::release(node);
    }
}
