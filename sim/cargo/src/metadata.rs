//! What a workspace's manifests say of rerace, under `[package.metadata.rerace]` and `[workspace.metadata.rerace]`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use toml::{Table, Value};

/// One text, or several.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum Lines {
    One(String),
    Many(Vec<String>),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a table such as { slow = \"20ms\" }, or a list such as [\"slow=20ms\"]")]
enum Set {
    Table(Table),
    Assignments(Lines),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    with: Option<Lines>,
    setup: Option<Lines>,
    set: Option<Set>,
}

impl Lines {
    fn into_vec(self) -> Vec<String> {
        match self {
            Lines::One(line) => vec![line],
            Lines::Many(lines) => lines,
        }
    }
}

impl Keys {
    /// As values of parameters.
    fn into_settings(self) -> Result<Vec<(String, String)>, String> {
        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let split = |line: String| match line.split_once('=') {
            Some((key, value)) => Ok((key.trim().to_owned(), value.trim().to_owned())),
            None => Err(format!("`set` has {line:?}, where KEY=VALUE is expected")),
        };
        let mut settings = match self.set {
            None => Vec::new(),
            Some(Set::Table(table)) => table.into_iter().map(|(key, value)| (key, text(value))).collect(),
            Some(Set::Assignments(lines)) => lines.into_vec().into_iter().map(split).collect::<Result<_, _>>()?,
        };
        for (key, lines) in [("with", self.with), ("setup", self.setup)] {
            settings.extend(lines.map(|lines| (key.to_owned(), lines.into_vec().join("\n"))));
        }
        Ok(settings)
    }
}

/// The manifest of the workspace that this command's options select.
pub fn workspace_manifest(mut cargo: Command, options: &[String]) -> Result<PathBuf, String> {
    cargo.args(["locate-project", "--workspace", "--message-format=plain"]);
    let output = cargo.args(options.iter().filter(|word| word.starts_with("--manifest-path="))).output();
    let output = output.map_err(|error| format!("cannot run cargo: {error}"))?;
    let [found, said] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
    if output.status.success() { Ok(found.into()) } else { Err(format!("cannot find the workspace: {said}")) }
}

fn read(manifest: &Path, section: &str) -> Result<Vec<(String, String)>, String> {
    let text = fs::read_to_string(manifest).map_err(|error| format!("cannot read {}: {error}", manifest.display()))?;
    let read = || {
        let document: Value = toml::from_str(&text).map_err(|error| error.to_string())?;
        let Some(keys) = [section, "metadata", "rerace"].iter().try_fold(&document, |table, key| table.get(key)) else {
            return Ok(Vec::new());
        };
        keys.clone().try_into::<Keys>().map_err(|error| error.to_string().trim().replace('\n', " "))?.into_settings()
    };
    read().map_err(|cause| format!("{}: [{section}.metadata.rerace]: {cause}", manifest.display()))
}

/// The values that a package's tests have by default. Each of the package's own takes the place of the workspace's.
pub fn defaults(workspace: &Path, package: &Path) -> Result<BTreeMap<String, String>, String> {
    Ok(read(workspace, "workspace")?.into_iter().chain(read(package, "package")?).collect())
}
