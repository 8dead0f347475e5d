//! Bug: a worker whose job panics counts the job as done before it counts the panic, so `join` can return while
//! `panic_count` is short. This is the example in the docs of `panic_count`.
//! Source: `cargo rerace test` on the crate's own `test_recovery_from_subtask_panic`. Buggy: 1.8.1. No fix yet.

pub fn body() {
    let pool = threadpool::ThreadPool::new(4);
    for n in 0..10 {
        pool.execute(move || assert!(n % 2 != 0, "a job fails"));
    }
    pool.join();
    assert_eq!(pool.panic_count(), 5, "join returned before every panic was counted");
}
