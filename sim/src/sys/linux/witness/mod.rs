//! Seeing what a run does between its steps, for a report in the terms of the source code.
//!
//! Only a run whose request has a [`Watch`] has a witness. It must be the same run as without one, so the witness runs
//! as the simulator, makes no choice and takes no step, and none of the program's frames moves on the stack for it. It
//! keeps bare addresses. The first process, which is the same executable, looks up those that it needs.

mod tasks;

use rustc_hash::FxHashMap;

use self::tasks::Tasks;
use super::mode::{self, SeedCell};
use super::plain::Plain;
use super::watch::TaskHeader;
use super::{backtrace, meter, signals, sources};
use crate::kernel::Kernel;
use crate::model::{Actor, Deed, Sighting, Testimony, Touch, Watch};

/// The most sightings that are kept with a stack, each of which takes some tens of microseconds.
const MOST_STACKS: usize = 120_000;

struct Witness {
    watch: Box<Watch>,
    /// Whether atomic operations can be seen in safety.
    sees_atomics: bool,
    sightings: Vec<Sighting>,
    stacks: FxHashMap<Vec<u32>, u32>,
    /// How many sightings have a stack.
    stacked: usize,
    has_gaps: bool,
    /// How many steps had been taken when it was last told of one.
    steps: u64,
    /// By thread.
    left_at: FxHashMap<u32, u64>,
    tasks: Tasks,
}

static IS_PRESENT: Plain<bool> = Plain::new(false);
static WITNESS: SeedCell<Option<Witness>> = SeedCell::new(None);

/// Where a run has got to. It is read before the witness is borrowed.
#[derive(Clone, Copy)]
struct Moment {
    thread: u32,
    steps: u64,
    time: std::time::Duration,
}

impl Moment {
    fn of(kernel: &Kernel) -> Moment {
        Moment { thread: kernel.threads.current(), steps: kernel.run.trace.steps(), time: kernel.now().since_start() }
    }
}

impl Witness {
    fn is_looking(&self) -> bool {
        self.watch.covers(meter::now(), meter::now())
    }

    fn see(&mut self, deed: Deed, Moment { thread, steps, time }: Moment, with_stack: bool) {
        let stack = with_stack.then(|| {
            let next = self.stacks.len() as u32;
            *self.stacks.entry(backtrace::addresses()).or_insert(next)
        });
        self.stacked += usize::from(with_stack);
        let actor = Actor { thread, task: self.tasks.running_on(thread) };
        self.sightings.push(Sighting { deed, actor, clock: meter::now(), steps, time, stack });
    }

    /// For the deeds that a run may have any number of.
    fn has_room(&mut self) -> bool {
        self.has_gaps |= self.stacked >= MOST_STACKS;
        !self.has_gaps
    }
}

pub(super) fn begin(kernel: &mut Kernel, sees_atomics: bool) {
    let Some(watch) = kernel.run.trace.watch.take() else { return };
    IS_PRESENT.set(true);
    let witness = Witness {
        watch,
        sees_atomics,
        sightings: Vec::new(),
        stacks: FxHashMap::default(),
        stacked: 0,
        has_gaps: false,
        steps: 0,
        left_at: FxHashMap::default(),
        tasks: Tasks::default(),
    };
    WITNESS.with(|slot| *slot = Some(witness));
}

#[inline(always)]
pub(super) fn is_present() -> bool {
    IS_PRESENT.get()
}

fn with<R: Default>(f: impl FnOnce(&mut Witness, Moment) -> R) -> R {
    mode::privately(|| {
        let moment = mode::peek(Moment::of);
        WITNESS.with(|slot| slot.as_mut().map(|witness| f(witness, moment)).unwrap_or_default())
    })
}

/// The reading of the work clock from which the next atomic operation must be shown to it.
#[cold]
pub(super) fn next_look() -> u64 {
    WITNESS.with(|slot| match slot {
        Some(Witness { sees_atomics: true, has_gaps: false, watch, .. }) if watch.words.is_empty() => {
            watch.spans.iter().find(|span| span.end > meter::now()).map_or(u64::MAX, |span| span.start)
        }
        Some(Witness { sees_atomics: true, has_gaps: false, .. }) => 0,
        _ => u64::MAX,
    })
}

