//! Running every simulated thread on one OS thread, by switching between the stacks of [prebuilt](super::prebuilt) ones.
//!
//! | Problem | Answer |
//! |---|---|
//! | A race between two uncontended locks makes no libc call | Atomic instructions are patched. Allocations and futex wakes are preemption points too |
//! | glibc and C libraries allocate under their own locks | No preemption when the caller is a shared library, or holds a pthread lock |
//! | Thread-local destructors run after a thread's function returns | A thread leaves the schedule in glibc's last round of key destructors |
//! | A busy-wait never lets time pass | Work is counted, and beyond an allowance it takes time |
//! | A node stopped inside a process-wide lock, such as standard error's, would wedge the others | Its preempted threads first run on to their next blocking call or point |
//! | A stopped thread cannot pass on a wake | It gets a spare one, and the wake also goes to a live waiter |

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::{io, ptr};

use libc::{pthread_attr_t, pthread_t};
use rand_chacha::rand_core::RngCore;

use super::ending;
use super::observer::{self, Happening};
use super::prebuilt::{Prebuilt, Stack, Supply};
use super::upcalls::{HAS_FORKS, IS_RECORDED, upcalls};
use crate::kernel::process::FIRST_THREAD_ID;
use crate::kernel::{Call, NodeId, Object, ThreadId};
use crate::model::source::generator;
use crate::sys::linux::base::arch::{self, Start};
use crate::sys::linux::base::meter;
use crate::sys::linux::base::mode::{self, Mode, SeedCell, kernel, privately};
use crate::sys::{local, wait_until};

const DEFAULT_STACK: usize = 8 << 20;
/// What `std::thread` and tokio ask for.
const STD_STACK: usize = 2 << 20;
/// Added to every stack for the simulator's own frames, which include those that make backtraces.
const HEADROOM: usize = 512 << 10;
/// Linux would not commit memory for a larger stack, and the addresses for stacks would soon run out.
const LARGEST_STACK: usize = 64 << 30;
/// About how many threads stay in the processor's nearest caches. For so few, prefetching costs more than it saves.
const CACHED: usize = 32;

struct Native {
    prebuilt: Prebuilt,
    detached: bool,
    start: Start,
    argument: *mut c_void,
    /// Its creator's, which it starts with.
    float_control: u64,
    /// It runs a program's thread, so it has no use for the hooks of the others.
    is_bare: bool,
    /// What its function returned. Only glibc knows the result of one that called `pthread_exit`.
    result: Option<*mut c_void>,
}

struct Threads {
    /// By [`ThreadId`]. Each is leaked, so that its address is fixed.
    all: Vec<*mut Native>,
    by_handle: BTreeMap<pthread_t, ThreadId>,
    /// Detached threads that have exited, whose stacks can be used again.
    finished: Vec<ThreadId>,
    supply: Supply,
    /// How far down its stack each thread starts. The seed picks it, as hashers use stack addresses.
    stack_offset: usize,
    /// The thread that forked this process. It runs nothing once the first simulated thread has started.
    host: pthread_t,
    exit_key: libc::pthread_key_t,
    /// Runs on each thread before the program's own function.
    at_start: fn(),
}

static THREADS: SeedCell<Threads> = SeedCell::new(Threads {
    all: Vec::new(),
    by_handle: BTreeMap::new(),
    finished: Vec::new(),
    supply: Supply::new(),
    stack_offset: 0,
    host: 0,
    exit_key: 0,
    at_start: || (),
});

/// The id that a simulated thread has in place of a real one. No real one is this high.
pub(in crate::sys) fn fake_id(thread: ThreadId) -> i32 {
    FIRST_THREAD_ID + thread as i32
}

pub(in crate::sys) fn prepare() -> io::Result<()> {
    arch::detect();
    // SAFETY: no seed has started, so nothing else uses `THREADS`.
    unsafe {
        let threads = THREADS.seize();
        threads.host = libc::pthread_self();
        threads.supply.prepare(DEFAULT_STACK + HEADROOM, STD_STACK + HEADROOM)?;
        match libc::pthread_key_create(&mut threads.exit_key, Some(leave)) {
            0 => Ok(()),
            error => Err(io::Error::from_raw_os_error(error)),
        }
    }
}

/// Has each simulated thread call this function first.
pub(crate) fn call_at_thread_start(function: fn()) {
    // SAFETY: no seed has started, so nothing else uses `THREADS`.
    unsafe { THREADS.seize() }.at_start = function;
}

fn native(thread: ThreadId) -> *mut Native {
    THREADS.with(|threads| threads.all[thread as usize])
}

