//! Starting and ending programs and their threads.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use libc::*;
use nix::sys::signal::Signal;

use super::files::Files;
use super::guest::{self, Guest};
use super::harness::Harness;
use super::load::{self, Start};
use super::process::{PROCESSES, Process, Task, extract};
use super::{calls, function, locate, paths};
use crate::kernel::{Errno, NodeId, Object, Result, ThreadId};
use crate::model::{EventKind, Failure, FailureKind};
use crate::sys::linux::base::arch::guest::Registers;
use crate::sys::linux::base::mode::{SeedCell, as_program, kernel, privately};
use crate::sys::linux::finish;
use crate::sys::linux::host::{folders, output, signals, threads};
use crate::sys::linux::syscall::paths::bytes;
use crate::sys::linux::syscall::{memory, offer_preemption, refuse, storage};
use crate::sys::{Exit, Owner, ProgramId, Recipe};

/// How many programs have been started: in all, and on each node.
static STARTED: SeedCell<(u32, BTreeMap<NodeId, u64>)> = SeedCell::new((0, BTreeMap::new()));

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
        let function = function::named(&recipe.program);
        // The file name of a test has a hash in it, which changes with its features.
        let by_file = || if recipe.is_a_test { "the test".to_owned() } else { file_name(&recipe.program) };
        let name = function.map_or_else(by_file, function::title);
        let given = if function.is_some() { name.as_ref() } else { recipe.program.as_os_str() };
        if !storage::activate() {
            cannot_run(given, node, "that needs Linux 5.11 and its syscall user dispatch, and a seed file of format 2");
        }
        signals::route_to_programs();
        let loaded =
            prepare(node, recipe, function, given).and_then(|(start, folder)| Ok((load::load(start)?, folder)));
        let ((image, registers), folder) = loaded.unwrap_or_else(|cause| cannot_run(given, node, &cause));
        let (program, pid) = STARTED.with(|(all, by_node)| {
            let on_node = by_node.entry(node).or_default();
            (*all, *on_node) = (*all + 1, *on_node + 1);
            (ProgramId(*all), kernel(|kernel| kernel.program_id(node, *on_node)))
        });
        if !recipe.is_a_test {
            kernel(|kernel| kernel.run.say(node, EventKind::Note, None, &format!("{name} starts")));
        }
        // SAFETY: neither call takes an argument.
        let (user, group) = unsafe { (getuid(), getgid()) };
        let (signals, timers, tasks, said) = Default::default();
        let (files, limits, umask) = (Files::new(), calls::first_limits(), 0o022);
        let mut process = Process {
            node,
            pid,
            owner,
            name,
            image,
            folder,
            umask,
            limits,
            user,
            group,
            files,
            signals,
            timers,
            tasks,
            tasks_started: 0,
            said,
            harness: None,
        };
        let task = Task { name: thread_name(process.name.as_bytes()), ..Task::default() };
        add_thread(program, &mut process, task, registers);
        let first = process.tasks.keys().next().filter(|_| recipe.is_a_test);
        process.harness =
            first.map(|&own_thread| Harness { own_thread, has_varied: false, overlay: Default::default() });
        PROCESSES.with(|all| all.insert(program, process));
        program
    })
}

/// What to load, and the working folder.
fn prepare(
    node: NodeId,
    recipe: &Recipe,
    function: Option<usize>,
    given: &OsStr,
) -> std::result::Result<(Start, Vec<u8>), String> {
    let is_ours = |name: &OsString| name.as_bytes().starts_with(b"RERACE_INTERNAL_");
    let inherited = std::env::vars_os().filter(|(name, _)| recipe.inherits_environment && !is_ours(name));
    let mut variables = BTreeMap::from_iter(inherited);
    for (name, value) in recipe.variables.iter().cloned() {
        match value {
            Some(value) => variables.insert(name, value),
            None => variables.remove(&name),
        };
    }
    let wanted = recipe.folder.as_deref().unwrap_or(Path::new("."));
    let folder =
        paths::folder_at(wanted).map_err(|error| format!("its working folder {}: {error}", wanted.display()))?;
    let here = Path::new(OsStr::from_bytes(&folder));
    let path = match function {
        Some(_) => PathBuf::from("/proc/self/exe"),
        None => locate::find(given, variables.get(OsStr::new("PATH")).map(OsString::as_os_str), here)?,
    };
    let words =
        [recipe.title.as_deref().unwrap_or(given)].into_iter().chain(recipe.arguments.iter().map(AsRef::as_ref));
    let mut arguments = Vec::from_iter(words.map(|word| word.as_bytes().to_vec()));
    let elf = locate::open(path, &mut arguments, here)?;
    let assignment = |(name, value): (OsString, OsString)| [name.into_vec(), value.into_vec()].join(&b'=');
    let environment = variables.into_iter().map(assignment).collect();
    Ok((Start { node, elf, arguments, environment, function }, folder))
}

