//! Making a program's atomic instructions places to switch threads.
//!
//! A worker [plans](patch::foreign) each executable once, and keeps a patched copy of its code where all its seeds can map
//! it. The pads, and the statics that they read, lie in an annex just after the executable. Shared libraries are not
//! patched.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_PRIVATE, MAP_SHARED, PROT_EXEC, PROT_READ, PROT_WRITE};
use memmap2::Mmap;
use object::pod::{bytes_of_slice, slice_from_all_bytes};
use xxhash_rust::xxh3::xxh3_64;

use super::probe;
use super::program::Image;
use super::store::{self, Part, Stamp};
use crate::kernel::fd::Fd;
use crate::sys::linux::base::elf::Elf;
use crate::sys::linux::base::mode::{SeedCell, kernel};
use crate::sys::linux::instrument::libraries::go;
use crate::sys::linux::instrument::patch::foreign::{self, PADS};
use crate::sys::linux::instrument::patch::{self, Table};
use crate::sys::linux::instrument::watch::Patched;
use crate::sys::linux::syscall::space::{PAGE, Space};

/// What is worked out once for an executable.
pub(super) struct Plan {
    /// Or why it has none.
    table: Result<Table<'static>, String>,
    /// The start of its file, up to the end of its code.
    copy: Part,
    pads: Part,
    functions: &'static [u64],
    spins: &'static [u64],
    gates: &'static [u64],
    /// `None` for the seed's own executable.
    path: Option<&'static Path>,
}

static PLANS: SeedCell<Vec<(Stamp, &Plan)>> = SeedCell::new(Vec::new());

fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: whoever changes a program while it runs breaks it on any machine.
    unsafe { Mmap::map(file) }
}

impl Plan {
    /// A server's code is left as it is.
    pub fn of(elf: &Elf, is_a_server: bool) -> Result<&'static Plan, String> {
        let find = || {
            let key = Stamp::of(&elf.file.metadata()?).with_purpose(is_a_server.into());
            if let Some(plan) = PLANS.with(|plans| plans.iter().find(|it| it.0 == key).map(|it| it.1)) {
                return Ok(plan);
            }
            let file: &[u8] = Box::leak(Box::new(map(&elf.file)?));
            let [table, copy, pads, functions] = store::keep(key, || {
                let end = elf.code_end().next_multiple_of(PAGE);
                let [table, copy, pads] =
                    if is_a_server { Default::default() } else { foreign::plan(file, end.min(file.len())) };
                let functions = [probe::loop_in(file), probe::gates_in(file), probe::functions_in(file)].concat();
                [table, copy, pads, bytes_of_slice(&functions).to_vec()]
            })?;
            let table = if is_a_server { Err("it is a server".to_owned()) } else { Table::read(table.bytes, file) };
            let is_ours = key == Stamp::of(&fs::metadata("/proc/self/exe")?);
            let functions = slice_from_all_bytes(functions.bytes).expect("a part begins on a page");
            let (spins, functions) = functions.split_at(go::SCHEDULER_LOOP.len());
            let (gates, functions) = functions.split_at(probe::gate_count());
            let path = (!is_ours).then(|| &*Box::leak(elf.path.clone().into_boxed_path()));
            let plan = &*Box::leak(Box::new(Plan { table, copy, pads, functions, spins, gates, path }));
            PLANS.with(|plans| plans.push((key, plan)));
            io::Result::Ok(plan)
        };
        find().map_err(|error| error.to_string())
    }

    /// What must be left free after the executable.
    pub fn room(&self) -> usize {
        if self.table.is_ok() { PADS + self.pads.bytes.len().next_multiple_of(PAGE) } else { 0 }
    }

    /// The descriptor to map its code from, and what to add to each offset.
    pub fn patched_copy(&self) -> Option<(Fd, usize)> {
        self.table.is_ok().then_some((store::DESCRIPTOR, self.copy.offset))
    }

    /// See [`probe::functions_in`].
    pub fn functions(&self) -> &[u64] {
        self.functions
    }

    /// See [`probe::gates_in`].
    pub fn gates(&self) -> &[u64] {
        self.gates
    }

    /// See [`probe::loop_in`].
    pub fn spins(&self) -> &[u64] {
        self.spins
    }
}

/// One program's.
#[derive(Clone, Copy)]
pub(super) struct Annex(pub Patched);

impl Annex {
    /// Maps it after the executable that lies in these pages.
    pub(super) fn attach(plan: &'static Plan, elf: &Elf, space: &mut Space, image: Range<usize>) -> Option<Annex> {
        let name = elf.path.file_name().unwrap_or_default();
        let table = plan.table.as_ref().inspect_err(|reason| {
            let text = format!("the threads of {} are not switched at atomics and locks: {reason}", name.display());
            kernel(|kernel| kernel.run.findings.notice(&text));
        });
        let (table, at, fixed) = (table.ok()?, image.end, MAP_PRIVATE | MAP_FIXED);
        // What is noted there holds for the program's forks too.
        let shared = MAP_SHARED | MAP_FIXED | MAP_ANONYMOUS;
        let data = [at, PADS, (PROT_READ | PROT_WRITE) as usize, shared as usize, usize::MAX, 0];
        let (protection, fd) = ((PROT_READ | PROT_EXEC) as usize, store::DESCRIPTOR as usize);
        let code = [at + PADS, plan.pads.bytes.len(), protection, fixed as usize, fd, plan.pads.offset];
        space.map(data).and_then(|_| space.map(code)).expect("room has been left for it");
        // Its sites are known by the same numbers in every seed, whichever programs have started before it.
        let tag = patch::tag_of(xxh3_64(name.as_bytes()));
        // SAFETY: both have just been mapped, and stay so for as long as the program has a thread.
        Some(Annex(unsafe { Patched::attach(table, tag, image, plan.path) }))
    }
}

impl Image {
    /// Its loader has mapped the code of this file of the machine's, whose image begins here.
    pub fn probe_library(&self, path: &[u8], image: usize) {
        let path = Path::new(OsStr::from_bytes(path));
        if probe::is_library(path.file_name().unwrap_or_default().as_bytes())
            && let Ok(file) = File::open(path).and_then(|file| map(&file))
        {
            self.breakpoints.borrow_mut().probe(image, &probe::functions_in(&file));
        }
    }
}
