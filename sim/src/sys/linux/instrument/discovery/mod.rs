//! Finding the plain loads and stores that threads share, in a run that logs its accesses.
//!
//! Once there are two threads, the code runs [translated](translation), and its accesses go into one log with the atomic
//! operations, the frees and the switches. At the run's end a [`selection`] of the [`conflicts`] among them
//! becomes a [supplement].
//!
//! | Problem | Answer |
//! |---|---|
//! | Single steps cost microseconds each | Blocks are translated once. The stack keeps the original return addresses, so the original code can take over anywhere |
//! | One thread's loop would fill the log | An instruction is logged only so often in a turn, and a thread that takes 40,000 branches in a row gives way |
//! | The access lies beside a patched atomic, or inside its pad | The new pad takes in the old one, whose sites keep their numbers |
//! | An unoptimised simulator shares std's generic functions with the program | A site in one does not count as work, and a thunk changes the mode before it calls any Rust |
//! | A run with one thread may or may not have been given a supplement | Its sites do nothing until there is a second thread |
//! | A program's `malloc` is its own libc's | In a seed that guards blocks, libc's symbols are pointed at stubs before the loader binds them |

mod selection;

use std::collections::BTreeMap;
use std::ops::Range;

use super::patch::{self, Patched, Site, Traits, supplement};
use super::x86_64::translation::{self, Client, IS_IN_PROGRAM, Record};
use crate::kernel::conflicts::{self, Entry};
use crate::kernel::{Kernel, ThreadId};
use crate::model::source::EAGER_SURVEY;
use crate::model::{Discovery, Logging, PlainPatches, SharedAccess};
use crate::sys::linux::base::arch::guest::Registers;
use crate::sys::linux::base::mode::{self, KERNEL, SeedCell};
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::base::{code, meter};
use crate::sys::linux::host::observer::{Happening, OBSERVER};
use crate::sys::linux::host::{ending, heap, threads};
use crate::sys::local;

/// How many atomic operations pass before a thread's accesses are logged anew.
const REFILL_PERIOD: u64 = 256;
/// What a new thread is taken to use, around its thread pointer.
const STACK: Range<isize> = -(256 << 10)..4096;

/// The records that are not accesses. `word` and `more` hold what their [`Entry`] does.
const ATOMIC: u32 = u32::MAX;
const FREES: u32 = ATOMIC - 1;
const FORGETS: u32 = ATOMIC - 2;
const RUNS: u32 = ATOMIC - 3;
const SPAWNS: u32 = ATOMIC - 4;
const EXITS: u32 = ATOMIC - 5;

#[derive(Default)]
struct State {
    logging: Logging,
    /// The seed's own, and then each program's, in the order in which they were loaded.
    executables: Vec<Patched>,
    /// The thread that the log is at.
    thread: Option<ThreadId>,
    /// By thread: whether it has been seen to run, and whether it has started another.
    threads: BTreeMap<ThreadId, (bool, bool)>,
    atomics: u64,
    /// How often the log has passed to another thread.
    turns: u64,
    /// Those two counts at the latest pause.
    paused_at: (u64, u64),
    /// Whether a node's C code is left alone, since it may be the allocator that the simulator uses too.
    skips_c: bool,
}

static STATE: SeedCell<Option<State>> = SeedCell::new(None);
/// The reading of the work clock at which the log begins. The largest if this run keeps none.
static FROM_WORK: Plain<u64> = Plain::new(u64::MAX);
/// The executable of the program that is running, with its number.
static PROGRAM: Plain<Option<(u32, Patched)>> = Plain::new(None);

/// Call it as a run begins, if its threads can be switched.
pub(super) fn begin(kernel: &mut Kernel, has_own_allocator: bool) {
    let Some(logging) = kernel.run.surveyor.as_mut().and_then(|surveyor| surveyor.logging.take()) else { return };
    // SAFETY: it only reads the thread pointer.
    let offset = |count: *mut u32| (count as usize).wrapping_sub(unsafe { libc::pthread_self() } as usize) as isize;
    let holds = local::with(|it| [&it.unpreempted, &it.sqlite_calls, &it.sqlite_locks].map(|it| offset(it.as_ptr())));
    if translation::begin(Client { executable_of, ignores, holds }) {
        FROM_WORK.set(logging.from_work);
        let executables = Vec::from_iter(patch::own().copied());
        STATE.with(|it| *it = Some(State { logging, executables, skips_c: has_own_allocator, ..State::default() }));
        OBSERVER.set(Some(observe));
    } else {
        // No part of the run is logged.
        kernel.run.surveyor.iter_mut().for_each(|it| it.report(Discovery { full_at: Some(0), ..Discovery::default() }));
    }
}

#[inline(always)]
pub(super) fn is_present() -> bool {
    FROM_WORK.get() != u64::MAX
}

/// The mode must be the simulator's.
#[inline(always)]
fn is_logging() -> bool {
    is_present() && meter::now() >= FROM_WORK.get() && meter::IS_THREADED.get()
}

