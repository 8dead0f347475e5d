//! The instrumentation that is specific to x86-64. A port adds a folder beside this one with the same items.

pub(super) mod pads;
pub(super) mod sites;
pub(super) mod thunks;
pub(super) mod translation;
pub(super) mod translator;
