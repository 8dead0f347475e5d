//! The symbols by which this crate stands in for the C library.

pub(super) mod entries;
mod intercepts;
