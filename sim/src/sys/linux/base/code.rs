//! Where the program's and its libraries' code lies, and handing it to seeds ready-mapped.

use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use super::elf::PAGE;

/// An estimate of where copying a segment's whole page table costs more than a seed's faults in the parts it uses.
const MOST_PREMAPPED: usize = 8 << 20;

struct Segment {
    addresses: Range<usize>,
    /// The path of its library, or nothing for the program.
    library: Vec<u8>,
}

/// The executable segments that were loaded when this was first called.
fn segments() -> &'static [Segment] {
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid object, and `found` is the vector below.
        let (object, found) = unsafe { (&*object, &mut *found.cast::<Vec<Segment>>()) };
        // SAFETY: the object has a terminated name, and this many headers.
        let (name, headers) = unsafe {
            (CStr::from_ptr(object.dlpi_name), std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()))
        };
        for header in headers.iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_X != 0) {
            let start = (object.dlpi_addr + header.p_vaddr) as usize;
            found.push(Segment { addresses: start..start + header.p_memsz as usize, library: name.to_bytes().into() });
        }
        0
    }
    static FOUND: OnceLock<Vec<Segment>> = OnceLock::new();
    FOUND.get_or_init(|| {
        let mut found = Vec::new();
        // SAFETY: the callback writes only to `found`.
        unsafe { libc::dl_iterate_phdr(Some(visit), std::ptr::from_mut(&mut found).cast()) };
        found
    })
}

/// The address at which the executable's image starts.
#[inline(always)]
pub(in crate::sys) fn image() -> usize {
    of_executable().start
}

/// The whole image, with its data.
pub(in crate::sys) fn of_image() -> Range<usize> {
    unsafe extern "C" {
        static _end: u8;
    }
    image()..&raw const _end as usize
}

/// From the start of the image to the end of its code.
#[inline(always)]
pub(in crate::sys) fn of_executable() -> Range<usize> {
    unsafe extern "C" {
        static __executable_start: u8;
        static _etext: u8;
    }
    &raw const __executable_start as usize..&raw const _etext as usize
}

pub(in crate::sys) fn of_libc() -> Option<Range<usize>> {
    segments().iter().find(|it| it.library.ends_with(b"/libc.so.6")).map(|it| it.addresses.clone())
}

/// The paths from which the program's libraries were loaded.
pub(in crate::sys) fn libraries() -> impl Iterator<Item = Vec<u8>> {
    segments().iter().map(|it| it.library.clone())
}

/// Spares each seed the page faults of mapping its code anew. Linux copies a file mapping's page table at a fork only
/// if the mapping has been written to, so this writes one byte over itself. Where that is refused, seeds just fault.
pub(in crate::sys) fn premap() {
    let wanted = segments().iter().filter(|it| it.library.is_empty() && it.addresses.len() <= MOST_PREMAPPED);
    let Ok(memory) = File::options().read(true).write(true).open("/proc/self/mem") else { return };
    for &Range { start, end } in wanted.map(|segment| &segment.addresses) {
        let (mut byte, first_page) = ([0], start / PAGE * PAGE);
        if memory.read_exact_at(&mut byte, start as u64).and_then(|()| memory.write_all_at(&byte, start as u64)).is_ok()
        {
            // SAFETY: this advice changes no byte.
            unsafe { libc::madvise(first_page as _, end - first_page, libc::MADV_POPULATE_READ) };
        }
    }
}
