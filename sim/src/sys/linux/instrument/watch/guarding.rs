//! Giving some of a program's allocations to the [guard].
//!
//! Once its loader has mapped glibc, and before it binds anything, the allocator's symbols are pointed at stubs in the
//! annex. That is all that a preloaded library would do. A program with an allocator of its own never calls them.

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym, PT_DYNAMIC};

use super::Patched;
use crate::sys::linux::base::arch::guest::Registers;
use crate::sys::linux::base::elf::PAGE;
use crate::sys::linux::host::guard;
use crate::sys::linux::instrument::patch::foreign;
use crate::sys::linux::instrument::x86_64::pads::{ALLOCATOR, allocator_stub};

/// A library whose file has been mapped in one piece.
struct Library(&'static [u8]);

impl Library {
    /// `T` must be valid with any bytes.
    fn read<T: Copy>(&self, at: usize) -> Option<T> {
        // SAFETY: there are that many bytes.
        self.0
            .get(at..at.checked_add(size_of::<T>())?)
            .map(|bytes| unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
    }

    fn has_text(&self, at: usize, text: &str) -> bool {
        self.0
            .get(at..)
            .and_then(|rest| rest.strip_prefix(text.as_bytes()))
            .is_some_and(|rest| rest.first() == Some(&0))
    }

    /// Where each symbol of the allocator lies, if this is glibc.
    fn allocator(&self) -> Option<[usize; ALLOCATOR.len()]> {
        const TAGS: [u64; 4] = [5, 6, 14, 0x6fff_fef5];
        let header: Elf64_Ehdr = self.read(0)?;
        let segment = |index| self.read::<Elf64_Phdr>(header.e_phoff as usize + index * size_of::<Elf64_Phdr>());
        let dynamic = (0..header.e_phnum.into()).map_while(segment).find(|it| it.p_type == PT_DYNAMIC)?;
        let entries = (0..dynamic.p_filesz as usize / 16)
            .map_while(|at| self.read::<[u64; 2]>(dynamic.p_offset as usize + 16 * at));
        let [strings, symbols, name, hashes] =
            TAGS.map(|tag| entries.clone().find(|it| it[0] == tag).map(|it| it[1] as usize));
        let (strings, symbols, hashes) = (strings?, symbols?, hashes?);
        self.has_text(strings + name?, "libc.so.6").then_some(())?;

        let [buckets, first, filters, _] = self.read::<[u32; 4]>(hashes)?.map(|it| it as usize);
        let find = |wanted: &str| {
            let hash = wanted.bytes().fold(5381_u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
            let table = hashes + 16 + 8 * filters;
            let mut index = self.read::<u32>(table + 4 * (hash as usize).checked_rem(buckets)?)? as usize;
            loop {
                let at = symbols + index * size_of::<Elf64_Sym>();
                if self.has_text(strings + self.read::<Elf64_Sym>(at)?.st_name as usize, wanted) {
                    return Some(at);
                }
                // The low bit ends a chain.
                self.read::<u32>(table + 4 * (buckets + index.checked_sub(first)?)).filter(|link| link & 1 == 0)?;
                index += 1;
            }
        };
        let found = ALLOCATOR.map(find);
        found.iter().all(Option::is_some).then(|| found.map(Option::unwrap_or_default))
    }
}

/// Points the allocator's symbols at the stubs, and says whether this library had them.
///
/// # Safety
/// The program's loader must just have mapped the library's file there.
pub(super) unsafe fn interpose(patched: &Patched, pages: std::ops::Range<usize>) -> bool {
    // SAFETY: by the caller's promise. Only what the headers lead to is read.
    let library = Library(unsafe { std::slice::from_raw_parts(pages.start as *const u8, pages.len()) });
    let Some(symbols) = library.allocator() else { return false };
    let length = (symbols.iter().max().unwrap_or(&0) + size_of::<Elf64_Sym>()).next_multiple_of(PAGE);
    // SAFETY: the mapping is private. An older linker puts code on the same pages, so they are left executable.
    unsafe {
        if libc::mprotect(pages.start as _, length, libc::PROT_READ | libc::PROT_WRITE) != 0 {
            return false;
        }
        for (index, at) in symbols.into_iter().enumerate() {
            let value = &mut (*((pages.start + at) as *mut Elf64_Sym)).st_value;
            patched.word(foreign::ALLOCATOR + 8 * index).set(pages.start + *value as usize);
            *value = (patched.pads().start + allocator_stub(index)).wrapping_sub(pages.start) as u64;
        }
        if libc::mprotect(pages.start as _, length, libc::PROT_READ | libc::PROT_EXEC) != 0 {
            libc::mprotect(pages.start as _, length, libc::PROT_READ);
        }
    }
    true
}

/// Answers the call that has reached this stub. The registers are those of its return.
pub(super) fn answer(patched: &Patched, registers: &mut Registers, index: usize, first: usize, may_guard: bool) {
    let second = registers.third_argument();
    let result = match ALLOCATOR[index] {
        "malloc" | "calloc" if !may_guard => None,
        "malloc" => guard::allocate(first),
        "calloc" => guard::allocate(first.saturating_mul(second)),
        "realloc" if second > 0 => Some(guard::resize(first, second).unwrap_or(0)),
        "free" | "realloc" => {
            guard::free(first);
            Some(0)
        }
        _ => Some(guard::size_of(first)),
    };
    if let Some(result) = result {
        return registers.set_result(result);
    }
    let position = registers.position();
    // SAFETY: the return address was there. Stopping has used only what lies below it.
    unsafe { *((position.stack - 8) as *mut usize) = position.address };
    registers.set_stack(position.stack - 8);
    registers.set_arguments(&[first, second]);
    registers.jump(patched.word(foreign::ALLOCATOR + 8 * index).get());
}
