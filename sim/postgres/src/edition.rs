//! What the bridge has gained since format 1 seed files. A run that was saved in one goes without, and stays the same.

use rerace::Sim;

#[derive(Clone, Copy)]
pub(crate) struct Edition {
    format: u32,
}

impl Edition {
    pub fn of(sim: &Sim) -> Self {
        Self { format: sim.seed_file_format() }
    }

    /// Whether a statement stops between its rows.
    pub fn gates_rows(self) -> bool {
        self.format >= 2
    }

    /// Whether the server's messages read the same on every version.
    pub fn hides_version(self) -> bool {
        self.format >= 2
    }
}
