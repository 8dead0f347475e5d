//! The rerace binary and its built-in scenarios.
