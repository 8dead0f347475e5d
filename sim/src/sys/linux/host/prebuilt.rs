//! Building threads that have not begun: a stack, and glibc's thread-local block at the top of it.
//!
//! The real `pthread_create` does the building. The new OS thread then saves its registers and exits, and whoever
//! switches to that stack later carries on in its place. So a prebuilt thread outlives a fork.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::{io, ptr};

use libc::pthread_t;

use super::{heap, threads};
use crate::sys::linux::base::arch;
use crate::sys::linux::base::glibc::{self, ThreadLayout};

const STACKS: usize = 0x2000_0000_0000;
/// Left unmapped below each stack.
const GUARD: usize = 64 << 10;

/// How many threads of each kind a worker builds for its seeds to inherit. One that a seed does not use adds to its fork
/// about a tenth of what building it would cost.
const INHERITED: usize = 8;

/// Linux clears this when the OS thread that is building a stack has gone.
static BUILDING: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy)]
pub(in crate::sys) struct Stack {
    pub base: usize,
    pub size: usize,
}

impl Stack {
    pub fn is_overflowed_at(self, address: usize) -> bool {
        self.base.wrapping_sub(address) <= GUARD
    }
}

/// Hands out threads, on stacks whose addresses depend only on the order of the requests.
pub(in crate::sys) struct Supply {
    /// Built by the worker, with the default stack.
    inherited: [Option<Prebuilt>; INHERITED],
    /// Those that have ended.
    spare: Vec<Prebuilt>,
    /// Built by the worker too, in the hope that the first requests for a new stack will be std's. Invariant: they lie
    /// last before `next`, in order.
    ahead: [Option<Prebuilt>; INHERITED],
    next: usize,
    layout: Option<ThreadLayout>,
}

impl Supply {
    pub const fn new() -> Supply {
        Supply { inherited: [None; INHERITED], spare: Vec::new(), ahead: [None; INHERITED], next: STACKS, layout: None }
    }

    /// Builds the threads that seeds inherit, with stacks of these two sizes.
    pub fn prepare(&mut self, default: usize, of_std: usize) -> io::Result<()> {
        self.layout = Some(ThreadLayout::find()?);
        for index in 0..INHERITED {
            self.inherited[index] = Some(self.build(default)?);
        }
        for index in 0..INHERITED {
            self.ahead[index] = Some(self.build(of_std)?);
        }
        Ok(())
    }

    pub fn layout(&self) -> ThreadLayout {
        self.layout.expect("the worker has been prepared")
    }

    fn build(&mut self, size: usize) -> io::Result<Prebuilt> {
        let base = self.next + GUARD;
        self.next = base + size;
        if heap::map_at(base, size) { Prebuilt::build(Stack { base, size }) } else { Err(io::Error::last_os_error()) }
    }

    pub fn take(&mut self, size: usize) -> io::Result<Prebuilt> {
        let take_from =
            |slots: &mut [Option<Prebuilt>]| slots.iter_mut().find_map(|it| it.take_if(|it| it.stack.size == size));
        if let Some(inherited) = take_from(&mut self.inherited) {
            return Ok(inherited);
        } else if let Some(index) = self.spare.iter().rposition(|spare| spare.stack.size == size) {
            // SAFETY: a spare thread never runs again.
            return unsafe { self.spare.remove(index).renew(self.layout()) };
        } else if let Some(ahead) = take_from(&mut self.ahead) {
            return Ok(ahead);
        }
        for mut unused in std::mem::take(&mut self.ahead).into_iter().flatten().rev() {
            // SAFETY: the thread has never run, and once it is joined nothing refers to its stack.
            unsafe {
                unused.join(self.layout());
                libc::munmap(unused.stack.base as _, unused.stack.size);
            }
            self.next = unused.stack.base - GUARD;
        }
        self.build(size)
    }

    /// The thread must never run again.
    pub fn give_back(&mut self, prebuilt: Prebuilt) {
        self.spare.push(prebuilt);
    }
}

/// A thread as it was built.
struct Image {
    /// From its first stack pointer to the end of its stack.
    top: Vec<u8>,
    modules: Vec<[usize; 2]>,
}

#[derive(Clone, Copy)]
pub(in crate::sys) struct Prebuilt {
    /// Its stack pointer while it is not running.
    pub saved: usize,
    pub handle: pthread_t,
    pub stack: Stack,
    /// `None` once it has been joined.
    image: Option<&'static Image>,
}

impl Prebuilt {
    /// The stack must be unused. The first switch to the thread calls [`threads::begin`].
    fn build(stack: Stack) -> io::Result<Prebuilt> {
        let mut prebuilt = Prebuilt { saved: 0, handle: 0, stack, image: None };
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
            let top = std::slice::from_raw_parts(prebuilt.saved as *const u8, stack.base + stack.size - prebuilt.saved);
            let image = Image { top: top.to_vec(), modules: glibc::module_table(handle).to_vec() };
            Ok(Prebuilt { handle, image: Some(Box::leak(Box::new(image))), ..prebuilt })
        }
    }

    /// Has glibc forget the thread, and gives its result.
    ///
    /// # Safety
    /// It must never run again, and not have been joined.
    pub unsafe fn join(&mut self, layout: ThreadLayout) -> *mut c_void {
        let mut result = ptr::null_mut();
        // SAFETY: by the caller's promise.
        unsafe {
            layout.mark_exited(self.handle);
            libc::pthread_join(self.handle, &mut result);
        }
        self.image = None;
        result
    }

    /// Makes it a thread that has not begun. Copying its image back does that with no system call.
    ///
    /// # Safety
    /// What ran on it must never run again.
    unsafe fn renew(mut self, layout: ThreadLayout) -> io::Result<Prebuilt> {
        // SAFETY: until the thread is joined its block is alive, and the image came from this very place.
        unsafe {
            match self.image {
                Some(Image { top, modules }) if modules == glibc::module_table(self.handle) => {
                    let (saved, links) =
                        (self.stack.base + self.stack.size - top.len(), layout.links(self.handle).read());
                    (saved as *mut u8).copy_from_nonoverlapping(top.as_ptr(), top.len());
                    layout.links(self.handle).write(links);
                    return Ok(Prebuilt { saved, ..self });
                }
                Some(_) => drop(self.join(layout)),
                None => {}
            }
        }
        Prebuilt::build(self.stack)
    }
}

/// The start of every thread. Its first half runs on a real OS thread, and the rest in the simulation.
unsafe extern "C-unwind" fn start(prebuilt: *mut c_void) -> *mut c_void {
    let prebuilt = prebuilt.cast::<Prebuilt>();
    // SAFETY: the builder leaves `prebuilt` alone until Linux clears `BUILDING` at this OS thread's exit.
    unsafe {
        arch::system_call(libc::SYS_set_tid_address, [BUILDING.as_ptr() as usize, 0, 0, 0, 0, 0]);
        arch::leave_os_thread(&raw mut (*prebuilt).saved);
    }
    threads::begin()
}
