//! Running the patched code of a program, and answering what it calls. The mode is the simulator's throughout.

use std::ops::Range;
use std::path::Path;

use super::places::Trail;
use super::{IS_SWITCHING, offer_switch, tasks};
use crate::sys::busy;
use crate::sys::linux::base::arch::guest::{self, Registers, Stop};
use crate::sys::linux::base::meter;
use crate::sys::linux::base::mode::{as_program, kernel};
use crate::sys::linux::base::plain::Plain;
use crate::sys::linux::host::unwind::{self, Executable, STOPPED};
use crate::sys::linux::instrument::patch::foreign::{COUNTDOWN, GATE, WATCHED};
use crate::sys::linux::instrument::patch::{Kind, MOST_SITES, Table};
use crate::sys::linux::instrument::recorder;

/// A program's patched executable, in memory.
#[derive(Clone, Copy)]
pub(in crate::sys) struct Patched {
    pub(super) table: &'static Table<'static>,
    /// What is added to the numbers of its sites, to tell them from other executables'.
    pub(super) tag: u32,
    pub(super) start: usize,
    /// Its annex begins here.
    pub(super) end: usize,
    path: Option<&'static Path>,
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
        let patched = Patched { table, tag, start: image.start, end: image.end, path };
        patched.word(GATE).set(guest::site as *const () as usize);
        if IS_SWITCHING.get() {
            patched.watch_sites();
        }
        patched
    }

    /// A value in its annex.
    fn word<T>(&self, offset: usize) -> &'static Plain<T> {
        // SAFETY: the annex is mapped, and each offset is used with the one type that the annex's layout gives it.
        unsafe { &*((self.end + offset) as *const Plain<T>) }
    }

    fn watched(&self, site: u32) -> &'static Plain<bool> {
        self.word(WATCHED + site as usize)
    }

    fn watch_sites(&self) {
        let (is_surveyed, wanted) = kernel(|kernel| (kernel.run.surveyor.is_some(), kernel.run.watched_sites()));
        let always = (0..).zip(self.table.sites).filter(|(_, site)| is_surveyed || site.kind() == Kind::Poll);
        let own = wanted.into_iter().map(|site| site.wrapping_sub(self.tag)).filter(|&site| site < MOST_SITES as u32);
        always.map(|(number, _)| number).chain(own).for_each(|site| self.watched(site).set(true));
    }

    fn executable(&self) -> Executable {
        Executable { start: self.start, end: self.end, path: self.path }
    }

    /// The program is about to touch this word at this site.
    fn reach(&self, registers: &mut Registers, word: usize, site: u32) {
        let position = registers.position_at_site(self.start + self.table.sites[site as usize].at as usize + 1);
        STOPPED.set(Some((position, Some(self.executable()))));
        let follow = || Trail::follow_in_program(self, site, unwind::returns(position));
        match self.table.sites[site as usize].kind() {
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
                offer_switch(self.watched(site), word, follow);
                if recorder::is_present() {
                    recorder::touches(word, || follow().map(|trail| trail.touch(word)));
                }
            }
        }
    }
}

/// Runs a program's thread until it stops. A [`Stop::Site`] has been answered already, and may have switched threads.
///
/// # Safety
/// As for [`Registers::run`].
pub(in crate::sys) unsafe fn run_program(registers: &mut Registers, patched: Option<&Patched>) -> Stop {
    patched.inspect(|patched| meter::lend(patched.word(COUNTDOWN)));
    // SAFETY: by the caller's promise.
    let stop = unsafe { registers.run() };
    patched.inspect(|patched| meter::take_back(patched.word(COUNTDOWN)));
    STOPPED.set(Some((registers.position(), patched.map(Patched::executable))));
    if let Stop::Site { word, site } = stop {
        patched.expect("only a patched executable has pads").reach(registers, word, site);
    }
    stop
}
