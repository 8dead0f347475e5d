//! Which rules a run is made under.

use super::Sim;
use crate::model::Edition;
use crate::sys::kernel;

impl Sim {
    /// The format of the seed file that this run was saved in, or would be saved in.
    ///
    /// A saved file must go on making the same run. So a bridge that gains a new kind of step takes it only from some
    /// format on. A scenario has no need of this.
    pub fn seed_file_format(&self) -> u32 {
        match kernel(|kernel| kernel.run.edition) {
            Edition::First => 1,
            Edition::Second => 2,
        }
    }
}
