//! What we know of Rust's standard library, and of the crates that stand in for its locks.

use super::tokio;
use crate::sys::linux::base::names::Name;

/// A function: a part of its mangled name, which is quick to search for, and how its name ends.
pub(in crate::sys) type Symbol = (&'static str, &'static str);

/// An unoptimised build calls these for each such operation. An optimised one has plain instructions in their place.
pub(in crate::sys) const LOAD: Symbol = ("11atomic_load", "core::sync::atomic::atomic_load");
pub(in crate::sys) const STORE: Symbol = ("12atomic_store", "core::sync::atomic::atomic_store");
pub(in crate::sys) const WEAK_EXCHANGE: Symbol = ("28atomic_compare_exchange_weak", "::atomic_compare_exchange_weak");
/// The methods that call the first, of every atomic type.
pub(in crate::sys) const LOAD_METHOD: Symbol = ("4load", "::load");
const ATOMICS: &str = "core::sync::atomic::";

/// `thread::park` first counts its 32-bit state down, and returns at once if that was `NOTIFIED`. Its other updates are of
/// counts, which are never `EMPTY`.
pub(in crate::sys) const PARK: [Symbol; 2] =
    [("6thread4park", "std::thread::park"), ("9functions4park", "std::thread::functions::park")];
pub(in crate::sys) const PARKER_EMPTY: u32 = 0;
pub(in crate::sys) const PARKER_NOTIFIED: u32 = 1;

/// These unlock the mutex with their one exchange, and then wait for a futex once.
pub(in crate::sys) const CONDVAR: &str = "std::sys::sync::condvar::";
pub(in crate::sys) const WAITS: [Symbol; 2] =
    [("7Condvar4wait", "::wait"), ("7Condvar12wait_timeout", "::wait_timeout")];

/// The default allocator, which the linker drops from a program that has its own.
pub(in crate::sys) const DEFAULT_ALLOCATOR: Symbol = ("__rdl_alloc", "__rdl_alloc");
pub(in crate::sys) const ALLOCATES: [&str; 2] = ["__rust_alloc", "__rust_alloc_zeroed"];
pub(in crate::sys) const FREES: [&str; 2] = ["__rust_dealloc", "__rust_realloc"];

/// The paths of std's sources begin so, and panics keep them even in a stripped executable.
pub(in crate::sys) const SOURCES: &str = "/rustc/";
/// Every thread's function is called from this one, so an optimised build has its whole body inside.
pub(in crate::sys) const THREAD_BODY: Symbol = ("__rust_begin_short_backtrace", "__rust_begin_short_backtrace");

/// Whose function it is. The first four end a trail up the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::sys) enum Role {
    Program,
    /// A closure or a future of the simulator's interface, into which an optimised build may inline the program's.
    Wrapper,
    /// Any other of that interface.
    Interface,
    /// Of the simulator's insides.
    Simulator,
    /// Of `core::sync::atomic`.
    Atomic,
    /// Of a lock or a channel of std's, or of a library that stands in for them.
    Lock,
    /// One of those that releases a lock.
    Unlock,
    /// Bookkeeping.
    Routine,
    /// The drop of an `Arc`. It is bookkeeping too, but its last owner sees all that the others did.
    Release,
    /// Any other of std's.
    Library,
}

impl Role {
    pub const ALL: [Role; 10] = {
        use Role::*;
        [Program, Wrapper, Interface, Simulator, Atomic, Lock, Unlock, Routine, Release, Library]
    };

    pub fn of(name: &Name) -> Role {
        const ROUTINE: [&str; 14] = [
            "alloc::sync::Arc::clone",
            "std::sync::once",
            "std::sync::lazy_lock",
            "std::sync::poison::once",
            "std::sync::poison::Flag",
            "std::sys::sync::once",
            "std::panicking",
            "std::io::stdio",
            "std_detect::",
            "test::run_test",
            "tracing",
            "log::",
            "sharded_slab::",
            "thread_local::",
        ];
        const LOCKS: [&str; 7] = [
            "std::sync::",
            "std::sys::sync::",
            "alloc::sync::",
            "std::thread::",
            "parking_lot",
            "lock_api::",
            tokio::LOCKS,
        ];
        let text = name.as_str();
        match () {
            () if text.ends_with(THREAD_BODY.1) => Role::Program,
            () if name.starts_with_any(&["rerace::sys::", "rerace::kernel::"]) => Role::Simulator,
            () if name.starts_with_any(&["rerace::", "rerace_hooks::"]) => {
                if text.contains("{closure") || text.ends_with("::poll") { Role::Wrapper } else { Role::Interface }
            }
            () if text.starts_with(ATOMICS) => Role::Atomic,
            () if text.starts_with("std::thread::local::") => Role::Library,
            () if name.starts_with_any(&["alloc::sync::Arc::drop", "alloc::sync::Weak::drop"]) => Role::Release,
            () if name.starts_with_any(&ROUTINE) || (text.starts_with("std::thread::") && !text.contains("park")) => {
                Role::Routine
            }
            () if name.starts_with_any(&LOCKS) => {
                if text.ends_with("Guard::drop") || name.tail().contains("unlock") {
                    Role::Unlock
                } else {
                    Role::Lock
                }
            }
            () if text.starts_with("std::sys::") => Role::Routine,
            () if name.starts_with_any(&["core::", "alloc::", "std::"]) => Role::Library,
            () => Role::Program,
        }
    }
}

/// Whether an optimised build may have inlined the program's own closure into this function, whatever its role.
pub(in crate::sys) fn may_hold_the_program(name: &Name) -> bool {
    name.starts_with_any(&["std::thread::scoped::scope", "std::panicking::try", "std::panicking::catch_unwind"])
        || Role::of(name) == Role::Wrapper
}

/// Says what is not as expected. `has` tells whether there is such a function, whose name also begins so.
pub(in crate::sys) fn check(has: impl Fn(&str, Symbol) -> bool) -> Option<&'static str> {
    if !has("std::", THREAD_BODY) && has("std::rt::", ("19lang_start_internal", "lang_start_internal")) {
        Some("this release of Rust names std's functions in an unknown way, so switches may be wasted inside them")
    } else if has(ATOMICS, LOAD_METHOD) && !has("", LOAD) {
        Some(
            "this build makes atomic loads in an unknown way, so threads are switched at one only where a survey saw it shared",
        )
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::super::among;
    use super::*;

    #[test]
    fn a_function_that_has_been_renamed_is_noticed() {
        let (start, body) = ("std::rt::lang_start_internal", "std::sys::backtrace::__rust_begin_short_backtrace");
        let method = "core::sync::atomic::AtomicBool::load";
        assert_eq!(check(among(&[start, body, method, LOAD.1])), None);
        assert_eq!(check(among(&[start, body, "shop::Cart::load"])), None);
        assert!(check(among(&[start, body, method, "core::sync::atomic::read"])).unwrap().contains("atomic loads"));
        assert!(check(among(&[start, "std::sys::backtrace::begin"])).unwrap().contains("std's functions"));
    }
}
