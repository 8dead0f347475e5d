//! What [patched](super::patch) code calls.
//!
//! | Module | Job |
//! |---|---|
//! | This one | Counts work, and puts each atomic operation that the search wants to see to the kernel |
//! | [`places`], [`labels`] | Says whose operation it is, by looking up the stack past std and the locks |
//! | [`tasks`] | Puts off the poll of a tokio task |
//! | [`programs`] | Does the same for a program that a node runs |
//! | [`allocator`] | Keeps the simulator out of a program's own global allocator |
//!
//! Each tells the [recorder](super::recorder), if there is one.

mod allocator;
mod labels;
mod places;
mod programs;
mod tasks;

use std::io;

pub(in crate::sys) use allocator::before_destructors;
use places::Trail;
pub(in crate::sys) use programs::{Patched, run_program};
pub(in crate::sys) use tasks::{FUNCTIONS as TASK_FUNCTIONS, Header as TaskHeader};

use super::patch::{self, Kind, Table, WATCHED};
use super::recorder;
use crate::kernel::{Kernel, Switch, TICK};
use crate::model::EventKind;
use crate::model::source::Access;
use crate::sys::linux::base::mode::{self, kernel};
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
            Ok(table) => begin_switching(kernel, table, serves_rust),
        }
        recorder::begin(kernel, IS_SWITCHING.get());
        look_again(kernel);
    });
}

fn unpatched(reason: &str) -> String {
    format!("threads are not switched at atomics and locks, and tasks keep their order: {reason}")
}

fn begin_switching(kernel: &mut Kernel, table: &Table<'_>, serves_rust: bool) {
    IS_SWITCHING.set(true);
    if table.names.is_empty() {
        kernel.run.findings.notice(
            "the program is stripped, so tasks keep their order, threads are not switched at atomic loads and stores, \
             and other switches are named by address; set strip = \"debuginfo\" or less",
        );
    }
    if !serves_rust {
        allocator::IS_OWN.set(true);
        kernel.run.findings.notice(allocator::OWN_ADDRESSES);
    }
    tasks::begin(kernel);
    if kernel.run.surveyor.is_some() {
        WATCHED[..table.sites.len()].iter().for_each(|watched| watched.set(true));
    }
    // The rest are those of programs.
    kernel.run.watched_sites().into_iter().filter_map(|site| WATCHED.get(site as usize)).for_each(|it| it.set(true));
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

/// The program is about to touch this word at this site. `stack` is its stack pointer.
pub(in crate::sys) extern "C" fn reach(word: usize, site: u32, stack: usize) {
    // Most arrivals at a watched site find no other thread to switch to.
    let is_idle = meter::COUNTDOWN.get() >= 0
        && mode::peek(|kernel| {
            !kernel.threads.others_are_ready()
                && kernel.run.surveyor.is_none()
                && kernel.run.settings.longest_stall.is_zero()
        });
    if !is_idle || patch::applied().is_ok_and(|table| table.sites[site as usize].kind() == Kind::Spin) {
        attend(word, site, stack);
    }
}

#[inline(never)]
fn attend(word: usize, site: u32, stack: usize) {
    let Ok(table) = patch::applied() else { return };
    if local::with(|local| local.is_allocating.get()) {
        return;
    }
    let errno = real::errno();
    if table.sites[site as usize].kind() == Kind::Spin {
        busy::pause();
    } else {
        mode::privately(|| {
            offer_switch(&WATCHED[site as usize], word, || Trail::follow(table, site, stack));
            if recorder::is_present() {
                recorder::touches(word, || Trail::follow(table, site, stack).map(|trail| trail.touch(word)));
            }
        });
    }
    real::set_errno(errno);
}

fn offer_switch(watched: &Plain<bool>, word: usize, follow: impl FnOnce() -> Option<Trail>) {
    tick_if_due();
    sample(word);
    let clock = meter::now();
    let may_switch = IS_SWITCHING.get() && local::with(|local| local.unpreempted.get() == 0);
    // A tick alone is no reason to look up the stack.
    let is_wanted = may_switch && (watched.get() || clock >= kernel(|kernel| kernel.run.next_look()));
    let trail = if is_wanted { follow() } else { None };
    // It stays where it is, since moving it stalls the processor.
    let Some(trail) = &trail else {
        return kernel(|kernel| {
            kernel.run.pass_atomic(clock);
            look_again(kernel);
        });
    };
    let access = Access { place: trail.place(), word, writes: trail.kind() != Kind::Load, clock };
    let switch = kernel(|kernel| {
        // Where many places share an instruction, one that has been seen enough says nothing of the others.
        if kernel.sched().survey_atomic(&access, trail) && !trail.is_outlined() {
            watched.set(false);
            kernel.run.surveyor.iter_mut().for_each(|surveyor| surveyor.stop_watching(&access));
        }
        let switch = kernel.sched().reach_atomic(&access, trail);
        look_again(kernel);
        switch
    });
    if let Some(Switch { fault }) = switch {
        if recorder::is_present() {
            recorder::stops_before(trail.touch(word));
        }
        threads::suspend();
        if fault.is_some() {
            kernel(|kernel| kernel.run.say(kernel.current_node(), EventKind::Heal, fault, "goes on"));
        }
    }
}
