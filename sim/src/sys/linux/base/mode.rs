//! Whose code is running, and the one way into the kernel.

use std::cell::RefCell;

use super::arch::unbroken;
use super::meter::{COUNTDOWN, SAVED};
use super::plain::Plain;
use crate::kernel::Kernel;

/// Each entry point simulates its call from some mode upward, and is libc's below it. It compares the low byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u16)]
pub(in crate::sys) enum Mode {
    /// Not a seed's process.
    Outside,
    /// The simulator's own code.
    Kernel,
    /// The program's code, inside `real_io`.
    Real,
    /// The program's code.
    Simulated = 0x0103,
}

pub(in crate::sys) static MODE: Plain<Mode> = Plain::new(Mode::Outside);

/// The mode's high byte. While it is 1, Linux turns a system call into a signal.
pub(in crate::sys) fn trapping() -> usize {
    MODE.address() + 1
}

#[inline(always)]
pub(in crate::sys) fn get() -> Mode {
    MODE.get()
}

/// Whether this is the program's own code in a simulation, outside `real_io`.
#[inline(always)]
pub(crate) fn is_program_running() -> bool {
    get() == Mode::Simulated
}

/// Returns the mode that was in force. The work clock stops or starts with it, in one step.
#[inline(always)]
pub(in crate::sys) fn set(mode: Mode) -> Mode {
    let before = get();
    // The compiler assumes that `malloc` reads no memory of ours, so nothing else would order these stores with it.
    // SAFETY: the assembly is empty.
    let barrier = || unsafe { std::arch::asm!("", options(nostack, preserves_flags)) };
    barrier();
    let (place, value, count, saved) = (MODE.address(), mode as u16, COUNTDOWN.address(), SAVED.address());
    match (before, mode) {
        (Mode::Simulated, Mode::Simulated) => {}
        // SAFETY: they are statics of the seed's one OS thread, and the value is a mode's.
        (Mode::Simulated, _) => unsafe { unbroken::copy_then_store(count, saved, place, value) },
        // SAFETY: as above.
        (_, Mode::Simulated) => unsafe { unbroken::store_then_copy(place, value, saved, count) },
        _ => MODE.set(mode),
    }
    barrier();
    before
}

/// Runs the simulator's own code: its calls are real, and its allocations leave the program's heap alone.
#[inline(always)]
pub(crate) fn privately<R>(f: impl FnOnce() -> R) -> R {
    let before = set(Mode::Kernel);
    let result = f();
    set(before);
    result
}

/// Runs code on behalf of a program, as if a node had called it.
#[inline(always)]
pub(crate) fn as_program<R>(f: impl FnOnce() -> R) -> R {
    let before = set(Mode::Simulated);
    let result = f();
    set(before);
    result
}

/// State that belongs to one seed. It is a static of the seed's process, which has one OS thread.
pub(crate) struct SeedCell<T>(RefCell<T>);

// SAFETY: a `SeedCell` is used only in a seed's process, or by the one thread of a worker that prepares for them. The
// short-lived OS threads that build stacks there touch none.
unsafe impl<T> Sync for SeedCell<T> {}

impl<T> SeedCell<T> {
    pub const fn new(value: T) -> SeedCell<T> {
        SeedCell(RefCell::new(value))
    }

    /// `f` must not switch threads.
    #[inline(always)]
    pub fn with<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        privately(|| f(&mut self.0.borrow_mut()))
    }

    /// Like [`with`](SeedCell::with), but leaves the mode as it is. So `f` must not allocate, or call libc.
    #[inline(always)]
    pub fn peek<R>(&self, f: impl FnOnce(&T) -> R) -> R {
        f(&self.0.borrow())
    }

    /// Whether [`with`](SeedCell::with) may be called now.
    #[inline(always)]
    pub fn is_free(&self) -> bool {
        self.0.try_borrow_mut().is_ok()
    }

    /// Reaches the value even if it is borrowed.
    ///
    /// # Safety
    /// Whoever has borrowed it must never run again.
    #[expect(clippy::mut_from_ref)]
    pub unsafe fn seize(&self) -> &mut T {
        // SAFETY: by the caller's promise, no other reference is used from here on.
        unsafe { &mut *self.0.as_ptr() }
    }
}

pub(in crate::sys) static KERNEL: SeedCell<Option<Kernel>> = SeedCell::new(None);
/// Acts on the kernel's halt.
static ON_HALT: Plain<fn()> = Plain::new(|| ());

pub(in crate::sys) fn install(kernel: Kernel, on_halt: fn()) {
    ON_HALT.set(on_halt);
    KERNEL.with(|slot| *slot = Some(kernel));
}

/// Reads the kernel. `f` must not allocate, or call libc.
#[inline(always)]
pub(in crate::sys) fn peek<R>(f: impl FnOnce(&Kernel) -> R) -> R {
    KERNEL.peek(|kernel| f(kernel.as_ref().expect("a simulation is running")))
}

/// Calls into the kernel, and leaves any halt for the caller to act on.
#[inline(always)]
pub(in crate::sys) fn kernel_unchecked<R>(f: impl FnOnce(&mut Kernel) -> R) -> R {
    KERNEL.with(|kernel| f(kernel.as_mut().expect("a simulation is running")))
}

/// Calls into the kernel. If that fails the run, this does not return.
///
/// What `f` allocates lies in the simulator's heap, whose addresses vary with what is traced. So the program is given
/// copies.
#[inline(always)]
pub(crate) fn kernel<R>(f: impl FnOnce(&mut Kernel) -> R) -> R {
    let (result, halted) = kernel_unchecked(|kernel| (f(kernel), kernel.run.trace.is_interrupted()));
    if halted {
        ON_HALT.get()();
    }
    result
}
