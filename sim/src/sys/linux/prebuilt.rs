//! Building threads that have not begun: a stack, and glibc's thread-local block at the top of it.
//!
//! The real `pthread_create` does the building. The new OS thread then saves its registers and exits, and whoever
//! switches to that stack later carries on in its place. So a prebuilt thread outlives a fork.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::{io, ptr};

use libc::pthread_t;

use super::{arch, heap, threads};

const STACKS: usize = 0x2000_0000_0000;
/// Left unmapped below each stack.
const GUARD: usize = 64 << 10;

/// Linux clears this when the OS thread that is building a stack has gone.
static BUILDING: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy)]
pub(super) struct Stack {
    pub base: usize,
    pub size: usize,
}

impl Stack {
    pub fn is_overflowed_at(self, address: usize) -> bool {
        self.base.wrapping_sub(address) <= GUARD
    }
}

/// Hands out stacks, at addresses that depend only on the order of the requests.
pub(super) struct Stacks {
    next: usize,
    pub spare: Vec<Stack>,
}

impl Stacks {
    pub const fn new() -> Stacks {
        Stacks { next: STACKS, spare: Vec::new() }
    }

    pub fn take(&mut self, size: usize) -> io::Result<Stack> {
        if let Some(index) = self.spare.iter().rposition(|stack| stack.size == size) {
            return Ok(self.spare.remove(index));
        }
        let base = self.next + GUARD;
        self.next = base + size;
        heap::map_at(base, size).then_some(Stack { base, size }).ok_or_else(io::Error::last_os_error)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Prebuilt {
    /// Its stack pointer while it is not running.
    pub saved: usize,
    pub handle: pthread_t,
    pub stack: Stack,
    /// The word that Linux would clear at its exit, which is how glibc's join knows.
    pub exit_word: *mut i32,
}

impl Prebuilt {
    /// The stack must be unused. The first switch to the thread calls [`threads::begin`].
    pub fn build(stack: Stack) -> io::Result<Prebuilt> {
        let mut prebuilt = Prebuilt { saved: 0, handle: 0, stack, exit_word: ptr::null_mut() };
        let (mut attributes, mut handle) = (MaybeUninit::uninit(), 0);
        // SAFETY: the stack is mapped. The new OS thread alone touches `prebuilt` until `BUILDING` is clear.
        unsafe {
            libc::pthread_attr_init(attributes.as_mut_ptr());
            libc::pthread_attr_setstack(attributes.as_mut_ptr(), stack.base as _, stack.size);
            let routine = std::mem::transmute::<arch::Start, extern "C" fn(*mut c_void) -> *mut c_void>(start);
            BUILDING.store(1, SeqCst);
            match libc::pthread_create(&mut handle, attributes.as_ptr(), routine, (&raw mut prebuilt).cast()) {
                0 => {}
                error => return Err(io::Error::from_raw_os_error(error)),
            }
            while BUILDING.load(SeqCst) != 0 {
                arch::system_call(libc::SYS_futex, [BUILDING.as_ptr() as usize, libc::FUTEX_WAIT as usize, 1, 0, 0, 0]);
            }
        }
        Ok(Prebuilt { handle, ..prebuilt })
    }
}

/// The start of every thread. Its first half runs on a real OS thread, and the rest in the simulation.
unsafe extern "C-unwind" fn start(prebuilt: *mut c_void) -> *mut c_void {
    let prebuilt = prebuilt.cast::<Prebuilt>();
    // SAFETY: the builder leaves `prebuilt` alone until Linux clears `BUILDING` at this OS thread's exit.
    unsafe {
        let exit_word = &raw mut (*prebuilt).exit_word as usize;
        arch::system_call(libc::SYS_prctl, [libc::PR_GET_TID_ADDRESS as usize, exit_word, 0, 0, 0, 0]);
        arch::system_call(libc::SYS_set_tid_address, [BUILDING.as_ptr() as usize, 0, 0, 0, 0, 0]);
        arch::leave_os_thread(&raw mut (*prebuilt).saved);
    }
    threads::begin()
}