/// The program makes an atomic operation on this word now. `touch` says which, or `None` if it is the simulator's.
#[cold]
pub(super) fn touches(word: usize, touch: impl FnOnce() -> Option<Touch>) {
    with(|witness, moment| {
        let is_wanted = witness.sees_atomics && (witness.is_looking() || witness.watch.words.contains(&word));
        if is_wanted
            && word != 0
            && witness.has_room()
            && let Some(touch) = touch()
        {
            // SAFETY: the program is about to touch the word.
            unsafe { witness.tasks.note_value(witness.sightings.len(), touch) };
            witness.see(Deed::Touch(touch), moment, true);
        }
    });
}

#[cold]
pub(super) fn stops_before(touch: Touch) {
    with(|witness, moment| {
        if witness.has_room() {
            witness.see(Deed::StopsBefore(touch), moment, true);
        }
    });
}

#[cold]
pub(super) fn has_stepped() {
    with(|witness, moment| {
        let since = std::mem::replace(&mut witness.steps, moment.steps);
        if witness.watch.hangs_after.is_some_and(|last| since < last && last <= moment.steps) {
            signals::overrun_soon();
        }
        let named = &witness.watch.steps;
        let is_named = named.get(named.partition_point(|&step| step < since)).is_some_and(|&step| step < moment.steps);
        if is_named || moment.steps > witness.watch.from_step {
            let with_stack = is_named || (witness.is_looking() && witness.has_room());
            witness.see(Deed::Step, moment, with_stack);
        }
    });
}

/// The current thread is giving up the processor.
#[cold]
pub(super) fn waits() {
    if mode::peek(|kernel| kernel.threads.has_exited(kernel.threads.current())) {
        return;
    }
    with(|witness, moment| {
        witness.left_at.insert(moment.thread, meter::now());
        if witness.is_looking() && witness.has_room() {
            witness.see(Deed::Waits, moment, true);
        }
    });
}

/// The current thread is about to poll this task, unless it puts that off.
#[cold]
#[inline(never)]
pub(super) fn enters(task: &TaskHeader) {
    with(|witness, moment| witness.tasks.enter(moment.thread, task, meter::now()));
}

#[cold]
#[inline(never)]
pub(super) fn polls(is_put_off: bool) {
    with(|witness, moment| {
        if !is_put_off {
            witness.tasks.begin_poll(moment.thread);
        }
        if (is_put_off || witness.is_looking()) && witness.sightings.len() < 4 * MOST_STACKS {
            witness.see(if is_put_off { Deed::PutOff } else { Deed::Polled }, moment, false);
        }
    });
}

#[cold]
#[inline(never)]
pub(super) fn leaves() {
    with(|witness, moment| witness.tasks.leave(moment.thread, meter::now()));
}

/// Only for the end of a run. Tasks are looked for only if it `is_stuck`.
pub(super) fn conclude(kernel: &Kernel, is_stuck: bool) -> Option<Box<Testimony>> {
    // SAFETY: the run is ending, so whatever was interrupted never runs again.
    let mut witness = unsafe { WITNESS.seize() }.take()?;
    witness.see(Deed::Ends, Moment::of(kernel), true);
    let mut threads = kernel.threads.seen(&kernel.run.nodes);
    (0..).zip(&mut threads).for_each(|(id, thread)| thread.left_at = witness.left_at.get(&id).copied());
    let mut tasks = Vec::new();
    if is_stuck {
        witness.tasks.mark_spawns(&mut witness.sightings);
        tasks = witness.tasks.unfinished();
    }
    let mut stacks = vec![Vec::new(); witness.stacks.len()];
    witness.stacks.into_iter().for_each(|(stack, number)| stacks[number as usize] = stack);
    Some(Box::new(Testimony {
        sightings: witness.sightings,
        stacks,
        programs: sources::programs(),
        threads,
        tasks,
        has_gaps: witness.has_gaps,
    }))
}
