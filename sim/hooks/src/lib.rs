//! Checks, points and fault points to leave in production code.
//!
//! Inside a rerace simulation they report to the simulator. Anywhere else each costs one
//! load and does nothing, except that [`fail!`] panics. This crate defines no libc symbol, so depending on it does not change how a program runs.
//!
//! ```
//! fn commit(balance: i64) -> Result<(), &'static str> {
//!     rerace_hooks::point("before commit");
//!     if rerace_hooks::fault("disk full", 0.05) {
//!         return Err("disk full");
//!     }
//!     rerace_hooks::always!("never-overdrawn", balance >= 0, "the balance is {balance}");
//!     rerace_hooks::sometimes!("account emptied", balance == 0);
//!     Ok(())
//! }
//! assert_eq!(commit(-1), Ok(()));
//! ```

use std::fmt::{Arguments, Display};

use __private::backend;

#[doc(hidden)]
#[allow(missing_docs)]
pub mod __program;

/// Fails the seed, under the check's name, if the condition is false.
///
/// The message should say in a sentence what went wrong. Outside a simulation nothing is evaluated.
#[macro_export]
macro_rules! always {
    ($check:expr, $condition:expr $(,)?) => {
        $crate::always!($check, $condition, "`{}` is false", ::core::stringify!($condition))
    };
    ($check:expr, $condition:expr, $($message:tt)+) => {
        if let ::core::option::Option::Some(backend) = $crate::__private::backend() {
            let holds: bool = $condition;
            if !holds {
                backend.fail(&$check, ::core::format_args!($($message)+));
            }
        }
    };
}

/// Fails the seed under the check's name, with a message that takes the arguments of [`format!`].
///
/// It never returns, so outside a simulation it panics. Production code wants [`always!`].
#[macro_export]
macro_rules! fail {
    ($check:expr, $($message:tt)+) => {
        $crate::__private::fail(&$check, ::core::format_args!($($message)+))
    };
}

/// Counts the seeds in which the condition was true here, or in which this line ran if there is no condition.
///
/// A sweep lists the labels that no seed reached. Outside a simulation the condition is not evaluated.
#[macro_export]
macro_rules! sometimes {
    ($label:literal $(,)?) => {
        $crate::sometimes!($label, true)
    };
    ($label:literal, $condition:expr $(,)?) => {{
        fn __rerace_site() -> &'static str {
            ::core::any::type_name_of_val(&__rerace_site)
        }
        #[used]
        #[cfg_attr(target_os = "linux", unsafe(link_section = "rerace_sites_1"))]
        static __RERACE_SITE: $crate::__private::Site =
            $crate::__private::Site { label: $label, module: ::core::module_path!(), function: __rerace_site };
        if let ::core::option::Option::Some(backend) = $crate::__private::backend() {
            backend.sometimes($label, $condition);
        }
    }};
}

/// Puts a test's path in its binary's registry, for as long as the linker keeps the function that calls this.
#[doc(hidden)]
#[macro_export]
macro_rules! __register_test {
    ($path:expr) => {{
        const ENTRY: &[u8] = ::core::concat!($path, "\0").as_bytes();
        #[cfg_attr(target_os = "linux", unsafe(link_section = ".rerace_tests"))]
        static KEPT: [u8; ENTRY.len()] = *ENTRY.first_chunk().unwrap();
        ::core::hint::black_box(&KEPT);
    }};
}

/// Adds a line to the story that a failure report tells. Takes the arguments of [`format!`].
#[macro_export]
macro_rules! note {
    ($($text:tt)+) => {
        if let ::core::option::Option::Some(backend) = $crate::__private::backend() {
            backend.note(::core::format_args!($($text)+));
        }
    };
}

/// Whether this code is running inside a simulation.
#[inline]
pub fn is_simulated() -> bool {
    backend().is_some()
}

/// Marks a place where the current node can be held while the others run.
#[inline]
pub fn point(name: &str) {
    if let Some(backend) = backend() {
        backend.point(name);
    }
}

