//! Starting and ending programs and their threads.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::Arc;

use libc::*;

use super::guest::{self, Guest};
use super::harness::Harness;
use super::load::{self, Start};
use super::locate::Unfit;
use super::program::{self, PROGRAMS, Program};
use super::{function, locate};
use crate::kernel::files::{InodeId, Place};
use crate::kernel::process::{Pid, Process};
use crate::kernel::{NodeId, Result, ThreadId};
use crate::model::{EventKind, Failure, FailureKind};
use crate::sys::linux::base::arch::guest::Registers;
use crate::sys::linux::base::elf::Elf;
use crate::sys::linux::base::mode::{as_program, kernel, privately};
use crate::sys::linux::host::ending::finish;
use crate::sys::linux::host::rewind::tripwire;
use crate::sys::linux::host::signals::{self, spell};
use crate::sys::linux::host::{coverage, output, threads};
use crate::sys::linux::syscall::arguments::{Argument, Ptr};
use crate::sys::linux::syscall::{Clone, Strings, futex, refuse};
use crate::sys::{Exit, Owner, ProgramId, Recipe};

/// How much of its output is remembered, to say why a program ended.
const LAST_WORDS: usize = 4096;
/// Of a test, more: a failed assertion may print large values.
const LAST_WORDS_OF_A_TEST: usize = 1 << 20;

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
        if !tripwire::is_laid() {
            cannot_run(given, node, "that needs Linux 5.11 and its syscall user dispatch");
        }
        signals::begin_programs();
        let loaded =
            prepare(node, recipe, function, given).and_then(|(start, folder)| Ok((load::load(start, &name)?, folder)));
        let ((image, shown, registers), folder) = loaded.unwrap_or_else(|cause| cannot_run(given, node, &cause));
        let pid = kernel(|kernel| {
            if !recipe.is_a_test {
                kernel.run.say(node, EventKind::Note, None, &format!("{name} starts"));
            }
            let pid = kernel.start_process(node, shown, folder);
            kernel.process_of(pid).output.1 = if recipe.is_a_test { LAST_WORDS_OF_A_TEST } else { LAST_WORDS };
            pid
        });
        PROGRAMS.with(|all| all.insert(pid, Program { owner, image, starts: BTreeMap::new(), harness: None }));
        let (thread, _) = add_thread(pid, node, registers);
        kernel(|kernel| {
            kernel.name_thread(thread, name.as_bytes());
            kernel.task_of(thread).is_quiet = recipe.is_a_test;
        });
        program::with(pid, |it| {
            it.harness = recipe.is_a_test.then_some(Harness { own_thread: thread, has_varied: false })
        });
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
        Some(_) => (Elf::open(Path::new("/proc/self/exe"))?, kernel(|kernel| kernel.own_executable())),
        None => locate::find(given, variables.get(OsStr::new("PATH")).map(OsString::as_os_str), here)
            .and_then(|found| locate::open(found, &mut arguments, here))
            .map_err(|Unfit(_, cause)| cause)?,
    };
    let assignment = |(name, value): (OsString, OsString)| [name.into_vec(), value.into_vec()].join(&b'=');
    let environment = variables.into_iter().map(assignment).collect();
    Ok((Start { node, elf, path, arguments, environment, function }, folder))
}

