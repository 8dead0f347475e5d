//! Telling this build of the program, and this release of rerace, from others.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

/// This release of rerace, as seed files and reports record it.
pub(crate) const RELEASE: &str = env!("CARGO_PKG_VERSION");
/// Linkers put their notes just after the program's headers.
const CHUNK: u64 = 64 << 10;

/// The binary that holds the code under test.
pub(crate) struct Build {
    path: PathBuf,
    id: OnceLock<String>,
}

impl Build {
    pub fn of(binary: &Path) -> Build {
        Build { path: binary.to_owned(), id: OnceLock::new() }
    }

    pub fn of_this_process() -> Build {
        // This name still works if the binary has been rebuilt since it started.
        Build::of(Path::new("/proc/self/exe"))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A word that is the same in every launch of the binary, and differs after any change to it.
    pub fn id(&self) -> &str {
        // A binary that cannot be read makes no run to judge.
        let hashed = || File::open(&self.path).and_then(hash);
        self.id.get_or_init(|| hashed().map_or_else(|_| "unknown".to_owned(), |it| format!("{it:016x}")))
    }
}

/// A hash of the linker's build id, or if there is none, of the whole file.
fn hash(mut binary: impl Read) -> io::Result<u64> {
    let (mut whole, mut chunk) = (Xxh3::new(), Vec::new());
    binary.by_ref().take(CHUNK).read_to_end(&mut chunk)?;
    if let Some(id) = build_id(&chunk) {
        return Ok(xxh3_64(id));
    }
    while !chunk.is_empty() {
        whole.update(&chunk);
        chunk.clear();
        binary.by_ref().take(CHUNK).read_to_end(&mut chunk)?;
    }
    Ok(whole.digest())
}

/// The note is its length, then its type and its owner, then the id.
fn build_id(head: &[u8]) -> Option<&[u8]> {
    const TYPE_AND_OWNER: &[u8] = b"\x03\0\0\0GNU\0";
    let at = head.windows(12).position(|window| window.ends_with(TYPE_AND_OWNER))?;
    let length = u32::from_le_bytes(*head[at..].first_chunk()?);
    head[at + 12..].get(..length as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_is_known_by_its_build_id_or_else_by_all_its_bytes() {
        let of = |head: &[u8], last: u8| hash(&[head, &[0; 100_000], &[last]].concat()[..]).unwrap();
        let (one, other) = (b"\x02\0\0\0\x03\0\0\0GNU\0ab", b"\x02\0\0\0\x03\0\0\0GNU\0ac");
        assert_eq!(of(one, 1), of(one, 2));
        assert_ne!(of(one, 1), of(other, 1));
        assert_ne!(of(b"", 1), of(b"", 2));
    }
}
