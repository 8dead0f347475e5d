//! Three attempts, 15 s apart.

use std::time::Duration;

use super::api::{ApiError, Result};
use super::{Config, Variant};

const ATTEMPTS: u32 = 3;
const GAP: Duration = Duration::from_secs(15);

impl Config {
    /// The first success, or the last error.
    pub(super) async fn retry<T, F>(&self, mut call: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        for attempt in 1..ATTEMPTS {
            let error = match call().await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            tracing::warn!(attempt, %error, "will try again");
            tokio::time::sleep(self.gap_after(&error)).await;
        }
        call().await
    }

    /// As `retry`, for the calls that a repository's job makes.
    pub(super) async fn retry_in_job<T, F>(&self, mut call: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        if self.variant == Variant::AbortLoop {
            return call().await;
        }
        self.retry(call).await
    }

    fn gap_after(&self, error: &ApiError) -> Duration {
        match error {
            ApiError::Status { retry_after: Some(wait), .. } if self.honour_retry_after => GAP.max(*wait),
            _ => GAP,
        }
    }
}
