//! The command line and the test attribute, from outside.

mod attribute;
mod ci;
mod files;
mod place;
mod sweep;
