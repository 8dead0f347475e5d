//! What [patched](super::patch) code calls.
//!
//! | Module | Job |
//! |---|---|
//! | This one | Counts work, and puts each operation that the search wants to see to the kernel |
//! | [`places`], [`labels`] | Says whose operation it is, by looking up the stack past std and the locks |
//! | [`tasks`] | Puts off the poll of a tokio task |
//! | [`programs`] | Does the same for a program that a node runs |
//! | [`calls`] | Offers a switch before a system call |
//! | [`guarding`] | Gives some of a program's allocations to the [guard](crate::sys::linux::host::guard) |
//! | [`allocator`] | Keeps the simulator out of a program's own global allocator |
//!
//! Each tells the [recorder](super::recorder), if there is one.

mod allocator;
mod calls;
mod guarding;
mod labels;
mod places;
mod programs;
mod tasks;

use std::io;

pub(in crate::sys) use super::patch::Patched;
pub(in crate::sys) use allocator::before_destructors;
pub(in crate::sys) use calls::before_call;
use places::Trail;
pub(in crate::sys) use programs::run_program;

use super::libraries::std::PARKER_NOTIFIED;
use super::patch::{self, Kind, MOST_SITES, Traits, supplement};
use super::x86_64::translation::PAUSE_SITE;
use super::{discovery, recorder};
use crate::kernel::{Describe, Kernel, Switch, TICK};
use crate::model::EventKind;
use crate::model::source::Access;
use crate::sys::linux::base::mode::{self, KERNEL, as_program, kernel};
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::base::{meter, real};
use crate::sys::linux::host::{heap, threads};
use crate::sys::{busy, local};

/// Whether this run's threads can be switched at atomics.
static IS_SWITCHING: Plain<bool> = Plain::new(false);
static NEXT_TICK: Plain<u64> = Plain::new(TICK);

/// What takes the place of a function of this kind.
pub(in crate::sys) fn wrapper(kind: Kind) -> Option<usize> {
    match kind {
        Kind::Poll => Some(tasks::poll as *const () as usize),
        Kind::Allocate | Kind::Free => Some(allocator::call as *const () as usize),
        _ => None,
    }
}

pub(in crate::sys) fn prepare() -> io::Result<()> {
    places::prepare()
}

/// Call it on the run's first thread.
pub(in crate::sys) fn begin() {
    let serves_rust = heap::serves_rust();
    kernel(|kernel| {
        match patch::applied() {
            Err(reason) => kernel.run.findings.notice(&unpatched(reason)),
            // Without symbols its functions cannot be told from the rest.
            Ok(table) if table.names.is_empty() && !serves_rust => {
                kernel.run.findings.notice(&unpatched("the program is stripped, and has its own global allocator"));
            }
            Ok(_) => begin_switching(kernel, serves_rust),
        }
    });
    if kernel(|kernel| kernel.run.checkpoint.is_none()) {
        return begin_search();
    }
    kernel(|kernel| {
        // SAFETY: the run has no other thread yet, and this one is in no pad.
        patch::own().filter(|_| IS_SWITCHING.get()).inspect(|own| unsafe { prepare_sites(kernel, own) });
        look_again(kernel);
    });
}

/// Starts watching what the run's request wants to see. Call it as a run begins, or else at its checkpoint.
pub(in crate::sys) fn begin_search() {
    NEXT_TICK.set(TICK);
    kernel(|kernel| {
        recorder::begin(kernel, IS_SWITCHING.get());
        if let Some(own) = patch::own().filter(|_| IS_SWITCHING.get()) {
            tasks::begin_search(kernel);
            // SAFETY: either the run has no other thread yet, or its set-up had these very sites.
            unsafe { prepare_sites(kernel, own) };
            calls::begin(kernel);
            discovery::begin(kernel, allocator::IS_OWN.get());
        }
        look_again(kernel);
    });
}

fn unpatched(reason: &str) -> String {
    format!("threads are not switched at atomics and locks, and tasks keep their order: {reason}")
}

fn begin_switching(kernel: &mut Kernel, serves_rust: bool) {
    IS_SWITCHING.set(true);
    if !serves_rust {
        allocator::IS_OWN.set(true);
        kernel.run.findings.notice(allocator::OWN_ADDRESSES);
    }
    tasks::begin(kernel);
}

