//! A package's tests, as the cases of a command.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use super::Cargo;
use super::args::Filter;
use super::binary::{Build, Listed, Loaded};
use super::handover::{Description, OWN_SCENARIO, Order, hand_over};
use crate::front::case::{Awake, Case, Host};
use crate::front::commands::Cases;
use crate::front::console::Console;
use crate::front::context::Error;
use crate::front::interrupt;
use crate::model::{Plan, Request};
use crate::report::seed_file::Stored;
use crate::runner::catalog::Target;
use crate::runner::words::{count, suggestion};

/// A test, and the binary that it is in.
type Test = (Rc<Loaded>, usize);

fn listed((loaded, at): &Test) -> &Listed {
    &loaded.binary.tests[*at]
}

/// The name that it has as a plain test.
fn name_of(test: &Test) -> String {
    test.0.binary.name_of(listed(test))
}

pub(super) struct Suite<'a> {
    pub words: &'a [OsString],
    pub cargo: &'a Cargo,
    pub filter: &'a Filter,
    pub json: bool,
    pub jobs: Option<usize>,
    pub console: Arc<Console>,
    pub build: Build,
    pub state: RefCell<State>,
}

/// What a command has found out so far.
#[derive(Default)]
pub(super) struct State {
    /// The tests of each build.
    built: Vec<(Cargo, Rc<[Test]>)>,
    /// The names of the cases that have been made.
    names: BTreeSet<String>,
    /// Some test that is not among them may have a scenario of any name.
    may_hide_names: bool,
    awake: Awake,
}

impl Suite<'_> {
    fn tests(&self, cargo: &Cargo) -> Result<Rc<[Test]>, String> {
        let built = &mut self.state.borrow_mut().built;
        if let Some((_, tests)) = built.iter().find(|(other, _)| other == cargo) {
            return Ok(tests.clone());
        }
        let mut tests = Vec::new();
        for binary in (self.build)(cargo)? {
            let loaded = Rc::new(Loaded::new(binary, cargo, self.jobs, self.console.clone())?);
            tests.extend((0..loaded.binary.tests.len()).map(|at| (loaded.clone(), at)));
        }
        built.push((cargo.clone(), tests.into()));
        Ok(built[built.len() - 1].1.clone())
    }

    /// A test that the registry does not name is tried once in the simulation, if it may call rerace by hand.
    fn has_own_scenario(&self, test: &Test) -> Result<bool, Error> {
        let Loaded { binary, registry, context, .. } = &*test.0;
        if registry.has_test(&listed(test).name) || !registry.has_unnamed {
            return Ok(registry.has_test(&listed(test).name));
        }
        self.state.borrow_mut().awake.turn_to(context);
        let scenario = binary.scenario(listed(test));
        let request = Target::with_defaults(&scenario).request(0, Default::default());
        let outcome = context.pools.first.run(&scenario, &Request { plan: Plan::Script(Vec::new()), ..request })?;
        Ok(outcome.failure.is_some_and(|failure| failure.check == OWN_SCENARIO))
    }

    fn case(&self, test: &Test) -> Result<Case<'_>, Error> {
        let Loaded { binary, context, .. } = &*test.0;
        let folder = env::current_dir().map_err(|error| format!("cannot find the current folder: {error}"))?;
        let package = &binary.executable.folder;
        let home = package.strip_prefix(&folder).unwrap_or(package).to_owned();
        let (mut scenario, host) = if self.has_own_scenario(test)? {
            let (test, description) = (test.clone(), self.ask::<Description>(test, &Order::Describe)?);
            let perform = move |share| {
                let invocation = test.0.cargo.invocation(&test.0.binary.target);
                self.ask(
                    &test,
                    &Order::Perform { words: self.words.to_vec(), share, invocation, folder: folder.clone() },
                )
            };
            (description.stand_in(), Host::Elsewhere(Rc::new(perform)))
        } else {
            (binary.scenario(listed(test)), Host::Here(context.clone()))
        };
        binary.configure(&mut scenario)?;
        self.state.borrow_mut().names.insert(scenario.name.clone());
        // The process ends with its one command.
        Ok(Case { scenario: Box::leak(Box::new(scenario)), home, host })
    }

    fn ask<T: serde::de::DeserializeOwned>(&self, test: &Test, order: &Order) -> Result<T, Error> {
        let reply = hand_over((&test.0.binary.executable, &listed(test).name), order, self.json);
        reply.map_err(|error| match interrupt::requested() {
            true => crate::runner::Error::Cancelled.into(),
            false => format!("cannot run {}: {error}", name_of(test)).into(),
        })
    }

    fn why_none_is_selected(&self, all: &[Test], patterns: &[String], ignored: Option<String>) -> String {
        let names = all.iter().map(|test| &*listed(test).name);
        let names = names.flat_map(|name| [name, name.rsplit("::").next().unwrap_or_default()]);
        let hint = ignored.or_else(|| suggestion(patterns.first()?, names));
        let hint = hint.map_or(String::new(), |hint| format!("; {hint}"));
        let patterns = Vec::from_iter(patterns.iter().map(|it| format!("{it:?}"))).join(" or ");
        if patterns.is_empty() {
            format!("there is no test to run{hint}")
        } else {
            format!("no test matches {patterns}{hint}")
        }
    }
}

