//! Starting a test that has a scenario of its own, and handing it an order.
//!
//! That is the only way in which a test's function is ever called for real. It runs as far as its call to rerace, as each
//! of its workers does. The order is a line on its standard input, whose closing asks it to stop, however that comes about.
//! The reply is a line on its standard output.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::api::{Executable, Scenario, arguments_for};
use crate::front::case::Share;
use crate::front::interrupt;
use crate::front::invocation::Invocation;
use crate::runner::catalog::Target;
use crate::runner::process::COMMAND_VARIABLE;

/// The check that a test with a scenario of its own fails, if it is run as a plain test.
pub(in crate::front) const OWN_SCENARIO: &str = "a sweep inside a simulation";
/// What sets the reply apart from the words of libtest.
pub(in crate::front) const REPLY: &str = "rerace-reply ";

#[derive(Serialize, Deserialize)]
pub(in crate::front) enum Order {
    /// Reply with a [`Description`].
    Describe,
    /// Do a share of the command, and give its reply.
    Perform {
        /// The whole command line.
        words: Vec<OsString>,
        share: Share,
        invocation: Invocation,
        /// Where it was typed.
        folder: PathBuf,
    },
}

/// As much of a scenario as it takes to list it, select it and give its parameters values.
#[derive(Serialize, Deserialize)]
pub(in crate::front) struct Description {
    name: String,
    about: String,
    seeds: u64,
    params: BTreeMap<String, Vec<String>>,
    known_failure: Option<String>,
}

impl Description {
    pub fn of(scenario: &Scenario) -> Description {
        let known_failure = scenario.expected_failure(&Target::with_defaults(scenario).params).map(str::to_owned);
        let Scenario { name, about, seeds, params, .. } = scenario;
        Description { name: name.clone(), about: about.clone(), seeds: *seeds, params: params.clone(), known_failure }
    }

    /// It is never run.
    pub fn stand_in(self) -> Scenario {
        let mut scenario = Scenario::blocking(self.name, |_| ()).about(self.about).seeds(self.seeds);
        scenario.params = self.params;
        self.known_failure.iter().fold(scenario, |scenario, check| scenario.known_failure(check))
    }
}

/// Waits for the test's reply. What it says goes to standard output, unless that is kept for JSON.
pub(super) fn hand_over<T: DeserializeOwned>(test: (&Executable, &str), order: &Order, json: bool) -> io::Result<T> {
    let mut command = test.0.command();
    command.args(arguments_for(test.1)).env(COMMAND_VARIABLE, "1").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(if json { Stdio::inherit() } else { io::stdout().into() }).spawn()?;
    let (mut input, output) = (child.stdin.take(), BufReader::new(child.stdout.take().expect("it is piped")));
    // If it has ended already, its status says more than the broken pipe.
    let _ = writeln!(input.as_mut().expect("it is piped"), "{}", serde_json::to_string(order)?);
    let (sender, replies) = mpsc::channel();
    thread::spawn(move || {
        let mut lines = output.split(b'\n').map_while(Result::ok);
        sender.send(lines.find_map(|line| line.strip_prefix(REPLY.as_bytes()).map(<[u8]>::to_vec)))
    });
    let reply = loop {
        match replies.recv_timeout(Duration::from_millis(50)) {
            Err(RecvTimeoutError::Timeout) => drop(input.take_if(|_| interrupt::requested())),
            reply => break reply.ok().flatten(),
        }
    };
    let status = child.wait()?;
    let reply = reply.and_then(|reply| serde_json::from_slice(&reply).ok());
    reply.ok_or_else(|| {
        io::Error::other(format!(
            "it ended ({status}) without a result; is its rerace of the same release as cargo-rerace?"
        ))
    })
}
