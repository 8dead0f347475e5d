//! What every API call passes through: faults, authentication, rate limits, permissions and the record.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::http::header::{AUTHORIZATION, RETRY_AFTER};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use rerace::{operation, secs};
use serde::Serialize;
use serde_json::json;

use super::limits::{BUILT_IN_QUOTA, INSTALLATION_QUOTA, Limited};
use super::{GitHub, World};
use crate::history::{Access, Answer, Call, Endpoint, JobId, RepositoryId, TEMPLATE, Time};

/// A bearer token. Each one tells which job is calling, which the real GitHub could not.
#[derive(Clone, Copy, Debug)]
pub enum Credential {
    App(JobId),
    BuiltIn(JobId),
    Installation(usize),
}

impl fmt::Display for Credential {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::App(job) => write!(f, "jwt.{job}"),
            Self::BuiltIn(job) => write!(f, "built-in.{job}"),
            Self::Installation(token) => write!(f, "installation.{token}"),
        }
    }
}

impl Credential {
    fn of(headers: &HeaderMap, world: &World) -> Option<(Self, JobId)> {
        let (kind, id) = headers.get(AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ")?.split_once('.')?;
        let id = id.parse().ok()?;
        let (credential, job) = match kind {
            "jwt" => (Self::App(id), id),
            "built-in" => (Self::BuiltIn(id), id),
            "installation" => (Self::Installation(id), world.history.tokens.get(id)?.job),
            _ => return None,
        };
        (job < world.history.jobs.len()).then_some((credential, job))
    }

    /// Whether it acts on the repository as more than a member of the public.
    pub fn reaches(self, world: &World, repository: RepositoryId) -> bool {
        match self {
            Self::App(_) => false,
            Self::BuiltIn(_) => repository == TEMPLATE,
            Self::Installation(token) => {
                let scope = &world.history.tokens[token].repositories;
                world.history.repositories[repository].standing().installed
                    && scope.as_ref().is_none_or(|scope| scope.contains(&repository))
            }
        }
    }

    fn may(self, world: &World, permission: &str, access: Access) -> bool {
        match self {
            Self::App(_) => false,
            Self::BuiltIn(_) => access == Access::Read,
            Self::Installation(token) => world.history.tokens[token].permissions.get(permission) >= Some(&access),
        }
    }
}

pub struct Request {
    pub endpoint: Endpoint,
    pub uri: Uri,
    pub path: BTreeMap<String, String>,
    pub query: BTreeMap<String, String>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    pub fn number(&self, parameter: &str) -> Option<usize> {
        self.query.get(parameter)?.parse().ok().filter(|number| *number > 0)
    }
}

/// A request that was let through.
pub struct Admitted<'a> {
    pub github: &'a GitHub,
    pub world: &'a mut World,
    pub request: &'a Request,
    pub credential: Credential,
    pub job: JobId,
    /// The template, if the path names none.
    pub repository: RepositoryId,
    pub now: Time,
}

pub type Handler = fn(Admitted) -> Reply;

pub struct Reply {
    pub response: Response,
    pub answer: Answer,
}

impl Reply {
    pub fn json(status: StatusCode, body: impl Serialize) -> Self {
        let answer = if status.is_success() { Answer::Success } else { Answer::Error };
        Self { response: (status, Json(body)).into_response(), answer }
    }

    pub fn error(status: StatusCode, message: &str) -> Self {
        Self::json(status, json!({ "message": message }))
    }

    pub fn not_found() -> Self {
        Self::error(StatusCode::NOT_FOUND, "Not Found")
    }

    pub fn meaning(self, answer: Answer) -> Self {
        Self { answer, ..self }
    }
}

/// The ways in which a call fails: a name, whether it takes effect first, and the seconds until the error.
const FAILURES: [(&str, bool, u64); 6] = [
    ("an error", false, 0),
    ("an error after taking effect", true, 0),
    ("a slow error", false, 10),
    ("a slow error after taking effect", true, 10),
    ("silence", false, HANG_SECONDS),
    ("silence after taking effect", true, HANG_SECONDS),
];
/// Longer than any client waits.
const HANG_SECONDS: u64 = 300;

impl GitHub {
    pub(super) async fn serve(self, request: Request, handler: Handler) -> Response {
        let _in_flight = self.requests.clone();
        let (response, delay) = self.answer(&request, handler);
        if delay > 0 {
            tokio::time::sleep(secs(delay)).await;
        }
        response
    }

