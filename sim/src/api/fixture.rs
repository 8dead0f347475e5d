//! Real things that outlive a seed.

use std::error::Error;
use std::path::Path;

/// Something real that seeds share, such as a database server.
///
/// Each job has its own instance, in a helper process, so nothing that it does disturbs the simulation. A seed reads
/// the text from [`set_up`](Fixture::set_up) with [`Sim::fixture`](crate::Sim::fixture), and talks to the real thing
/// inside [`real_io`](crate::real_io).
///
/// A method that works or blocks for twice the scenario's [`timeout`](crate::Scenario::timeout), and for at least 20
/// seconds, is taken to hang, and its process is killed.
pub trait Fixture: Send + Sync + 'static {
    /// What [`Sim::fixture`](crate::Sim::fixture) knows it by. A job has one fixture of each name set up at a time.
    fn name(&self) -> &str;

    /// All that decides what [`set_up`](Fixture::set_up) makes, such as a schema.
    ///
    /// Scenarios share one instance if they give the same name and the same settings. With `None`, each scenario has
    /// its own set up. That is the default, except for a type with no fields, whose values cannot differ.
    fn settings(&self) -> Option<String> {
        (size_of_val(self) == 0).then(|| std::any::type_name::<Self>().to_owned())
    }

    /// Starts the thing, before the first seed that needs it.
    ///
    /// The folder is private, and is removed after [`tear_down`](Fixture::tear_down). The text returned differs from
    /// job to job, so keep it out of the trace.
    fn set_up(&mut self, folder: &Path) -> Result<String, Box<dyn Error + Send + Sync>>;

    /// Restores the starting state. Runs before each seed, whose predecessor may have been killed at any moment.
    fn reset(&mut self) -> Result<(), Box<dyn Error + Send + Sync>>;

    /// Stops the thing. Runs when the sweep ends, even if it was killed or `set_up` failed.
    fn tear_down(&mut self);

    /// Whether it is only files, from which each run starts a server of its own. This and the next are for
    /// `rerace-postgres`.
    #[doc(hidden)]
    fn __is_simulated(&self) -> bool {
        false
    }

    /// Starts that server inside a run, before its body. An error says why it cannot be.
    #[doc(hidden)]
    fn __start(&self, _: &super::Sim) -> Result<(), String> {
        Ok(())
    }
}
