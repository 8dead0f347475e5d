//! A named simulation and its settings.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::runtime::Runtime;
use super::{Executable, Fixture, Sim};
use crate::model::{Settings, parse_date};

/// What a scenario or a node's program may return: `()` or a `Result`. An error fails the seed.
pub trait Verdict: sealed::Verdict {}

impl<T: sealed::Verdict> Verdict for T {}

pub(crate) mod sealed {
    pub trait Verdict {
        fn error(self) -> Option<String>;
    }

    impl Verdict for () {
        fn error(self) -> Option<String> {
            None
        }
    }

    impl<E: std::fmt::Debug> Verdict for Result<(), E> {
        fn error(self) -> Option<String> {
            self.err().map(|error| format!("{error:?}"))
        }
    }
}

/// A parameter's name and the value that it must have. `None` always holds.
type Condition = Option<(String, String)>;

/// Gives the error, if the body returns one.
type Body = Box<dyn Fn(Sim, &Runtime) -> Option<String> + Send + Sync>;

/// A fixture that a scenario has declared.
pub(crate) struct Declared {
    condition: Condition,
    pub name: String,
    pub is_simulated: bool,
    pub instance: Mutex<Box<dyn Fixture>>,
}

fn holds(condition: &Condition, params: &BTreeMap<String, String>) -> bool {
    condition.as_ref().is_none_or(|(key, value)| params.get(key) == Some(value))
}

/// A simulation that can be run under any seed.
///
/// Its body runs on the node `main`, and the run ends when the body returns.
///
/// ```
/// use rerace::{Scenario, secs};
///
/// let scenario = Scenario::new("clock/an-hour-passes", |sim| async move {
///     tokio::time::sleep(secs(3600)).await;
///     rerace::always!("time-passes", sim.now() >= secs(3600));
/// })
/// .about("Sleeping costs no real time")
/// .seeds(10);
/// assert_eq!(scenario.name(), "clock/an-hour-passes");
/// ```
pub struct Scenario {
    pub(crate) name: String,
    pub(crate) about: String,
    pub(crate) body: Body,
    pub(crate) runtime: Runtime,
    pub(super) is_async: bool,
    /// The other binary, if it is an ordinary test of one. Its parameters then stand for its settings.
    pub(super) plain: Option<Arc<Executable>>,
    /// The allowed values of each parameter, the default first.
    pub(crate) params: BTreeMap<String, Vec<String>>,
    /// A parameter, and the value that another must have before the first may leave its default.
    pub(crate) needs: Vec<[String; 3]>,
    pub(crate) seeds: u64,
    /// Module paths whose `sometimes!` sites count as this scenario's.
    pub(crate) covers: Vec<String>,
    pub(crate) settings: Settings,
    pub(crate) max_memory: u64,
    pub(crate) timeout: Duration,
    pub(crate) log_filter: String,
    /// What the panic that must end each seed contains.
    pub(crate) expected_panic: Option<String>,
    /// Why a setting cannot be followed.
    pub(crate) bad_setting: Option<String>,
    /// The name of each that it needs, and how to install it.
    pub(super) programs: Vec<(String, String)>,
    known_failures: Vec<(Condition, String)>,
    fixtures: Vec<Declared>,
}

