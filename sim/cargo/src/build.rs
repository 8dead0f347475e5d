//! Having cargo build the tests as it would for `cargo test`, and asking each binary which tests it has.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::BufReader;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::{env, fs, io};

use cargo_metadata::{Artifact, Message, TargetKind};
use rerace::__suite::{Binary, Cargo, Executable, Listed};
use serde::Deserialize;

use crate::{metadata, runner};

const ONLY_HERE: &str = "simulations run only on x86-64 Linux with glibc";

/// What matters here of a `Cargo.toml`.
#[derive(Deserialize)]
struct Manifest {
    package: Package,
    lib: Option<Target>,
    #[serde(flatten)]
    rest: toml::Table,
}

#[derive(Deserialize)]
struct Package {
    name: String,
}

#[derive(Deserialize)]
struct Target {
    name: Option<String>,
    harness: Option<bool>,
}

/// insta would start cargo in each run to learn this.
const INSTA_ROOT: &str = "INSTA_WORKSPACE_ROOT";

fn cargo() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

fn cargo_test(options: &Cargo) -> Command {
    let mut command = cargo();
    command.arg("test").args(options.arguments()).stdin(Stdio::null());
    command
}

/// `None` if the build has failed, and cargo has said why.
fn build(options: &Cargo) -> io::Result<Option<Vec<Artifact>>> {
    let mut command = cargo_test(options);
    let mut cargo =
        command.args(["--no-run", "--message-format=json-render-diagnostics"]).stdout(Stdio::piped()).spawn()?;
    let mut artifacts = Vec::new();
    for message in Message::parse_stream(BufReader::new(cargo.stdout.take().expect("it is piped"))) {
        if let Message::CompilerArtifact(artifact) = message? {
            artifacts.extend(artifact.executable.is_some().then_some(artifact));
        }
    }
    Ok(cargo.wait()?.success().then_some(artifacts))
}

fn demand_our_target(target: &str) -> Result<(), String> {
    if target == runner::TARGET { Ok(()) } else { Err(format!("{ONLY_HERE}, and the tests are built for {target}")) }
}

/// The targets that these were built for, wherever in cargo's configuration that was said. cargo's messages name none, but
/// it builds in `TARGET/PROFILE/deps`, or in `PROFILE/deps` for the host.
fn targets_of(artifacts: &[Artifact]) -> io::Result<BTreeSet<String>> {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    let said = rustc.args(["--print=host-tuple", "--print=target-list"]).output()?.stdout;
    let said = String::from_utf8_lossy(&said);
    let (host, known) = said.split_once('\n').ok_or_else(|| io::Error::other("it names none"))?;
    let target = |test: &Artifact| {
        let above = test.executable.as_ref()?.ancestors().nth(3)?;
        // A target that the user describes in JSON is in no list, but its folder lies in one of cargo's too.
        let is_custom = above.parent().is_some_and(|it| it.join(".rustc_info.json").exists())
            && !above.join(".rustc_info.json").exists();
        above.file_name().filter(|name| is_custom || known.lines().any(|it| it == *name)).map(str::to_owned)
    };
    let tests = artifacts.iter().filter(|artifact| artifact.profile.test);
    Ok(tests.map(|test| target(test).unwrap_or_else(|| host.to_owned())).collect())
}

