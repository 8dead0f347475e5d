//! The options that `cargo rerace` passes on to cargo.

use std::path::{Path, PathBuf};

use clap::{Args, ColorChoice, FromArgMatches};

use crate::front::invocation::Invocation;

/// The options of `cargo test` that say what to build.
#[derive(Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "As for cargo test", about = None, long_about = None)]
pub struct Cargo {
    /// Test this package
    #[arg(short, long, value_name = "SPEC")]
    package: Vec<String>,
    /// Test every package of the workspace
    #[arg(long, alias = "all")]
    workspace: bool,
    /// Leave out this package
    #[arg(long, value_name = "SPEC")]
    exclude: Vec<String>,
    /// Test the library
    #[arg(long)]
    lib: bool,
    /// Test this binary
    #[arg(long, value_name = "NAME")]
    bin: Vec<String>,
    /// Test all binaries
    #[arg(long)]
    bins: bool,
    /// Test this integration test
    #[arg(long, value_name = "NAME")]
    test: Vec<String>,
    /// Test all targets that have tests [default]
    #[arg(long)]
    tests: bool,
    /// Test this example
    #[arg(long, value_name = "NAME")]
    example: Vec<String>,
    /// Test all examples
    #[arg(long)]
    examples: bool,
    /// Test this benchmark
    #[arg(long, value_name = "NAME")]
    bench: Vec<String>,
    /// Test all benchmarks
    #[arg(long)]
    benches: bool,
    /// Test all targets
    #[arg(long)]
    all_targets: bool,
    /// Turn on these features
    #[arg(short = 'F', long, value_name = "FEATURES")]
    features: Vec<String>,
    /// Turn on every feature
    #[arg(long)]
    all_features: bool,
    /// Turn off the default features
    #[arg(long)]
    no_default_features: bool,
    /// Build in the release profile
    #[arg(short, long)]
    release: bool,
    /// Build in this profile
    #[arg(long, alias = "cargo-profile", value_name = "NAME")]
    profile: Option<String>,
    /// Build for this target
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    /// The path of Cargo.toml
    #[arg(long, value_name = "PATH")]
    manifest_path: Option<PathBuf>,
    /// The folder for what is built
    #[arg(long, value_name = "DIR")]
    target_dir: Option<PathBuf>,
    /// Override a value of cargo's configuration
    #[arg(long, value_name = "KEY=VALUE|PATH")]
    config: Vec<String>,
    /// Demand that Cargo.lock stays as it is
    #[arg(long)]
    locked: bool,
    /// Do not use the network
    #[arg(long)]
    offline: bool,
    /// Both --locked and --offline
    #[arg(long)]
    frozen: bool,
    /// Do not print cargo's own messages
    #[arg(short, long)]
    quiet: bool,
    /// When to use colours
    #[arg(long, value_name = "WHEN")]
    color: Option<ColorChoice>,
    /// How many jobs cargo builds with
    #[arg(long, value_name = "N")]
    build_jobs: Option<String>,
    /// Build even if a package asks for a newer Rust
    #[arg(long, hide = true)]
    ignore_rust_version: bool,
    /// Have cargo report how long the build took
    #[arg(long, hide = true)]
    timings: bool,
    /// One of cargo's unstable options
    #[arg(short = 'Z', value_name = "FLAG", hide = true)]
    unstable: Vec<String>,
}

/// Each value is joined to its option, so that none can be taken for another.
fn words<'a>(switches: &[(&str, bool)], settings: impl IntoIterator<Item = (&'a str, Vec<String>)>) -> Vec<String> {
    let switches = switches.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| format!("--{name}"));
    let joined = |(name, values): (&'a str, Vec<String>)| values.into_iter().map(move |it| format!("--{name}={it}"));
    switches.chain(settings.into_iter().flat_map(joined)).collect()
}

impl Cargo {
    /// The arguments for `cargo test`. They never ask for doctests, which have no binary.
    pub fn arguments(&self) -> Vec<String> {
        let manner = words(
            &[("tests", !self.names_targets()), ("quiet", self.quiet), ("timings", self.timings)],
            [
                ("color", Vec::from_iter(self.color.map(|it| it.to_string()))),
                ("jobs", Vec::from_iter(self.build_jobs.clone())),
            ],
        );
        [self.place(), self.build(), self.targets(), manner].concat()
    }

