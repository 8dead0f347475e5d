//! Real things that outlive a seed.

use std::error::Error;
use std::path::Path;

/// Something real that seeds share, such as a database server.
///
/// Each job has its own instance, in a helper process, so nothing that it does disturbs the simulation. A seed reads
/// the text from [`set_up`](Fixture::set_up) with [`Sim::fixture`](crate::Sim::fixture), and talks to the real thing
/// inside [`real_io`](crate::real_io).
pub trait Fixture: Send + Sync + 'static {
    /// Scenarios that give the same name share one instance.
    fn name(&self) -> &str;

    /// Starts the thing, before the first seed that needs it.
    ///
    /// The folder is private, and is removed after [`tear_down`](Fixture::tear_down). The text returned differs from
    /// job to job, so keep it out of the trace.
    fn set_up(&mut self, folder: &Path) -> Result<String, Box<dyn Error + Send + Sync>>;

    /// Restores the starting state. Runs before each seed, whose predecessor may have been killed at any moment.
    fn reset(&mut self) -> Result<(), Box<dyn Error + Send + Sync>>;

    /// Stops the thing. Runs when the sweep ends, even if it was killed or `set_up` failed.
    fn tear_down(&mut self);
}
