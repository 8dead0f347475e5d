//! Real programs as nodes.

use std::ffi::OsString;
use std::panic::Location;
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::node::start_thread;
use super::task::Errand;
use super::{Node, Scenario, Task};
use crate::integrations::engines::madsim;
use crate::kernel::NodeId;
use crate::model::{Failure, FailureKind, gist, short_path};
use crate::sys::{self, Exit, Owner, ProgramId, Recipe, Role, Unpreempted, last_lines};

/// A plain function of this binary as a program of its own, for [`Node::exec`].
///
/// It has its own statics, arguments, environment, working folder and signals, and it may call `exit`. It shares no memory
/// with the scenario, so it has no [`Sim`](crate::Sim), but checks, notes and points work in it. A panic on any of its threads
/// fails the seed, unless [panics are allowed](Scenario::allow_panics). The command cannot be spawned for real.
///
/// ```
/// fn worker() {
///     static ID: std::sync::OnceLock<String> = std::sync::OnceLock::new();
///     let id = std::env::var("NODE_ID").unwrap();
///     rerace::always!("own-statics", *ID.get_or_init(|| id.clone()) == id);
/// }
///
/// #[rerace::test]
/// async fn each_node_has_its_own_statics(sim: rerace::Sim) {
///     for name in ["a", "b"] {
///         let node = sim.node(name).exec(rerace::command(worker).env("NODE_ID", name));
///         assert!(node.exited().await.unwrap().success());
///     }
/// }
/// ```
pub fn command(function: fn()) -> Command {
    Command::new(sys::name_function(function))
}

/// One of a node's programs.
pub(super) struct Program {
    node: String,
    recipe: Recipe,
    errand: Errand,
    life: Mutex<Life>,
}

/// Its latest start.
#[derive(Default)]
struct Life {
    running: Option<ProgramId>,
    ended: Option<ExitStatus>,
    /// Each says whether it was still listening.
    waiters: Vec<Box<dyn FnOnce(ExitStatus) -> bool + Send>>,
}

/// The exits of this instant that nothing has waited for. The scenario may be about to ask, and has until time passes.
static UNEXPECTED: Mutex<Vec<(Arc<Program>, Failure)>> = Mutex::new(Vec::new());

/// Hold an [`Unpreempted`] meanwhile.
fn unexpected() -> MutexGuard<'static, Vec<(Arc<Program>, Failure)>> {
    UNEXPECTED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Fails the run if a program has ended unexpectedly.
pub(crate) fn judge_exits() {
    let _whole = Unpreempted::begin();
    if let Some((_, failure)) = unexpected().first() {
        sys::finish(Some(failure.clone()));
    }
}

impl Program {
    /// Hold an [`Unpreempted`] meanwhile.
    fn life(&self) -> MutexGuard<'_, Life> {
        self.life.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn start(self: &Arc<Program>, node: &Node) {
        *self.life() =
            Life { running: Some(sys::start_program(node.id(), &self.recipe, self.clone())), ..Life::default() };
    }

    /// The failure of an exit that nobody expected. A Rust program's panic is told as one.
    fn failure(&self, Exit { status, told, last_words, .. }: &Exit) -> Failure {
        /// What a panic ends in, when it unwinds and when it aborts.
        const OF_A_PANIC: [i32; 2] = [101 << 8, 6];
        let panic = last_words.rsplit_once(" panicked at ").and_then(|(_, rest)| rest.split_once(":\n"));
        if let Some((place, text)) = panic.filter(|_| OF_A_PANIC.contains(status)) {
            let (place, text) = (short_path(place), text.lines().take_while(|line| !line.starts_with("note: ")));
            let line = place.rsplit_once(':').map_or(place, |(line, _)| line);
            let message = format!("{} panicked at {line}: {}", self.node, Vec::from_iter(text).join("\n"));
            return Failure { place: Some(place.to_owned()), ..Failure::new(FailureKind::Panic, message) };
        }
        let message = format!("{told} on {}, and nothing waited for that{}", self.node, last_lines(last_words));
        Failure { check: "exit".to_owned(), place: Some(gist(told)), ..Failure::new(FailureKind::Check, message) }
    }
}

impl Owner for Program {
    fn has_begun(&self) {
        self.errand.is_under_way();
    }

    fn has_ended(self: Arc<Self>, exit: &Exit) {
        let (_whole, status) = (Unpreempted::begin(), sys::exit_status(exit.status));
        let waiters = {
            let mut life = self.life();
            (life.running, life.ended) = (None, Some(status));
            std::mem::take(&mut life.waiters)
        };
        let listeners = waiters.into_iter().map(|waiter| waiter(status)).filter(|&listens| listens).count();
        if !status.success() && !exit.was_killed && listeners == 0 {
            unexpected().push((self.clone(), self.failure(exit)));
            start_thread(NodeId::MAIN, "exit", || {
                std::thread::sleep(Duration::from_nanos(1));
                judge_exits();
            });
        }
    }
}

