//! Mapping an executable and its loader, and building the stack that Linux would give them.

use std::rc::Rc;

use libc::*;

use super::annex::{Annex, Plan};
use super::function;
use super::probe::Breakpoints;
use super::profiles::Counters;
use super::program::Image;
use crate::kernel::NodeId;
use crate::kernel::process::{self, STACK};
use crate::sys::linux::base::arch::guest::{self, Registers};
use crate::sys::linux::base::arch::vdso;
use crate::sys::linux::base::code;
use crate::sys::linux::base::elf::{Elf, first_frame};
use crate::sys::linux::base::mode::kernel;
use crate::sys::linux::host::unwind;
use crate::sys::linux::syscall::region::MOST_PROGRAMS;
use crate::sys::linux::syscall::space::{PAGE, Space};

/// The room above the first frame. It is always the same, so that the size of the environment moves no frame.
const ABOVE_STACK: usize = 2 << 20;
const ANONYMOUS: c_int = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;

/// What a program is started with.
pub(super) struct Start {
    pub node: NodeId,
    pub elf: Elf,
    /// Its own among the run's files, with no link in it.
    pub path: Vec<u8>,
    pub arguments: Vec<Vec<u8>>,
    pub environment: Vec<Vec<u8>>,
    /// Where the function lies that takes the place of its `main`, counted from the start of its image.
    pub function: Option<usize>,
    pub is_a_server: bool,
}

/// Where an ELF file has been put.
struct Placed {
    /// What to add to the file's own addresses.
    bias: usize,
    pages: std::ops::Range<usize>,
}

/// `room` is left free after it. Its code comes from `patched`, if there is such a copy.
fn place(space: &mut Space, elf: &Elf, room: usize, patched: Option<(c_int, usize)>) -> Result<Placed, String> {
    let std::ops::Range { start, end } = elf.pages();
    let base = space.reserve(end - start + room, elf.is_fixed.then_some(start)).ok_or(if elf.is_fixed {
        "it is not position-independent, and this binary has its addresses; build either with -pie"
    } else {
        "it is too large"
    })?;
    let bias = base - start;
    elf.map(bias, patched, |arguments| space.map(arguments).map(drop))
        .map_err(|errno| format!("it cannot be mapped: {}", std::io::Error::from_raw_os_error(errno.number())))?;
    unwind::add(base..bias + end);
    Ok(Placed { bias, pages: base..bias + end })
}

/// Gives its memory, what the kernel shows of it, and its first registers. `name` is what reports call it.
pub(super) fn load(start: Start, name: &str) -> Result<(Image, process::Image, Registers), String> {
    let Start { node, elf, path, arguments, environment, function, is_a_server } = start;
    let mut space =
        Space::for_program(elf.is_fixed).ok_or_else(|| format!("{MOST_PROGRAMS} programs are running already"))?;
    let (interpreter, plan) = (elf.interpreter()?, Plan::of(&elf, is_a_server)?);
    let placed = place(&mut space, &elf, plan.room() + PAGE, plan.patched_copy())?;
    let annex = if is_a_server { None } else { Annex::attach(plan, &elf, &mut space, placed.pages.clone()) };
    let mut breakpoints = Breakpoints::default();
    breakpoints.probe(placed.pages.start, plan.functions());
    breakpoints.add_gates(&mut space, placed.pages.start, placed.pages.end + plan.room(), plan.gates());
    breakpoints.find_loop(placed.pages.start, plan.spins());
    if let Some(function) = function {
        function::redirect(&mut breakpoints, placed.pages.start, function)?;
    }
    let loader = interpreter.map(|it| place(&mut space, &it, 0, None).map(|placed| (placed.bias + it.entry, placed)));
    let (entry, loader) = loader.transpose()?.unwrap_or((placed.bias + elf.entry, Placed { bias: 0, pages: 0..0 }));

    let bottom = space.reserve(PAGE + STACK + ABOVE_STACK, None).ok_or("there is no room for its stack")? + PAGE;
    let writable = (PROT_READ | PROT_WRITE) as usize;
    let mapped = space.map([bottom, STACK + ABOVE_STACK, writable, (ANONYMOUS | MAP_STACK) as usize, usize::MAX, 0]);
    mapped.map_err(|_| "there is no room for its stack")?;

    let vdso = space.add_code(None, &vdso::image()).ok_or("there is no room for its vDSO")?;
    let (user, group) = kernel(|kernel| kernel.process().identity.effective());
    let [user, group] = [user, group].map(|id| id as usize);
    let facts = [
        (AT_PHDR, placed.bias + elf.headers_address()),
        (AT_PHENT, size_of::<Elf64_Phdr>()),
        (AT_PHNUM, elf.headers.len()),
        (AT_PAGESZ, PAGE),
        (AT_BASE, loader.bias),
        (AT_SYSINFO_EHDR, vdso),
        (AT_ENTRY, placed.bias + elf.entry),
        (AT_UID, user),
        (AT_EUID, user),
        (AT_GID, group),
        (AT_EGID, group),
        (AT_SECURE, 0),
        (AT_CLKTCK, 100),
        (AT_HWCAP, guest::capabilities()),
        (rerace_hooks::__program::MARK, 1),
    ];
    let mut random = vec![0; 16];
    kernel(|kernel| kernel.fill_random_of(node, &mut random));

    let strings = [(AT_RANDOM, random), (AT_PLATFORM, b"x86_64".to_vec()), (AT_EXECFN, path.clone())];
    let block = first_frame(bottom + STACK, &arguments, &environment, &facts, &strings);
    if block.len() > ABOVE_STACK {
        return Err("its arguments and environment are too long".to_owned());
    }
    // SAFETY: that much has just been mapped there.
    unsafe { ((bottom + STACK) as *mut u8).copy_from_nonoverlapping(block.as_ptr(), block.len()) };
    let shift = function.map(|_| placed.pages.start.wrapping_sub(code::image()));
    let shown = process::Image { name: name.to_owned(), path, arguments, stack: bottom..bottom + STACK + ABOVE_STACK };
    let counters = if function.is_none() { Counters::of(&elf, placed.bias) } else { None };
    let breakpoints = Rc::new(breakpoints.into());
    let image = Image { space: space.into(), annex, loader: loader.pages, breakpoints, shift, counters };
    Ok((image, shown, Registers::at(entry, bottom + STACK)))
}