pub(in crate::sys) fn find(handle: pthread_t) -> Option<ThreadId> {
    THREADS.with(|threads| threads.by_handle.get(&handle).copied())
}

/// Whether a fault at this address ran off the end of a thread's stack. Only for a signal that ends the run.
pub(in crate::sys) fn is_below_a_stack(address: usize) -> bool {
    // SAFETY: the interrupted code never runs again, and each `Native` is leaked.
    unsafe { THREADS.seize().all.iter().any(|&native| (*native).prebuilt.stack.is_overflowed_at(address)) }
}

pub(in crate::sys) fn start_first(main: Box<dyn FnOnce()>) -> ! {
    unsafe extern "C-unwind" fn first(main: *mut c_void) -> *mut c_void {
        // SAFETY: this is the box that was leaked below.
        let main = unsafe { Box::from_raw(main.cast::<Box<dyn FnOnce()>>()) };
        main();
        ptr::null_mut()
    }
    let (seed, relocation) = kernel(|kernel| (kernel.run.seed, kernel.run.relocation));
    // A rewind clears every page that any seed's frames have been on, so the range is kept small.
    let offset = 16 * (generator(seed, 0, "stacks", relocation).next_u32() as usize % 512);
    THREADS.with(|threads| threads.stack_offset = offset);
    create(NodeId::MAIN, DEFAULT_STACK, Nature::Joinable, first, Box::into_raw(Box::new(main)).cast());
    let next = mode::kernel_unchecked(|kernel| kernel.next_thread());
    abandon_for(next.expect("the first thread is ready"))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Nature {
    Joinable,
    Detached,
    Bare,
}

/// A thread that never returns: it calls [`exit_bare`], or is [discarded](discard). No destructor runs.
pub(in crate::sys) fn create_bare(node: NodeId, start: Start, argument: usize) -> ThreadId {
    create(node, DEFAULT_STACK, Nature::Bare, start, ptr::without_provenance_mut(argument)).1
}

pub(in crate::sys) fn exit_bare() -> ! {
    super::output::flush_thread();
    discard(kernel(|kernel| {
        kernel.sched().exit_thread();
        kernel.threads.current()
    }));
    suspend();
    unreachable!("a thread that has exited was resumed")
}

/// Ends the scenario's own thread, and leaves the run to the others. No destructor runs.
pub(crate) fn exit_thread() -> ! {
    kernel(|kernel| kernel.sched().exit_thread());
    suspend();
    unreachable!("a thread that has exited was resumed")
}

/// Lets the stack of a bare thread that will never run again be used for another.
pub(in crate::sys) fn discard(thread: ThreadId) {
    THREADS.with(|threads| threads.finished.push(thread));
}

fn create(node: NodeId, size: usize, nature: Nature, start: Start, argument: *mut c_void) -> (pthread_t, ThreadId) {
    let (detached, is_bare) = (nature == Nature::Detached, nature == Nature::Bare);
    let size = size.next_multiple_of(4096) + HEADROOM;
    let built = THREADS.with(|threads| {
        for thread in std::mem::take(&mut threads.finished) {
            threads.reclaim(thread);
        }
        let prebuilt = threads.supply.take(size)?;
        let (float_control, result) = (arch::float_control(), is_bare.then_some(ptr::null_mut()));
        threads.add(Native { prebuilt, detached, start, argument, float_control, is_bare, result });
        io::Result::Ok(prebuilt.handle)
    });
    match built {
        Ok(handle) => {
            let thread = kernel(|kernel| kernel.sched().add_thread(node));
            if thread == 1 {
                meter::IS_THREADED.set(true);
                mode::peek(super::guard::widen);
            }
            observer::tell(|| Happening::Created { thread, in_node: !is_bare && is_in_node() });
            (handle, thread)
        }
        Err(error) => ending::refuse(&privately(|| format!("a thread that the system cannot create ({error})"))),
    }
}

impl Threads {
    fn add(&mut self, native: Native) {
        let (id, handle) = (self.all.len() as ThreadId, native.prebuilt.handle);
        // Recursive locks know their owner by this id, and Linux would hand the real one out again.
        // SAFETY: no OS thread uses the control block any more.
        unsafe { self.supply.layout().set_id(handle, fake_id(id)) };
        self.all.push(Box::into_raw(Box::new(native)));
        self.by_handle.insert(handle, id);
    }

    /// Lets the stack of a thread that has exited be used again, and returns its result.
    fn reclaim(&mut self, thread: ThreadId) -> *mut c_void {
        // SAFETY: each `Native` is leaked.
        let &Native { mut prebuilt, result, .. } = unsafe { &*self.all[thread as usize] };
        // SAFETY: the thread will never run again, and is reclaimed once.
        let result = result.unwrap_or_else(|| unsafe { prebuilt.join(self.supply.layout()) });
        self.by_handle.remove(&prebuilt.handle);
        self.supply.give_back(prebuilt);
        result
    }
}

/// Where a thread finds itself at its first turn.
#[inline(never)]
pub(in crate::sys) fn begin() -> *mut c_void {
    unsafe extern "C-unwind" fn run(native: *mut c_void) -> *mut c_void {
        let native = native.cast::<Native>();
        // SAFETY: `native` is leaked, and `start` and `argument` are what the program gave to `pthread_create`.
        unsafe {
            libc::pthread_setspecific(THREADS.with(|threads| threads.exit_key), ptr::without_provenance(1));
            arch::set_float_control((*native).float_control);
            if !(*native).is_bare {
                THREADS.peek(|threads| threads.at_start)();
            }
            let result = ((*native).start)((*native).argument);
            (*native).result = Some(result);
            (upcalls().thread_returned)();
            result
        }
    }
    arrive(Mode::Simulated);
    let thread = kernel(|kernel| kernel.threads.current());
    // Frames at one offset within their pages would all compete for the same few sets of the cache.
    let offset = THREADS.with(|threads| threads.stack_offset) + thread as usize % 8 * 512;
    // SAFETY: the offset is a multiple of 16, and less than the stack's headroom.
    unsafe { arch::call_lower(native(thread).cast(), run, offset) }
}

/// A key destructor. It puts itself off until glibc's last round, so that all other destructors run in the schedule.
unsafe extern "C" fn leave(round: *mut c_void) {
    const LAST_ROUND: usize = 4;
    if round.addr() < LAST_ROUND {
        // SAFETY: the key exists, and its value is only a number.
        unsafe { libc::pthread_setspecific(THREADS.with(|threads| threads.exit_key), round.wrapping_byte_add(1)) };
        return;
    }
    super::output::flush_thread();
    let thread = kernel(|kernel| {
        kernel.sched().exit_thread();
        kernel.threads.current()
    });
    // SAFETY: each `Native` is leaked.
    if unsafe { (*native(thread)).detached } {
        THREADS.with(|threads| threads.finished.push(thread));
    }
    suspend();
}

/// Runs other threads until the current one, which the kernel has blocked, parked or queued, is picked again.
pub(crate) fn suspend() {
    let mode = mode::set(Mode::Kernel);
    if IS_RECORDED.get() {
        (upcalls().record_wait)();
    }
    let (from, to) = mode::kernel_unchecked(|kernel| (kernel.threads.current(), kernel.next_thread()));
    let Some(to) = to else { ending::deadlock("no thread can run, and no timer is set") };
    if to != from {
        let (from, to, count) = THREADS.peek(|it| (it.all[from as usize], it.all[to as usize], it.all.len()));
        // SAFETY: `to` is not running, so its stack was saved, and the kernel picks it once for each time it was.
        unsafe {
            let Prebuilt { saved, handle, .. } = (*to).prebuilt;
            if count > CACHED {
                arch::prefetch_thread(saved, handle as usize);
            }
            arch::switch(&raw mut (*from).prebuilt.saved, saved, handle as usize);
        }
    }
    arrive(mode);
}

/// The current thread has just made another ready, and may have to give way to it.
#[inline]
pub(in crate::sys) fn offer_preemption() {
    if local::with(|local| local.unpreempted.get() == 0) && kernel(|kernel| kernel.sched().preempt_at_wake()) {
        suspend();
    }
}

/// Switches to a suspended thread, never to come back.
pub(in crate::sys) fn abandon_for(thread: ThreadId) -> ! {
    let (to, mut unused) = (native(thread), 0);
    // SAFETY: the thread is not running, so its stack was saved.
    unsafe { arch::switch(&mut unused, (*to).prebuilt.saved, (*to).prebuilt.handle as usize) };
    unreachable!("an abandoned stack was resumed")
}

/// The first thing that a thread does after a switch. Acting on a halt here puts it on the right stack.
#[inline(always)]
fn arrive(mode: Mode) {
    if HAS_FORKS.get() {
        (upcalls().bring_in_memory)();
    }
    ending::continue_deadlock_tour();
    kernel(|_| ());
    observer::tell(|| Happening::Arrived { in_node: mode == Mode::Simulated && is_in_node() });
    mode::set(mode);
}

/// Whether the current thread is a node's own, and not a program's.
fn is_in_node() -> bool {
    // SAFETY: each `Native` is leaked.
    !unsafe { (*native(mode::peek(|kernel| kernel.threads.current()))).is_bare }
}

/// The subscriber that the program has set for the whole process. Simulated threads have ours in front of it, so this
/// looks through the thread-local storage of the one thread that does not.
pub(crate) fn global_subscriber() -> tracing::Dispatch {
    #[inline(never)]
    fn default() -> tracing::Dispatch {
        tracing::dispatcher::get_default(tracing::Dispatch::clone)
    }
    let host = THREADS.with(|threads| threads.host);
    // SAFETY: the host's block is alive and idle, and only `default`, which is not inlined, uses thread-locals between
    // the two writes.
    privately(|| unsafe {
        let own = libc::pthread_self();
        arch::set_thread_pointer(host as usize);
        let subscriber = default();
        arch::set_thread_pointer(own as usize);
        subscriber
    })
}

pub(in crate::sys) unsafe extern "C" fn pthread_create(
    handle: &mut pthread_t,
    attributes: *const pthread_attr_t,
    start: Start,
    argument: *mut c_void,
) -> i32 {
    unsafe extern "C" {
        fn pthread_attr_getdetachstate(attributes: *const pthread_attr_t, state: *mut i32) -> i32;
    }
    if mode::get() == Mode::Real {
        ending::refuse("starting a thread inside real_io");
    }
    let (mut size, mut state) = (DEFAULT_STACK, libc::PTHREAD_CREATE_JOINABLE);
    if !attributes.is_null() {
        // SAFETY: the program passes initialised attributes.
        unsafe {
            libc::pthread_attr_getstacksize(attributes, &mut size);
            pthread_attr_getdetachstate(attributes, &mut state);
        }
    }
    if size > LARGEST_STACK {
        return libc::EAGAIN;
    }
    let (given, own) = (local::with(|local| local.spawns_on.get()), kernel(|kernel| kernel.current_node()));
    let node = given
        .unwrap_or_else(|| if own != NodeId::MAIN && (upcalls().is_starting_helper)() { NodeId::MAIN } else { own });
    let nature = if state == libc::PTHREAD_CREATE_DETACHED { Nature::Detached } else { Nature::Joinable };
    let thread;
    (*handle, thread) = create(node, size, nature, start, argument);
    (upcalls().thread_created)(thread);
    if given.is_none() {
        kernel(|kernel| kernel.threads.mark_shareable(thread));
    }
    offer_preemption();
    0
}

pub(in crate::sys) extern "C" fn pthread_join(handle: pthread_t, result: Option<&mut *mut c_void>) -> i32 {
    let Some(thread) = find(handle) else { return libc::ESRCH };
    if thread == kernel(|kernel| kernel.threads.current()) {
        return libc::EDEADLK;
    }
    wait_until(|kernel| {
        let exited = kernel.threads.has_exited(thread);
        if !exited {
            kernel.sched().wait(Object::Thread(thread), Call::Join, None);
        }
        exited.then_some(())
    });
    let value = THREADS.with(|threads| threads.reclaim(thread));
    if let Some(result) = result {
        *result = value;
    }
    0
}

pub(in crate::sys) extern "C" fn pthread_detach(handle: pthread_t) -> i32 {
    let Some(thread) = find(handle) else { return libc::ESRCH };
    // SAFETY: each `Native` is leaked, and no reference to one is held across a switch.
    unsafe { (*native(thread)).detached = true };
    if kernel(|kernel| kernel.threads.has_exited(thread)) {
        THREADS.with(|threads| threads.finished.push(thread));
    }
    0
}

pub(in crate::sys) unsafe extern "C" fn pthread_setname_np(handle: pthread_t, name: *const c_char) -> i32 {
    let Some(thread) = find(handle) else { return libc::ESRCH };
    // SAFETY: the program passes a terminated string.
    let name = unsafe { CStr::from_ptr(name) };
    kernel(|kernel| kernel.threads.rename(thread, name.to_string_lossy().into_owned()));
    0
}

/// glibc would report no guard for a stack that it did not map, and Rust's runtime insists on one.
pub(in crate::sys) unsafe extern "C" fn pthread_getattr_np(handle: pthread_t, attributes: *mut pthread_attr_t) -> i32 {
    let Some(thread) = find(handle) else { return libc::ESRCH };
    // SAFETY: each `Native` is leaked, and the program passes room for attributes.
    unsafe {
        let Stack { base, size } = (*native(thread)).prebuilt.stack;
        libc::pthread_attr_init(attributes);
        libc::pthread_attr_setguardsize(attributes, 4096);
        libc::pthread_attr_setstack(attributes, base as _, size)
    }
}
