//! An ordinary `#[test]` of another binary, as a scenario. The test runs as a program, and its own verdict counts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Scenario, servers};
use crate::kernel::NodeId;
use crate::model::{
    Failure, FailureKind, NOTHING, SETUP, Server, Settings, WITH, advice_for_message, gist, parse_date, parse_duration,
    short_path, today,
};
use crate::sys::{self, Exit, Owner, Recipe, Role, kernel};

// By default a plain test meets only what it could on an idle machine.
/// The parameter that says for how long a thread may stall. It takes any duration, and lists the usual ones.
const SLOW: (&str, [&str; 5]) = ("slow", ["none", "2ms", "20ms", "200ms", "2s"]);
/// The parameter that says whether the seed may reorder the tasks that a tokio runtime has ready.
const TASKS: (&str, [&str; 2]) = ("tasks", ["in-order", "any-order"]);
/// The parameter that says whether a server may stall.
const SERVERS: (&str, [&str; 2]) = ("servers", ["stalling", "prompt"]);
/// The parameter that says what the wall clock reads as a run begins. It takes any date.
const DATE: (&str, [&str; 1]) = ("date", ["any"]);
/// The parameter that raises the limits on steps and on free work, and by how much it does.
const LIMITS: (&str, [&str; 2]) = ("limits", ["usual", "high"]);
const HIGH: u64 = 100;
/// How late Linux wakes a sleeper, by default.
const TIMER_SLACK: Duration = Duration::from_micros(50);
/// What libtest exits with when a test has failed.
const TEST_FAILED: i32 = 101 << 8;
const ABORTED: i32 = 6;

/// Says why a text is no value of a parameter.
type Check = fn(&str) -> Result<(), String>;

/// A binary of tests, and how cargo would run it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Executable {
    /// Absolute.
    pub path: PathBuf,
    /// Its package's folder.
    pub folder: PathBuf,
    /// What cargo adds to the environment.
    pub variables: Vec<(OsString, OsString)>,
    /// Its shared libraries, as the loader finds them. A simulation loads these first, which spares each seed a search
    /// of the hundreds of places that cargo's `LD_LIBRARY_PATH` stands for.
    pub libraries: Option<OsString>,
}

impl Executable {
    /// Starts it for real, with no arguments yet.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.current_dir(&self.folder).envs(self.variables.iter().cloned());
        command
    }
}

/// The arguments that have libtest run one test, and leave its output alone.
pub(crate) fn arguments_for(test: &str) -> [&str; 5] {
    ["--exact", test, "--nocapture", "--test-threads=1", "--include-ignored"]
}

impl Scenario {
    /// `test` is the name that libtest lists.
    pub(crate) fn of_plain_test(name: String, executable: Arc<Executable>, test: String) -> Scenario {
        let plain = Some(executable.clone());
        let mut scenario = Scenario::blocking::<()>(name, move |_| {
            // Code that has only met real clocks may order things by their readings.
            kernel(|kernel| kernel.run.clock.gain_at_reads());
            let _whole = sys::Unpreempted::begin();
            let mut variables = servers::variables(&executable, usize::MAX);
            variables.extend(executable.libraries.clone().map(|libraries| ("LD_PRELOAD".into(), Some(libraries))));
            let recipe = Recipe {
                program: executable.path.clone().into(),
                title: None,
                arguments: arguments_for(&test).map(OsString::from).into(),
                inherits_environment: true,
                variables,
                folder: Some(executable.folder.clone()),
                role: Role::Test,
            };
            sys::start_program(NodeId::MAIN, &recipe, Arc::new(Judge { test: test.clone() }));
            sys::exit_thread()
        });
        (scenario.plain, scenario.settings.takes_servers) = (plain, true);
        scenario.settings.way_to_raise = Some("try --set limits=high");
        (scenario.settings.refunds_switches, scenario.settings.timer_slack) = (true, TIMER_SLACK);
        scenario = scenario.param(SLOW.0, SLOW.1).param(TASKS.0, TASKS.1).param(LIMITS.0, LIMITS.1);
        scenario = scenario.param(DATE.0, DATE.1).param(SERVERS.0, SERVERS.1);
        scenario.param(WITH, [NOTHING]).param(SETUP, [NOTHING]).allow_panics(true)
    }

    pub(crate) fn is_plain_test(&self) -> bool {
        self.plain.is_some()
    }

