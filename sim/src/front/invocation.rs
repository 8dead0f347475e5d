//! The commands that a report tells its reader to type.

use std::env;
use std::path::Path;

use clap::ValueEnum;

use super::cargo;
use super::settings::variable;
use crate::api::Scenario;
use crate::model::{Request, SETUP, Strategy, WITH};
use crate::report::text;
use crate::runner::catalog::without_secrets;
use crate::runner::process::Entry;

/// How this binary was started, and so how to start it again.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) enum Invocation {
    /// `cargo` has the options with which `cargo rerace` built the test, and `selection` those that only say where.
    Main {
        program: String,
        cargo: Vec<String>,
        selection: Vec<String>,
    },
    Test {
        cargo: String,
    },
}

impl Invocation {
    pub fn of(entry: &Entry) -> Invocation {
        match entry {
            Entry::Main | Entry::Suite(_) => {
                let program = env::args_os().next().unwrap_or_else(|| "rerace".into());
                Invocation::Main {
                    program: quote(&program.to_string_lossy()),
                    cargo: Vec::new(),
                    selection: Vec::new(),
                }
            }
            Entry::Test(name) => {
                let flags = variable("RUSTFLAGS").map(|flags| format!("RUSTFLAGS={}", quote(&flags)));
                let words = flags.into_iter().chain(["cargo test".to_owned()]);
                let build = words.chain(cargo::options().iter().map(|word| quote(word))).collect::<Vec<_>>().join(" ");
                let ignored = env::args_os().any(|word| word == "--ignored" || word == "--include-ignored");
                let ignored = if ignored { " --include-ignored" } else { "" };
                let cargo = format!("{build} -- --exact {} --nocapture{ignored}", quote(name));
                Invocation::Test { cargo }
            }
        }
    }

    /// What a seed file must record, for its test to be built again in the same way.
    pub fn cargo_options(&self) -> Vec<String> {
        if let Invocation::Main { cargo, .. } = self { cargo.clone() } else { Vec::new() }
    }

    pub fn replay_file(&self, file: &Path) -> String {
        match self {
            Invocation::Main { program, selection, .. } => {
                format!("{program} replay{} {} --trace", words(selection), operand(file))
            }
            Invocation::Test { cargo } => format!("RERACE_REPLAY={} RERACE_TRACE=1 {cargo}", anchored(file)),
        }
    }

    pub fn replay_seed(&self, scenario: &Scenario, request: &Request) -> String {
        let seed = request.seed;
        let strategy = request.strategy.to_possible_value().filter(|_| request.strategy != Strategy::Default);
        let strategy =
            |prefix: &str| strategy.as_ref().map_or(String::new(), |it| format!("{prefix}{}", it.get_name()));
        match self {
            Invocation::Main { program, cargo, selection } => {
                // Every plain test has the same parameters, so their defaults are no news.
                let is_news = |it: &(&String, &String)| !scenario.is_plain_test() || scenario.params[it.0][0] != *it.1;
                let option = |(key, value): (&String, &String)| match &**key {
                    WITH | SETUP if scenario.is_plain_test() => {
                        value.lines().map(|line| format!(" --{key} {}", quote(line))).collect()
                    }
                    _ => format!(" --set {}", quote(&format!("{key}={value}"))),
                };
                let params = without_secrets(&request.params);
                let set = params.iter().filter(is_news).map(option);
                let (set, strategy) = (set.collect::<String>(), strategy(" --strategy "));
                let build = words(selection) + &words(cargo);
                format!("{program} replay{build} {} --seed {seed}{set}{strategy} --trace", quote(&scenario.name))
            }
            Invocation::Test { cargo } => {
                format!("RERACE_SEED={seed}{} RERACE_TRACE=1 {cargo}", strategy(" RERACE_STRATEGY="))
            }
        }
    }

    pub fn shrink(&self, file: &Path) -> String {
        match self {
            Invocation::Main { program, selection, .. } => {
                format!("{program} shrink{} {}", words(selection), operand(file))
            }
            Invocation::Test { cargo } => format!("RERACE_SHRINK={} {cargo}", anchored(file)),
        }
    }
}

/// Each after a space.
fn words(words: &[String]) -> String {
    words.iter().map(|word| format!(" {}", quote(word))).collect()
}

/// A path that cannot be taken for an option.
fn operand(file: &Path) -> String {
    let file = file.to_string_lossy();
    quote(&if file.starts_with('-') { format!("./{file}") } else { file.into_owned() })
}

/// cargo runs a test in its package's folder, which need not be the reader's.
fn anchored(file: &Path) -> String {
    operand(&std::path::absolute(file).unwrap_or_else(|_| file.to_owned()))
}

/// One word for a POSIX shell.
fn quote(word: &str) -> String {
    let bare = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-+=/.,:@%".contains(c));
    if bare { word.to_owned() } else { format!("'{}'", text::line(word).replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replay_command_carries_the_parameters_and_the_strategy_as_single_words() {
        let params = [("flaw".to_owned(), "it's $(bad)".to_owned())].into();
        let request =
            Request { scenario: "a/b".into(), params, seed: 7, strategy: Strategy::Pct, ..Request::default() };
        let main = Invocation::Main { program: "rerace".into(), cargo: Vec::new(), selection: Vec::new() };
        let expected = r"rerace replay a/b --seed 7 --set 'flaw=it'\''s $(bad)' --strategy pct --trace";
        assert_eq!(main.replay_seed(&Scenario::blocking("a/b", |_| ()), &request), expected);
        assert_eq!(main.replay_file(Path::new("-x y.toml")), "rerace replay './-x y.toml' --trace");
    }
}