/// The binaries that have libtest for a harness, in the order in which cargo would run them.
pub fn binaries(options: &Cargo) -> Result<Vec<Binary>, String> {
    if !cfg!(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu")) {
        return Err(ONLY_HERE.to_owned());
    }
    options.target().map_or(Ok(()), demand_our_target)?;
    let artifacts = build(options).map_err(|error| format!("cannot run cargo: {error}"))?;
    let artifacts = artifacts.ok_or("cargo could not build the tests, for the reason that it gives above")?;
    // The runner is set for one target, so a binary for any other would be run for real.
    let targets = targets_of(&artifacts).map_err(|error| format!("cannot ask rustc for its targets: {error}"))?;
    targets.iter().try_for_each(|target| demand_our_target(target))?;
    let executables =
        runner::executables(|| cargo_test(options)).map_err(|error| format!("cargo test failed: {error}"))?;
    let workspace = metadata::workspace_manifest(cargo(), &options.arguments())?;
    let (mut binaries, mut left_out) = (Vec::new(), Vec::new());
    for mut executable in executables {
        let is_its = |it: &&Artifact| {
            it.executable
                .as_ref()
                .is_some_and(|path| path.file_name() == executable.path.file_name().and_then(|it| it.to_str()))
        };
        let artifact = artifacts.iter().find(is_its).ok_or("the tests were built again meanwhile; try once more")?;
        let (prefix, target, has_libtest) = describe(artifact)?;
        if has_libtest {
            executable.libraries = libraries(&executable);
            let tests = list(&executable).map_err(|error| format!("cannot list the tests of {prefix}: {error}"))?;
            let defaults = metadata::defaults(&workspace, artifact.manifest_path.as_std_path())?;
            // A package from elsewhere is its own workspace.
            let root =
                workspace.parent().filter(|root| executable.folder.starts_with(root)).unwrap_or(&executable.folder);
            if env::var_os(INSTA_ROOT).is_none() {
                executable.variables.insert(0, (INSTA_ROOT.into(), root.into()));
            }
            binaries.push(Binary { prefix, target, executable: Arc::new(executable), tests, defaults });
        } else {
            left_out.push(prefix);
        }
    }
    let (names, cause) = (left_out.join(", "), "a custom harness (harness = false) cannot be asked to run one test");
    if !left_out.is_empty() && binaries.iter().all(|binary| binary.tests.is_empty()) {
        return Err(format!("cannot run {names}: {cause}"));
    } else if !left_out.is_empty() {
        eprintln!("note: left out {names}: {cause}");
    }
    Ok(binaries)
}

/// What the names of its tests begin with, cargo's option for it, and whether its harness is libtest.
fn describe(artifact: &Artifact) -> Result<(String, String, bool), String> {
    let unreadable = |cause: String| format!("cannot read {}: {cause}", artifact.manifest_path);
    let text = fs::read_to_string(&artifact.manifest_path).map_err(|error| unreadable(error.to_string()))?;
    let Manifest { package: Package { name: package }, lib, mut rest } =
        toml::from_str(&text).map_err(|error| unreadable(error.to_string()))?;
    let (name, kind) = (&artifact.target.name, &artifact.target.kind[0]);
    if !matches!(kind, TargetKind::Test | TargetKind::Bin | TargetKind::Example | TargetKind::Bench) {
        return Ok((package, "--lib".to_owned(), lib.is_none_or(|lib| lib.harness != Some(false))));
    }
    let declared: Vec<Target> = rest.remove(&kind.to_string()).and_then(|it| it.try_into().ok()).unwrap_or_default();
    let is_custom = declared.iter().any(|it| it.name.as_ref() == Some(name) && it.harness == Some(false));
    let prefix =
        if *kind == TargetKind::Test { format!("{package}/{name}") } else { format!("{package}/{kind}/{name}") };
    Ok((prefix, format!("--{kind}={name}"), !is_custom))
}

/// As a value for `LD_PRELOAD`. `None` if there are none, or if a path has a character that would split it there.
fn libraries(executable: &Executable) -> Option<OsString> {
    // A static binary has no loader to heed the variable, and only lists its tests.
    let output = executable.command().arg("--list").env("LD_TRACE_LOADED_OBJECTS", "1").output().ok()?;
    let listed = String::from_utf8(output.stdout).ok().filter(|listed| !listed.contains("=> not found"))?;
    let paths = listed.lines().filter_map(|line| Some(line.strip_prefix('\t')?.rsplit_once(" (")?.0));
    let paths = paths.map(|line| line.split_once(" => ").map_or(line, |(_, path)| path));
    let paths = Vec::from_iter(paths.filter(|path| path.contains('/')));
    (!paths.is_empty() && !paths.iter().any(|path| path.contains([' ', ':']))).then(|| paths.join(":").into())
}

fn list(executable: &Executable) -> io::Result<Vec<Listed>> {
    let names = |more: &[&str]| {
        let output = executable.command().args(["--list", "--format=terse"]).args(more).output()?;
        if !output.status.success() {
            return Err(io::Error::other(format!("{}\n{}", output.status, String::from_utf8_lossy(&output.stderr))));
        }
        let listed = String::from_utf8_lossy(&output.stdout);
        Ok(Vec::from_iter(listed.lines().filter_map(|line| line.strip_suffix(": test")).map(str::to_owned)))
    };
    let ignored = names(&["--ignored"])?;
    Ok(names(&[])?.into_iter().map(|name| Listed { is_ignored: ignored.contains(&name), name }).collect())
}