/// Gives the thread, and its id as the program knows it.
fn add_thread(pid: Pid, node: NodeId, registers: Registers) -> (ThreadId, i32) {
    let thread = threads::create_bare(node, guest::begin, pid as usize);
    program::with(pid, |program| program.starts.insert(thread, Box::new(registers)));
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
fn dismantle(pid: Pid, running: Option<ThreadId>) -> (Program, Process) {
    let program = PROGRAMS.with(|all| all.remove(&pid)).expect("a program ends once");
    collect_coverage_of(&program);
    discard(kernel(|kernel| kernel.threads_of(pid)).into_iter().filter(|&thread| Some(thread) != running));
    (program, kernel(|kernel| kernel.end_process(pid)))
}

fn collect_coverage_of(program: &Program) {
    // SAFETY: the copy is loaded for as long as its program is kept.
    program.image.shift.inspect(|&shift| unsafe { coverage::collect_from(shift) });
}

/// Only for the end of a run.
pub(in crate::sys) fn collect_coverage() {
    // SAFETY: whatever was interrupted never runs again.
    unsafe { PROGRAMS.seize() }.values().for_each(collect_coverage_of);
}

/// Clears away the programs of a node that has crashed.
pub(crate) fn kill_all_of(node: NodeId) {
    if PROGRAMS.peek(|all| !all.is_empty()) {
        privately(|| {
            kernel(|kernel| kernel.processes_of(node)).into_iter().skip(1).for_each(|pid| drop(dismantle(pid, None)))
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
    pub(super) fn clone_thread(
        &mut self,
        Clone { flags, stack, parent_word, child_word, thread_pointer }: Clone,
    ) -> Result<usize> {
        let has = |flag: c_int| flags & flag == flag;
        if !has(CLONE_THREAD | CLONE_VM | CLONE_FILES | CLONE_SIGHAND) {
            refuse("fork");
        }
        let mut registers = self.registers.clone();
        registers.set_result(0);
        if stack != 0 {
            registers.set_stack(stack);
        }
        if has(CLONE_SETTLS) {
            registers.thread_pointer = thread_pointer;
        }
        let (thread, id) = add_thread(self.pid, kernel(|kernel| kernel.current_node()), registers);
        kernel(|kernel| {
            let name = kernel.thread_name(self.thread);
            kernel.name_thread(thread, &name);
            kernel.inherit(thread);
            kernel.task_of(thread).exit_word = if has(CLONE_CHILD_CLEARTID) { child_word.address() } else { 0 };
        });
        let words = [(CLONE_PARENT_SETTID, parent_word), (CLONE_CHILD_SETTID, child_word)];
        words.into_iter().filter(|it| has(it.0)).try_for_each(|(_, word)| word.write(id))?;
        threads::offer_preemption();
        Ok(id as usize)
    }

    pub(super) fn end_thread(&mut self, status: u8) -> ! {
        if kernel(|kernel| kernel.threads_of(self.pid).len()) == 1 {
            self.end(Ending::Status(status));
        }
        {
            let (id, task) = kernel(|kernel| (kernel.thread_id(self.thread), kernel.end_task(self.thread)));
            // SAFETY: the program has given both addresses for this moment.
            let (list, word) = unsafe { (Ptr::decode(task.robust_list), Ptr::<i32>::decode(task.exit_word)) };
            list.into_iter().for_each(|list| futex::abandon_robust_locks(list, id));
            if word.and_then(|word| word.write(0)).is_ok() {
                kernel(|kernel| kernel.sched().wake(futex::object_at(task.exit_word), 1));
            }
        }
        threads::exit_bare()
    }

    pub(super) fn end(&mut self, ending: Ending) -> ! {
        // Nothing is dropped once the thread has gone.
        {
            output::flush(self.thread);
            guest::forget_stack();
            let (Program { owner, harness, image, .. }, process) = dismantle(self.pid, Some(self.thread));
            drop(image);
            let name = &process.image.name;
            let (status, told, was_killed) = match ending {
                Ending::Status(code) => (i32::from(code) << 8, format!("{name} exited with status {code}"), false),
                Ending::Signal { number, is_sent } => (number, format!("{name} died of {}", spell(number)), is_sent),
            };
            if harness.is_none() {
                kernel(|kernel| kernel.run.say(process.node, EventKind::Note, None, &told));
            }
            let last_words = String::from_utf8_lossy(&process.output.0).into_owned();
            let exit =
                Exit { status, told, was_killed, last_words, is_invariant: harness.is_some_and(|it| !it.has_varied) };
            as_program(|| owner.has_ended(&exit));
        }
        threads::exit_bare()
    }

    /// `execve`. An error that Linux would not give ends the run.
    pub(super) fn replace(&mut self, path: &[u8], arguments: Strings, environment: Strings) -> Result<usize> {
        let list = |at: Strings| {
            let entry = |index: usize| at.field::<Ptr<u8>>(index * size_of::<usize>()).read().and_then(Ptr::text).ok();
            Vec::from_iter((0..).map_while(entry).map(<[u8]>::to_vec))
        };
        let (given, mut arguments, environment) =
            (OsStr::from_bytes(path).to_owned(), list(arguments), list(environment));
        let opened =
            locate::at(given.clone().into()).and_then(|found| locate::open(found, &mut arguments, Path::new("")));
        let (elf, path) = opened.map_err(|Unfit(errno, _)| errno)?;
        let (node, others) = kernel(|kernel| (kernel.current_node(), kernel.threads_of(self.pid)));
        for thread in others.into_iter().filter(|&thread| thread != self.thread) {
            discard([thread].into_iter());
            kernel(|kernel| kernel.end_task(thread));
        }
        guest::forget_stack();
        let Program { owner, image, harness, .. } =
            PROGRAMS.with(|all| all.remove(&self.pid)).expect("its thread is running");
        // The new one may need the same fixed addresses.
        drop(image);
        let loaded = load::load(Start { node, elf, path, arguments, environment, function: None }, &file_name(&given));
        let (image, shown, registers) = loaded.unwrap_or_else(|cause| cannot_run(&given, node, &cause));
        (self.registers, self.annex) = (registers, image.annex);
        kernel(|kernel| {
            kernel.name_thread(self.thread, shown.name.as_bytes());
            kernel.replace_image(shown);
        });
        PROGRAMS.with(|all| all.insert(self.pid, Program { owner, image, starts: BTreeMap::new(), harness }));
        Ok(0)
    }
}