impl Cases for Suite<'_> {
    fn select(&self, patterns: &[String]) -> Result<Vec<Case<'_>>, Error> {
        let all = self.tests(self.cargo)?;
        let matches = |test: &&Test| self.filter.matches(patterns, &listed(test).name, &name_of(test));
        let (wanted, unwanted): (Vec<_>, Vec<_>) =
            all.iter().filter(matches).partition(|test| self.filter.allows(listed(test).is_ignored));
        let ignored = unwanted.iter().filter(|test| listed(test).is_ignored).count() as u64;
        let ignored =
            (ignored > 0).then(|| format!("left out {}; --include-ignored runs them", count(ignored, "ignored test")));
        if wanted.is_empty() {
            return Err(self.why_none_is_selected(&all, patterns, ignored).into());
        }
        ignored.into_iter().for_each(|ignored| self.console.notify("note", &ignored));
        self.state.borrow_mut().may_hide_names =
            wanted.len() < all.len() && all.iter().any(|(loaded, _)| loaded.registry.has_unnamed);
        let cases: Vec<_> = wanted.iter().map(|test| self.case(test)).collect::<Result<_, _>>()?;
        let keys = BTreeSet::from_iter(wanted.iter().flat_map(|(loaded, _)| loaded.binary.defaults.keys()));
        for key in keys.into_iter().filter(|&key| !cases.iter().any(|case| case.scenario.params.contains_key(key))) {
            self.console.notify("warning", &format!("Cargo.toml sets {key}, which none of these tests has"));
        }
        Ok(cases)
    }

    fn find(&self, name: &str, file: Option<&Stored>) -> Result<Case<'_>, Error> {
        let recorded = file.map(|stored| self.cargo.for_file(&stored.path, &stored.file.cargo)).transpose()?;
        let all = self.tests(recorded.as_ref().unwrap_or(self.cargo))?;
        let is_named = |test: &Test| name_of(test) == name || listed(test).name == name;
        // A scenario of a test's own may have any name, but most often ends in the test's.
        let is_likely = |test: &Test| name.ends_with(&listed(test).name.replace("::", "/"));
        let mut candidates =
            Vec::from_iter(all.iter().filter(|test| is_named(test) || is_likely(test) || test.0.registry.has_unnamed));
        candidates.sort_by_cached_key(|test| (name_of(test) != name, !is_named(test), !is_likely(test)));
        for test in candidates {
            let case = self.case(test)?;
            if case.scenario.name == name || listed(test).name == name {
                return Ok(case);
            }
        }
        let names = Vec::from_iter(all.iter().map(name_of).chain(self.state.borrow().names.iter().cloned()));
        let hint = suggestion(name, names.iter().map(String::as_str));
        let hint = hint.unwrap_or_else(|| "it may need --package, --features or a target".to_owned());
        Err(format!("no test is named {name:?}; {hint}").into())
    }

    fn lacks(&self, name: &str) -> bool {
        let Ok(all) = self.tests(self.cargo) else { return false };
        let State { names, may_hide_names, .. } = &*self.state.borrow();
        let is_known = |test: &Test| name_of(test) == name || test.0.registry.has_scenario(name);
        // A name that lies outside the targets that were asked for may be another's.
        let is_in_binary = |(loaded, _): &Test| {
            let (first, parent) = (name.split('/').next(), Path::new(name).parent());
            parent == Some(Path::new(&loaded.binary.prefix))
                || (loaded.binary.prefix.contains('/') && first == loaded.registry.crate_name())
        };
        let is_covered = !self.cargo.names_targets() || all.iter().any(is_in_binary);
        is_covered && !may_hide_names && !names.contains(name) && !all.iter().any(is_known)
    }
}