    /// If this parameter takes more values than it lists, what says whether a text is one.
    pub(crate) fn check_of(&self, key: &str) -> Option<Check> {
        let checks: [(_, Check); 4] = [
            (SLOW.0, |text| stall(text).map(drop)),
            (DATE.0, |text| date(text).map(drop)),
            (WITH, |text| Server::all_in(text).map(drop)),
            (SETUP, |_| Ok(())),
        ];
        checks.into_iter().find(|it| self.is_plain_test() && it.0 == key).map(|it| it.1)
    }

    /// The same parameters but for today's date, if this is a plain test whose date the seed picks.
    pub(crate) fn at_todays_date(&self, params: &BTreeMap<String, String>) -> Option<BTreeMap<String, String>> {
        let is_drawn = self.is_plain_test() && params[DATE.0] == DATE.1[0];
        is_drawn.then(|| params.clone().into_iter().chain([(DATE.0.to_owned(), today())]).collect())
    }

    /// A plain test's binary.
    pub(crate) fn executable(&self) -> Option<&Path> {
        self.plain.as_ref().map(|executable| &*executable.path)
    }

    /// The settings of a run with these parameters, which have been checked.
    pub(crate) fn settings_for(&self, params: &BTreeMap<String, String>) -> Settings {
        if !self.is_plain_test() {
            return self.settings;
        }
        let factor = if params[LIMITS.0] == LIMITS.1[0] { 1 } else { HIGH };
        Settings {
            longest_stall: stall(&params[SLOW.0]).ok().flatten().unwrap_or_default().min(Settings::LONGEST_STALL),
            reorders_tasks: params[TASKS.0] != TASKS.1[0],
            stalls_servers: params[SERVERS.0] == SERVERS.1[0],
            start_date: date(&params[DATE.0]).ok().flatten(),
            max_steps: self.settings.max_steps * factor,
            free_work: self.settings.free_work * factor,
            ..self.settings
        }
    }
}

fn stall(text: &str) -> Result<Option<Duration>, String> {
    (text != SLOW.1[0]).then(|| parse_duration(text)).transpose()
}

fn date(text: &str) -> Result<Option<Duration>, String> {
    (text != DATE.1[0]).then(|| parse_date(text)).transpose()
}

struct Judge {
    test: String,
}

impl Owner for Judge {
    fn has_begun(&self) {}

    fn has_ended(self: Arc<Self>, exit: &Exit) {
        let _whole = sys::Unpreempted::begin();
        kernel(|kernel| kernel.run.findings.is_invariant = exit.is_invariant);
        let mut failure = (exit.status != 0).then(|| failure_of(&self.test, exit));
        if let Some(Failure { message, .. }) = failure.as_mut().filter(|_| kernel(|it| it.run.servers.is_empty())) {
            let advice = advice_for_message(message);
            message.extend(advice.map(|(name, option)| format!("\nnote: {option} starts a server, and sets {name}")));
        }
        sys::finish(failure)
    }
}

/// A panic, as the standard library prints it.
struct Panic<'a> {
    thread: &'a str,
    place: &'a str,
    text: &'a str,
}

impl Panic<'_> {
    fn all_in(output: &str) -> impl Iterator<Item = Panic<'_>> {
        output.split("\nthread '").skip(1).filter_map(|part| {
            let (heading, rest) = part.split_once(":\n")?;
            let (thread, place) = heading.split_once(" panicked at ")?;
            let text = ["\nnote: run with `RUST_BACKTRACE", "\nstack backtrace:", "\nFAILED\n"]
                .iter()
                .fold(rest, |text, end| before(text, end));
            Some(Panic { thread: thread.rsplit_once('\'')?.0, place: short_path(place), text: text.trim_end() })
        })
    }

    fn line(&self) -> &str {
        self.place.rsplit_once(':').map_or(self.place, |(line, _)| line)
    }

    /// Whether it only passes on that of another thread or task.
    fn is_second_hand(&self) -> bool {
        ["Any { .. }", "a scoped thread panicked", "JoinError::Panic", "PoisonError"]
            .iter()
            .any(|it| self.text.contains(it))
    }
}

fn before<'a>(text: &'a str, end: &str) -> &'a str {
    text.split_once(end).map_or(text, |(before, _)| before)
}

