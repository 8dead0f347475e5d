//! Seeing what a run does between its steps, for a report in the terms of the source code.
//!
//! Only a run whose request has a [`Watch`] has a recorder. It must be the same run as without one, so the recorder runs
//! as the simulator, makes no choice and takes no step, and none of the program's frames moves on the stack for it. It
//! keeps bare addresses. The first process, which is the same executable, looks up those that it needs.
//!
//! | Problem | Answer |
//! |---|---|
//! | The spans that matter are not known beforehand | The first run watches both ends, and notes when each switch and wait came. At most two more watch those |
//! | A task has no stack between its polls | A future that is not ready clones the waker, which is an atomic operation on the task, with the `await` on its stack |
//! | A task that never began is never polled | Its spawn adds to tokio's counter of tasks, which is found by its symbol |
//! | A lock does not record its holder | Of the operations on its word since the last release, the first that took it did so for the holder |

mod tasks;

use rustc_hash::FxHashMap;

use self::tasks::Tasks;
use super::libraries::tokio::Header as TaskHeader;
use crate::kernel::Kernel;
use crate::model::{Action, Actor, Observation, Recording, Touch, Watch};
use crate::sys::linux::base::meter;
use crate::sys::linux::base::mode::{self, SeedCell};
use crate::sys::linux::host::upcalls::IS_RECORDED;
use crate::sys::linux::host::{backtrace, signals, sources};

/// The most observations that are kept with a stack, each of which takes some tens of microseconds.
const MOST_STACKS: usize = 120_000;

struct Recorder {
    watch: Box<Watch>,
    /// Whether atomic operations can be seen in safety.
    sees_atomics: bool,
    observations: Vec<Observation>,
    stacks: FxHashMap<Vec<u32>, u32>,
    /// How many observations have a stack.
    stacked: usize,
    has_gaps: bool,
    /// How many steps had been taken when it was last told of one.
    steps: u64,
    /// By thread.
    left_at: FxHashMap<u32, u64>,
    tasks: Tasks,
}

static RECORDER: SeedCell<Option<Recorder>> = SeedCell::new(None);

/// Where a run has got to. It is read before the recorder is borrowed.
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

impl Recorder {
    fn is_looking(&self) -> bool {
        self.watch.covers(meter::now(), meter::now())
    }

    fn see(&mut self, action: Action, Moment { thread, steps, time }: Moment, with_stack: bool) {
        let stack = with_stack.then(|| {
            let next = self.stacks.len() as u32;
            *self.stacks.entry(backtrace::addresses()).or_insert(next)
        });
        self.stacked += usize::from(with_stack);
        let actor = Actor { thread, task: self.tasks.running_on(thread) };
        self.observations.push(Observation { action, actor, clock: meter::now(), steps, time, stack });
    }

    /// For the actions that a run may have any number of.
    fn has_room(&mut self) -> bool {
        self.has_gaps |= self.stacked >= MOST_STACKS;
        !self.has_gaps
    }
}

pub(in crate::sys) fn begin(kernel: &mut Kernel, sees_atomics: bool) {
    let Some(watch) = kernel.run.trace.watch.take() else { return };
    IS_RECORDED.set(true);
    let recorder = Recorder {
        watch,
        sees_atomics,
        observations: Vec::new(),
        stacks: FxHashMap::default(),
        stacked: 0,
        has_gaps: false,
        steps: 0,
        left_at: FxHashMap::default(),
        tasks: Tasks::default(),
    };
    RECORDER.with(|slot| *slot = Some(recorder));
}

#[inline(always)]
pub(in crate::sys) fn is_present() -> bool {
    IS_RECORDED.get()
}

fn with<R: Default>(f: impl FnOnce(&mut Recorder, Moment) -> R) -> R {
    mode::privately(|| {
        let moment = mode::peek(Moment::of);
        RECORDER.with(|slot| slot.as_mut().map(|recorder| f(recorder, moment)).unwrap_or_default())
    })
}

/// The reading of the work clock from which the next atomic operation must be shown to it.
#[cold]
pub(in crate::sys) fn next_look() -> u64 {
    RECORDER.with(|slot| match slot {
        Some(Recorder { sees_atomics: true, has_gaps: false, watch, .. }) if watch.words.is_empty() => {
            watch.spans.iter().find(|span| span.end > meter::now()).map_or(u64::MAX, |span| span.start)
        }
        Some(Recorder { sees_atomics: true, has_gaps: false, .. }) => 0,
        _ => u64::MAX,
    })
}

