//! Finding scenarios by name or pattern, and giving their parameters values.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serializer;

use crate::api::Scenario;
use crate::model::{Request, Secrets, Strategy};
use crate::runner::words::suggestion;

pub(crate) type Params = BTreeMap<String, String>;

/// The parameters as a report may show them. `--with` and `--setup` can hold secrets.
pub(crate) fn without_secrets(params: &Params) -> Params {
    let (mut params, secrets) = (params.clone(), Secrets::of_environment());
    params.values_mut().for_each(|value| secrets.hide(value));
    params
}

/// The parameters as a seed file may hold them. Unlike a report's, they can still be run.
pub(crate) fn masked(params: &Params) -> Params {
    let secrets = Secrets::of_environment().with_passwords_in(params.values());
    params.iter().map(|(key, value)| (key.clone(), secrets.mask(value))).collect()
}

/// Whether they differ in nothing but their secrets.
pub(crate) fn are_alike(one: &Params, other: &Params) -> bool {
    one == other || without_secrets(&masked(one)) == without_secrets(&masked(other))
}

/// For `serialize_with`.
pub(super) fn write_without_secrets<S: Serializer>(params: &Params, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(without_secrets(params))
}

/// A scenario with a value for each of its parameters.
#[derive(Clone)]
pub(crate) struct Target<'a> {
    pub scenario: &'a Scenario,
    pub params: Params,
}

impl<'a> Target<'a> {
    pub fn with_defaults(scenario: &'a Scenario) -> Target<'a> {
        let params = scenario.params.iter().map(|(key, values)| (key.clone(), values[0].clone())).collect();
        Target { scenario, params }
    }

    pub fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let Scenario { name, params, .. } = self.scenario;
        let Some(values) = params.get(key) else {
            return Err(format!("{name} has no parameter {key:?}; {}", parameter_hint(key, [self.scenario])));
        };
        if let Some(check) = self.scenario.check_of(key) {
            check(value).map_err(|cause| format!("{key} cannot be {value:?} in {name}: {cause}"))?;
        } else if !values.iter().any(|allowed| allowed == value) {
            return Err(format!("{key} cannot be {value:?} in {name}; it can be {}", values.join(", ")));
        }
        self.params.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    /// Refuses values that are each allowed, but not together.
    pub fn check_needs(&self) -> Result<(), String> {
        let Scenario { name, params, needs, .. } = self.scenario;
        for [key, other, needed] in needs {
            if let Some(value) = self.params.get(key).filter(|&value| *value != params[key][0])
                && self.params.get(other) != Some(needed)
            {
                return Err(format!("{key}={value} needs {other}={needed} in {name}"));
            }
        }
        Ok(())
    }

    /// The run that a sweep makes of this seed.
    pub fn request(&self, seed: u64, strategy: Strategy) -> Request {
        let (scenario, params) = (self.scenario.name.clone(), self.params.clone());
        Request { scenario, params, seed, strategy, ..Request::default() }
    }
}

/// Refuses a set of scenarios that the commands could not tell apart, or that would pass without running.
pub(crate) fn validate(scenarios: &[Scenario]) -> Result<(), String> {
    scenarios.iter().try_for_each(Scenario::check_runtime)?;
    scenarios.iter().try_for_each(|scenario| scenario.bad_setting.clone().map_or(Ok(()), Err))?;
    let mut names = BTreeSet::new();
    for Scenario { name, seeds, .. } in scenarios {
        if !names.insert(name) {
            return Err(format!("two scenarios are named {name:?}"));
        }
        if *seeds == 0 {
            return Err(format!("{name} asks for 0 seeds, so it would test nothing"));
        }
    }
    if scenarios.is_empty() { Err("this binary has no scenarios".to_owned()) } else { Ok(()) }
}

pub(crate) fn find<'a>(scenarios: &'a [Scenario], name: &str) -> Result<&'a Scenario, String> {
    scenarios
        .iter()
        .find(|scenario| scenario.name == name)
        .ok_or_else(|| format!("unknown scenario {name:?}; {}", name_hint(name, scenarios.iter().map(Scenario::name))))
}

/// The scenarios that the patterns match, or all if there is none.
pub(crate) fn select<'a>(scenarios: &'a [Scenario], patterns: &[String]) -> Result<Vec<&'a Scenario>, String> {
    let matches = |scenario: &Scenario, pattern: &String| {
        leading_parts(&scenario.name).any(|part| part == pattern.trim_end_matches('/'))
    };
    if let Some(pattern) = patterns.iter().find(|pattern| !scenarios.iter().any(|it| matches(it, pattern))) {
        let known = scenarios.iter().flat_map(|scenario| leading_parts(&scenario.name));
        return Err(format!("no scenario matches {pattern:?}; {}", name_hint(pattern, known)));
    }
    let matched = scenarios.iter().filter(|it| patterns.is_empty() || patterns.iter().any(|text| matches(it, text)));
    Ok(matched.collect())
}