/// Gives an executable its plain sites, watches those that this run must see, and says what cannot be seen in it.
///
/// # Safety
/// No thread may have stopped inside one of its pads.
unsafe fn prepare_sites(kernel: &mut Kernel, patched: &Patched) {
    const PARTIAL: &str = "this build is optimised, so atomic loads and stores are hidden among plain ones, and the run \
                           is too long for a survey to look at them all; sweep an unoptimised build too";
    patched.table.notes.lines().for_each(|note| kernel.run.findings.notice(note));
    let sites = kernel.run.plain_sites.clone();
    let patches = sites.as_ref().and_then(|sites| sites.patches.iter().find(|it| it.executable == patched.key()));
    // SAFETY: the key says that they were planned for this executable.
    if let Err(error) = unsafe { supplement::install(patched, patches.map(|it| &*it.code)) } {
        kernel.run.findings.notice(&format!("threads are not switched at plain loads and stores: {error}"));
    }
    if patched.table.hides_loads && sites.is_some_and(|sites| sites.is_partial) && !patched.plain_sites().is_empty() {
        kernel.run.findings.notice(PARTIAL);
    }
    if let Some(surveyor) = &mut kernel.run.surveyor {
        patched.watch_all();
        // The survey's one schedule may pass by a path that a seed takes.
        let foreseen = patched.plain_sites().filter_map(|site| Trail::foresee(patched, site));
        foreseen.for_each(|trail| surveyor.list(trail.place(), &trail));
    } else if kernel.run.sees_every_operation() || recorder::is_present() {
        // The work clock brings up all the others.
        let uncounted = patched.plain_sites().filter(|&site| patched.site(site).traits.has(Traits::UNCOUNTED));
        uncounted.for_each(|site| patched.watched(site).set(true));
    }
    let wanted = kernel.run.watched_sites().into_iter().map(|site| site.wrapping_sub(patched.tag));
    wanted.filter(|&site| site < MOST_SITES as u32).for_each(|site| patched.watched(site).set(true));
}

/// Counts work that is no atomic operation. The thread may lose its turn.
#[inline(always)]
pub(crate) fn spend(units: i32) {
    #[cold]
    fn expire() {
        // The allocator's work is not counted.
        if !local::with(|local| local.is_allocating.get()) {
            mode::privately(|| {
                tick_if_due();
                kernel(look_again);
            });
        }
    }
    if mode::is_program_running() && meter::spend(units) {
        expire();
    }
}

/// Sets the meter anew, after a change in what the kernel wants to see.
pub(crate) fn reconsider() {
    kernel(look_again);
}

/// Sets the meter for the next thing that is due.
#[inline]
fn look_again(kernel: &mut Kernel) {
    let look = if IS_SWITCHING.get() { kernel.run.next_look() } else { u64::MAX };
    let look = if kernel.wants_a_sample() { 0 } else { look.min(NEXT_TICK.get()) };
    meter::expire_at(if recorder::is_present() { look.min(recorder::next_look()) } else { look });
}

#[inline]
fn tick_if_due() {
    let now = meter::now();
    if now < NEXT_TICK.get() {
        return;
    }
    let gives_way = kernel(|kernel| {
        kernel.run.limit_survey(now);
        let gives_way = kernel.tick();
        NEXT_TICK.set(now + kernel.work_until_tick());
        look_again(kernel);
        gives_way
    });
    if gives_way {
        threads::suspend();
    }
}

/// Shows the kernel the word of an atomic operation, if it wants to know whether the threads only spin.
fn sample(word: usize) {
    if word != 0 && mode::peek(Kernel::wants_a_sample) {
        // SAFETY: the program is about to touch this byte. If that would fault, so does this, with the same verdict.
        let byte = unsafe { (word as *const u8).read_volatile() };
        kernel(|kernel| kernel.sample(word, byte));
    }
}

/// Whether the current thread cannot be switched now, and no survey is watching it.
#[inline(always)]
fn is_alone(kernel: &Kernel) -> bool {
    !kernel.threads.others_are_ready() && kernel.run.surveyor.is_none() && kernel.run.settings.longest_stall.is_zero()
}

/// A node is about to touch this word at this site, with this stack pointer and this value in the register of results.
/// The thunk has entered the simulator's mode.
pub(in crate::sys) extern "C" fn reach(word: usize, site: u32, stack: usize, result: &mut usize) {
    // An optimised build may have inlined the simulator's own reading of the kernel beside a plain site.
    let Some(own) = patch::own().filter(|_| KERNEL.is_free()) else { return };
    if site == PAUSE_SITE {
        return discovery::pause(may_switch(true));
    }
    // Most arrivals at a watched site find no other thread to switch to.
    let is_idle = !meter::has_expired() && mode::peek(is_alone);
    let matters_alone = |site: patch::Site| {
        matches!(site.kind(), Kind::Spin | Kind::WeakCompareAndSwap | Kind::Park | Kind::Wait)
            || site.traits.has(Traits::UNCOUNTED)
    };
    if !is_idle || matters_alone(own.site(site)) {
        attend(own, word, site, stack, result);
    }
}

