//! Running a [`turmoil::Sim`] inside a scenario.
//!
//! Build it as usual, without `rng_seed`: turmoil then seeds itself from the scenario's entropy. Its hosts and
//! messages appear in the trace, and a panic in any of its tasks fails the seed.
//!
//! ```no_run
//! #[rerace::test(seeds = 100)]
//! fn the_client_finishes() -> turmoil::Result {
//!     let mut sim = turmoil::Builder::new().build();
//!     sim.client("client", async { Ok(()) });
//!     rerace::turmoil::run(&mut sim)
//! }
//! ```

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use tracing::{Level, Metadata};

use super::{Engine, Fields, Host, answer, close, open};
use crate::model::{EventKind, Tag};
use crate::sys::{self, kernel};

/// Like [`turmoil::Sim::run`], with the clocks of `std::time` following turmoil's.
///
/// # Errors
/// Whatever `turmoil::Sim::run` would return.
pub fn run(sim: &mut turmoil::Sim<'_>) -> turmoil::Result {
    while !step(sim)? {}
    Ok(())
}

/// Like [`turmoil::Sim::step`], with the clocks of `std::time` following turmoil's. Outside a simulation it only steps.
///
/// # Errors
/// Whatever `turmoil::Sim::step` would return.
pub fn step(sim: &mut turmoil::Sim<'_>) -> turmoil::Result<bool> {
    let before = sim.elapsed();
    let finished = sim.step();
    if rerace_hooks::is_simulated() {
        let until = kernel(|kernel| kernel.now() + (sim.elapsed() - before));
        // Ticks would swamp the trace, but the watchdog needs a step now and then.
        if sim.elapsed().as_secs() == before.as_secs() {
            sys::skip_to(until);
        } else {
            sys::sleep_until(until);
        }
    }
    finished
}

thread_local!(static NAMES: RefCell<BTreeMap<IpAddr, String>> = const { RefCell::new(BTreeMap::new()) });

/// The name of the host that has this address, which may include a port.
fn name_of(address: &str) -> String {
    let ip = address.parse().or_else(|_| address.parse().map(|address: SocketAddr| address.ip()));
    NAMES.with_borrow(|names| names.get(&ip.ok()?).cloned()).unwrap_or_else(|| address.to_owned())
}

pub(super) struct Turmoil;

impl Engine for Turmoil {
    fn claims(&self, metadata: &Metadata<'_>) -> bool {
        let has = |field| metadata.fields().field(field).is_some();
        match metadata.target() {
            "turmoil::sim" => metadata.name() == "node",
            "turmoil" => has("nodename") || (*metadata.level() == Level::TRACE && (has("protocol") || has("addr"))),
            _ => false,
        }
    }

    fn host(&self, _: &str, fields: &Fields, _: Option<Host>) -> Option<Host> {
        Some(Host::named(fields.get("name")))
    }

    fn event(&self, fields: &Fields) {
        let [what, address, from, to, content] = ["message", "addr", "src", "dst", "protocol"].map(|it| fields.get(it));
        let packet = || format!("{from} {to} {content}");
        let host = || Some(Host::named(&name_of(address)).node);
        match what {
            "New" => {
                let host = address.parse::<IpAddr>().map(|ip| (ip, fields.get("nodename").to_owned()));
                NAMES.with_borrow_mut(|names| names.extend(host));
            }
            // This one never travels: turmoil hands it over directly.
            "Send" if content == "TCP SYN-ACK" => {}
            "Send" => drop(open(packet(), None, EventKind::Send, format_args!("to {}: {content}", name_of(to)))),
            "Delivered" => {
                answer(&packet(), None, EventKind::Receive, format_args!("from {}: {content}", name_of(from)))
            }
            "Hold" => drop(sys::say(None, EventKind::Log, None, format_args!("held on its way to {}", name_of(to)))),
            "Drop" => {
                close(&packet());
                sys::say(None, EventKind::Log, None, format_args!("dropped on its way to {}", name_of(to)));
            }
            "Crash" => {
                let step = open(address.to_owned(), host(), EventKind::Fault, "crashed");
                kernel(|kernel| kernel.run.tag(step, Tag::Crash));
            }
            "Bounce" => answer(address, host(), EventKind::Heal, "restarted"),
            _ => {}
        }
    }
}