/// A seeded fault point: true with about this probability in a simulation, and never outside one.
#[inline]
#[must_use]
pub fn fault(label: &str, probability: f64) -> bool {
    backend().is_some_and(|backend| backend.fault(label, probability))
}

/// Records a figure. A sweep reports each label's minimum, median, 95th percentile and maximum.
#[inline]
pub fn measure(label: &str, value: f64) {
    if let Some(backend) = backend() {
        backend.measure(label, value);
    }
}

/// Begins an operation, which reports show as two lines and timelines as a bar.
pub fn operation(name: impl Display) -> Operation {
    Operation(backend().map(|backend| backend.begin(format_args!("{name}"))))
}

/// An operation in progress. Dropping it records that it was cancelled.
#[derive(Debug)]
#[must_use = "an operation is cancelled when it is dropped"]
pub struct Operation(Option<u64>);

/// Names an [`Operation`], even after its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OperationId(Option<u64>);

impl Operation {
    /// What a checker keeps, to point the report at this operation later.
    pub fn id(&self) -> OperationId {
        OperationId(self.0)
    }

    /// Ends the operation with this result.
    pub fn end(mut self, result: impl Display) {
        self.finish(format_args!("{result}"), false);
    }

    /// Ends an operation that found nothing to do. Reports fold these away.
    pub fn idle(mut self, result: impl Display) {
        self.finish(format_args!("{result}"), true);
    }

    fn finish(&mut self, result: Arguments<'_>, idle: bool) {
        if let (Some(id), Some(backend)) = (self.0.take(), backend()) {
            backend.end(id, result, idle);
        }
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        self.finish(format_args!("cancelled"), false);
    }
}

/// The link to the simulator. Not part of the API.
#[doc(hidden)]
pub mod __private {
    use std::fmt::Arguments;
    use std::sync::OnceLock;

    pub trait Backend: Sync {
        fn fail(&self, check: &str, message: Arguments<'_>);
        fn sometimes(&self, label: &'static str, reached: bool);
        fn note(&self, text: Arguments<'_>);
        fn point(&self, name: &str);
        fn fault(&self, label: &str, probability: f64) -> bool;
        fn measure(&self, label: &str, value: f64);
        fn begin(&self, name: Arguments<'_>) -> u64;
        fn end(&self, operation: u64, result: Arguments<'_>, idle: bool);
    }

    /// Where a `sometimes!` stands in the source, known even if it never runs.
    pub struct Site {
        pub label: &'static str,
        pub module: &'static str,
        /// Gives a path that lies inside the enclosing function.
        pub function: fn() -> &'static str,
    }

    /// Every site in the program. The linker gathers them, so a production binary runs no code for this at start-up.
    /// The number in the section's name goes with the layout of `Site`.
    #[cfg(target_os = "linux")]
    pub fn sites() -> &'static [Site] {
        // The section must exist for the linker to mark its bounds.
        #[used]
        #[unsafe(link_section = "rerace_sites_1")]
        static NONE: [Site; 0] = [];
        unsafe extern "Rust" {
            static __start_rerace_sites_1: [Site; 0];
            static __stop_rerace_sites_1: [Site; 0];
        }
        let (start, stop) = (&raw const __start_rerace_sites_1, &raw const __stop_rerace_sites_1);
        let count = (stop.addr() - start.addr()) / size_of::<Site>();
        // SAFETY: the section holds only immutable `Site` statics, with no gaps since a size is a multiple of its
        // alignment.
        unsafe { std::slice::from_raw_parts(std::hint::black_box(start.cast()), count) }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn sites() -> &'static [Site] {
        &[]
    }

    #[track_caller]
    pub fn fail(check: &str, message: Arguments<'_>) -> ! {
        if let Some(backend) = backend() {
            backend.fail(check, message);
        }
        panic!("{check}: {message}")
    }

    pub fn step_of(operation: super::OperationId) -> Option<u64> {
        operation.0
    }

    pub static BACKEND: OnceLock<&'static dyn Backend> = OnceLock::new();

    #[inline]
    pub fn backend() -> Option<&'static dyn Backend> {
        BACKEND.get().copied()
    }
}