/// Gives the thread's id, as the program knows it.
fn add_thread(program: ProgramId, process: &mut Process, task: Task, registers: Registers) -> i32 {
    let thread = threads::create_bare(process.node, guest::begin, program.0 as usize);
    let tid = process.pid + process.tasks_started;
    process.tasks_started += 1;
    name_thread(thread, &task.name);
    process.tasks.insert(thread, Task { tid, start: Some(Box::new(registers)), ..task });
    tid
}

/// As much of it as Linux keeps.
pub(super) fn thread_name(name: &[u8]) -> [u8; 16] {
    std::array::from_fn(|at| name.get(at).filter(|_| at < 15).copied().unwrap_or(0))
}

pub(super) fn name_thread(thread: ThreadId, name: &[u8; 16]) {
    let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
    kernel(|kernel| kernel.threads.rename(thread, String::from_utf8_lossy(name).into_owned()));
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
fn dismantle(process: Process, running: Option<ThreadId>) {
    collect_coverage_of(&process);
    discard(process.tasks.keys().copied().chain(process.timers.keeper).filter(|&thread| Some(thread) != running));
}

fn collect_coverage_of(process: &Process) {
    // SAFETY: the copy is loaded for as long as its process is kept.
    process.image.shift.inspect(|&shift| unsafe { crate::sys::linux::host::coverage::collect_from(shift) });
}

/// Only for the end of a run.
pub(in crate::sys) fn collect_coverage() {
    // SAFETY: whatever was interrupted never runs again.
    unsafe { PROCESSES.seize() }.values().for_each(collect_coverage_of);
}

/// Clears away the programs of a node that has crashed.
pub(in crate::sys) fn kill_all_of(node: NodeId) {
    if PROCESSES.peek(|all| !all.is_empty()) {
        privately(|| {
            let dead = PROCESSES.with(|all| extract(all, |_, process| process.node == node));
            dead.into_iter().for_each(|(_, process)| dismantle(process, None));
        });
    }
}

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
    pub(super) unsafe fn clone_thread(
        &mut self,
        [flags, stack, parent, child, storage, _]: [usize; 6],
    ) -> Result<usize> {
        let has = |flag: c_int| flags as c_int & flag == flag;
        if !has(CLONE_THREAD | CLONE_VM | CLONE_FILES | CLONE_SIGHAND) {
            self.refuse("fork");
        }
        let mut registers = self.registers.clone();
        registers.set_result(0);
        if stack != 0 {
            registers.set_stack(stack);
        }
        if has(CLONE_SETTLS) {
            registers.thread_pointer = storage;
        }
        let tid = self.process(|process| {
            let Task { name, signals, .. } = process.task(self.thread);
            let exit_word = if has(CLONE_CHILD_CLEARTID) { child } else { 0 };
            let task = Task { name: *name, signals: signals.inherited(), exit_word, ..Task::default() };
            add_thread(self.program, process, task, registers)
        });
        for (_, word) in [(CLONE_PARENT_SETTID, parent), (CLONE_CHILD_SETTID, child)].into_iter().filter(|it| has(it.0))
        {
            // SAFETY: see the parent module's note.
            unsafe { memory::write(word, tid) }?;
        }
        offer_preemption();
        Ok(tid as usize)
    }

    /// Ends the run, in the program's name.
    pub(super) fn refuse(&self, what: &str) -> ! {
        refuse(&format!("{what} in {}", self.process(|process| process.name.clone())))
    }

    pub(super) fn exit_thread(&mut self, status: u8) -> ! {
        if self.process(|process| process.tasks.len()) == 1 {
            self.exit(Ending::Status(status));
        }
        let word = self.process(|process| process.tasks.remove(&self.thread).map_or(0, |task| task.exit_word));
        // SAFETY: the program has asked for this word to be cleared.
        if unsafe { memory::write(word, 0_i32) }.is_ok() {
            kernel(|kernel| kernel.sched().wake(Object::Address(word), 1));
        }
        threads::exit_bare()
    }

    pub(super) fn exit(&mut self, ending: Ending) -> ! {
        // Nothing is dropped once the thread has gone.
        {
            let process = PROCESSES.with(|all| all.remove(&self.program)).expect("a program ends once");
            let (name, node, owner) = (&process.name, process.node, process.owner.clone());
            let (status, told, was_killed) = match ending {
                Ending::Status(code) => (i32::from(code) << 8, format!("{name} exited with status {code}"), false),
                Ending::Signal { number, is_sent } => (number, format!("{name} died of {}", spell(number)), is_sent),
            };
            let last_words = folders::hide_scratch(String::from_utf8_lossy(&process.said).into_owned());
            output::flush(self.thread);
            guest::forget_stack();
            let has_varied = process.harness.as_ref().map(|harness| harness.has_varied);
            dismantle(process, Some(self.thread));
            if has_varied.is_none() {
                kernel(|kernel| kernel.run.say(node, EventKind::Note, None, &told));
            }
            let exit = Exit { status, told, was_killed, last_words, is_invariant: has_varied == Some(false) };
            as_program(|| owner.has_ended(&exit));
        }
        threads::exit_bare()
    }

    /// `execve`, of a path that has been made absolute. An error that Linux would not give ends the run.
    pub(super) unsafe fn replace(&mut self, path: &[u8], arguments: usize, environment: usize) -> Result<usize> {
        let list = |at: usize| {
            // SAFETY: see the parent module's note.
            let entry = |index: usize| unsafe { memory::read::<usize>(at + 8 * index) }.ok().filter(|&it| it != 0);
            // SAFETY: likewise.
            Vec::from_iter((0..).map_while(entry).map(|string| unsafe { bytes(string) }.to_vec()))
        };
        let (path, mut arguments, environment) = (OsStr::from_bytes(path), list(arguments), list(environment));
        let (node, folder) = self.process(|process| (process.node, PathBuf::from(OsStr::from_bytes(&process.folder))));
        let missing = if Path::new(path).exists() { Errno::new(EACCES) } else { Errno::NOENT };
        let found = locate::find(path, None, &folder).map_err(|_| missing)?;
        let elf = locate::open(found, &mut arguments, &folder).map_err(|_| Errno::new(ENOEXEC))?;
        guest::forget_stack();
        let mut process = PROCESSES.with(|all| all.remove(&self.program)).expect("its thread is running");
        discard(extract(&mut process.tasks, |thread, _| thread != self.thread).into_iter().map(|(thread, _)| thread));
        // The new one may need the same fixed addresses.
        drop(process.image);
        let loaded = load::load(Start { node, elf, arguments, environment, function: None });
        (process.image, self.registers) = loaded.unwrap_or_else(|cause| cannot_run(path, node, &cause));
        (process.name, self.annex) = (file_name(path), process.image.annex);
        for fd in process.files.open_numbers() {
            if process.files.slot(fd).is_ok_and(|slot| slot.closes_on_exec) {
                process.close(fd)?;
            }
        }
        process.signals.forget_handlers();
        let (pid, name) = (process.pid, thread_name(process.name.as_bytes()));
        name_thread(self.thread, &name);
        let task = process.task(self.thread);
        *task = Task { tid: pid, name, signals: task.signals.inherited(), ..Task::default() };
        PROCESSES.with(|all| all.insert(self.program, process));
        Ok(0)
    }
}

/// As in `SIGTERM`.
pub(super) fn spell(signal: i32) -> String {
    Signal::try_from(signal).map_or_else(|_| format!("signal {signal}"), |it| it.as_str().to_owned())
}
