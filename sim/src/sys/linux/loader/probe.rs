//! Stopping a program at one of its functions, so that an integration can call into a library that it links, or so that a
//! loop which cannot be patched gives way.

use std::collections::BTreeMap;

use super::guest::Guest;
use super::program::extract;
use crate::sys::busy;
use crate::sys::linux::base::arch::guest::{BREAKPOINT, CALLBACKS};
use crate::sys::linux::base::elf::PAGE;
use crate::sys::linux::base::mode::{as_program, kernel};
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::instrument::libraries::go;
use crate::sys::linux::instrument::patch;
use crate::sys::linux::instrument::x86_64::displace;
use crate::sys::linux::syscall::space::Space;

/// An interest in one library.
pub(crate) struct Probe {
    /// How the name of its file begins, where it is not part of the executable.
    pub library: &'static str,
    /// Those that it may call.
    pub functions: &'static [&'static str],
    /// How many of them, from the first, are ways into the library.
    pub entries: usize,
    /// Called once for each program, just before it first takes one of those.
    pub on_entry: fn(&mut Guest),
    /// What answers each [callback](Guest::callback).
    pub callbacks: [fn(&mut Guest, [usize; 6]) -> usize; CALLBACKS.len()],
}

/// An interest in each call of some functions of an executable, and in its system calls.
pub(crate) struct Gates {
    /// An executable must have the first, or none counts.
    pub functions: Vec<&'static str>,
    /// How many of them, from the first, it stops at. The others are only called.
    pub entries: usize,
    /// It is given the function's place in that list, and its first two arguments. It may switch threads.
    pub on_entry: fn(&mut Guest, usize, [usize; 2]),
    /// It may switch threads too, and change the arguments.
    pub before_call: fn(&mut Guest, libc::c_long, &mut [usize; 6]),
    /// What to call the reply that the current thread is about to send, if that is known.
    pub name_reply: fn() -> Option<String>,
    /// It is given the result of a call that has succeeded.
    pub after_call: fn(libc::c_long, [usize; 6], usize),
}

static GATES: Plain<Option<&Gates>> = Plain::new(None);

/// Call it before any seed.
pub(crate) fn set_gates(gates: Gates) {
    GATES.set(Some(Box::leak(Box::new(gates))));
}

pub(super) fn gate_count() -> usize {
    GATES.get().map_or(0, |gates| gates.functions.len())
}

/// Like [`functions_in`], for the gates.
pub(super) fn gates_in(file: &[u8]) -> Vec<u64> {
    patch::find_functions(file, GATES.get().map_or(&[], |gates| &gates.functions))
}

static PROBE: Plain<Option<&Probe>> = Plain::new(None);

/// Call it before any seed.
pub(crate) fn set_probe(probe: &'static Probe) {
    PROBE.set(Some(probe));
}

/// Where an ELF file has each of the probe's functions, counted from the start of its image. Zero if it lacks one.
pub(super) fn functions_in(file: &[u8]) -> Vec<u64> {
    patch::find_functions(file, PROBE.get().map_or(&[], |probe| probe.functions))
}

/// The same for the functions of a loop that only spins.
pub(super) fn loop_in(file: &[u8]) -> Vec<u64> {
    patch::find_functions(file, &go::SCHEDULER_LOOP)
}

pub(super) fn is_library(name: &[u8]) -> bool {
    PROBE.get().is_some_and(|probe| name.starts_with(probe.library.as_bytes()))
}

#[derive(Clone, Copy)]
enum Purpose {
    Probe,
    /// To call this function instead, with this argument.
    Divert(usize, usize),
    Spin,
    /// With its place among the gates, and where its function goes on.
    Gate(usize, usize),
}

/// One program's. Each but a gate is removed when it is reached.
#[derive(Default)]
pub(super) struct Breakpoints {
    /// With the byte that each has replaced.
    set: BTreeMap<usize, (u8, Purpose)>,
    /// Those of the probe. Zero if the program lacks one.
    functions: Vec<usize>,
    /// Likewise, those of the gates. Empty if it has none.
    gates: Vec<usize>,
    /// Those of a spin loop, if it has them all.
    spins: Vec<usize>,
}

/// Returns the byte that was there.
fn poke(address: usize, byte: u8) -> u8 {
    let page = (address / PAGE * PAGE) as _;
    // SAFETY: callers pass an address in a private mapping of a program's code.
    unsafe {
        assert_eq!(libc::mprotect(page, PAGE, libc::PROT_READ | libc::PROT_WRITE), 0, "the code is mapped");
        let before = (address as *mut u8).replace(byte);
        assert_eq!(libc::mprotect(page, PAGE, libc::PROT_READ | libc::PROT_EXEC), 0, "the code was executable");
        before
    }
}

impl Breakpoints {
    fn add(&mut self, address: usize, purpose: Purpose) {
        self.set.entry(address).or_insert_with(|| (poke(address, BREAKPOINT), purpose));
    }

    pub fn divert(&mut self, from: usize, to: usize, argument: usize) {
        self.add(from, Purpose::Divert(to, argument));
    }

