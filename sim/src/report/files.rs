//! Reading text in bounded memory, and writing files so that no reader sees half of one.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use tempfile::NamedTempFile;

/// Reads a file of at most `limit_mib` MiB, however an editor or a shell encoded it.
pub(crate) fn read(path: &Path, limit_mib: u64) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take((limit_mib << 20) + 1).read_to_end(&mut bytes));
    match read {
        Err(error) => Err(format!("cannot read {}: {error}", path.display())),
        Ok(length) if length as u64 > limit_mib << 20 => {
            Err(format!("{}: the file is larger than the limit of {limit_mib} MiB", path.display()))
        }
        Ok(_) => decode(&bytes).map_err(|line| format!("{}:{line}: the text is not UTF-8", path.display())),
    }
}

/// The text with no byte-order mark and with plain line feeds, or the line of the first bad byte.
fn decode(bytes: &[u8]) -> Result<String, usize> {
    let (text, encoding, malformed) = UTF_8.decode(bytes);
    // A shell that appends a line feed to UTF-16 leaves half a character at the end.
    if malformed && encoding != UTF_8 && bytes.len() % 2 == 1 {
        return decode(&bytes[..bytes.len() - 1]);
    }
    if malformed {
        return Err(line_at(bytes, Encoding::utf8_valid_up_to(bytes)));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// The line, counted from 1, that holds this offset.
pub(crate) fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

/// Writes the file in one step, in place of any that is there.
pub(crate) fn replace(path: &Path, text: &str) -> Result<(), String> {
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let written = if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        // A pipe or a device must not be renamed over.
        fs::write(path, text)
    } else {
        stage(&target, text).and_then(|file| Ok(file.persist(&target).map(drop)?))
    };
    written.map_err(|error| format!("cannot write {}: {error}", path.display()))
}

/// Writes a new file in one step. False if the name is taken.
pub(crate) fn create(path: &Path, text: &str) -> Result<bool, String> {
    let failed = |error| format!("cannot write {}: {error}", path.display());
    match stage(path, text).map_err(failed)?.persist_noclobber(path) {
        Ok(_) => Ok(true),
        Err(refusal) if refusal.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(refusal) => Err(failed(refusal.error)),
    }
}

fn stage(path: &Path, text: &str) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    // Opened here so that the umask decides who may read it, as for any other file.
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encodings_and_line_endings_read_the_same() {
        let wide: Vec<u8> = "\u{feff}é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big_endian: Vec<u8> = wide.chunks(2).flat_map(|pair| [pair[1], pair[0]]).collect();
        let appended = [&wide, &b"\n"[..]].concat();
        for bytes in ["é\nb".as_bytes(), "\u{feff}é\r\nb".as_bytes(), "é\rb".as_bytes(), &wide, &big_endian, &appended]
        {
            assert_eq!(decode(bytes).as_deref(), Ok("é\nb"));
        }
        assert_eq!(decode(b"a\nb\xe9"), Err(2));
        assert_eq!(decode(b"\xef\xbf\xbd\n\n\xe9"), Err(3), "a replacement character is no bad byte");
        assert_eq!(decode(b"\xff\xfe\x00\xd8a\x00"), Err(1), "half a surrogate pair");
    }

    #[test]
    fn creating_never_overwrites_and_leaves_nothing_else_behind() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/file");
        assert_eq!((create(&path, "first"), create(&path, "second")), (Ok(true), Ok(false)));
        assert_eq!(read(&path, 1).as_deref(), Ok("first"));
        replace(&path, "third").unwrap();
        assert_eq!(read(&path, 1).as_deref(), Ok("third"));
        assert_eq!(fs::read_dir(folder.path().join("new")).unwrap().count(), 1);
    }

    #[test]
    fn a_file_over_the_limit_is_refused() {
        let file = NamedTempFile::new().unwrap();
        file.as_file().set_len((1 << 20) + 1).unwrap();
        assert!(read(file.path(), 1).unwrap_err().ends_with("larger than the limit of 1 MiB"));
    }
}
