//! Reading `/proc/self/maps`. Nothing here allocates or touches a thread-local, so a snapshot can use it.

use std::ffi::CStr;
use std::ops::Range;

use super::arch;

/// The bits of an entry in `pagemap` that say that its page is present, or is swapped out.
pub(in crate::sys) const IN_USE: u64 = 3 << 62;

/// A file in `/proc`, which is read without libc.
pub(in crate::sys) struct ProcFile(usize);

impl ProcFile {
    pub fn open(path: &CStr) -> Option<ProcFile> {
        // SAFETY: the path is terminated.
        let result = unsafe { arch::system_call(libc::SYS_open, [path.as_ptr() as usize, 0, 0, 0, 0, 0]) };
        usize::try_from(result).ok().map(ProcFile)
    }

    pub fn read_at(&self, into: &mut [u8], offset: usize) -> Option<usize> {
        let arguments = [self.0, into.as_mut_ptr() as usize, into.len(), offset, 0, 0];
        // SAFETY: the buffer has that length.
        usize::try_from(unsafe { arch::system_call(libc::SYS_pread64, arguments) }).ok()
    }
}

impl Drop for ProcFile {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this one's own.
        unsafe { arch::system_call(libc::SYS_close, [self.0, 0, 0, 0, 0, 0]) };
    }
}

/// One line of the list.
#[derive(Debug, PartialEq, Eq)]
pub(in crate::sys) struct Mapping<'a> {
    pub addresses: Range<usize>,
    pub is_writable: bool,
    pub is_shared: bool,
    pub has_file: bool,
    /// The name of its file, up to the first space or the first byte that is not text.
    pub name: &'a str,
}

/// This process's mappings, in order. `None` if Linux will not list them, or their text does not fit in the buffer.
pub(in crate::sys) fn read(buffer: &mut [u8]) -> Option<impl Iterator<Item = Mapping<'_>>> {
    let (file, mut length) = (ProcFile::open(c"/proc/self/maps")?, 0);
    while let count @ 1.. = file.read_at(buffer.get_mut(length..).filter(|room| !room.is_empty())?, length)? {
        length += count;
    }
    Some(buffer[..length].split(|&byte| byte == b'\n').filter_map(parse))
}

fn parse(line: &[u8]) -> Option<Mapping<'_>> {
    let mut fields = line.utf8_chunks().next()?.valid().split_ascii_whitespace();
    let ((start, end), rights, inode) = (fields.next()?.split_once('-')?, fields.next()?, fields.nth(2)?);
    Some(Mapping {
        addresses: usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?,
        is_writable: rights.starts_with("rw"),
        is_shared: rights.ends_with('s'),
        has_file: inode != "0",
        name: fields.next().unwrap_or_default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_its_addresses_its_rights_and_its_file() {
        let facts = |line: &'static [u8]| {
            parse(line).map(|it| (it.addresses, [it.is_writable, it.is_shared, it.has_file], it.name))
        };
        let heap = facts(b"1000-3000 rw-p 00000000 00:00 0    [heap]");
        assert_eq!(heap, Some((0x1000..0x3000, [true, false, false], "[heap]")));
        let shared = facts(b"1000-2000 rw-s 00000000 00:01 7 /memfd:\xffx (deleted)");
        assert_eq!(shared, Some((0x1000..0x2000, [true, true, true], "/memfd:")));
        assert_eq!(facts(b"1000-2000 r--p 00000000 00:00 0"), Some((0x1000..0x2000, [false; 3], "")));
        assert_eq!(facts(b""), None);
    }

    #[test]
    fn a_list_that_does_not_fit_is_not_cut_short() {
        let (local, mut buffer) = (0_u8, vec![0; 1 << 20]);
        assert!(read(&mut buffer).unwrap().any(|it| it.addresses.contains(&(&raw const local).addr())));
        assert!(read(&mut buffer[..64]).is_none());
    }
}
