//! What we know of the insides of particular libraries.
//!
//! None of it is promised by their authors. So each module has a check, which says so in the report when an executable is
//! not as expected.

pub(in crate::sys) mod go;
pub(in crate::sys) mod helpers;
