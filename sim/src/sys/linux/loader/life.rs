//! Starting and ending programs and their threads.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use libc::*;

use super::guest::{self, Guest};
use super::harness::Harness;
use super::load::{self, Start};
use super::locate::{Executable, Unfit};
use super::program::{self, Image, PROGRAMS, Program};
use super::{function, locate};
use crate::kernel::files::{InodeId, Place};
use crate::kernel::process::{FIRST_PROCESS, Fate, Pid, Process};
use crate::kernel::{Errno, NodeId, Result, ThreadId};
use crate::model::{EventKind, Failure, FailureKind};
use crate::sys::linux::base::arch::guest::Registers;
use crate::sys::linux::base::elf::Elf;
use crate::sys::linux::base::mode::{as_program, kernel, privately};
use crate::sys::linux::host::ending::finish;
use crate::sys::linux::host::rewind::tripwire;
use crate::sys::linux::host::signals::{self, spell};
use crate::sys::linux::host::{backtrace, coverage, output, threads};
use crate::sys::linux::syscall::arguments::{Argument, Ptr};
use crate::sys::linux::syscall::{Clone, Strings, futex, refuse};
use crate::sys::{Exit, Owner, ProgramId, Recipe, Role};

/// How much of its output is remembered, to say why a program ended.
const LAST_WORDS: usize = 4096;
/// Of a test, more: a failed assertion may print large values.
const LAST_WORDS_OF_A_TEST: usize = 1 << 20;

/// What the names of the variables that are for a worker alone begin with.
pub(super) const OURS: &[u8] = b"RERACE_INTERNAL_";

fn cannot_run(name: &OsStr, node: NodeId, cause: &str) -> ! {
    let node = kernel(|kernel| kernel.run.nodes.name(node).to_owned());
    finish(Some(Failure::new(FailureKind::Unsupported, format!("cannot run {} on {node}: {cause}", name.display()))))
}

fn file_name(path: &OsStr) -> String {
    Path::new(path).file_name().unwrap_or(path).to_string_lossy().into_owned()
}

/// Loads a program and gives it its first thread. If it cannot be run, the run ends.
pub(crate) fn start(node: NodeId, recipe: &Recipe, owner: Arc<dyn Owner>) -> ProgramId {
    privately(|| {
        let (function, is_a_test) = (function::named(&recipe.program), recipe.role == Role::Test);
        // The file name of a test has a hash in it, which changes with its features.
        let by_file = || if is_a_test { "the test".to_owned() } else { file_name(&recipe.program) };
        let name = function.map_or_else(by_file, function::title);
        let given = if function.is_some() { name.as_ref() } else { recipe.program.as_os_str() };
        if !tripwire::is_laid() {
            cannot_run(given, node, "that needs Linux 5.11 and its syscall user dispatch");
        }
        signals::begin_programs();
        let loaded =
            prepare(node, recipe, function, given).and_then(|(start, folder)| Ok((load::load(start, &name)?, folder)));
        let ((image, shown, registers), folder) = loaded.unwrap_or_else(|cause| cannot_run(given, node, &cause));
        let pid = kernel(|kernel| {
            if recipe.role == Role::Program {
                kernel.run.say(node, EventKind::Note, None, &format!("{name} starts"));
            }
            let pid = kernel.start_process(node, shown, folder);
            let process = kernel.process_of(pid);
            process.output.1 = if is_a_test { LAST_WORDS_OF_A_TEST } else { LAST_WORDS };
            process.is_server = matches!(recipe.role, Role::Server | Role::Setup);
            if recipe.role == Role::Server {
                process.identity.hide_root();
            }
            pid
        });
        let program = Program { owner: Some(owner), image: Rc::new(image), starts: BTreeMap::new(), harness: None };
        PROGRAMS.with(|all| all.insert(pid, program));
        let (thread, _) = add_thread(pid, node, registers, Ptr::NULL);
        kernel(|kernel| {
            kernel.name_thread(thread, name.as_bytes());
            kernel.task_of(thread).is_quiet = is_a_test;
        });
        guest::bring_in_memory();
        program::with(pid, |it| it.harness = is_a_test.then(|| Harness::new(pid, thread)));
        ProgramId(pid)
    })
}

