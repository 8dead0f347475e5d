//! What the patched code of a [program](crate::sys::linux::programs) calls. The mode is the simulator's throughout.

use super::places::Trail;
use super::{IS_SWITCHING, offer_switch, tasks};
use crate::sys::busy;
use crate::sys::linux::mode::{as_program, kernel};
use crate::sys::linux::patch::{Kind, MOST_SITES, Table};
use crate::sys::linux::plain::Plain;
use crate::sys::linux::witness;

/// A program's executable, in memory.
#[derive(Clone, Copy)]
pub(in crate::sys) struct Patched {
    pub table: &'static Table<'static>,
    /// By site.
    pub watched: &'static [Plain<bool>],
    /// What is added to the numbers of its sites, to tell them from other executables'.
    pub tag: u32,
    pub start: usize,
    pub end: usize,
}

/// Watches the sites that this run must see.
pub(in crate::sys) fn begin_program(&Patched { table, watched, tag, .. }: &Patched) {
    if !IS_SWITCHING.get() {
        return;
    }
    let (is_surveyed, wanted) = kernel(|kernel| (kernel.run.surveyor.is_some(), kernel.run.watched_sites()));
    let sites = table.sites.iter().zip(watched);
    sites.filter(|(site, _)| is_surveyed || site.kind() == Kind::Poll).for_each(|(_, watched)| watched.set(true));
    let own = wanted.into_iter().map(|site| site.wrapping_sub(tag) as usize).filter(|&site| site < MOST_SITES);
    own.filter_map(|site| watched.get(site)).for_each(|watched| watched.set(true));
}

/// The program is about to touch this word at this site. Gives the function that it must call instead, if there is one.
pub(in crate::sys) fn reach_in_program<I: Iterator<Item = usize>>(
    patched: &Patched,
    word: usize,
    site: u32,
    returns: impl Fn() -> I,
) -> Option<usize> {
    let follow = || Trail::follow_in_program(patched, site, returns());
    match patched.table.sites[site as usize].kind() {
        Kind::Spin => as_program(busy::pause),
        Kind::Poll => {
            as_program(|| super::spend(0));
            // SAFETY: the word of this kind of site is the task that is about to be polled.
            return tasks::put_off(patched.table, patched.start..patched.end, unsafe { &*(word as *const _) }, site);
        }
        _ => {
            offer_switch(&patched.watched[site as usize], word, follow);
            if witness::is_present() {
                witness::touches(word, || follow().map(|trail| trail.touch(word)));
            }
        }
    }
    None
}
