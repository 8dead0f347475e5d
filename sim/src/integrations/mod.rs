//! What the simulator knows of particular libraries: `tracing`, turmoil and madsim.

pub(crate) mod engines;
pub(crate) mod logging;