/// `Command` has no getter for a cleared environment or for `arg0`, and shows them only as
/// `cd "folder" && env -i ["program"] "arg0" "argument"`.
pub(super) fn recipe_of(command: &Command) -> Recipe {
    let (program, folder) = (command.get_program(), command.get_current_dir());
    let (shown, plain) = (format!("{command:?}"), format!("{:?}", Command::new(program)));
    let in_folder =
        folder.map_or(0, |folder| format!("{:?}", Command::new(program).current_dir(folder)).len() - plain.len());
    let arguments = format!("{:?}", Command::new(program).args(command.get_args())).len() - plain.len();
    let title =
        shown[..shown.len() - arguments].rsplit_once(&format!("[{plain}] \"")).and_then(|it| it.1.strip_suffix('"'));
    Recipe {
        program: program.to_owned(),
        title: title.map(OsString::from),
        arguments: command.get_args().map(OsString::from).collect(),
        inherits_environment: !shown[in_folder..].starts_with("env -i "),
        variables: command.get_envs().map(|(name, value)| (name.to_owned(), value.map(OsString::from))).collect(),
        folder: folder.map(Into::into),
        role: Role::Program,
    }
}

impl Node {
    /// Runs an unmodified Linux program on the node, now and again after each crash.
    ///
    /// The command gives its arguments, environment and working folder, and a bare name is looked for on `PATH`. Its input
    /// is empty, and its output goes to the trace. If it cannot be started, the run ends with the cause.
    ///
    /// The seed fails, as the check `exit`, if the program ends with an error or dies of a signal, unless the scenario sent
    /// that [signal](Node::signal) or [waits](Node::exited) for the end.
    #[track_caller]
    pub fn exec(&self, command: &Command) -> Node {
        madsim::demand_its_own_nodes();
        let (_whole, errand) = (Unpreempted::begin(), Errand::given_at(Location::caller()));
        let program =
            Program { node: self.name().to_owned(), recipe: recipe_of(command), errand, life: Mutex::default() };
        let program = Arc::new(program);
        self.process(|process| {
            process.executables.push(program.clone());
            if process.crashes == 0 {
                program.start(self);
            }
        });
        self.clone()
    }

    /// Sends a signal, such as `libc::SIGTERM`, to the node's latest [program](Node::exec), if that is running.
    ///
    /// # Panics
    /// If the node has no program, or there is no such signal. To stop a node and let it continue, [pause](Node::pause) it.
    #[track_caller]
    pub fn signal(&self, signal: i32) {
        const STOP: i32 = 19;
        assert!((1..=64).contains(&signal), "there is no signal {signal}");
        assert!(signal != STOP, "use Node::pause in place of SIGSTOP");
        let (program, _whole) = (self.latest_program(), Unpreempted::begin());
        program.life().running.into_iter().for_each(|running| sys::signal_program(running, signal));
    }

    /// The exit status, to come, of the node's latest [program](Node::exec). While the task is kept, any exit is expected.
    ///
    /// The program stays down until the node has been crashed and healed.
    ///
    /// # Panics
    /// If the node has no program.
    #[track_caller]
    pub fn exited(&self) -> Task<ExitStatus> {
        let (program, _whole) = (self.latest_program(), Unpreempted::begin());
        let (finish, result) = self.process(|process| self.track(process));
        let mut life = program.life();
        unexpected().retain(|(other, _)| !Arc::ptr_eq(other, &program));
        match life.ended {
            Some(status) => _ = finish(Some(status)),
            None => life.waiters.push(Box::new(move |status| finish(Some(status)))),
        }
        Task::new(result, None, program.errand)
    }

    #[track_caller]
    fn latest_program(&self) -> Arc<Program> {
        let latest = self.process(|process| process.executables.last().cloned());
        let Some(latest) = latest else { panic!("{} has no program; give it one with Node::exec", self.name()) };
        latest
    }
}

impl Scenario {
    /// Declares that the scenario [runs](Node::exec) a program from `PATH`, and says how to get it, as in
    /// `apt install redis-server`.
    ///
    /// Where it is missing, a sweep of all scenarios leaves this one out and says so, and a sweep that names it is an error.
    #[must_use]
    pub fn needs_program(mut self, name: &str, how_to_install: &str) -> Scenario {
        self.programs.push((name.to_owned(), how_to_install.to_owned()));
        self
    }

    /// Names a program that it needs and that is missing, and says how to get it.
    pub(crate) fn missing_program(&self) -> Option<String> {
        let missing = self.programs.iter().find(|(name, _)| !sys::is_installed(name));
        missing.map(|(name, how_to_install)| format!("{name} is not on PATH ({how_to_install})"))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::process::CommandExt;

    use super::*;

    #[test]
    fn a_cleared_environment_and_a_title_are_read_from_a_command() {
        let read = |command: &Command| {
            let Recipe { inherits_environment, title, .. } = recipe_of(command);
            (inherits_environment, title.map(|title| title.into_string().unwrap()))
        };
        assert_eq!(read(Command::new("env").args(["-i", r#"["env"] "x""#]).current_dir("env -i ")), (true, None));
        assert_eq!(read(Command::new("ü").env_clear().env("A", "b").current_dir("/é")), (false, None));
        assert_eq!(read(Command::new("a").arg0("b c").arg("d").env_remove("E")), (true, Some("b c".to_owned())));
    }
}
