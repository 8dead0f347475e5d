//! Finding PostgreSQL, and keeping a new cluster for runs to start from.
//!
//! The real `initdb` makes it once for each version and recipe. A run sees it as it sees any of the machine's
//! files, so no run changes it. What is public here is for `rerace-postgres`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use walkdir::WalkDir;
use xxhash_rust::xxh3::xxh3_64;

use super::{CACHE, on_path};

const VARIABLE: &str = "RERACE_POSTGRES_BIN";
const OLDEST: u32 = 15;
/// Holds the [`digest`] of the other files.
const SEAL: &str = "rerace-digest";
/// `initdb` would make one from the time, and a standby is sent it with each file of the log. This one is of the start of 2000.
const IDENTIFIER: u64 = 946_684_800 << 32;

/// None of these changes what a client can do. Each spares every run some work, or a process that would only idle.
const SETTINGS: &str = "shared_buffers=16MB huge_pages=off max_files_per_process=128 jit=off autovacuum=off \
                        max_logical_replication_workers=0 update_process_title=off log_checkpoints=off \
                        log_line_prefix='' bgwriter_delay=10s bgwriter_lru_maxpages=0 checkpoint_timeout=1d \
                        recovery_init_sync_method=syncfs";
/// What would lead a client to another server, or have it ask for what this one lacks.
pub const OTHER_VARIABLES: &str =
    "PGHOSTADDR PGOPTIONS PGAPPNAME PGPASSFILE PGSERVICE PGSSLMODE PGSSLROOTCERT PGSSLCERT PGSSLKEY";

struct Installation {
    folder: PathBuf,
    /// As in `postgres (PostgreSQL) 15.4 (Debian 15.4-1)`.
    banner: String,
    major: u32,
}

/// What a cluster is made from.
#[derive(Debug)]
pub struct Recipe {
    /// The folder that holds `initdb` and `postgres`, if it is not to be looked for.
    pub programs: Option<PathBuf>,
    /// That of its first databases.
    pub locale: &'static str,
    /// Each on one line. They run as the superuser `postgres`.
    pub statements: Vec<String>,
    /// Lines for the top of `pg_hba.conf`. Anyone else on the same machine needs no password.
    pub rules: String,
}

/// A cluster that has been shut down.
#[derive(Debug)]
pub struct Cluster {
    /// The folder of its server's programs.
    pub programs: PathBuf,
    /// Its data.
    pub folder: PathBuf,
}

impl Recipe {
    /// Finds the cluster beside this binary if cargo has built that, and otherwise in this folder, or makes it there.
    pub fn make(&self, otherwise: &Path) -> Result<Cluster, String> {
        let binary = env::current_exe().unwrap_or_default();
        let profile = binary.ancestors().skip(1).take(2).find(|folder| folder.join(".fingerprint").is_dir());
        let cache = profile.map(|it| it.join(CACHE)).filter(|it| fs::create_dir_all(it).is_ok());
        self.make_in(cache.as_deref().unwrap_or(otherwise))
    }

    pub(super) fn make_in(&self, cache: &Path) -> Result<Cluster, String> {
        let installed = find(self.programs.as_deref())?;
        let key = format!("{:?}", (&installed.folder, &installed.banner, self, SETTINGS, IDENTIFIER));
        let folder = cache.join(format!("postgres-{}-{:016x}", installed.major, xxh3_64(key.as_bytes())));
        if !is_whole(&folder) {
            make(&installed, self, &folder).map_err(|error| format!("cannot make a PostgreSQL cluster: {error}"))?;
        }
        Ok(Cluster { programs: installed.folder, folder })
    }
}

fn output_of(program: &Path, option: &str) -> Option<String> {
    let output = Command::new(program).arg(option).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn find(given: Option<&Path>) -> Result<Installation, String> {
    let examine = |folder: PathBuf| {
        let folder = fs::canonicalize(folder.join("initdb")).ok()?.parent()?.to_owned();
        let banner = output_of(&folder.join("postgres"), "--version")?;
        let major = banner.split_whitespace().nth(2)?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
        (major >= OLDEST).then_some(Installation { folder, banner, major })
    };
    let variable = env::var_os(VARIABLE).filter(|value| !value.is_empty());
    if let Some(folder) = given.or(variable.as_deref().map(Path::new)) {
        let source = if given.is_some() { "the folder of its programs" } else { VARIABLE };
        let lack = || format!("{source} is {}, which has no PostgreSQL {OLDEST} or later", folder.display());
        return examine(folder.into()).ok_or_else(lack);
    }
    let configured = output_of(Path::new("pg_config"), "--bindir").map(PathBuf::from);
    let mut usual = configured.into_iter().chain(on_path("initdb").and_then(|it| it.parent().map(Into::into)));
    let of_debian =
        || fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|it| it.path().join("bin"));
    usual.find_map(examine).or_else(|| of_debian().filter_map(examine).max_by_key(|it| it.major)).ok_or_else(|| {
        format!(
            "found no server of PostgreSQL {OLDEST} or later; on Debian or Ubuntu: apt-get install postgresql. Or set \
             {VARIABLE} to the folder that holds initdb"
        )
    })
}

/// Of the names and the lengths of a cluster's files.
fn digest(cluster: &Path) -> io::Result<String> {
    let mut listing = String::new();
    for entry in WalkDir::new(cluster).min_depth(1).sort_by_file_name() {
        let entry = entry?;
        let length = if entry.file_type().is_dir() { 0 } else { entry.metadata()?.len() };
        listing.extend((entry.file_name() != SEAL).then(|| format!("{:?} {length}\n", entry.file_name())));
    }
    Ok(format!("{:016x}", xxh3_64(listing.as_bytes())))
}

