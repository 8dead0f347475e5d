//! The test attribute of rerace.