#[inline(never)]
fn attend(own: &Patched, word: usize, site: u32, stack: usize, result: &mut usize) {
    if local::with(|local| local.is_allocating.get()) {
        return;
    }
    let errno = real::errno();
    if own.site(site).kind() == Kind::Spin {
        as_program(busy::pause);
    } else {
        visit(own, site, word, result, || Trail::follow(own, site, word, stack));
    }
    real::set_errno(errno);
    if discovery::is_present() {
        discovery::resume_node();
    }
}

/// Offers a switch before the operation at a site, and then tells whoever is watching that it is made.
fn visit(patched: &Patched, site: u32, word: usize, result: &mut usize, follow: impl Fn() -> Option<Trail>) {
    offer_switch(patched, site, word, result, &follow);
    if recorder::is_present() {
        recorder::touches(word, || follow().map(|trail| trail.touch()));
    }
}

/// Whether the current thread may lose its turn. The simulator calls into SQLite, which must not be left halfway.
fn may_switch(is_anywhere: bool) -> bool {
    IS_SWITCHING.get()
        && local::with(|it| {
            it.unpreempted.get() == 0 && !(is_anywhere && it.sqlite_calls.get() + it.sqlite_locks.get() > 0)
        })
}

fn offer_switch(patched: &Patched, number: u32, word: usize, result: &mut usize, follow: impl Fn() -> Option<Trail>) {
    let (site, watched) = (patched.site(number), patched.watched(number));
    let (kind, is_work) = (site.kind(), !site.traits.has(Traits::UNCOUNTED));
    if is_work {
        tick_if_due();
        sample(word);
    }
    let clock = meter::now();
    // A tick alone is no reason to look up the stack.
    let is_wanted = may_switch(kind.is_plain()) && (watched.get() || clock >= kernel(|kernel| kernel.run.next_look()));
    let trail = if is_wanted { follow() } else { None };
    // It stays where it is, since moving it stalls the processor.
    let Some(trail) = &trail else {
        if is_work {
            kernel(|kernel| {
                kernel.run.pass_atomic(clock);
                look_again(kernel);
            });
        }
        return;
    };
    let writes = !matches!(kind, Kind::Load | Kind::Read);
    let access = Access { place: trail.place(), word, writes, clock, is_work };
    let switch = kernel(|kernel| {
        // Where many places share an atomic instruction, one that has been seen enough says nothing of the others.
        let is_enough = !discovery::is_present() && kernel.sched().survey_atomic(&access, trail);
        if is_enough && (!trail.is_outlined() || kind.is_plain()) {
            watched.set(false);
            kernel.run.surveyor.iter_mut().for_each(|surveyor| surveyor.stop_watching(&access));
        }
        let switch = kernel.sched().reach_atomic(&access, trail);
        look_again(kernel);
        switch
    });
    if let Some(switch) = switch {
        if recorder::is_present() {
            recorder::stops_before(trail.touch());
        }
        // Another processor can come between the load and the store of one instruction that does not lock the bus. So the
        // instruction is given the value that it would have loaded before the switch.
        let (mut loaded, size) =
            ([0_u8; 8], if kind == Kind::Modify && word != 0 { site.traits.size.min(8) } else { 0 });
        // SAFETY: the program is about to read and write those bytes, or there are none.
        let copy = |from: *const u8, to: *mut u8| (size > 0).then(|| unsafe { from.copy_to(to, size.into()) });
        copy(word as _, loaded.as_mut_ptr());
        give_way(switch);
        copy(loaded.as_ptr(), word as _);
    }
    if trail.may_fail() && kernel(|kernel| kernel.sched().fails_spuriously(&access, trail)) {
        // SAFETY: the program is about to update the word.
        unsafe {
            match kind {
                Kind::Wait => kernel(|kernel| kernel.sched().wake_spuriously()),
                Kind::Park => *(word as *mut u32) = PARKER_NOTIFIED,
                // It now expects another value than the word has, so it fails, and yields the word's.
                _ => *result = usize::from(!*(word as *const u8)),
            }
        }
    }
    if discovery::is_present() {
        discovery::atomic(word, writes, trail.acquires());
    }
}

fn give_way(Switch { fault }: Switch) {
    threads::suspend();
    if fault.is_some() {
        kernel(|kernel| kernel.run.say(kernel.current_node(), EventKind::Heal, fault, "goes on"));
    }
}
