//! The options of `cargo test` that build this test binary again, with its features, profile and target.
//!
//! cargo tells a test none of them. If `cargo test` started this process, its own arguments say exactly. Otherwise, as
//! under nextest or an alias, they are read from the binary's path and from the record that cargo keeps beside it.

use std::path::Path;
use std::{env, fs};

use super::settings::variable;

/// The options that change what is built, and take no value.
const SWITCHES: [&str; 9] = [
    "--workspace",
    "--all",
    "--all-features",
    "--no-default-features",
    "--release",
    "-r",
    "--locked",
    "--frozen",
    "--offline",
];
/// Those that take one.
const SETTINGS: [&str; 11] = [
    "--package",
    "-p",
    "--exclude",
    "--features",
    "-F",
    "--profile",
    "--target",
    "--target-dir",
    "--manifest-path",
    "--config",
    "-Z",
];
/// With any of these, naming the test's package too could change the features or be refused.
const SELECTORS: [&str; 6] = ["--workspace", "--all", "--package", "-p", "--features", "-F"];

/// What cargo recorded when it built the binary.
#[derive(Default)]
struct Record {
    /// As in `--test NAME`.
    target: Vec<String>,
    features: Vec<String>,
}

pub(super) fn options() -> Vec<String> {
    let binary = env::current_exe().unwrap_or_default();
    let record = Record::of(&binary).unwrap_or_default();
    let typed = parent_arguments().and_then(|words| build_options(&words));
    let is_selected = typed.iter().flatten().any(|word| SELECTORS.contains(&word.as_str()));
    let package = variable("CARGO_PKG_NAME").filter(|_| !is_selected).into_iter().flat_map(|name| ["-p".into(), name]);
    let build = typed.unwrap_or_else(|| [record.features, options_in_path(&binary)].concat());
    package.chain(build).chain(record.target).collect()
}

fn parent_arguments() -> Option<Vec<String>> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim();
    Some(fs::read_to_string(format!("/proc/{parent}/cmdline")).ok()?.split_terminator('\0').map(Into::into).collect())
}

/// Those of a command's arguments that decide the build. `None` unless the command is `cargo test`.
fn build_options(command: &[String]) -> Option<Vec<String>> {
    let (program, arguments) = command.split_first()?;
    let mut words = arguments.iter().map(String::as_str).take_while(|&word| word != "--");
    let (mut kept, mut subcommand) = (Vec::new(), None);
    while let Some(word) = words.next() {
        let joined = |option: &'static str| {
            let rest = word.strip_prefix(option)?;
            Some([option, rest.strip_prefix('=').or((option.len() == 2).then_some(rest))?])
        };
        if SWITCHES.contains(&word) {
            kept.push(word);
        } else if SETTINGS.contains(&word) {
            kept.extend([word, words.next()?]);
        } else if let Some(pair) = SETTINGS.into_iter().find_map(joined) {
            kept.extend(pair);
        } else if !word.starts_with(['-', '+']) {
            subcommand.get_or_insert(word);
        }
    }
    let is_cargo_test = Path::new(program).ends_with("cargo") && matches!(subcommand, Some("test" | "t"));
    is_cargo_test.then(|| kept.into_iter().map(Into::into).collect())
}

/// A test lies in `target/[TRIPLE/]PROFILE/deps`.
fn options_in_path(binary: &Path) -> Vec<String> {
    let mut folders = binary.ancestors().skip(1).map(|folder| folder.file_name().unwrap_or_default().to_string_lossy());
    let (Some("deps" | "examples"), Some(profile), above) = (folders.next().as_deref(), folders.next(), folders.next())
    else {
        return if cfg!(debug_assertions) { Vec::new() } else { vec!["--release".to_owned()] };
    };
    let profile: &[&str] = match &*profile {
        "debug" => &[],
        "release" => &["--release"],
        other => &["--profile", other],
    };
    let triple = above.as_deref().filter(|name| name.starts_with(env::consts::ARCH) && name.contains("-linux-"));
    profile.iter().copied().chain(triple.into_iter().flat_map(|triple| ["--target", triple])).map(Into::into).collect()
}

impl Record {
    /// That of `deps/NAME-HASH` is `.fingerprint/PACKAGE-HASH/test-KIND-NAME.json`.
    fn of(binary: &Path) -> Option<Record> {
        let (_, hash) = binary.file_name()?.to_str()?.rsplit_once('-')?;
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut folders = entries(&binary.parent()?.parent()?.join(".fingerprint"));
        let folder = folders.find(|folder| folder.to_string_lossy().ends_with(&format!("-{hash}")))?;
        let file = entries(&folder).find(|file| file.extension().is_some_and(|it| it == "json"))?;
        Record::parse(file.file_stem()?.to_str()?, &fs::read_to_string(&file).ok()?)
    }

    fn parse(name: &str, json: &str) -> Option<Record> {
        let record: serde_json::Value = serde_json::from_str(json).ok()?;
        let list = |key: &str| serde_json::from_str::<Vec<String>>(record[key].as_str()?).ok();
        let (mut enabled, declared) = (list("features")?, list("declared_features").unwrap_or_default());
        let has_default = |list: &[String]| list.iter().any(|feature| feature == "default");
        let mut features =
            Vec::from_iter((has_default(&declared) && !has_default(&enabled)).then(|| "--no-default-features".into()));
        enabled.retain(|feature| feature != "default");
        if !enabled.is_empty() {
            features.extend(["--features".to_owned(), enabled.join(",")]);
        }
        let target = match name.strip_prefix("test-")?.trim_start_matches("integration-").split_once('-')? {
            ("lib", _) => vec!["--lib".to_owned()],
            (kind, name) => vec![format!("--{kind}"), name.to_owned()],
        };
        Some(Record { target, features })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_options_that_decide_the_build_are_kept_and_the_filters_dropped() {
        let kept = |line: &str| build_options(&Vec::from_iter(line.split(' ').map(Into::into))).map(|it| it.join(" "));
        assert_eq!(
            kept("/bin/cargo -q test slow --features=a,b -Fdep/c --test x -r --target t -j 2 -- --profile p").unwrap(),
            "--features a,b -F dep/c -r --target t"
        );
        assert_eq!([kept("cargo my-alias"), kept("cargo-nextest nextest run"), kept("sh test")], [None, None, None]);
    }

    #[test]
    fn without_cargo_the_path_and_the_record_tell() {
        let of = |path: &str| options_in_path(Path::new(path)).join(" ");
        assert_eq!([of("/t/debug/deps/a-1"), of("/t/release/deps/a-1")], ["", "--release"]);
        let triple = format!("{}-unknown-linux-gnu", env::consts::ARCH);
        assert_eq!(of(&format!("/t/{triple}/sim/deps/a-1")), format!("--profile sim --target {triple}"));
        let json = r#"{"features":"[\"a\", \"sim\"]","declared_features":"[\"a\", \"default\", \"sim\"]"}"#;
        let Record { target, features } = Record::parse("test-integration-test-my-test", json).unwrap();
        assert_eq!([features, target].concat().join(" "), "--no-default-features --features a,sim --test my-test");
    }
}
