//! The first job: which release goes out, to which repositories, in which order.

use serde_json::json;

use super::api::{self, ApiError, Release, Repository};
use super::output::{Level, Output};
use super::trigger::{Event, MAIN};
use super::{Config, Context, Variant};

/// The Release workflow's job that makes a release public. The name is a contract with that workflow.
pub const PUBLISH_JOB: &str = "publish the release";
/// GitHub's limit on the jobs of a matrix.
const MAX_REPOSITORIES: usize = 256;

#[derive(Debug)]
pub struct Plan {
    /// The release's tag.
    pub release: String,
    pub repositories: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error("could not tell what was published: {0}")]
    Release(ApiError),
    #[error("could not list the repositories: {0}")]
    Listing(ApiError),
    #[error("{0} repositories do not fit in a matrix of {MAX_REPOSITORIES} jobs")]
    TooMany(usize),
}

/// Runs the job. `None` means that there is nothing to roll out.
pub async fn run(context: &Context, event: &Event, output: &mut Output) -> Result<Option<Plan>, PlanError> {
    let plan = make(context, event).await;
    match &plan {
        Ok(Some(Plan { release, repositories })) => {
            output.paragraph(&format!("Rolling out {release} to {} repositories.", repositories.len()));
        }
        Ok(None) => output.paragraph("No release was published, so there is nothing to roll out."),
        Err(error) => output.annotate(Level::Error, "The plan failed", &error.to_string()),
    }
    plan
}

async fn make(context: &Context, event: &Event) -> Result<Option<Plan>, PlanError> {
    let Some(release) = release(context, event).await.map_err(PlanError::Release)? else {
        return Ok(None);
    };
    let listed = list(context).await.map_err(PlanError::Listing)?;
    let repositories = in_order(&context.config, listed);
    if repositories.len() > MAX_REPOSITORIES {
        return Err(PlanError::TooMany(repositories.len()));
    }
    Ok(Some(Plan { release: release.tag_name, repositories }))
}

async fn release(context: &Context, event: &Event) -> api::Result<Option<Release>> {
    let Context { config, built_in: api, .. } = context;
    let latest = || config.retry(|| api.latest_release(&config.template));
    let Event::WorkflowRun(run) = event else { return latest().await };

    if config.variant == Variant::MergeOnlyTrigger {
        let newest = config.retry(|| api.newest_commit(&config.template, MAIN)).await?;
        if !run.is_at_release_commit() || newest != run.head_sha {
            return Ok(None);
        }
    }
    let jobs = config.retry(|| api.jobs(&config.template, run.id)).await?;
    let publish = jobs.iter().find(|job| job.name == PUBLISH_JOB && job.conclusion.as_deref() == Some("success"));
    let Some(started) = publish.and_then(|job| job.started_at) else { return Ok(None) };
    // After a pre-release, the latest release is an older one.
    Ok(latest().await?.filter(|release| release.published_at >= started))
}

async fn list(context: &Context) -> api::Result<Vec<Repository>> {
    let Context { config, app, .. } = context;
    let token = || app.installation(config.installation, None, json!({ "metadata": "read" }));
    let api = config.retry(token).await?;
    let max_pages = if config.variant == Variant::FirstPageOnly { 1 } else { usize::MAX };
    config.retry(|| api.repositories(max_pages)).await
}

/// Unlisted repositories by name, since newcomers tend to have few checks; then the configured order.
fn in_order(config: &Config, listed: Vec<Repository>) -> Vec<String> {
    let mut ranked: Vec<(Option<usize>, String)> = listed
        .into_iter()
        .filter(|repository| !repository.archived && repository.full_name != config.template)
        .map(|Repository { full_name, .. }| (config.order.iter().position(|name| *name == full_name), full_name))
        .collect();
    ranked.sort();
    ranked.dedup();
    ranked.into_iter().map(|(_, name)| name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn newcomers_go_first_and_the_slowest_goes_last() {
        let listed = ["devices", "new", "template", "old", "site", "Zebra", "triage"]
            .map(|name| Repository { full_name: format!("acme/{name}"), archived: name == "old" });
        assert_eq!(
            in_order(&crate::fleet::config(Variant::Accepted), listed.into()),
            ["acme/Zebra", "acme/new", "acme/site", "acme/triage", "acme/devices"]
        );
    }
}
