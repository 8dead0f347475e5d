//! The threads that a library starts once in a process, and that only ever wake other threads' tasks.
//!
//! On real machines each node would have its own. Here one serves them all, so it must not stop with the node that
//! happened to start it, and belongs to `main`. It runs none of the user's code, so nothing outlives a crash that should not.

use crate::sys::linux::base::mode::privately;
use crate::sys::linux::base::names::Name;
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::host::backtrace;
use crate::sys::linux::instrument::patch;

/// The modules that start one, as they are mangled and as they are written.
const STARTERS: [(&str, &str); 2] =
    [("13futures_timer", "futures_timer::"), ("8async_io6driver", "async_io::driver::")];
/// They call `std::thread` themselves, so even unoptimised they are no further up the stack than this.
const DEEPEST: usize = 20;

static IS_ANY_LINKED: Plain<bool> = Plain::new(false);

pub(in crate::sys) fn prepare() {
    IS_ANY_LINKED.set(patch::applied().is_ok_and(|table| STARTERS.iter().any(|(part, _)| table.has_name_with(part))));
}

/// Whether the thread that the current one is creating is one of them.
#[inline]
pub(in crate::sys) fn is_being_started() -> bool {
    let is_starter = |table: &patch::Table<'_>, address: u32| {
        let name = table.function_at(address - 1).and_then(|function| Name::of(table.name_of(function)));
        name.is_some_and(|name| name.starts_with_any(&STARTERS.map(|(_, module)| module)))
    };
    IS_ANY_LINKED.get()
        && privately(|| {
            let addresses = backtrace::addresses();
            patch::applied().is_ok_and(|table| addresses.iter().take(DEEPEST).any(|&it| is_starter(table, it)))
        })
}