    /// The target that it asks for, if it does.
    pub fn target(&self) -> Option<&str> {
        self.target.as_deref().filter(|&target| target != "host-tuple")
    }

    /// Has this process heed `--color` too.
    pub(in crate::front) fn use_colours(&self) {
        match self.color {
            Some(ColorChoice::Always) => anstream::ColorChoice::Always.write_global(),
            Some(ColorChoice::Never) => anstream::ColorChoice::Never.write_global(),
            Some(ColorChoice::Auto) | None => {}
        }
    }

    /// Whether it says which of a package's targets to build.
    pub(super) fn names_targets(&self) -> bool {
        !self.targets().is_empty()
    }

    /// Those that a seed file records: what decides the code in a binary.
    fn build(&self) -> Vec<String> {
        words(
            &[
                ("workspace", self.workspace),
                ("all-features", self.all_features),
                ("no-default-features", self.no_default_features),
                ("release", self.release),
            ],
            [
                ("package", self.package.clone()),
                ("exclude", self.exclude.clone()),
                ("features", self.features.clone()),
                ("profile", Vec::from_iter(self.profile.clone())),
                ("target", Vec::from_iter(self.target.clone())),
            ],
        )
    }

    fn targets(&self) -> Vec<String> {
        let Cargo { lib, bins, tests, examples, benches, all_targets, .. } = *self;
        words(
            &[
                ("lib", lib),
                ("bins", bins),
                ("tests", tests),
                ("examples", examples),
                ("benches", benches),
                ("all-targets", all_targets),
            ],
            [("bin", &self.bin), ("test", &self.test), ("example", &self.example), ("bench", &self.bench)]
                .map(|(name, it)| (name, it.clone())),
        )
    }

    /// Those that belong to one checkout, or could have cargo run anything. A seed file has none of them.
    fn place(&self) -> Vec<String> {
        let path = |path: &Option<PathBuf>| Vec::from_iter(path.iter().map(|it| it.to_string_lossy().into_owned()));
        let Cargo { locked, offline, frozen, ignore_rust_version, .. } = *self;
        let stable = words(
            &[
                ("locked", locked),
                ("offline", offline),
                ("frozen", frozen),
                ("ignore-rust-version", ignore_rust_version),
            ],
            [
                ("manifest-path", path(&self.manifest_path)),
                ("target-dir", path(&self.target_dir)),
                ("config", self.config.clone()),
            ],
        );
        stable.into_iter().chain(self.unstable.iter().map(|flag| format!("-Z{flag}"))).collect()
    }

    /// How to run the tests of one target again. `target` is cargo's option for it, as in `--test=queue`.
    pub(super) fn invocation(&self, target: &str) -> Invocation {
        let cargo = [self.build(), vec![target.to_owned()]].concat();
        Invocation::Main { program: "cargo rerace".to_owned(), cargo, selection: self.place() }
    }

    /// The options for a seed file: those that it records, unless the user has said how to build.
    pub(super) fn for_file(&self, file: &Path, recorded: &[String]) -> Result<Cargo, String> {
        let recorded = Cargo::read(recorded.to_vec()).filter(|it| it.place().is_empty()).ok_or_else(|| {
            format!(
                "{}: `cargo` may hold only cargo's options for packages, targets, features and profiles",
                file.display()
            )
        })?;
        if !self.build().is_empty() || self.names_targets() {
            return Ok(self.clone());
        }
        let typed = self.arguments().into_iter().filter(|word| word != "--tests");
        let typed =
            typed.map(|word| word.strip_prefix("--jobs=").map_or(word.clone(), |it| format!("--build-jobs={it}")));
        Ok(Cargo::read(typed.chain(recorded.build()).chain(recorded.targets())).expect("they were read before"))
    }

    fn read(words: impl IntoIterator<Item = String>) -> Option<Cargo> {
        let command = Cargo::augment_args(clap::Command::new("cargo").no_binary_name(true));
        Cargo::from_arg_matches(&command.try_get_matches_from(words).ok()?).ok()
    }
}
