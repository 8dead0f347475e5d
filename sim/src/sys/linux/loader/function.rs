//! A function of this executable as a program: a second copy of the executable, whose `main` gives way to it.

use std::ffi::{OsStr, OsString};
use std::panic::catch_unwind;

use super::probe::Breakpoints;
use crate::sys::linux::base::arch::weak;
use crate::sys::linux::base::code;
use crate::sys::linux::base::names::Name;
use crate::sys::linux::host::panics;
use crate::sys::linux::instrument::patch;

/// Begins the name that stands for a function. Its place in the image follows.
const PREFIX: &str = "rerace-function:";

/// What a `Command` must be given as its program.
pub(crate) fn name_function(function: fn()) -> OsString {
    format!("{PREFIX}{:016x}", (function as usize).wrapping_sub(code::image())).into()
}

/// The place in the image that a program's name stands for.
pub(super) fn named(program: &OsStr) -> Option<usize> {
    let offset = usize::from_str_radix(program.to_str()?.strip_prefix(PREFIX)?, 16).ok()?;
    Some(offset).filter(|&offset| offset < code::of_executable().len())
}

/// What reports call it. A closure's symbol differs between profiles, so it has no name of its own.
pub(super) fn title(offset: usize) -> String {
    let name = patch::applied().ok().and_then(|table| Name::of(table.name_of(table.function_at(offset as u32)?)));
    let last = name.as_ref().and_then(|name| name.as_str().rsplit("::").next());
    last.filter(|last| !last.starts_with('{') && *last != "call_once").unwrap_or("the function").to_owned()
}

/// Has the copy that begins at `image` call the function once its constructors have run.
pub(super) fn redirect(breakpoints: &mut Breakpoints, image: usize, function: usize) -> Result<(), String> {
    let main = weak!(main: unsafe extern "C" fn()).ok_or("this executable has no main function")?;
    let in_copy = |address: usize| image + (address - code::image());
    breakpoints.divert(in_copy(main as usize), in_copy(run as *const () as usize), image + function);
    Ok(())
}

/// Runs in the copy, as its `main`.
#[expect(improper_ctypes_definitions, reason = "both sides are this very build")]
extern "C" fn run(function: fn()) -> ! {
    // SAFETY: Rust's own runtime begins so.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |info| {
        if let Some(place) = info.location() {
            rerace_hooks::__program::panicked(place, panics::text_of(info.payload()));
        }
        usual(info);
    }));
    std::process::exit(if catch_unwind(function).is_ok() { 0 } else { 101 })
}
