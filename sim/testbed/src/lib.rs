//! Specimen programs that the simulator is tested on.