/// Why libtest, or a signal, has ended the test.
fn failure_of(test: &str, Exit { status, told, last_words: output, .. }: &Exit) -> Failure {
    let named = |check: &str, place, message| Failure {
        check: check.to_owned(),
        place,
        ..Failure::new(FailureKind::Check, message)
    };
    let (output, verdict) = output.rsplit_once(&format!("\n---- {test} stdout ----\n")).unwrap_or((output, ""));
    let panics = Vec::from_iter(Panic::all_in(output));
    let error = before(output, "\nFAILED\n").rsplit_once("Error: ").filter(|(_, rest)| !rest.contains(" panicked at "));
    let of = |panic: &Panic<'_>| {
        let who = if panic.thread == test { "the test" } else { "a thread of the test" };
        let message = format!("{who} panicked at {}: {}", panic.line(), panic.text);
        Failure { place: Some(panic.place.to_owned()), ..Failure::new(FailureKind::Panic, message) }
    };
    // What cannot unwind aborts with a panic of its own, which says little. That is its thread's last.
    let fatal = panics.last().filter(|last| *status == ABORTED && last.place.contains("panicking.rs"));
    let earlier = fatal.and_then(|fatal| {
        let own = Vec::from_iter(panics.iter().filter(|it| it.thread == fatal.thread && it.place != fatal.place));
        // A destructor's panic follows the one that it was unwinding from.
        let back = if fatal.text.contains("in a destructor") { 2 } else { 1 };
        own.get(own.len().saturating_sub(back)).copied()
    });
    if let Some(first) = earlier {
        let failure = of(first);
        return Failure {
            message: format!("{}\nand then {told}: {}", failure.message, fatal.map_or("", |it| before(it.text, "\n"))),
            ..failure
        };
    } else if *status != TEST_FAILED {
        let last = output.lines().rfind(|line| !line.trim().is_empty() && !line.ends_with(" ... "));
        let message = format!("{told}{}", last.map_or(String::new(), |line| format!(" after printing: {line}")));
        return Failure { place: Some(gist(told)), ..Failure::new(FailureKind::Crash, message) };
    }
    if let Some(note) = verdict.strip_prefix("note: ") {
        return named("should_panic", None, before(note, "\n\nfailures:").trim_end().to_owned());
    }
    let own = panics.iter().rposition(|panic| panic.thread == test);
    let is_error_last =
        error.is_some_and(|(_, text)| own.is_none_or(|own| !panics[own].text.ends_with(text.trim_end())));
    match (own, error) {
        (Some(own), _) if !is_error_last => {
            let cause = panics[..own].iter().rfind(|it| panics[own].is_second_hand() && !it.is_second_hand());
            of(cause.unwrap_or(&panics[own]))
        }
        (_, Some((_, error))) => named(
            "error",
            Some(format!("the test: {}", gist(error))),
            format!("the test returned an error: {}", error.trim_end()),
        ),
        // `resume_unwind` passes on another thread's panic, and prints nothing.
        _ => (panics.iter().rfind(|it| !it.is_second_hand()).or(panics.last()))
            .map_or_else(|| Failure::new(FailureKind::Panic, "the test failed, and printed no panic"), of),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(status: i32, said: &str) -> String {
        let last_words = format!("\nrunning 1 test\ntest a::b ... {said}");
        let exit = Exit { status, told: "the test died".into(), was_killed: false, last_words, is_invariant: false };
        let Failure { check, place, message, .. } = failure_of("a::b", &exit);
        format!("{check} | {} | {message}", place.unwrap_or_default())
    }

    #[test]
    fn the_cause_is_read_from_what_the_test_and_libtest_printed() {
        let panic = |thread, line, text| format!("\nthread '{thread}' (7) panicked at src/x.rs:{line}:5:\n{text}\n");
        let failed = |said: &str| judge(TEST_FAILED, &format!("{said}FAILED\n\nfailures:\n\nfailures:\n    a::b\n"));
        let handled = panic("a::b", 1, "handled\nnote: run with `RUST_BACKTRACE=1` environment variable");
        assert_eq!(
            failed(&(handled.clone() + &panic("a::b", 2, "Error: one\n  two"))),
            "panic | src/x.rs:2:5 | the test panicked at src/x.rs:2: Error: one\n  two"
        );
        assert_eq!(
            failed(&(panic("<unnamed>", 3, "the cause") + &panic("a::b", 4, "called unwrap: Any { .. }"))),
            "panic | src/x.rs:3:5 | a thread of the test panicked at src/x.rs:3: the cause"
        );
        assert_eq!(
            failed(&panic("<unnamed>", 5, "resumed")),
            "panic | src/x.rs:5:5 | a thread of the test panicked at src/x.rs:5: resumed"
        );
        assert_eq!(
            failed(&(handled + "Error: NoDisk\n")),
            "error | the test: NoDisk | the test returned an error: NoDisk"
        );
        assert_eq!(
            failed("FAILED\n\nfailures:\n\n---- a::b stdout ----\nnote: test did not panic as expected\n\nfailures:\n"),
            "should_panic |  | test did not panic as expected"
        );
        assert_eq!(judge(6, "\nout of luck\n"), "crash | the test died | the test died after printing: out of luck");
    }
}