    /// `offsets` are from [`functions_in`], for a file whose code is mapped. Only the first copy of the library counts.
    pub fn probe(&mut self, image: usize, offsets: &[u64]) {
        let Some(probe) = PROBE.get() else { return };
        if self.functions.is_empty() && offsets.iter().any(|&offset| offset != 0) {
            self.functions = offsets.iter().map(|&at| if at == 0 { 0 } else { image + at as usize }).collect();
            let entries = Vec::from_iter(self.functions[..probe.entries].iter().copied().filter(|&it| it != 0));
            entries.into_iter().for_each(|entry| self.add(entry, Purpose::Probe));
        }
    }

    /// `offsets` are from [`gates_in`]. Each function's first instruction moves to the page that is left free at `page`.
    pub fn add_gates(&mut self, space: &mut Space, image: usize, page: usize, offsets: &[u64]) {
        let Some(gates) = GATES.get().filter(|_| offsets.first().is_some_and(|&first| first != 0)) else { return };
        self.gates = offsets.iter().map(|&at| if at == 0 { 0 } else { image + at as usize }).collect();
        let mut code = Vec::new();
        for (index, address) in self.gates.clone().into_iter().enumerate().take(gates.entries) {
            let to = page + code.len();
            // SAFETY: a function's code is mapped, and is followed by more.
            match (address != 0).then(|| unsafe { displace(address, to) }).flatten() {
                Some(moved) => {
                    code.extend(moved);
                    self.add(address, Purpose::Gate(index, to));
                }
                None => {
                    let text = format!("calls of {} cannot be seen in this build of it", gates.functions[index]);
                    kernel(|kernel| kernel.run.findings.notice(&text));
                }
            }
        }
        space.add_code(Some(page), &code).expect("room has been left for it");
    }

    /// `offsets` are from [`loop_in`].
    pub fn find_loop(&mut self, image: usize, offsets: &[u64]) {
        if !offsets.contains(&0) {
            self.spins = offsets.iter().map(|&at| image + at as usize).collect();
        }
    }

    /// Has a thread that goes on from this address stop at its next turn of the loop, if another could run instead.
    pub fn watch_loop(&mut self, from: usize, others_are_ready: bool) {
        for at in 0..self.spins.len() {
            match self.spins[at] {
                address if address == from => _ = self.take(address),
                address if others_are_ready => self.add(address, Purpose::Spin),
                _ => {}
            }
        }
    }

    fn take(&mut self, address: usize) -> Option<Purpose> {
        if let (_, gate @ Purpose::Gate(..)) = *self.set.get(&address)? {
            return Some(gate);
        }
        let (byte, purpose) = self.set.remove(&address)?;
        poke(address, byte);
        if let Purpose::Probe = purpose {
            for (address, (byte, _)) in extract(&mut self.set, |_, (_, purpose)| matches!(purpose, Purpose::Probe)) {
                poke(address, byte);
            }
        }
        Some(purpose)
    }
}

impl Guest {
    /// Acts on the breakpoint at which it has stopped. False if there is none.
    pub(super) fn pass_breakpoint(&mut self) -> bool {
        let address = self.registers.position().address;
        match self.program(|program| program.image.breakpoints.borrow_mut().take(address)) {
            None => return false,
            Some(Purpose::Probe) => (PROBE.get().expect("it set the breakpoint").on_entry)(self),
            Some(Purpose::Spin) => as_program(busy::pause),
            Some(Purpose::Gate(index, rest)) => {
                let (_, [first, second, ..]) = self.registers.system_call();
                (GATES.get().expect("they set the breakpoint").on_entry)(self, index, [first, second]);
                self.registers.jump(rest);
            }
            Some(Purpose::Divert(function, argument)) => {
                self.registers.set_arguments(&[argument]);
                self.registers.jump(function);
            }
        }
        true
    }

    /// `None` unless its executable has the functions.
    pub(super) fn find_gates(&self) -> Option<&'static Gates> {
        GATES.get().filter(|_| self.program(|program| !program.image.breakpoints.borrow().gates.is_empty()))
    }

    /// Calls one of the gates' functions, on this thread. `None` if the program lacks it.
    ///
    /// # Safety
    /// The arguments must suit the function.
    pub unsafe fn call_gate(&mut self, name: &str, arguments: &[usize]) -> Option<usize> {
        let index = self.gates?.functions.iter().position(|known| *known == name).expect("the gates list it");
        let function = self.program(|program| program.image.breakpoints.borrow().gates[index]);
        // SAFETY: by the caller's promise.
        (function != 0).then(|| unsafe { self.call_at(function, arguments) })
    }

    pub(super) fn answer_callback(&mut self, index: usize, arguments: [usize; 6]) -> usize {
        PROBE.get().map_or(0, |probe| probe.callbacks[index](self, arguments))
    }

    /// The address of a C function that the program can be given.
    pub fn callback(index: usize) -> usize {
        CALLBACKS[index] as usize
    }

    /// Calls one of the probe's functions, on this thread. `None` if the program lacks it.
    ///
    /// # Safety
    /// The arguments must suit the function.
    pub unsafe fn call(&mut self, name: &str, arguments: &[usize]) -> Option<usize> {
        let index = PROBE.get()?.functions.iter().position(|known| *known == name).expect("the probe lists it");
        let function = self.program(|program| program.image.breakpoints.borrow_mut().functions[index]);
        // SAFETY: by the caller's promise.
        (function != 0).then(|| unsafe { self.call_at(function, arguments) })
    }
}
