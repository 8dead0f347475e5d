//! A test with a scenario of its own, obeying the [order](Order) that `cargo rerace` has started it for.

use std::io::{self, Write};
use std::rc::Rc;
use std::{env, process, slice, thread};

use super::case::Reply;
use super::cli::Scenarios;
use super::commands::{self, Front, Manner};
use super::console::{Console, Sink};
use super::context::{Context, Error};
use super::interrupt;
use super::settings::variable;
use super::suite::{Description, OWN_SCENARIO, Order, REPLY, Typed, grammar};
use crate::api::Scenario;
use crate::runner::catalog;
use crate::runner::process::{COMMAND_VARIABLE, Entry};

/// Does what `cargo rerace` has started this test for, and exits. Under `cargo test` it just returns.
pub(super) fn obey_if_driven(scenario: &Scenario, entry: &Entry) {
    if rerace_hooks::is_simulated() {
        rerace_hooks::fail!(OWN_SCENARIO, "this test has a scenario of its own, so it cannot run as a plain test");
    }
    if variable(COMMAND_VARIABLE).is_none() {
        return;
    }
    let order = io::stdin().lines().next().and_then(|line| serde_json::from_str(&line.ok()?).ok());
    let reply = match order {
        Some(Order::Describe) => serde_json::to_string(&Description::of(scenario)),
        order => serde_json::to_string(&commands::answer_quietly(|| perform(scenario, entry, order))),
    };
    let written = reply.map_err(io::Error::from).and_then(|reply| writeln!(io::stdout(), "\n{REPLY}{reply}"));
    process::exit(i32::from(written.is_err()));
}

fn perform(scenario: &Scenario, entry: &Entry, order: Option<Order>) -> Result<Reply, Error> {
    let mismatch = || "cargo-rerace and this test's rerace are of different releases".to_owned();
    let Some(Order::Perform { words, mut share, invocation, folder }) = order else { return Err(mismatch().into()) };
    let Typed { mut command, jobs, cargo, .. } = Typed::read(&words).map_err(|_| mismatch())?;
    let scenarios = slice::from_ref(scenario);
    catalog::validate(scenarios)?;
    cargo.use_colours();
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        interrupt::request();
    });
    // Its workers must start in the package's folder, so from anywhere else the paths are whole.
    let package = env::current_dir().unwrap_or_default();
    let [user, home] = if folder == package { Default::default() } else { [folder, package] };
    command.anchor(&user);
    share.file = share.file.map(|file| user.join(file));
    let console = Console::new(Sink::Stderr);
    let context = Rc::new(Context { invocation, ..Context::new(entry, jobs, console.clone()) });
    Front { cases: &Scenarios { scenarios, context, home }, console: &console, manner: Manner::Part(share) }
        .run(command, grammar)
}
