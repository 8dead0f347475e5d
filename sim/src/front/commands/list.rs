//! The `list` command.

use serde_json::{Map, json};

use super::Front;
use crate::front::case::Reply;
use crate::front::context::Error;
use crate::report::results::FORMAT;
use crate::report::text;
use crate::runner::Status;
use crate::runner::catalog::Target;

impl Front<'_> {
    pub(super) fn list(&self, patterns: &[String]) -> Result<Reply, Error> {
        let targets =
            Vec::from_iter(self.cases.select(patterns)?.iter().map(|case| Target::with_defaults(case.scenario)));
        if self.console.is_stdout() {
            self.console.say(targets.iter().map(describe).collect::<Vec<_>>().join("\n"));
        }
        let entry = |Target { scenario, params }: &Target| {
            let param = |(key, values): (&String, &Vec<String>)| {
                (key.clone(), json!({ "default": values[0], "values": values }))
            };
            json!({
                "name": scenario.name,
                "about": scenario.about,
                "seeds": scenario.seeds,
                "known_failure": scenario.expected_failure(params),
                "params": scenario.params.iter().map(param).collect::<Map<_, _>>(),
            })
        };
        Ok(Reply::new(
            Status::Passed,
            &json!({ "format": FORMAT, "scenarios": Vec::from_iter(targets.iter().map(entry)) }),
        ))
    }
}

fn describe(Target { scenario, params }: &Target<'_>) -> String {
    let heading = format!("{}  {}", scenario.name, scenario.about).trim_end().to_owned();
    let values = scenario.params.iter().map(|(key, values)| {
        let others: String = values[1..].iter().map(|value| format!(", {value}")).collect();
        format!("    {key} = {} (default){others}", values[0])
    });
    let known = scenario.expected_failure(params).map(|check| format!("    known to fail {check}"));
    [heading].into_iter().chain(values).chain(known).map(|line| text::line(&line)).collect::<Vec<_>>().join("\n")
}