impl Scenario {
    /// A scenario whose body runs on a stock tokio runtime, which is single-threaded unless it is given a
    /// [`flavor`](Scenario::flavor). Slashes in the name group scenarios.
    ///
    /// In a build with `--cfg madsim`, the body runs on a madsim runtime instead.
    pub fn new<F>(name: impl Into<String>, body: impl Fn(Sim) -> F + Send + Sync + 'static) -> Scenario
    where
        F: Future<Output: Verdict>,
    {
        let body = move |sim, runtime: &Runtime| sealed::Verdict::error(runtime.run_body(async { body(sim).await }));
        Scenario { is_async: true, ..Scenario::of(name.into(), Box::new(body)) }
    }

    /// A scenario whose body runs on a plain thread.
    pub fn blocking<V: Verdict>(name: impl Into<String>, body: impl Fn(Sim) -> V + Send + Sync + 'static) -> Scenario {
        Scenario::of(name.into(), Box::new(move |sim, _| body(sim).error()))
    }

    fn of(name: String, body: Body) -> Scenario {
        Scenario {
            name,
            about: String::new(),
            body,
            runtime: Runtime::default(),
            is_async: false,
            plain: None,
            params: BTreeMap::new(),
            needs: Vec::new(),
            seeds: 100,
            covers: Vec::new(),
            settings: Settings::default(),
            max_memory: 4 << 30,
            timeout: Duration::from_secs(30),
            log_filter: "info".to_owned(),
            expected_panic: None,
            bad_setting: None,
            programs: Vec::new(),
            known_failures: Vec::new(),
            fixtures: Vec::new(),
        }
    }

    /// The scenario's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Describes the scenario in one line, for `list`.
    #[must_use]
    pub fn about(mut self, line: impl Into<String>) -> Scenario {
        self.about = line.into();
        self
    }

    /// Declares a parameter for `--set`, which the body reads with [`Sim::param`]. The first value is the default.
    ///
    /// # Panics
    /// If there is no value.
    #[must_use]
    pub fn param(mut self, key: &str, values: impl IntoIterator<Item: Into<String>>) -> Scenario {
        let values: Vec<String> = values.into_iter().map(Into::into).collect();
        assert!(!values.is_empty(), "the parameter {key:?} of {} needs at least one value", self.name);
        self.params.insert(key.to_owned(), values);
        self
    }

    /// Declares that `key` may leave its default only while the parameter `other` is `value`. Any other combination
    /// is refused as bad usage.
    #[must_use]
    pub fn param_needs(mut self, key: &str, other: &str, value: &str) -> Scenario {
        self.needs.push([key, other, value].map(str::to_owned));
        self
    }

    /// How many seeds to run when no range is given. The default is 100.
    #[must_use]
    pub fn seeds(mut self, count: u64) -> Scenario {
        self.seeds = count;
        self
    }

    /// Declares that the scenario shows a known bug. A sweep then passes only if it finds this check failing, and no other.
    ///
    /// `"panic"` stands for any panic, and `"error"` for any error that is returned. To accept only one, go on as a
    /// report does: `"panic at src/bank.rs"`, `"panic at src/bank.rs:7"` or `"error from the scenario: no disk"`.
    #[must_use]
    pub fn known_failure(mut self, check: &str) -> Scenario {
        self.known_failures.push((None, check.to_owned()));
        self
    }

    /// Like [`known_failure`](Scenario::known_failure), for one value of a parameter.
    #[must_use]
    pub fn known_failure_when(mut self, key: &str, value: &str, check: &str) -> Scenario {
        self.known_failures.push((Some((key.to_owned(), value.to_owned())), check.to_owned()));
        self
    }

    /// Counts every [`sometimes!`](crate::sometimes) under this module path as the scenario's own, so that a sweep
    /// lists it as unreached even if its line never runs.
    #[must_use]
    pub fn covers(mut self, module_path: &str) -> Scenario {
        self.covers.push(module_path.to_owned());
        self
    }

    /// Gives the scenario something real that outlives a seed.
    #[must_use]
    pub fn fixture(self, fixture: impl Fixture) -> Scenario {
        self.add_fixture(None, Box::new(fixture))
    }

    /// Like [`fixture`](Scenario::fixture), for one value of a parameter.
    #[must_use]
    pub fn fixture_when(self, key: &str, value: &str, fixture: impl Fixture) -> Scenario {
        self.add_fixture(Some((key.to_owned(), value.to_owned())), Box::new(fixture))
    }

    /// The number of steps after which a run counts as a livelock. The default is 2,000,000.
    #[must_use]
    pub fn max_steps(mut self, steps: u64) -> Scenario {
        self.settings.max_steps = steps;
        self
    }

    /// How much work threads may do at one instant before it takes simulated time. The default is 1,000,000 units.
    ///
    /// An atomic operation is one unit, a clock read 8, and a yield or a wait 32. Time passes beyond this so that a
    /// busy-wait for a timer ends. Raise it if honest work goes on for that long while a timer is set.
    #[must_use]
    pub fn free_work(mut self, units: u64) -> Scenario {
        self.settings.free_work = units;
        self
    }

    /// Lets a thread stall for up to this long before an atomic operation or a lock, so that timers race with running
    /// code. By default a thread that is switched away loses no simulated time.
    ///
    /// The seed picks a few places in a run, and each stall is a fault in its story.
    #[must_use]
    pub fn slow_threads(mut self, longest: Duration) -> Scenario {
        self.settings.longest_stall = longest.min(Settings::LONGEST_STALL);
        self
    }

    /// Whether the seed may change the order in which a tokio runtime polls the tasks that are ready. By default it may.
    ///
    /// tokio promises no order. Turn this off for code that knowingly relies on the one that it has today.
    #[must_use]
    pub fn reorder_tasks(mut self, allowed: bool) -> Scenario {
        self.settings.reorders_tasks = allowed;
        self
    }

    /// Pins the date at which every run begins, for a certificate or a token that is valid only for a while. It is in
    /// UTC, as `2026-07-01` or `2026-07-01T12:00:00Z`. By default the seed picks an instant in 2026.
    #[must_use]
    pub fn start_date(mut self, date: &str) -> Scenario {
        match parse_date(date) {
            Ok(date) => self.settings.start_date = Some(date),
            Err(cause) => self.bad_setting = Some(format!("the start_date of {}: {cause}", self.name)),
        }
        self
    }

    /// The bytes of heap that one seed may have in use at once. Beyond that an allocation fails. The default is 4 GiB,
    /// and the most is 64 GiB.
    #[must_use]
    pub fn max_memory(mut self, bytes: u64) -> Scenario {
        self.max_memory = bytes;
        self
    }

    /// How long a run may compute, or be blocked outside the simulation, without taking a step. The default is 30
    /// seconds. Time in which it waits for a processor does not count.
    #[must_use]
    pub fn timeout(mut self, limit: Duration) -> Scenario {
        self.timeout = limit;
        self
    }

    /// Which `tracing` events enter the trace, as in `warn,my_crate=debug`. The default is `info`.
    ///
    /// It belongs to the scenario, and not to `RUST_LOG`, because logging is part of a run.
    #[must_use]
    pub fn log_filter(mut self, filter: &str) -> Scenario {
        filter.clone_into(&mut self.log_filter);
        self
    }

    /// The check that a sweep with these parameters is declared to find failing.
    pub(crate) fn expected_failure(&self, params: &BTreeMap<String, String>) -> Option<&str> {
        let known = self.known_failures.iter().find(|(condition, _)| holds(condition, params));
        known.map(|(_, check)| check.as_str())
    }

    /// The fixtures that a run with these parameters needs.
    pub(crate) fn fixtures_for<'a>(&'a self, params: &BTreeMap<String, String>) -> impl Iterator<Item = &'a Declared> {
        self.fixtures.iter().filter(|fixture| holds(&fixture.condition, params))
    }

    fn add_fixture(mut self, condition: Condition, fixture: Box<dyn Fixture>) -> Scenario {
        let (name, is_simulated) = (fixture.name().to_owned(), fixture.__is_simulated());
        self.fixtures.push(Declared { condition, name, is_simulated, instance: Mutex::new(fixture) });
        self
    }
}

impl Debug for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scenario").field("name", &self.name).field("params", &self.params).finish_non_exhaustive()
    }
}
