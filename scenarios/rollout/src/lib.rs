//! A paced release rollout on GitHub Actions, tested over hours of simulated time.
//!
//! | Module | Job |
//! |---|---|
//! | `system` | The rollout: ordinary reqwest code that knows nothing of the simulator |
//! | `github` | A simulated GitHub: an axum server, runners, workflows and faults |
//! | `history` | What happened on that GitHub, as plain data |
//! | `checks` | The invariants, judged from the history alone |
//! | `weak_spots`, `measures` | What is counted and measured, but is no failure |
//! | `fleet`, `account`, `scenarios` | The repositories, and what happens to them |

#![forbid(unsafe_code)]

mod account;
mod checks;
mod fleet;
mod github;
mod history;
mod measures;
mod scenarios;
mod system;
mod weak_spots;

pub use scenarios::scenarios;
