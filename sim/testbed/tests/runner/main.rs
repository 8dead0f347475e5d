//! The command line and the test attribute, from outside.

mod attribute;
mod ci;
mod files;
mod library;
mod place;
mod sweep;
mod verdicts;
