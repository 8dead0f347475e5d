//! Where seed files go, and how they are found.

use std::fs;
use std::path::{Path, PathBuf};

/// The folder of a scenario's files. It lies inside `root`, whatever the name.
pub(crate) fn folder_of(root: &Path, scenario: &str) -> PathBuf {
    scenario.split('/').fold(root.to_owned(), |folder, part| folder.join(path_component(part)))
}

/// The folders in which a scenario's files may lie. Before format 3, a name had `_` for each character outside ASCII.
pub(crate) fn folders_of(root: &Path, scenario: &str) -> impl Iterator<Item = PathBuf> {
    let older = (!scenario.is_ascii()).then(|| folder_of(root, &scenario.replace(|c: char| !c.is_ascii(), "_")));
    [folder_of(root, scenario)].into_iter().chain(older)
}

/// A failure's name, without the extension.
pub(crate) fn file_name(check: &str, seed: u64) -> String {
    format!("{}-{seed}", path_component(check))
}

/// The name with nothing in it that a file system would refuse or treat specially.
fn path_component(name: &str) -> String {
    /// In characters and in bytes. Linux allows 255 bytes, and a file's name has a seed and a suffix too.
    const LONGEST: (usize, usize) = (120, 200);
    let mut component = String::new();
    for (at, c) in name.chars().take(LONGEST.0).enumerate() {
        match c {
            _ if component.len() >= LONGEST.1 => break,
            _ if c.is_alphanumeric() || (at > 0 && "-.".contains(c)) => component.push(c),
            _ if c.is_ascii() => component.push('_'),
            _ => component += &format!("_{:x}", u32::from(c)),
        }
    }
    if component.is_empty() { "_".to_owned() } else { component }
}

/// The `.toml` files in a folder, by name. With `deep`, those below it too. Links to folders are not followed.
pub(crate) fn list(folder: &Path, deep: bool) -> Result<Vec<PathBuf>, String> {
    let failed = |error| format!("cannot read {}: {error}", folder.display());
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).map_err(failed)? {
        let entry = entry.map_err(failed)?;
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if entry.file_type().map_err(failed)?.is_dir() {
            found.extend(if deep { list(&path, deep)? } else { Vec::new() });
        } else if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}

/// The file itself, or every seed file under a folder.
pub(crate) fn expand(path: &Path) -> Result<Vec<PathBuf>, String> {
    let files = if path.is_dir() { list(path, true)? } else { vec![path.to_owned()] };
    if files.is_empty() { Err(format!("there are no seed files in {}", path.display())) } else { Ok(files) }
}