fn is_whole(cluster: &Path) -> bool {
    fs::read_to_string(cluster.join(SEAL)).is_ok_and(|sealed| digest(cluster).is_ok_and(|found| found == sealed))
}

fn make(installed: &Installation, recipe: &Recipe, cluster: &Path) -> io::Result<()> {
    let cache = cluster.parent().expect("it lies in the cache");
    fs::create_dir_all(cache)?;
    // The programs refuse root, and the user who stands in may be unable to reach the cache.
    let (work, copy) = (tempfile::tempdir()?, tempfile::tempdir_in(cache)?);
    let made = initialise(installed, recipe, work.path())?;
    for entry in WalkDir::new(&made).min_depth(1) {
        let entry = entry?;
        let target = copy.path().join(entry.path().strip_prefix(&made).expect("it lies there"));
        if entry.file_type().is_dir() { fs::create_dir(target) } else { fs::copy(entry.path(), target).map(drop) }?;
    }
    fs::write(copy.path().join(SEAL), digest(copy.path())?)?;
    fs::set_permissions(copy.path(), fs::metadata(&made)?.permissions())?;
    // Another command may have made it meanwhile, and be using it.
    if !is_whole(cluster) && cluster.exists() {
        fs::remove_dir_all(cluster)?;
    }
    fs::rename(copy.path(), cluster).or_else(|error| if is_whole(cluster) { Ok(()) } else { Err(error) })
}

/// Makes a cluster below this folder, and gives its path.
fn initialise(installed: &Installation, recipe: &Recipe, folder: &Path) -> io::Result<PathBuf> {
    let data = folder.join("data");
    let run = |program: &str, arguments: &str, input: &str| {
        let mut command = Command::new(installed.folder.join(program));
        command.env_clear().env("TZ", "UTC").env("PGDATA", &data).current_dir(folder).args(arguments.split(' '));
        let is_root = leave_root(&mut command, folder)?;
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let who = if is_root { " as the user nobody" } else { "" };
        let mut child = started.map_err(|error| io::Error::other(format!("cannot run {program}{who}: {error}")))?;
        // If it has ended already, what it has printed says more than the broken pipe.
        let _ = child.stdin.take().expect("it is piped").write_all(input.as_bytes());
        let output = child.wait_with_output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        let printed = output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned());
        printed.ok_or_else(|| io::Error::other(format!("{program}: {}", said.trim())))
    };
    run(
        "initdb",
        &format!("--username=postgres --auth=trust -E UTF8 --locale={} --wal-segsize=1 --no-sync", recipe.locale),
        "",
    )?;
    let statements = String::from_iter(recipe.statements.iter().map(|statement| format!("{statement};\n")));
    run("postgres", "--single -F -c exit_on_error=on -c log_min_error_statement=panic postgres", &statements)?;
    make_anonymous(&data, &run("pg_controldata", "data", "")?)?;
    // This mends the control file's checksum, and starts a log that agrees with it.
    run("pg_resetwal", "--force data", "")?;
    let [rules, settings] = ["pg_hba.conf", "postgresql.conf"].map(|name| data.join(name));
    fs::write(&rules, recipe.rules.clone() + &fs::read_to_string(&rules)?)?;
    let ours = SETTINGS.split(' ').chain((installed.major >= 18).then_some("io_method=sync"));
    fs::write(&settings, fs::read_to_string(&settings)? + &String::from_iter(ours.map(|line| format!("{line}\n"))))?;
    Ok(data)
}

/// Takes out what `initdb` had from the real clock and entropy, which would differ between machines.
fn make_anonymous(data: &Path, control_data: &str) -> io::Result<()> {
    const NONCE_BYTES: usize = 32;
    let path = data.join("global/pg_control");
    let mut control = fs::read(&path)?;
    // Its place in the file varies by version.
    let nonce = control_data.lines().find_map(|line| line.strip_prefix("Mock authentication nonce:")).map(str::trim);
    let in_hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    let at = control.windows(NONCE_BYTES).position(|bytes| Some(&*in_hex(bytes)) == nonce);
    let at = at.ok_or_else(|| io::Error::other("its control file has an unknown layout"))?;
    control[at..at + NONCE_BYTES].fill(0);
    control[..size_of_val(&IDENTIFIER)].copy_from_slice(&IDENTIFIER.to_ne_bytes());
    fs::write(path, control)?;
    // The statistics say when they began.
    fs::remove_file(data.join("pg_stat/pgstat.stat"))
}

/// If this is root, whom the programs refuse, gives the command and its folder to `nobody`. Says whether it is.
#[cfg(unix)]
fn leave_root(command: &mut Command, folder: &Path) -> io::Result<bool> {
    use std::os::unix::fs::{MetadataExt, chown};
    use std::os::unix::process::CommandExt;

    use crate::model::NOBODY;

    let is_root = tempfile::tempfile()?.metadata()?.uid() == 0;
    if is_root {
        chown(folder, Some(NOBODY), Some(NOBODY))?;
        command.uid(NOBODY).gid(NOBODY);
    }
    Ok(is_root)
}

#[cfg(not(unix))]
fn leave_root(_: &mut Command, _: &Path) -> io::Result<bool> {
    Ok(false)
}

pub(super) fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The text as a string constant on one line.
pub fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''").replace('\n', "\\n").replace('\r', "\\r"))
}
