//! What a queue can promise.

rerace::named! {
    /// A promise of a job queue. Its [name](rerace::Named::name) is that of the check that fails.
    #[non_exhaustive]
    pub enum Promise {
        /// An enqueue succeeds, unless a fault is in its way.
        EnqueueSucceeds = "enqueue-succeeds",
        /// Once the faults have healed, each job that was enqueued runs to its end, or uses up its attempts.
        AtLeastOnce = "at-least-once",
        /// No job begins while a live worker is running it. A worker is not live if it has crashed or lost its
        /// connections, or if its lease may have run out.
        OneWorker = "one-worker",
        /// A job that has succeeded on a live worker does not run again.
        NoRerun = "no-rerun",
        /// No job's [effect](super::JobQueue::effects) is committed twice.
        EffectOnce = "effect-once",
        /// No job runs more often than its [limit](super::JobQueue::max_attempts).
        RetryLimit = "retry-limit",
        /// A handler is given only jobs that were enqueued.
        NothingInvented = "nothing-invented",
    }
}
