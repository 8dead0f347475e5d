//! Bugs that need a size or an order of calls that a test's author would have to guess. Each case only names the
//! operations, and leaves the rest to the seed. The bugs were known when the cases were written.

mod async_executor_lost_wake;
mod canopydb_lost_on_reopen;
mod crossbeam_deque_popped_twice;
mod mobc_cancelled_get;

use std::process::ExitCode;

use rerace::Scenario;

fn main() -> ExitCode {
    let cases = vec![
        Scenario::new("async-executor-lost-wake", async_executor_lost_wake::body),
        Scenario::new("canopydb-lost-on-reopen", canopydb_lost_on_reopen::body),
        Scenario::new("crossbeam-deque-popped-twice", crossbeam_deque_popped_twice::body),
        Scenario::new("mobc-cancelled-get", mobc_cancelled_get::body),
    ];
    rerace::main(cases.into_iter().map(|case| case.seeds(1000)).collect())
}