/// What to load, and the working folder.
fn prepare(
    node: NodeId,
    recipe: &Recipe,
    function: Option<usize>,
    given: &OsStr,
) -> std::result::Result<(Start, InodeId), String> {
    let is_ours = |name: &OsString| name.as_bytes().starts_with(OURS);
    let inherited = std::env::vars_os().filter(|(name, _)| recipe.inherits_environment && !is_ours(name));
    let mut variables = BTreeMap::from_iter(inherited);
    for (name, value) in recipe.variables.iter().cloned() {
        match value {
            Some(value) => variables.insert(name, value),
            None => variables.remove(&name),
        };
    }
    let wanted = recipe.folder.as_deref().unwrap_or(Path::new("."));
    let values = recipe.variables.iter().filter_map(|(_, value)| value.as_deref());
    let texts = [given, wanted.as_os_str()].into_iter().chain(values).chain(recipe.arguments.iter().map(AsRef::as_ref));
    let found = kernel(|kernel| {
        texts.for_each(|text| kernel.mention(text.as_bytes()));
        let folder =
            kernel.find(Place::here(wanted.as_os_str().as_bytes()), 0).and_then(|it| kernel.as_working_folder(it))?;
        Ok((folder, kernel.path_of(folder).unwrap_or_default()))
    });
    let (folder, here) =
        found.map_err(|Unfit(_, cause)| format!("its working folder {}: {cause}", wanted.display()))?;
    let here = Path::new(OsStr::from_bytes(&here));
    let words =
        [recipe.title.as_deref().unwrap_or(given)].into_iter().chain(recipe.arguments.iter().map(AsRef::as_ref));
    let mut arguments = Vec::from_iter(words.map(|word| word.as_bytes().to_vec()));
    let (elf, path) = match function {
        Some(_) => own_executable()?,
        None => locate::find(given, variables.get(OsStr::new("PATH")).map(OsString::as_os_str), here)
            .and_then(|found| locate::open(found, &mut arguments, here))
            .map_err(|Unfit(_, cause)| cause)?,
    };
    let assignment = |(name, value): (OsString, OsString)| [name.into_vec(), value.into_vec()].join(&b'=');
    let environment = variables.into_iter().map(assignment).collect();
    let is_a_server = matches!(recipe.role, Role::Server | Role::Setup);
    Ok((Start { node, elf, path, arguments, environment, function, is_a_server }, folder))
}

/// What an `execve` by the current process would load. `find` finds the program, unless its name stands for a function.
pub(super) fn examine(
    name: &OsStr,
    find: impl FnOnce() -> std::result::Result<Executable, Unfit>,
    arguments: Strings,
    environment: Strings,
) -> std::result::Result<Start, Unfit> {
    let list = |at: Strings| {
        let entry = |index: usize| at.field::<Ptr<u8>>(index * size_of::<usize>()).read().and_then(Ptr::text).ok();
        Vec::from_iter((0..).map_while(entry).map(<[u8]>::to_vec))
    };
    let (mut arguments, environment) = (list(arguments), list(environment));
    let (node, is_a_server, is_node) = kernel(|kernel| {
        let (is_a_server, parent) = (kernel.process().is_server, kernel.process().parent);
        (kernel.current_node(), is_a_server, parent != FIRST_PROCESS && kernel.is_node(parent))
    });
    let function = function::named(name).filter(|_| is_node);
    let (elf, path) = match function {
        Some(_) => own_executable().map_err(|cause| Unfit(Errno::NOEXEC, cause))?,
        None => locate::open(find()?, &mut arguments, Path::new(""))?,
    };
    Ok(Start { node, elf, path, arguments, environment, function, is_a_server })
}

fn own_executable() -> std::result::Result<(Elf, Vec<u8>), String> {
    Ok((Elf::open(Path::new("/proc/self/exe"))?, kernel(|kernel| kernel.own_executable())))
}

/// Loads what the current process is to run from now on. An error that Linux would not give ends the run.
pub(super) fn become_program(start: Start, given: &OsStr) -> (Image, Registers) {
    let (node, is_told) = (start.node, !start.is_a_server);
    let name = start.function.map_or_else(|| file_name(given), function::title);
    let (image, shown, registers) = load::load(start, &name).unwrap_or_else(|cause| cannot_run(given, node, &cause));
    kernel(|kernel| {
        is_told.then(|| kernel.run.say(node, EventKind::Note, None, &format!("{name} starts")));
        kernel.replace_image(shown);
    });
    (image, registers)
}

