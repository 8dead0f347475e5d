//! Shard selection behind graced flags, as rerace scenarios.
