//! The rollout itself. It talks to GitHub's REST API at a base URL and depends on nothing else here.

pub mod api;
pub mod job;
pub mod output;
pub mod plan;
pub mod report;
mod retry;
pub mod trigger;
mod variant;
pub mod workflow;

use std::sync::Arc;

pub use variant::Variant;

/// The settings that the template repository keeps for its rollout.
#[derive(Debug)]
pub struct Config {
    /// The template's `owner/name`.
    pub template: String,
    /// The release app's installation.
    pub installation: u64,
    /// The file name of the update bot's workflow in each repository.
    pub bot_workflow: String,
    /// The branch of the bot's pull request.
    pub update_branch: String,
    /// Repositories by the duration of their checks, fastest first.
    pub order: Vec<String>,
    /// Whether a `retry-after` header may lengthen the gap between attempts.
    pub honour_retry_after: bool,
    pub variant: Variant,
}

/// What a job is given when it starts on a runner.
pub struct Context {
    pub config: Arc<Config>,
    /// Authenticated by the job's built-in token, which reaches the template only.
    pub built_in: api::Api,
    /// Authenticated as the release app, which can only ask for installation tokens.
    pub app: api::Api,
}