/// The program makes an atomic operation on this word now. `touch` says which, or `None` if it is the simulator's.
#[cold]
pub(in crate::sys) fn touches(word: usize, touch: impl FnOnce() -> Option<Touch>) {
    with(|recorder, moment| {
        let is_wanted = recorder.sees_atomics && (recorder.is_looking() || recorder.watch.words.contains(&word));
        if is_wanted
            && word != 0
            && recorder.has_room()
            && let Some(touch) = touch()
        {
            // SAFETY: the program is about to touch the word.
            unsafe { recorder.tasks.note_value(recorder.observations.len(), touch) };
            recorder.see(Action::Touch(touch), moment, true);
        }
    });
}

#[cold]
pub(in crate::sys) fn stops_before(touch: Touch) {
    with(|recorder, moment| {
        if recorder.has_room() {
            recorder.see(Action::StopsBefore(touch), moment, true);
        }
    });
}

#[cold]
pub(in crate::sys) fn has_stepped() {
    with(|recorder, moment| {
        let since = std::mem::replace(&mut recorder.steps, moment.steps);
        if recorder.watch.hangs_after.is_some_and(|last| since < last && last <= moment.steps) {
            signals::overrun_soon();
        }
        let named = &recorder.watch.steps;
        let is_named = named.get(named.partition_point(|&step| step < since)).is_some_and(|&step| step < moment.steps);
        if is_named || moment.steps > recorder.watch.from_step {
            let with_stack = is_named || (recorder.is_looking() && recorder.has_room());
            recorder.see(Action::Step, moment, with_stack);
        }
    });
}

/// The current thread is giving up the processor.
#[cold]
pub(in crate::sys) fn waits() {
    if mode::peek(|kernel| kernel.threads.has_exited(kernel.threads.current())) {
        return;
    }
    with(|recorder, moment| {
        recorder.left_at.insert(moment.thread, meter::now());
        if recorder.is_looking() && recorder.has_room() {
            recorder.see(Action::Waits, moment, true);
        }
    });
}

/// The current thread is about to poll this task, unless it puts that off.
#[cold]
#[inline(never)]
pub(in crate::sys) fn enters(task: &TaskHeader) {
    with(|recorder, moment| recorder.tasks.enter(moment.thread, task, meter::now()));
}

#[cold]
#[inline(never)]
pub(in crate::sys) fn polls(is_put_off: bool) {
    with(|recorder, moment| {
        if !is_put_off {
            recorder.tasks.begin_poll(moment.thread);
        }
        if (is_put_off || recorder.is_looking()) && recorder.observations.len() < 4 * MOST_STACKS {
            recorder.see(if is_put_off { Action::PutOff } else { Action::Polled }, moment, false);
        }
    });
}

#[cold]
#[inline(never)]
pub(in crate::sys) fn leaves() {
    with(|recorder, moment| recorder.tasks.leave(moment.thread, meter::now()));
}

/// Only for the end of a run. Tasks are looked for only if it `is_stuck`.
pub(in crate::sys) fn conclude(kernel: &Kernel, is_stuck: bool) -> Option<Box<Recording>> {
    // SAFETY: the run is ending, so whatever was interrupted never runs again.
    let mut recorder = unsafe { RECORDER.seize() }.take()?;
    recorder.see(Action::Ends, Moment::of(kernel), true);
    let mut threads = kernel.threads.seen(&kernel.run.nodes);
    (0..).zip(&mut threads).for_each(|(id, thread)| thread.left_at = recorder.left_at.get(&id).copied());
    let mut tasks = Vec::new();
    if is_stuck {
        recorder.tasks.mark_spawns(&mut recorder.observations);
        tasks = recorder.tasks.unfinished();
    }
    let mut stacks = vec![Vec::new(); recorder.stacks.len()];
    recorder.stacks.into_iter().for_each(|(stack, number)| stacks[number as usize] = stack);
    Some(Box::new(Recording {
        observations: recorder.observations,
        stacks,
        programs: sources::programs(),
        threads,
        tasks,
        has_gaps: recorder.has_gaps,
    }))
}
