//! Derives, from a group's manifest, the package that builds the same source against the fixed releases.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use toml::{Table, Value, toml};

/// Writes the package into `folder`, unless the group names no fixed release.
pub fn write(group: &Path, folder: &Path) -> Result<Option<PathBuf>> {
    let Some(manifest) = derive(fs::read_to_string(group.join("Cargo.toml"))?.parse()?, group)? else {
        return Ok(None);
    };
    fs::create_dir_all(folder)?;
    fs::write(folder.join("Cargo.toml"), manifest.to_string())?;
    // Cargo then changes only what the fixed releases need.
    fs::copy(group.join("Cargo.lock"), folder.join("Cargo.lock"))?;
    Ok(Some(folder.to_owned()))
}

fn derive(mut manifest: Table, group: &Path) -> Result<Option<Table>> {
    let within = |path: &str| group.join(path).to_string_lossy().into_owned();
    let package = manifest.get_mut("package").and_then(Value::as_table_mut).context("it has no [package]")?;
    let Some(fixed) = package.get("metadata").and_then(|it| it.get("fixed")?.as_table()).cloned() else {
        return Ok(None);
    };
    let stem = package.get("name").and_then(|name| name.as_str()?.strip_suffix("-buggy"));
    let name = format!("{}-fixed", stem.context("its package's name must end in -buggy")?);
    package.insert("name".into(), name.as_str().into());
    let path = within("src/main.rs");
    manifest.extend(toml! { [[bin]] name = name path = path });

    let dependencies =
        manifest.get_mut("dependencies").and_then(Value::as_table_mut).context("it has no dependencies")?;
    for (name, version) in fixed {
        let version = version.as_str().with_context(|| format!("the fixed release of {name} is not a string"))?;
        let pin = Value::from(format!("={version}"));
        match dependencies
            .get_mut(&name)
            .with_context(|| format!("{name} has a fixed release, but is no dependency"))?
        {
            Value::Table(dependency) => drop(dependency.insert("version".into(), pin)),
            dependency => *dependency = pin,
        }
    }
    for path in dependencies.iter_mut().filter_map(|(_, dependency)| dependency.get_mut("path")) {
        *path = within(path.as_str().context("a dependency's path is not a string")?).into();
    }
    Ok(Some(manifest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_twin_has_the_fixed_releases_and_the_groups_source() {
        let buggy = toml! {
            package = { name = "g-buggy", metadata = { fixed = { a = "1.1", b = "2.1" } } }
            dependencies = { a = "=1.0", b = { version = "=2.0", features = ["x"] }, c = "=3", d = { path = "../d" } }
        };
        let twin = derive(buggy, Path::new("/g")).unwrap().unwrap();
        let expected = toml! {
            a = "=1.1"
            b = { version = "=2.1", features = ["x"] }
            c = "=3"
            d = { path = "/g/../d" }
        };
        assert_eq!(twin["dependencies"], expected.into());
        assert_eq!(twin["bin"][0], toml! { name = "g-fixed" path = "/g/src/main.rs" }.into());
    }

    #[test]
    fn a_fixed_release_of_no_dependency_is_refused() {
        let buggy = toml! {
            package = { name = "g-buggy", metadata = { fixed = { typo = "1" } } }
            dependencies = { a = "=1.0" }
        };
        assert!(derive(buggy, Path::new("/g")).unwrap_err().to_string().starts_with("typo has a fixed release"));
    }
}