fn with<R>(f: impl FnOnce(&mut State) -> R) -> R {
    STATE.with(|state| f(state.as_mut().expect("this run logs its accesses")))
}

fn executable_of(address: usize) -> Option<u32> {
    if IS_IN_PROGRAM.get() {
        PROGRAM.get().filter(|(_, it)| (it.start..it.pads().end).contains(&address)).map(|(number, _)| number)
    } else {
        // Without names, the simulator's code cannot be told from the program's.
        patch::own().filter(|own| !own.table.names.is_empty() && code::of_image().contains(&address)).map(|_| 0)
    }
}

fn ignores(executable: u32, word: usize) -> bool {
    let program = PROGRAM.get().filter(|_| executable > 0).map(|(_, it)| it);
    program.as_ref().or(patch::own()).is_some_and(|it| it.is_read_by_pads(word))
}

fn append(what: u32, word: usize, more: u32) {
    translation::append(Record { word, what, more });
}

fn append_range(what: u32, bytes: Range<usize>) {
    append(what, bytes.start, u32::try_from(bytes.len()).unwrap_or(u32::MAX));
}

impl State {
    /// Brings the log up to the current thread, which has this thread pointer.
    fn follow(&mut self, thread_pointer: usize) {
        let has_exited = |kernel: &Kernel| self.thread.filter(|&last| kernel.threads.has_exited(last));
        let (thread, exited) = mode::peek(|kernel| (kernel.threads.current(), has_exited(kernel)));
        if self.thread.replace(thread) != Some(thread) {
            // An exit is taken for a join. In the eager round a child ends before its parent has gone on at all.
            exited.filter(|_| self.logging.round != EAGER_SURVEY).inspect(|&exited| append(EXITS, 0, exited));
            append(RUNS, 0, thread);
            self.turns += 1;
            self.refill();
        }
        if thread_pointer != 0 && !std::mem::replace(&mut self.threads.entry(thread).or_default().0, true) {
            let around = |distance| thread_pointer.saturating_add_signed(distance);
            append_range(FORGETS, around(STACK.start)..around(STACK.end));
        }
    }

    fn refill(&self) {
        translation::refill(self.thread.and_then(|thread| self.threads.get(&thread)).is_some_and(|it| it.1));
    }
}

fn observe(happening: Happening) {
    match happening {
        Happening::Created { thread, in_node } if thread > 0 => {
            let parent = mode::peek(|kernel| kernel.threads.current());
            with(|state| {
                // If the child runs first, what it does on its parent's stack must not be forgotten as an earlier thread's.
                state.threads.insert(parent, (true, true));
                if is_logging() {
                    state.follow(0);
                    state.refill();
                }
            });
            append(SPAWNS, parent as usize, thread);
            if in_node {
                resume_node();
            }
        }
        Happening::Arrived { in_node: true } => resume_node(),
        Happening::Arrived { in_node: false } if is_logging() => with(|state| state.follow(0)),
        Happening::Freed(bytes) if is_logging() => append_range(FREES, bytes),
        Happening::Ending => conclude(),
        _ => {}
    }
}

/// Has the current thread, which is a node's, go on translated. The mode must be the simulator's.
pub(super) fn resume_node() {
    if is_logging() {
        end_if_spent();
        // SAFETY: the first call only reads the thread pointer, and translation has begun.
        unsafe {
            with(|state| state.follow(libc::pthread_self() as usize));
            translation::enter();
        }
    }
}

fn end_if_spent() {
    // Inside the program's own allocator, the thread may hold a lock that the simulator needs.
    if translation::is_spent() && !local::with(|local| local.is_allocating.get()) {
        ending::finish(None);
    }
}

/// Translated code has taken many branches. A thread that has taken them all gives way, or its loop would fill the log
/// before any other was seen. If it made no atomic operation, it may be polling for something that only time will bring.
pub(super) fn pause(may_switch: bool) {
    end_if_spent();
    if !may_switch {
        return;
    }
    let (before, now) = with(|it| (std::mem::replace(&mut it.paused_at, (it.atomics, it.turns)), it.paused_at));
    if before.1 == now.1 && mode::kernel(|kernel| kernel.sched().step_aside(before.0 == now.0)) {
        threads::suspend();
    }
}

/// Notes a program's executable, which has just been loaded.
pub(super) fn add_program(patched: &Patched) {
    with(|state| {
        let latest = state.executables.iter().rfind(|old| old.start < patched.end && patched.start < old.end);
        if latest.is_some_and(|old| (old.start, old.key()) != (patched.start, patched.key())) {
            translation::forget_code();
        }
        state.executables.push(*patched);
    });
}

