//! Finds the installed server programs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::Error;

const VARIABLE: &str = "RERACE_POSTGRES_BIN";
/// The reset relies on the statistics in shared memory that came with this version.
const OLDEST: u32 = 15;

/// Returns the folder that holds `initdb` and `postgres`.
pub(super) fn find(setting: Option<&Path>) -> Result<PathBuf, Error> {
    let variable = env::var_os(VARIABLE).filter(|value| !value.is_empty());
    match setting.or(variable.as_deref().map(Path::new)) {
        Some(folder) => first_usable([folder.to_owned()]),
        None => first_usable(usual_places()),
    }
}

fn usual_places() -> impl Iterator<Item = PathBuf> {
    let configured = output(Path::new("pg_config"), "--bindir").map(PathBuf::from);
    let path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
    let mut debian: Vec<_> = versions.flatten().map(|v| v.path().join("bin")).collect();
    debian.sort_by(|a, b| b.cmp(a));
    configured.into_iter().chain(path).chain(debian)
}

fn first_usable(folders: impl IntoIterator<Item = PathBuf>) -> Result<PathBuf, Error> {
    let mut searched = Vec::new();
    for folder in folders {
        match major_version(&folder) {
            Some(version) if version >= OLDEST => return Ok(fs::canonicalize(folder)?),
            Some(version) => searched.push(format!("{} (version {version})", folder.display())),
            None => searched.push(folder.display().to_string()),
        }
    }
    Err(format!(
        "found no PostgreSQL server of version {OLDEST} or later in {}. Install one (on Debian or \
         Ubuntu: apt-get install postgresql), or set {VARIABLE} to the folder that holds initdb \
         and postgres",
        searched.join(", ")
    )
    .into())
}

fn major_version(folder: &Path) -> Option<u32> {
    if !folder.join("initdb").is_file() {
        return None;
    }
    // "postgres (PostgreSQL) 15.4 (Debian 15.4-1)"
    let banner = output(&folder.join("postgres"), "--version")?;
    let version = banner.split_whitespace().nth(2)?;
    let major = version.split(|c: char| !c.is_ascii_digit()).next()?;
    major.parse().ok()
}

fn output(program: &Path, argument: &str) -> Option<String> {
    let output = Command::new(program).arg(argument).output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    output.status.success().then(|| text.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn the_first_recent_server_is_used_and_an_error_says_what_to_install() {
        let root = tempfile::tempdir().unwrap();
        let install = |version: &str| {
            let folder = root.path().join(version);
            fs::create_dir(&folder).unwrap();
            fs::write(folder.join("initdb"), "").unwrap();
            let script = format!("#!/bin/sh\necho 'postgres (PostgreSQL) {version}'\n");
            fs::write(folder.join("postgres"), script).unwrap();
            let executable = fs::Permissions::from_mode(0o755);
            fs::set_permissions(folder.join("postgres"), executable).unwrap();
            folder.canonicalize().unwrap()
        };
        let (old, new) = (install("14.9"), install("17beta1"));

        let folders = [root.path().to_owned(), old.clone(), new.clone()];
        assert_eq!(first_usable(folders).unwrap(), new);
        let error = find(Some(&old)).unwrap_err().to_string();
        assert!(error.contains("14.9 (version 14)"), "{error}");
        assert!(error.contains("apt-get install postgresql"), "{error}");
    }
}