/// Gives the thread, and its id as the program knows it. The thread writes that to `id_word` before it runs.
pub(super) fn add_thread(pid: Pid, node: NodeId, registers: Registers, id_word: Ptr<i32>) -> (ThreadId, i32) {
    let thread = threads::create_bare(node, guest::begin, pid as usize);
    program::with(pid, |program| program.starts.insert(thread, Box::new((registers, id_word))));
    (thread, kernel(|kernel| kernel.add_task(pid, thread)))
}

/// Ends these threads where they stand. One that a crash has ended is only cleared away.
fn discard(threads: impl Iterator<Item = ThreadId>) {
    for thread in threads {
        kernel(|kernel| kernel.sched().kill_thread(thread));
        output::flush(thread);
        threads::discard(thread);
    }
}

/// Closes its files, and frees its memory and all its threads but the one that is running.
///
/// A child that its node was still preparing has no program.
fn dismantle(pid: Pid, running: Option<ThreadId>, fate: Fate) -> (Option<Program>, Process) {
    let program = PROGRAMS.with(|all| all.remove(&pid)).inspect(collect_coverage_of);
    discard(kernel(|kernel| kernel.threads_of(pid)).into_iter().filter(|&thread| Some(thread) != running));
    (program, kernel(|kernel| kernel.end_process(pid, fate)))
}

fn collect_coverage_of(program: &Program) {
    let Image { space, shift, counters, .. } = &*program.image;
    if (shift.is_some() || counters.is_some()) && Rc::strong_count(&program.image) == 1 {
        space.try_borrow().iter().for_each(|space| space.bring_in());
        // SAFETY: it is loaded for as long as its program is kept.
        unsafe {
            shift.iter().for_each(|&shift| coverage::collect_from(shift));
            counters.iter().for_each(|counters| counters.collect());
        }
    }
}

/// Only for the end of a run.
pub(in crate::sys) fn collect_coverage() {
    // SAFETY: whatever was interrupted never runs again.
    unsafe { PROGRAMS.seize() }.values().for_each(collect_coverage_of);
}

/// Clears away the programs of a node that has crashed.
pub(crate) fn kill_all_of(node: NodeId) {
    privately(|| {
        for pid in kernel(|kernel| kernel.processes_of(node)).into_iter().skip(1) {
            dismantle(pid, None, Fate::Killed(SIGKILL));
        }
    });
}

/// The signals that a program brings on itself, at a place that is worth telling.
const CRASHES: [c_int; 5] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT];

/// How a program ends.
#[derive(Clone, Copy)]
pub(super) enum Ending {
    Status(u8),
    /// `is_sent` says that the scenario sent the signal.
    Signal {
        number: i32,
        is_sent: bool,
    },
}

impl Guest {
    /// Gives a process a thread that goes on from this one's `clone`.
    pub(super) fn add_copy(&self, pid: Pid, clone: &Clone) -> (ThreadId, i32) {
        let (mut registers, has) = (self.registers.clone(), |flag: c_int| clone.flags & flag != 0);
        registers.set_result(0);
        if clone.stack != 0 {
            registers.set_stack(clone.stack);
        }
        if has(CLONE_SETTLS) {
            registers.thread_pointer = clone.thread_pointer;
        }
        let id_word = if has(CLONE_CHILD_SETTID) { clone.child_word } else { Ptr::NULL };
        let (thread, id) = add_thread(pid, kernel(|kernel| kernel.current_node()), registers, id_word);
        kernel(|kernel| {
            let name = kernel.thread_name(self.thread);
            kernel.name_thread(thread, &name);
            kernel.inherit(thread);
            kernel.task_of(thread).exit_word = if has(CLONE_CHILD_CLEARTID) { clone.child_word.address() } else { 0 };
        });
        (thread, id)
    }

    pub(super) fn clone_thread(&mut self, clone: Clone) -> Result<usize> {
        const OF_A_THREAD: c_int = CLONE_VM | CLONE_FILES | CLONE_SIGHAND;
        if clone.flags & OF_A_THREAD != OF_A_THREAD {
            refuse(format_args!("clone with the flags {:#x}", clone.flags));
        }
        let (_, id) = self.add_copy(self.pid, &clone);
        if clone.flags & CLONE_PARENT_SETTID != 0 {
            clone.parent_word.write(id)?;
        }
        threads::offer_preemption();
        Ok(id as usize)
    }

