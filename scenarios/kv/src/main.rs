//! A key-value store that three servers replicate with OmniPaxos, checked for linearizability.
//!
//! | Module | Job |
//! |---|---|
//! | `scenario` | The whole test: servers, clients, chaos and the check |
//! | `server`, `peers`, `log`, `wire` | The store, which knows nothing of the simulator |
//! | `flaw` | The mistakes that can be planted in it |

#![forbid(unsafe_code)]

mod flaw;
mod log;
mod peers;
mod scenario;
mod server;
mod wire;

fn main() -> std::process::ExitCode {
    rerace::main(vec![scenario::scenario()])
}
