//! Checks, points and fault points for production code; inert outside a rerace simulation.
