//! A vDSO whose functions only make their system calls.
//!
//! A program that finds none may fall back on the vsyscall page, as Go 1.13 does. Linux answers that with the real
//! time, and cannot be made to trap it.

use libc::{SYS_clock_gettime, SYS_gettimeofday, SYS_time};

const FUNCTIONS: [(&str, i64); 3] =
    [("__vdso_clock_gettime", SYS_clock_gettime), ("__vdso_gettimeofday", SYS_gettimeofday), ("__vdso_time", SYS_time)];

/// With its ELF hash.
const VERSION: (&str, u64) = ("LINUX_2.6", 0x3ae_75f6);

/// Where each part lies. The file's header and its two program headers come first.
const DYNAMIC: u64 = 0x100;
const HASH: u64 = 0x180;
const VERSIONS: u64 = 0x1a0;
const DEFINITION: u64 = 0x1c0;
const SYMBOLS: u64 = 0x200;
const NAMES: u64 = 0x300;
const CODE: u64 = 0x400;
const SIZE: u64 = 0x500;

/// The ELF file, which works wherever it is put.
pub(in crate::sys) fn image() -> Vec<u8> {
    let mut image = vec![0; SIZE as usize];
    let mut put = |at: u64, bytes: &[u8]| image[at as usize..][..bytes.len()].copy_from_slice(bytes);
    let words = |words: &[u64]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    let halves = |low: u64, high: u64| low | high << 32;

    // A shared object for x86-64, with program headers of 56 bytes after its own header of 64.
    put(0, b"\x7fELF\x02\x01\x01");
    put(16, &words(&[halves(3 | 62 << 16, 1), 0, 64, 0, halves(0, 64 | 56 << 16), 2]));
    // One that loads it all to be read and run, and one for the dynamic section.
    put(64, &words(&[halves(1, 5), 0, 0, 0, SIZE, SIZE, 4096]));
    put(120, &words(&[halves(2, 4), DYNAMIC, DYNAMIC, DYNAMIC, HASH - DYNAMIC, HASH - DYNAMIC, 8]));
    // DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ and DT_SYMENT.
    put(DYNAMIC, &words(&[4, HASH, 5, NAMES, 6, SYMBOLS, 10, CODE - NAMES, 11, 24]));
    // DT_VERSYM and DT_VERDEF. Every symbol has the one version, without which Go 1.13 crashes.
    put(DYNAMIC + 80, &words(&[0x6fff_fff0, VERSIONS, 0x6fff_fffc, DEFINITION]));
    put(VERSIONS, &words(&[halves(2 << 16, 2 | 2 << 16)]));
    put(DEFINITION, &words(&[halves(1, 2 | 1 << 16), halves(VERSION.1, 20), halves(0, 1)]));
    put(NAMES + 1, VERSION.0.as_bytes());
    // One bucket, whose chain has every symbol but the empty first.
    put(HASH, &words(&[halves(1, 4), halves(1, 0), halves(2, 3)]));
    for (index, (name, number)) in (1..).zip(FUNCTIONS) {
        let (name_at, code_at) = (32 * index, CODE + 16 * index);
        // A global function, defined in the first section.
        put(SYMBOLS + 24 * index, &words(&[halves(name_at, 0x12 | 1 << 16), code_at, 8]));
        put(NAMES + name_at, name.as_bytes());
        // mov eax, number; syscall; ret
        put(code_at, &[&[0xb8], &(number as u32).to_le_bytes()[..], &[0x0f, 0x05, 0xc3]].concat());
    }
    image
}
