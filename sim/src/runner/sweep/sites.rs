//! Whose `sometimes!` a line is, even if it never ran.

use std::collections::BTreeSet;

use rerace_hooks::__private::{Site, sites};

use crate::api::Scenario;

fn labels(wanted: impl Fn(&Site) -> bool) -> BTreeSet<String> {
    sites().iter().filter(|site| wanted(site)).map(|site| site.label.to_owned()).collect()
}

fn within(path: &str, outer: &str) -> bool {
    path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

fn covers(scenario: &Scenario, site: &Site) -> bool {
    scenario.covers.iter().any(|path| within(site.module, path) || within((site.function)(), path))
}

/// The labels under the paths that the scenario covers.
pub(crate) fn covered(scenario: &Scenario) -> BTreeSet<String> {
    labels(|site| covers(scenario, site))
}

/// The labels that no scenario covers. Only a sweep of every scenario can call one of these unreached.
pub(crate) fn unclaimed(scenarios: &[Scenario]) -> BTreeSet<String> {
    labels(|site| !scenarios.iter().any(|scenario| covers(scenario, site)))
}

/// Unless it covers paths of its own, a test has the labels in its body, and those in its module that are in no other simulation test.
pub(crate) fn of_test(scenario: &Scenario) -> BTreeSet<String> {
    if !scenario.covers.is_empty() {
        return covered(scenario);
    }
    let path = scenario.name.replace('/', "::");
    let (module, test) = path.rsplit_once("::").unwrap_or_default();
    labels(|site| site.module == module && enclosing_test(site).is_none_or(|owner| owner == test))
}

/// The attribute nests a test's body in a function of the same name.
fn enclosing_test(site: &Site) -> Option<&'static str> {
    let mut names = (site.function)().strip_prefix(site.module)?.split("::").skip(1);
    names.next().filter(|&outer| names.next() == Some(outer))
}
