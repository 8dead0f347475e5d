//! Running the patched code of a program, and answering what it calls. The mode is the simulator's throughout.

use std::ops::Range;
use std::path::Path;

use super::places::Trail;
use super::{IS_SWITCHING, Patched, guarding, prepare_sites, tasks, visit};
use crate::sys::linux::base::arch::guest::{self, Position, Registers, Stop};
use crate::sys::linux::base::meter;
use crate::sys::linux::base::mode::{as_program, kernel};
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::host::guard;
use crate::sys::linux::host::unwind::{self, Executable, STOPPED};
use crate::sys::linux::instrument::discovery;
use crate::sys::linux::instrument::patch::foreign::{COUNTDOWN, GATE, PASSING, STATE};
use crate::sys::linux::instrument::patch::{Kind, Table};
use crate::sys::linux::instrument::x86_64::pads::ALLOCATOR_SITE;
use crate::sys::linux::instrument::x86_64::translation::PAUSE_SITE;
use crate::sys::{busy, local};

/// What is noted of a program, in its annex.
#[derive(Clone, Copy, Default)]
struct State {
    /// Its allocations are to be guarded, and its libc has not been found yet.
    seeks_libc: bool,
    /// Its last call was one by which a loader maps a library.
    maps_library: bool,
    /// A thread that can be switched has started another that can reach its memory.
    is_threaded: bool,
    has_shared_memory: bool,
}

impl Patched {
    /// Readies an executable that has just been loaded, and watches the sites that this run must see. `path` is `None`
    /// for a copy of the seed's own.
    ///
    /// # Safety
    /// The patched copy must lie in `image`, and its annex just after that, for as long as the result is used.
    pub unsafe fn attach(
        table: &'static Table<'static>,
        tag: u32,
        image: Range<usize>,
        path: Option<&'static Path>,
    ) -> Patched {
        // SAFETY: by the caller's promise.
        let patched = unsafe { Patched::of_a_program(table, tag, image, path) };
        patched.word(GATE).set(guest::site as *const () as usize);
        patched.word(STATE).set(State { seeks_libc: guard::guards_programs(), ..State::default() });
        // SAFETY: it has no thread yet.
        unsafe { patched.begin_search() };
        patched
    }

    /// Watches the sites of a program's that this run must see.
    ///
    /// # Safety
    /// Unless it has the run's plain sites already, no thread may have stopped inside one of its pads.
    pub unsafe fn begin_search(&self) {
        if IS_SWITCHING.get() {
            // SAFETY: by the caller's promise.
            kernel(|kernel| unsafe { prepare_sites(kernel, self) });
            let polls = (0..).zip(self.table.sites).filter(|(_, site)| site.kind() == Kind::Poll);
            polls.for_each(|(number, _)| self.watched(number).set(true));
        }
        if discovery::is_present() {
            discovery::add_program(self);
        }
    }

    /// A value in a program's annex.
    pub(super) fn word<T>(&self, offset: usize) -> &'static Plain<T> {
        // SAFETY: the annex is mapped, and each offset is used with the one type that the annex's layout gives it.
        unsafe { &*((self.end + offset) as *const Plain<T>) }
    }

    fn stop_at(&self, position: Position) {
        STOPPED.set(Some((position, Some(Executable { start: self.start, end: self.end, path: self.path }))));
    }

    /// The program is about to touch this word at this site.
    fn reach(&self, registers: &mut Registers, word: usize, site: u32) {
        let position = registers.position_at_site(self.start + self.site(site).at as usize + 1);
        self.stop_at(position);
        match self.site(site).kind() {
            Kind::Spin => as_program(busy::pause),
            Kind::Poll => {
                as_program(|| super::spend(0));
                // SAFETY: the word of this kind of site is the task that is about to be polled.
                let task = unsafe { &*(word as *const _) };
                if let Some(instead) = tasks::put_off(self.table, self.start..self.end, task, site) {
                    registers.set_stack(position.stack);
                    registers.jump(instead);
                }
            }
            _ => {
                let mut result = registers.result();
                visit(self, site, word, &mut result, || {
                    Trail::follow_in_program(self, site, word, unwind::returns(position))
                });
                registers.set_result(result);
            }
        }
    }

    /// # Safety
    /// As for [`Registers::run`].
    unsafe fn run(&self, registers: &mut Registers) -> Stop {
        let mut state: State = self.word(STATE).get();
        if std::mem::take(&mut state.maps_library)
            && let Some(pages) = unwind::module_at(registers.result())
        {
            // SAFETY: the call that has just returned has mapped it.
            state.seeks_libc = !unsafe { guarding::interpose(self, pages) };
        }
        // A test's harness is never switched, and is not under test.
        let is_tested = local::with(|local| local.unpreempted.get() == 0);
        if state.is_threaded && is_tested && discovery::is_present() {
            discovery::resume_program(registers, self);
        }
        self.word(PASSING).set(if is_tested { guard::PASSING.get() } else { i32::MAX });
        meter::lend(self.word(COUNTDOWN));
        // SAFETY: by the caller's promise.
        let stop = unsafe { registers.run() };
        meter::take_back(self.word(COUNTDOWN));
        discovery::leave_program();
        if is_tested {
            guard::PASSING.set(self.word::<i32>(PASSING).get().max(0));
        }
        if let Stop::SystemCall = stop {
            let (number, [first, _, _, flags, _, offset]) = registers.system_call();
            let is_first_mapping = flags as i32 & (libc::MAP_DENYWRITE | libc::MAP_FIXED) == libc::MAP_DENYWRITE;
            state.maps_library = state.seeks_libc && number == libc::SYS_mmap && is_first_mapping && offset == 0;
            state.has_shared_memory |=
                number == libc::SYS_shmat || (number == libc::SYS_mmap && flags as i32 & libc::MAP_SHARED != 0);
            let is_fork = first as i32 & libc::CLONE_VM == 0;
            let shares = first as i32 & libc::CLONE_THREAD != 0 || (is_fork && state.has_shared_memory);
            state.is_threaded |= is_tested && number == libc::SYS_clone && shares;
        }
        self.word(STATE).set(state);
        let position = registers.position();
        self.stop_at(position);
        match stop {
            Stop::Site { site: PAUSE_SITE, .. } => discovery::pause(true),
            Stop::Site { word, site: site @ ALLOCATOR_SITE.. } => {
                guarding::answer(self, registers, (site - ALLOCATOR_SITE) as usize, word, is_tested);
            }
            Stop::Site { word, site } => self.reach(registers, word, site),
            Stop::Signal { number, address, .. } => {
                // Like a return address, it must lie after the start of its instruction.
                let at = self.origin_of(position.address).unwrap_or(position.address) + 1;
                self.stop_at(Position { address: at, ..position });
                if number == libc::SIGSEGV {
                    guard::check_fault(address);
                }
            }
            Stop::SystemCall => {}
        }
        stop
    }
}

/// Runs a program's thread until it stops. A [`Stop::Site`] has been answered already, and may have switched threads.
///
/// # Safety
/// As for [`Registers::run`].
pub(in crate::sys) unsafe fn run_program(registers: &mut Registers, patched: Option<&Patched>) -> Stop {
    // SAFETY: by the caller's promise.
    unsafe {
        match patched {
            Some(patched) => patched.run(registers),
            None => {
                let stop = registers.run();
                STOPPED.set(Some((registers.position(), None)));
                stop
            }
        }
    }
}