    fn abandon_robust_locks_of(&self, thread: ThreadId) {
        let (id, list) = kernel(|kernel| (kernel.thread_id(thread), kernel.task_of(thread).robust_list));
        // SAFETY: the program has given the address for this moment.
        unsafe { Ptr::decode(list) }.into_iter().for_each(|list| futex::abandon_robust_locks(list, id));
    }

    /// Those of all its process's threads, since other processes may share them.
    fn abandon_robust_locks(&self) {
        kernel(|kernel| kernel.threads_of(self.pid)).into_iter().for_each(|it| self.abandon_robust_locks_of(it));
    }

    pub(super) fn end_thread(&mut self, status: u8) -> ! {
        if kernel(|kernel| kernel.threads_of(self.pid).len()) == 1 {
            self.end(Ending::Status(status));
        }
        {
            self.abandon_robust_locks_of(self.thread);
            let task = kernel(|kernel| kernel.end_task(self.thread));
            // SAFETY: the program has given the address for this moment.
            let word = unsafe { Ptr::<i32>::decode(task.exit_word) };
            if word.and_then(|word| word.write(0)).is_ok() {
                let object = futex::object_at(task.exit_word);
                kernel(|kernel| kernel.sched().wake(object, 1));
            }
        }
        threads::exit_bare()
    }

    pub(super) fn end(&mut self, ending: Ending) -> ! {
        // Nothing is dropped once the thread has gone.
        {
            output::flush(self.thread);
            self.abandon_robust_locks();
            let has_crashed = matches!(ending, Ending::Signal { number, is_sent: false } if CRASHES.contains(&number));
            let place = (has_crashed && kernel(|it| it.run.trace.is_kept())).then(backtrace::own_frame).flatten();
            guest::leave_process();
            let (fate, how, was_killed) = match ending {
                Ending::Status(code) => (Fate::Exited(code), format!("exited with status {code}"), false),
                Ending::Signal { number, is_sent } => {
                    (Fate::Killed(number), format!("died of {}", spell(number)), is_sent)
                }
            };
            let (program, process) = dismantle(self.pid, Some(self.thread), fate);
            let Program { owner, harness, image, .. } = program.expect("its thread is running");
            drop(image);
            let name = if owner.is_some() { process.image.name } else { kernel(|it| it.describe_thread(self.thread)) };
            let told = format!("{name} {how}");
            if has_crashed || (harness.is_none() && !(process.is_server && fate == Fate::Exited(0))) {
                let place = || place.map_or(String::new(), |frame| format!(" in {frame}"));
                kernel(|kernel| kernel.run.say_more(process.node, EventKind::Note, &told, place));
            }
            let last_words = String::from_utf8_lossy(&process.output.0).into_owned();
            let is_invariant = harness.is_some_and(|it| !it.has_varied);
            let exit = Exit { status: fate.status(), told, was_killed, last_words, is_invariant };
            owner.into_iter().for_each(|owner| as_program(|| owner.has_ended(&exit)));
        }
        threads::exit_bare()
    }

    /// `execve`.
    pub(super) fn replace(&mut self, path: &[u8], arguments: Strings, environment: Strings) -> Result<usize> {
        let given = OsStr::from_bytes(path).to_owned();
        let start = examine(&given, || locate::at(given.clone().into()), arguments, environment);
        let start = start.map_err(|Unfit(errno, _)| errno)?;
        self.abandon_robust_locks();
        for thread in kernel(|kernel| kernel.threads_of(self.pid)).into_iter().filter(|&it| it != self.thread) {
            discard([thread].into_iter());
            kernel(|kernel| kernel.end_task(thread));
        }
        guest::forget_stack();
        let Program { owner, image, harness, .. } =
            PROGRAMS.with(|all| all.remove(&self.pid)).inspect(collect_coverage_of).expect("its thread is running");
        // The new one may need the same fixed addresses.
        drop(image);
        let (image, registers) = become_program(start, &given);
        (self.registers, self.annex) = (registers, image.annex);
        kernel(|kernel| {
            let name = kernel.process().image.name.clone();
            kernel.name_thread(self.thread, name.as_bytes());
            kernel.restart_task();
        });
        let program = Program { owner, image: Rc::new(image), starts: BTreeMap::new(), harness };
        PROGRAMS.with(|all| all.insert(self.pid, program));
        guest::bring_in_memory();
        self.gates = self.find_gates();
        Ok(0)
    }
}
