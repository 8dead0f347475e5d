//! What every other room stands on. It knows nothing of threads, calls or patches.
//!
//! | Module | Job |
//! |---|---|
//! | [`mode`] | Knows whose code is running, and holds the kernel |
//! | [`meter`], [`plain`] | The work clock, and the statics that patched code shares with the simulator |
//! | [`real`], [`glibc`] | Find the functions that our entry points hide; what we rely on inside the C library |
//! | [`code`], [`maps`], [`elf`], [`names`] | Where code lies; what is mapped; ELF files; what functions are called |
//! | [`arch`] | What is specific to the processor |

pub(super) mod arch;
pub(super) mod code;
pub(super) mod elf;
pub(super) mod glibc;
pub(super) mod maps;
pub(super) mod meter;
pub(super) mod mode;
pub(super) mod names;
pub(super) mod plain;
pub(super) mod real;