    /// The response, and the seconds for which it is held back.
    fn answer(&self, request: &Request, handler: Handler) -> (Response, u64) {
        let (world, now, endpoint) = (&mut *self.world(), self.now(), request.endpoint);
        let Some((credential, job)) = Credential::of(&request.headers, world) else {
            return (bad_credentials().response, 0);
        };
        let mut repository = None;
        if let (Some(owner), Some(name)) = (request.path.get("owner"), request.path.get("repo")) {
            repository = world.history.repository_named(&format!("{owner}/{name}"));
            if repository.is_none() {
                return (Reply::not_found().response, 0);
            }
        }
        let what = match repository {
            Some(repository) => format!("{endpoint:?}({})", world.history.name(repository)),
            None => format!("{endpoint:?}"),
        };
        let operation = operation(format_args!("rollout {}: {what}", world.history.jobs[job].rollout));
        if let (Endpoint::Workflow, Some(repository)) = (endpoint, repository) {
            self.before_lookup(world, repository);
        }
        let failure = self
            .fault_happens(world.faults.call_fails, format_args!("{what} fails"))
            .then(|| FAILURES[self.sim.pick(&format!("{what} fails with"), &FAILURES.map(|(name, ..)| name))]);

        let call =
            Admitted { github: self, world, request, credential, job, repository: repository.unwrap_or(TEMPLATE), now };
        let (reply, delay) = match failure {
            None => (call.pass(handler), 0),
            Some((_, takes_effect, delay)) => {
                if takes_effect {
                    call.pass(handler);
                }
                (Reply::error(StatusCode::BAD_GATEWAY, "Server Error"), delay)
            }
        };
        let status = reply.response.status();
        match failure {
            Some((name, ..)) => operation.end(format_args!("{name}")),
            None if status.is_success() && endpoint != Endpoint::Dispatch => operation.idle(format_args!("{status}")),
            None => operation.end(format_args!("{status}")),
        }
        world.history.calls.push(Call {
            job,
            token: if let Credential::Installation(token) = credential { Some(token) } else { None },
            endpoint,
            repository,
            page: request.number("page").unwrap_or(1),
            at: now,
            answered: (delay < HANG_SECONDS).then(|| now + secs(delay)),
            answer: reply.answer,
        });
        (reply.response, delay)
    }
}

impl Admitted<'_> {
    /// Calls the handler, if the credential, the rate limits and the permissions allow it.
    fn pass(self, handler: Handler) -> Reply {
        let (endpoint, now) = (self.request.endpoint, self.now);
        let (limits, quota) = match self.credential {
            Credential::App(_) if endpoint == Endpoint::Token => return handler(self),
            Credential::App(_) => return bad_credentials(),
            _ if endpoint == Endpoint::Token => return bad_credentials(),
            Credential::Installation(token) if now >= self.world.history.tokens[token].expires => {
                return bad_credentials();
            }
            Credential::Installation(_) => (&mut self.world.installation_limits, INSTALLATION_QUOTA),
            Credential::BuiltIn(_) => (&mut self.world.built_in_limits, BUILT_IN_QUOTA),
        };
        let admitted = limits.admit(now, quota, endpoint, Arc::strong_count(&self.github.requests) - 1);
        let hour = limits.hour;
        let reset = (self.world.epoch + hour.resets).timestamp();
        let mut reply = match admitted {
            Ok(()) => self.refusal().unwrap_or_else(|| handler(self)),
            Err(limited) => rate_limited(&limited),
        };
        let headers = reply.response.headers_mut();
        headers.insert("x-ratelimit-limit", quota.into());
        headers.insert("x-ratelimit-remaining", (quota - hour.used).into());
        headers.insert("x-ratelimit-used", hour.used.into());
        headers.insert("x-ratelimit-reset", reset.into());
        headers.insert("x-ratelimit-resource", HeaderValue::from_static("core"));
        reply
    }

    fn refusal(&self) -> Option<Reply> {
        let (permission, access) = match self.request.endpoint {
            Endpoint::Token | Endpoint::Repositories => return None,
            Endpoint::Dispatch => ("actions", Access::Write),
            Endpoint::Jobs | Endpoint::Workflow | Endpoint::Runs | Endpoint::Run => ("actions", Access::Read),
            Endpoint::LatestRelease | Endpoint::Commit => ("contents", Access::Read),
            Endpoint::Pulls => ("pull_requests", Access::Read),
            Endpoint::Checks => ("checks", Access::Read),
        };
        let private = self.world.history.repositories[self.repository].private;
        let reaches = self.credential.reaches(self.world, self.repository);
        if private && !reaches {
            return Some(Reply::not_found().meaning(Answer::OutOfReach));
        }
        let public_data = !private && access == Access::Read;
        let allowed = public_data || (reaches && self.credential.may(self.world, permission, access));
        (!allowed).then(|| Reply::error(StatusCode::FORBIDDEN, "Resource not accessible by integration"))
    }
}

fn bad_credentials() -> Reply {
    Reply::error(StatusCode::UNAUTHORIZED, "Bad credentials")
}

fn rate_limited(limited: &Limited) -> Reply {
    let (status, message, retry_after) = match *limited {
        Limited::Primary => (StatusCode::FORBIDDEN, "API rate limit exceeded", None),
        Limited::Secondary { retry_after } => {
            (StatusCode::TOO_MANY_REQUESTS, "You have exceeded a secondary rate limit", retry_after)
        }
    };
    let mut reply = Reply::error(status, message).meaning(Answer::RateLimited { retry_after });
    if let Some(wait) = retry_after {
        reply.response.headers_mut().insert(RETRY_AFTER, wait.as_secs().into());
    }
    reply
}
