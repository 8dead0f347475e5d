//! The tests of a binary that have scenarios of their own. They are read from its file, so that nothing has to run.
//!
//! Each `#[rerace::test]` puts its path in a section, with a zero byte after it. A test that calls
//! [`Scenario::test`](crate::api::Scenario::test) cannot be named so. That function adds [`UNNAMED`], which the linker
//! keeps only if some test calls it.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

const UNNAMED: &str = "*";

#[derive(Default)]
pub(super) struct Registry {
    /// As in `crate::module::function`.
    paths: BTreeSet<String>,
    /// Whether some other test may have a scenario of its own.
    pub has_unnamed: bool,
}

impl Registry {
    pub fn of(binary: &Path) -> io::Result<Registry> {
        let section = section(binary)?;
        let mut paths = BTreeSet::from_iter(String::from_utf8_lossy(&section).split_terminator('\0').map(unraw));
        let has_unnamed = paths.remove(UNNAMED);
        Ok(Registry { paths, has_unnamed })
    }

    /// `test` is the name that libtest lists.
    pub fn has_test(&self, test: &str) -> bool {
        self.crate_name().is_some_and(|name| self.paths.contains(&unraw(&format!("{name}::{test}"))))
    }

    pub fn has_scenario(&self, name: &str) -> bool {
        self.paths.contains(&unraw(&name.replace('/', "::")))
    }

    /// The first part of the names of its scenarios.
    pub fn crate_name(&self) -> Option<&str> {
        self.paths.iter().find_map(|path| Some(path.split_once("::")?.0))
    }
}

fn unraw(path: &str) -> String {
    path.replace("r#", "")
}

#[cfg(native)]
fn section(binary: &Path) -> io::Result<Vec<u8>> {
    use object::{Object, ObjectSection};

    let cache = object::ReadCache::new(std::fs::File::open(binary)?);
    let file = object::read::elf::ElfFile64::<object::Endianness, _>::parse(&cache).map_err(io::Error::other)?;
    let data = file.section_by_name(".rerace_tests").map(|section| section.data()).transpose();
    Ok(data.map_err(io::Error::other)?.unwrap_or_default().to_vec())
}

#[cfg(not(native))]
fn section(_: &Path) -> io::Result<Vec<u8>> {
    Ok(Vec::new())
}