/// The scenarios with their parameters' values, and how many of them were left out.
///
/// A setting goes to those that declare its key. Those that lack its value are left out, unless all of them do.
pub(crate) fn configure<'a>(
    matched: Vec<&'a Scenario>,
    settings: &[(String, String)],
) -> Result<(Vec<Target<'a>>, usize), String> {
    let mut targets: Vec<Target> = matched.into_iter().map(Target::with_defaults).collect();
    let matched = targets.len();
    for (key, value) in settings {
        if settings.iter().any(|other| other.0 == *key && other.1 != *value) {
            return Err(format!("--set gives {key} two values; run the command once for each"));
        }
        if !targets.iter().any(|target| target.params.contains_key(key)) {
            let hint = parameter_hint(key, targets.iter().map(|target| target.scenario));
            return Err(format!("no matched scenario has a parameter {key:?}; {hint}"));
        }
        let offers = |target: &Target| target.params.contains_key(key).then(|| target.clone().set(key, value).is_ok());
        if targets.iter().any(|target| offers(target) == Some(true)) {
            targets.retain(|target| offers(target) != Some(false));
        }
        for target in targets.iter_mut().filter(|target| target.params.contains_key(key)) {
            target.set(key, value)?;
        }
    }
    targets.iter().try_for_each(Target::check_needs)?;
    let left_out = matched - targets.len();
    Ok((targets, left_out))
}

/// `a`, `a/b` and `a/b/c`.
fn leading_parts(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(at, _)| &name[..at]).chain([name])
}

fn name_hint<'a>(unknown: &str, known: impl Iterator<Item = &'a str>) -> String {
    suggestion(unknown, known).unwrap_or_else(|| "`list` shows the scenarios of this binary".to_owned())
}

fn parameter_hint<'a>(unknown: &str, scenarios: impl IntoIterator<Item = &'a Scenario>) -> String {
    let keys =
        BTreeSet::from_iter(scenarios.into_iter().flat_map(|scenario| scenario.params.keys().map(String::as_str)));
    suggestion(unknown, keys.iter().copied()).unwrap_or_else(|| match keys.is_empty() {
        true => "there are none".to_owned(),
        false => format!("the parameters are {}", Vec::from_iter(keys).join(", ")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selected(patterns: &[&str], settings: &[(&str, &str)]) -> Result<String, String> {
        let named = |name: &str| Scenario::blocking(name, |_| ());
        let scenarios = [named("lease/a").param("flaw", ["none", "x"]), named("lease/a-b"), named("leases")];
        let patterns: Vec<_> = patterns.iter().map(|&pattern| pattern.to_owned()).collect();
        let settings: Vec<_> = settings.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        let (targets, _) = configure(select(&scenarios, &patterns)?, &settings)?;
        Ok(targets.iter().map(|it| format!("{}{:?} ", it.scenario.name, Vec::from_iter(it.params.values()))).collect())
    }

    #[test]
    fn a_pattern_matches_whole_parts_of_a_path() {
        assert_eq!(selected(&[], &[]).unwrap(), r#"lease/a["none"] lease/a-b[] leases[] "#);
        assert_eq!(selected(&["lease/"], &[("flaw", "x")]).unwrap(), r#"lease/a["x"] lease/a-b[] "#);
        assert_eq!(selected(&["lease/a", "lease/a"], &[]).unwrap(), r#"lease/a["none"] "#);
    }

    #[test]
    fn mistakes_are_named_with_a_way_out() {
        let error = |patterns, settings| selected(patterns, settings).unwrap_err();
        assert_eq!(error(&["laese"], &[]), r#"no scenario matches "laese"; did you mean "lease"?"#);
        assert_eq!(
            error(&[], &[("flaws", "x")]),
            r#"no matched scenario has a parameter "flaws"; did you mean "flaw"?"#
        );
        assert_eq!(error(&[], &[("flaw", "y")]), r#"flaw cannot be "y" in lease/a; it can be none, x"#);
        assert!(error(&["leases"], &[("flaw", "x")]).starts_with("no matched scenario has"));
        assert!(error(&[], &[("flaw", "x"), ("flaw", "none")]).contains("two values"));
    }

    #[test]
    fn a_scenario_that_lacks_a_value_is_left_out_if_another_has_it() {
        let named = |name: &str, values: &[&str]| Scenario::blocking(name, |_| ()).param("store", values.to_vec());
        let scenarios = [named("a", &["x"]), named("b", &["x", "y"])];
        let (targets, left_out) = configure(Vec::from_iter(&scenarios), &[("store".into(), "y".into())]).unwrap();
        assert_eq!((Vec::from_iter(targets.iter().map(|it| it.scenario.name())), left_out), (vec!["b"], 1));
    }

    #[test]
    fn values_that_do_not_go_together_are_refused() {
        let scenario = Scenario::blocking("a", |_| ()).param("store", ["x", "y"]).param("flaw", ["none", "z"]);
        let scenarios = [scenario.param_needs("flaw", "store", "x")];
        let refusal = |store: &str, flaw: &str| {
            configure(Vec::from_iter(&scenarios), &[("store".into(), store.into()), ("flaw".into(), flaw.into())]).err()
        };
        assert_eq!([refusal("x", "z"), refusal("y", "none")], [None, None]);
        assert_eq!(refusal("y", "z").unwrap(), "flaw=z needs store=x in a");
    }

    #[test]
    fn scenarios_need_distinct_names_and_a_seed() {
        let named = |name: &str| Scenario::blocking(name, |_| ());
        assert!(validate(&[named("a"), named("a")]).unwrap_err().contains("two scenarios"));
        assert!(validate(&[named("a").seeds(0)]).unwrap_err().contains("0 seeds"));
    }
}
