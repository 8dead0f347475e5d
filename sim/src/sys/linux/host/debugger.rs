//! Waiting for a debugger, and showing it the programs that are loaded.
//!
//! gdb learns of libraries from a list that the dynamic loader keeps for it alone, so programs are added to a copy of that.

use std::ffi::{CString, c_char};
use std::ops::Range;
use std::time::Duration;

use libc::{PT_DYNAMIC, PT_LOAD};

use super::unwind::{self, STOPPED};
use crate::sys::linux::base::elf::PAGE;

/// The public start of glibc's `link_map`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Link {
    bias: usize,
    name: *const c_char,
    dynamic: usize,
    next: *const Link,
    previous: *const Link,
}

/// The start of `r_debug`.
#[repr(C)]
struct Rendezvous {
    version: i32,
    first: *const Link,
}

/// Returns once one has attached. `invite` is called when it may.
pub(super) fn wait(invite: impl FnOnce()) {
    // SAFETY: this only lets the user's debugger, which is not our parent, attach under Yama.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY) };
    list_programs();
    invite();
    match STOPPED.get() {
        Some((position, _)) => position.call_as_if_here(wait_for_debugger),
        None => wait_for_debugger(),
    }
}

#[inline(never)]
extern "C" fn wait_for_debugger() {
    while std::fs::read_to_string("/proc/self/status").is_ok_and(|status| status.contains("TracerPid:\t0\n")) {
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn list_programs() -> Option<()> {
    let maps = String::from_utf8_lossy(&std::fs::read("/proc/self/maps").ok()?).into_owned();
    // SAFETY: the symbol is such a structure, and its list is sound, since no other thread runs.
    let (rendezvous, mut links) = unsafe {
        let rendezvous = libc::dlsym(libc::RTLD_DEFAULT, c"_r_debug".as_ptr()).cast::<Rendezvous>().as_mut()?;
        let links = Vec::from_iter(std::iter::successors(rendezvous.first.as_ref(), |it| it.next.as_ref()).copied());
        (rendezvous, links)
    };
    links.extend(unwind::modules().into_iter().filter_map(|pages| link_to(pages, &maps)));
    let links = links.leak();
    for at in 1..links.len() {
        (links[at - 1].next, links[at].previous) = (&raw const links[at], &raw const links[at - 1]);
    }
    rendezvous.first = links.as_ptr();
    Some(())
}

/// `None` unless the pages hold a file of the machine's.
fn link_to(pages: Range<usize>, maps: &str) -> Option<Link> {
    let file_of = |line: &str| {
        let start = usize::from_str_radix(line.split('-').next()?, 16).ok()?;
        let path = &line[line.find('/')?..];
        CString::new(path).ok().filter(|_| pages.contains(&start) && !path.starts_with("/memfd:"))
    };
    let name = maps.lines().find_map(file_of)?;
    // SAFETY: a module is mapped from its first byte, and the program vouches for its own headers.
    let address_of = |kind| unsafe { unwind::segment(pages.start, kind) };
    let bias = pages.start - address_of(PT_LOAD)? / PAGE * PAGE;
    let dynamic = address_of(PT_DYNAMIC).map_or(0, |address| bias + address);
    Some(Link { bias, name: name.into_raw(), dynamic, next: std::ptr::null(), previous: std::ptr::null() })
}
