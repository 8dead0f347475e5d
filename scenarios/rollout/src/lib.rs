//! A paced release rollout and a simulated GitHub, as rerace scenarios.
