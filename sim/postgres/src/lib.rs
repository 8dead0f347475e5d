//! A real PostgreSQL server inside a rerace simulation.
