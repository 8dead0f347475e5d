//! Giving a worker fixed addresses where a container refuses to turn address randomisation off.
//!
//! Before `main`, the worker loads its executable a second time, as Linux would with randomisation off, and jumps to that
//! copy's loader on a new stack. It first takes every free address above a fixed one, so that Linux puts the libraries and
//! all later mappings below that, in the same places each time. The first copy is never used again.

use std::ffi::{CStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{env, fs, io};

use libc::*;

use super::heap;
use crate::sys::linux::base::elf::{self, Elf, PAGE};
use crate::sys::linux::base::{arch, code};

/// Where Linux puts an executable that is position-independent.
const IMAGE: usize = 0x5555_5555_4000;
/// Below any address that Linux picks at random for a mapping. The loader lies here, with the stack above it.
const TOP: usize = 0x6000_0000_0000;
const STACK: std::ops::Range<usize> = TOP + (1 << 30)..TOP + (1 << 30) + (8 << 20);
/// Set only in a worker. It names the file that holds the plan of patches.
pub(crate) const PLAN_VARIABLE: &str = "RERACE_INTERNAL_PATCHES";
/// Set in a worker that has started over, because the addresses that it drew were in the way.
const HAS_REDRAWN: &str = "RERACE_INTERNAL_REDRAWN";

/// Whether the executable, the libraries and the stack lie at the same addresses in every launch.
pub(in crate::sys) fn has_fixed_addresses() -> bool {
    // SAFETY: this argument only reads the process's flags.
    code::image() == IMAGE || unsafe { personality(0xffff_ffff) }.max(0) & ADDR_NO_RANDOMIZE != 0
}

/// It returns unless this is a worker that needs it, and if it fails.
///
/// # Safety
/// `main` must not have started, and these must be its arguments.
pub(in crate::sys) unsafe extern "C" fn if_randomised(count: c_int, arguments: *const *const c_char) {
    if env::var_os(PLAN_VARIABLE).is_none() || has_fixed_addresses() {
        return;
    }
    // SAFETY: by the caller's promise, so there is also no other thread to read the environment.
    unsafe {
        let has_redrawn = env::var_os(HAS_REDRAWN).is_some();
        env::remove_var(HAS_REDRAWN);
        let texts = (0..count as usize).map(|index| CStr::from_ptr(*arguments.add(index)).to_bytes().to_vec());
        match load(&Vec::from_iter(texts)) {
            Ok((entry, stack)) => {
                take_random_addresses();
                arch::start_over(entry, stack);
            }
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists && !has_redrawn => {
                env::set_var(HAS_REDRAWN, "1");
                execv(c"/proc/self/exe".as_ptr(), arguments);
            }
            // Each run then says that its addresses are random.
            Err(_) => {}
        }
    }
}

fn reserve(start: usize, length: usize) -> io::Result<()> {
    heap::map_at(start, length).then_some(()).ok_or_else(io::Error::last_os_error)
}

/// Returns what has been added to the file's own addresses.
fn place(file: &Elf, start: usize) -> io::Result<usize> {
    let pages = file.pages();
    reserve(start, pages.len())?;
    file.map(start - pages.start, None, |arguments| {
        // SAFETY: the pages have just been reserved.
        match unsafe { arch::system_call(SYS_mmap, arguments) } {
            error @ -4095..0 => Err(io::Error::from_raw_os_error(-error as i32)),
            _ => Ok(()),
        }
    })?;
    Ok(start - pages.start)
}

/// Gives the loader's entry, and the stack pointer to go there with.
fn load(arguments: &[Vec<u8>]) -> io::Result<(usize, usize)> {
    let executable = Elf::open(Path::new("/proc/self/exe")).map_err(io::Error::other)?;
    let loader = executable.interpreter().map_err(io::Error::other)?.filter(|_| !executable.is_fixed);
    let loader = loader.ok_or(io::ErrorKind::Unsupported)?;
    let (bias, loader_bias) = (place(&executable, IMAGE)?, place(&loader, TOP)?);

    let moved =
        [(AT_PHDR, bias + executable.headers_address()), (AT_ENTRY, bias + executable.entry), (AT_BASE, loader_bias)];
    let vector = fs::read("/proc/self/auxv")?;
    let word = |bytes: &[u8]| usize::from_ne_bytes(bytes.try_into().expect("it is one word long"));
    let given = vector.chunks_exact(16).map(|pair| (word(&pair[..8]) as c_ulong, word(&pair[8..])));
    let kept = given.filter(|&(key, _)| key != AT_NULL && moved.iter().all(|&(other, _)| other != key));
    let environment =
        Vec::from_iter(env::vars_os().map(|(name, value)| [name.as_bytes(), value.as_bytes()].join(&b'=')));
    let frame = elf::first_frame(STACK.end, arguments, &environment, &Vec::from_iter(kept.chain(moved)), &[]);
    reserve(STACK.start, STACK.len() + frame.len())?;
    // SAFETY: that much has just been mapped there.
    unsafe { (STACK.end as *mut u8).copy_from_nonoverlapping(frame.as_ptr(), frame.len()) };
    Ok((loader_bias + loader.entry, STACK.end))
}

fn take_random_addresses() {
    const FLAGS: c_int = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    // SAFETY: no call replaces a mapping, and only one that has just been made is removed.
    unsafe {
        // With the break walled in, `malloc` maps its memory.
        mmap((sbrk(0) as usize).next_multiple_of(PAGE) as _, PAGE, PROT_NONE, FLAGS | MAP_FIXED_NOREPLACE, -1, 0);
        // Linux hands out the highest gap that fits.
        for size in (PAGE.ilog2()..=TOP.ilog2()).rev().map(|power| 1 << power) {
            loop {
                match mmap(std::ptr::null_mut(), size, PROT_NONE, FLAGS, -1, 0) {
                    MAP_FAILED => break,
                    taken if taken as usize >= TOP => {}
                    taken => {
                        munmap(taken, size);
                        break;
                    }
                }
            }
        }
    }
}
