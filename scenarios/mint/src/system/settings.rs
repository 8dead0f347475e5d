//! What a pod or a web server is started with.

use std::time::Duration;

use super::{Flaw, Hosting, ShardList};

/// The two releases that a rolling deploy mixes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// Knows the mint kind and the old lock id, and nothing of shards.
    Previous,
    Current,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub release: Release,
    pub hosting: Hosting,
    /// How long a changed flag goes on being served. All graced groups share it.
    pub grace: Duration,
    pub flag_cache: Duration,
    pub organization_cache: Duration,
    /// The shards that this process has descriptors for.
    pub routable: ShardList,
    /// If set, a change is refused while a pending cutover is nearer than this.
    pub guard: Option<Duration>,
    pub flaw: Flaw,
    /// The width of a score under the flaws that narrow it.
    pub narrow_score_bits: u32,
}

impl Settings {
    pub const GRACE: Duration = Duration::from_secs(90);
    pub const CACHE_LIFETIME: Duration = Duration::from_secs(30);

    pub fn new(flaw: Flaw) -> Self {
        Settings {
            release: Release::Current,
            hosting: Hosting::SelfHosted,
            grace: if flaw == Flaw::ShortGrace { Duration::from_secs(10) } else { Self::GRACE },
            flag_cache: if flaw == Flaw::CacheForever { Duration::from_secs(1 << 30) } else { Self::CACHE_LIFETIME },
            organization_cache: Self::CACHE_LIFETIME,
            routable: ShardList::every_key(),
            guard: None,
            flaw,
            narrow_score_bits: 32,
        }
    }

    /// What start-up has to say about these settings. It starts regardless.
    pub fn warning(&self) -> Option<String> {
        let caches = self.flag_cache + self.organization_cache;
        (self.grace <= caches)
            .then(|| format!("the grace of {:?} does not exceed the cache lifetimes, {caches:?} in all", self.grace))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn start_up_warns_unless_grace_exceeds_both_caches() {
        let warns = |grace| Settings { grace: Duration::from_secs(grace), ..Settings::new(Flaw::None) }.warning();
        assert!(warns(60).is_some());
        assert_eq!(warns(61), None);
    }
}
