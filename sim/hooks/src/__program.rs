//! How the hooks reach the simulator from inside a program that it has loaded: by a system call of its own.
//!
//! Programs outlive the release that they were built with, so none of these numbers may change.

/// The key in the auxiliary vector by which a program knows that it is simulated.
pub const MARK: u64 = 0x7265_7261;
/// The system call. It takes a [`Hook`], a name and a text as addresses and lengths, and a number.
pub const CALL: i64 = 0x7265_7261;

/// What a program has to tell.
#[derive(Clone, Copy, Debug)]
pub enum Hook {
    Fail,
    Sometimes,
    Note,
    Point,
    Fault,
    Measure,
    Begin,
    End,
    Idle,
    Panic,
}

impl Hook {
    /// `None` for one that a later release has added.
    pub fn numbered(number: usize) -> Option<Hook> {
        use Hook::*;
        [Fail, Sometimes, Note, Point, Fault, Measure, Begin, End, Idle, Panic].get(number).copied()
    }
}

#[cfg(all(target_os = "linux", target_arch = "x86_64", not(miri)))]
pub use caller::panicked;

#[cfg(all(target_os = "linux", target_arch = "x86_64", not(miri)))]
mod caller {
    use std::fmt::Arguments;
    use std::panic::Location;

    use super::{CALL, Hook, MARK};
    use crate::__private::{BACKEND, Backend};

    unsafe extern "C" {
        safe fn getauxval(key: u64) -> u64;
        fn syscall(number: i64, ...) -> i64;
    }

    /// Looking before `main` keeps each hook at one load.
    #[used]
    #[unsafe(link_section = ".init_array")]
    static CONSTRUCTOR: extern "C" fn() = {
        extern "C" fn construct() {
            if getauxval(MARK) != 0 {
                BACKEND.get_or_init(|| &Caller);
            }
        }
        construct
    };

    fn tell(hook: Hook, name: &str, text: &str, number: u64) -> i64 {
        // SAFETY: the simulator only reads the two strings, and Linux has no call of this number.
        unsafe { syscall(CALL, hook as usize, name.as_ptr(), name.len(), text.as_ptr(), text.len(), number) }
    }

    /// Tells of a panic, which ends the run unless panics are allowed.
    pub fn panicked(place: &Location<'_>, text: &str) {
        tell(Hook::Panic, &place.to_string(), text, 0);
    }

    struct Caller;

    impl Backend for Caller {
        fn fail(&self, check: &str, message: Arguments<'_>) {
            tell(Hook::Fail, check, &message.to_string(), 0);
        }

        fn sometimes(&self, label: &'static str, reached: bool) {
            tell(Hook::Sometimes, label, "", reached.into());
        }

        fn note(&self, text: Arguments<'_>) {
            tell(Hook::Note, "", &text.to_string(), 0);
        }

        fn point(&self, name: &str) {
            tell(Hook::Point, name, "", 0);
        }

        fn fault(&self, label: &str, probability: f64) -> bool {
            tell(Hook::Fault, label, "", probability.to_bits()) == 1
        }

        fn measure(&self, label: &str, value: f64) {
            tell(Hook::Measure, label, "", value.to_bits());
        }

        fn begin(&self, name: Arguments<'_>) -> u64 {
            tell(Hook::Begin, "", &name.to_string(), 0) as u64
        }

        fn end(&self, operation: u64, result: Arguments<'_>, idle: bool) {
            tell(if idle { Hook::Idle } else { Hook::End }, "", &result.to_string(), operation);
        }
    }
}
