//! Starting a plain test's servers, and the commands that prepare them, before the test.

use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::Executable;
use crate::kernel::NodeId;
use crate::model::{Failure, FailureKind, NOTHING, Startup, gist};
use crate::sys::{self, Exit, Owner, ProgramId, Recipe, Role, kernel, last_lines};

/// In simulated time.
const LONGEST_START: Duration = Duration::from_secs(600);

type Variables = Vec<(OsString, Option<OsString>)>;

/// Follows a server, or the set-up.
struct Keeper {
    /// As in `--with postgres`.
    option: String,
    has_succeeded: AtomicBool,
}

impl Keeper {
    fn give_up(&self, why: &str, output: &str) -> ! {
        let head = format!("{} {why}", self.option);
        let message = head.clone() + &last_lines(output);
        sys::finish(Some(Failure { place: Some(gist(&head)), ..Failure::new(FailureKind::Unsupported, message) }))
    }

    /// Starts a program, and returns once `is_ready` holds.
    fn start(option: String, recipe: &Recipe, goal: &str, is_ready: impl Fn(&Keeper) -> bool) {
        let keeper = Arc::new(Keeper { option, has_succeeded: AtomicBool::new(false) });
        let (ProgramId(pid), mut waited) = (sys::start_program(NodeId::MAIN, recipe, keeper.clone()), Duration::ZERO);
        while !is_ready(&keeper) {
            if waited > LONGEST_START {
                let output = kernel(|it| it.has_process(pid).then(|| it.process_of(pid).output.0.clone()));
                let why = format!("did not {goal} within ten simulated minutes");
                keeper.give_up(&why, &String::from_utf8_lossy(&output.unwrap_or_default()));
            }
            let pause = (waited / 8).max(Duration::from_millis(1));
            sys::sleep_until(kernel(|kernel| kernel.now() + pause));
            waited += pause;
        }
    }
}

impl Owner for Keeper {
    fn has_begun(&self) {}

    /// One that ends well may have left a daemon behind. Once the test runs, that may stop a server on purpose.
    fn has_ended(self: Arc<Self>, exit: &Exit) {
        self.has_succeeded.store(exit.status == 0, Relaxed);
        if exit.status != 0 && !kernel(|kernel| kernel.are_servers_open()) {
            self.give_up(&format!("failed: {}", exit.told), &exit.last_words);
        }
    }
}

/// The variables that cargo has for the test, and the first so many servers.
pub(super) fn variables(test: &Executable, servers: usize) -> Variables {
    let mut variables = Vec::from_iter(test.variables.iter().cloned().map(|(name, value)| (name, Some(value))));
    let own = variables.len();
    for Startup { variables: told, .. } in kernel(|kernel| kernel.run.servers.clone()).into_iter().take(servers) {
        // Of two servers of a kind, the variables name the first.
        if !told.iter().any(|(name, _)| variables[own..].iter().any(|(other, _)| other == &**name)) {
            variables.extend(told.into_iter().map(|(name, value)| (name.into(), value.map(Into::into))));
        }
    }
    variables
}

/// Starts the run's servers in turn, and then runs `setup`.
pub(super) fn start(test: &Executable, setup: &str) {
    let _whole = sys::Unpreempted::begin();
    let recipe = |program, arguments, variables: Option<Variables>, role| Recipe {
        program,
        title: None,
        arguments,
        inherits_environment: variables.is_some(),
        variables: variables.unwrap_or_default(),
        folder: Some(test.folder.clone()),
        role,
    };
    for (index, Startup { name, program, arguments, folder, ready_line, is_the_users, .. }) in
        kernel(|kernel| kernel.run.servers.clone()).into_iter().enumerate()
    {
        folder.inspect(|folder| kernel(|kernel| kernel.give_to_server(folder.as_os_str().as_encoded_bytes())));
        let listens = || kernel(|kernel| kernel.network().listens());
        let (before, variables) = (listens(), is_the_users.then(|| variables(test, index)));
        let has_line = |(file, line): &(_, String)| {
            std::fs::read_to_string(file).is_ok_and(|text| text.lines().any(|it| it.trim() == line))
        };
        Keeper::start(format!("--with {name}"), &recipe(program, arguments, variables, Role::Server), "listen", |_| {
            listens() > before && ready_line.iter().all(has_line)
        });
    }
    if setup != NOTHING {
        let (arguments, variables) = (["-ec", setup].map(Into::into).into(), variables(test, usize::MAX));
        let recipe = recipe("/bin/sh".into(), arguments, Some(variables), Role::Setup);
        Keeper::start("--setup".to_owned(), &recipe, "end", |keeper| keeper.has_succeeded.load(Relaxed));
    }
}
