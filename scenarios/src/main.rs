//! The `rerace` binary.

fn main() {}
