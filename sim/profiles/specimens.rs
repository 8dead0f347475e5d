//! The testbed's races and busy programs, for builds other than the testbed's own.

#[path = "../testbed/src/busy.rs"]
mod busy;
#[path = "../testbed/src/plain.rs"]
mod plain;
#[path = "../testbed/src/textbook.rs"]
mod textbook;
#[path = "../testbed/src/unannotated.rs"]
mod unannotated;

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[cfg(feature = "jemalloc")]
#[global_allocator]
static ALLOCATOR: jemalloc::Jemalloc = jemalloc::Jemalloc;

fn main() -> std::process::ExitCode {
    let scenarios = [textbook::scenarios(), plain::scenarios(), busy::scenarios(), unannotated::scenarios()];
    rerace::main(scenarios.into_iter().flatten().collect())
}
