//! A job's token can do what the job needs, for as long as it needs to, and no more.

use super::view::View;
use super::{Verdict, require};
use crate::history::Access::{Read, Write};
use crate::history::{History, JobKind};

pub fn token_never_expires_in_use(view: &View) -> Verdict {
    for call in &view.calls {
        let Some(token) = call.token else { continue };
        let expires = view.history.tokens[token].expires;
        require!(call.at < expires, "at {:.0?} it used a token that had expired at {expires:.0?}", call.at);
    }
    Ok(())
}

pub fn token_is_scoped(history: &History) -> Verdict {
    for token in &history.tokens {
        let job = &history.jobs[token.job];
        let needed: &[_] = match &job.kind {
            JobKind::Plan => &[("metadata", Read)],
            JobKind::Report => &[],
            JobKind::Update(own) => {
                let scope = &token.repositories;
                let covers =
                    || scope.as_ref().map(|ids| ids.iter().map(|id| history.name(*id)).collect::<Vec<_>>().join(", "));
                require!(
                    own.len() == 1 && scope.as_ref() == Some(own),
                    "rollout {}: a job's token covers {}, not one repository of its own",
                    job.rollout,
                    covers().as_deref().unwrap_or("the whole installation")
                );
                &[("actions", Write), ("checks", Read), ("contents", Read), ("pull_requests", Read), ("statuses", Read)]
            }
        };
        for (permission, access) in &token.permissions {
            require!(
                needed.iter().any(|(name, most)| name == permission && access <= most),
                "rollout {}: a token has {access:?} access to {permission}, which its job does not need",
                job.rollout
            );
        }
    }
    Ok(())
}