/// Has the current thread of a program go on translated, until [`leave_program`].
pub(super) fn resume_program(registers: &mut Registers, patched: &Patched) {
    if is_logging() {
        end_if_spent();
        // Of the executables that take turns at the same addresses, only the latest is translated.
        let number = with(|state| {
            state.follow(registers.thread_pointer);
            let latest = state.executables.iter().rposition(|it| it.start == patched.start);
            latest.filter(|&at| state.executables[at].key() == patched.key())
        });
        let Some(number) = number else { return };
        PROGRAM.set(Some((number as u32, *patched)));
        IS_IN_PROGRAM.set(true);
        registers.jump(translation::entry_of(registers.position().address));
    }
}

#[inline(always)]
pub(super) fn leave_program() {
    IS_IN_PROGRAM.set(false);
}

/// The current thread makes this atomic operation now.
pub(super) fn atomic(word: usize, writes: bool, acquires: bool) {
    if is_logging() && word != 0 {
        with(|state| {
            state.follow(0);
            state.atomics += 1;
            if state.atomics.is_multiple_of(REFILL_PERIOD) {
                state.refill();
            }
        });
        append(ATOMIC, word, u32::from(writes) | u32::from(acquires) << 1);
    }
}

/// Whether this is the simulator's state, which its inlined code touches on every thread.
fn is_simulators(word: usize) -> bool {
    heap::is_simulators(word)
        || word.wrapping_sub((&raw const KERNEL).addr()) < size_of_val(&KERNEL)
        || word == mode::MODE.address()
        || word == meter::SAVED.address()
        || word == meter::COUNTDOWN.address()
}

/// What a record stands for, and then what else it does.
fn entries(&Record { word, what, more }: &Record, executables: &[Patched]) -> [Option<Entry>; 2] {
    let entry = match what {
        ATOMIC => Entry::Atomic { word, writes: more & 1 != 0, acquires: more & 2 != 0 },
        FREES => Entry::Frees(word..word + more as usize),
        FORGETS => Entry::Forgets(word..word + more as usize),
        RUNS => Entry::Runs(more),
        SPAWNS => Entry::Spawns { parent: word as ThreadId, child: more },
        EXITS => Entry::Exits(more),
        _ => {
            let Some(access) = translation::access(what) else { return [None, None] };
            let (operand, is_in_pad) =
                (access.operand, || executables[access.executable as usize].pads().contains(&access.address));
            // An atomic instruction in a pad has been seen as a site. Any other is in C code, and may become one.
            if word >= 1 << 47 || is_simulators(word) || (operand.is_atomic && is_in_pad()) {
                return [None, None];
            }
            let (bytes, writes) = (word..word + usize::from(operand.size), operand.kind != patch::Kind::Read);
            let atomic = operand.is_atomic.then_some(Entry::Atomic { word, writes, acquires: true });
            return [Some(Entry::Access { instruction: what, bytes, writes }), atomic];
        }
    };
    [Some(entry), None]
}

fn conclude() {
    OBSERVER.set(None);
    let is_cut_short = translation::is_spent() && is_logging();
    FROM_WORK.set(u64::MAX);
    // SAFETY: the run is ending, so whatever was interrupted never runs again.
    let (Some(state), Some(kernel)) = (unsafe { (STATE.seize().take(), KERNEL.seize()) }) else { return };
    let Some(surveyor) = &mut kernel.run.surveyor else { return };
    let State { logging, executables, skips_c, .. } = state;
    let log = Vec::from_iter(translation::records().iter().flat_map(|it| entries(it, &executables)).flatten());

    let mut found: BTreeMap<u64, (Patched, Vec<(usize, bool)>)> = BTreeMap::new();
    for (what, races) in conflicts::find(log.iter().cloned()) {
        let access = translation::access(what).expect("it was logged");
        let patched = &executables[access.executable as usize];
        found
            .entry(patched.key())
            .or_insert_with(|| (*patched, Vec::new()))
            .1
            .push((access.address - patched.start, races));
    }
    let (mut accesses, mut patches) = (logging.known, Vec::new());
    for (executable, (patched, found)) in found {
        let known = Vec::from_iter(accesses.iter().copied().filter(|it| it.executable == executable));
        let ran = translation::accesses().filter(|it| executables[it.executable as usize].key() == executable);
        let ran = ran.map(|it| it.address - executables[it.executable as usize].start);
        let Some(sites) = selection::select(&patched, &known, found, ran, skips_c) else { continue };
        let is_ordered = |site: &Site| site.traits.has(Traits::ORDERED);
        let all =
            Vec::from_iter(sites.iter().map(|it| SharedAccess { executable, at: it.at, is_ordered: is_ordered(it) }));
        if let Some(code) = (all != known).then(|| supplement::plan(&patched, &sites)).flatten() {
            patches.push(PlainPatches { executable, code: code.into() });
            accesses.retain(|it| it.executable != executable);
            accesses.extend(all);
        }
    }
    accesses.sort_unstable();
    let full_at = (is_cut_short || meter::now() > surveyor.most_work).then(meter::now);
    surveyor.report(Discovery { accesses, patches, full_at, has_programs: executables.len() > 1 });
}
