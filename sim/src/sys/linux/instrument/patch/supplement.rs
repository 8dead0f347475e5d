//! Making sites of the plain loads and stores that threads share.
//!
//! The run that has found them [plans](plan) their pads. Each later run [installs](install) those in a room of their own,
//! which a rewind leaves alone, so a process that makes many runs does that once.

use std::io;

use object::pod::{bytes_of_slice, slice_from_all_bytes};
use xxhash_rust::xxh3::xxh3_64;

use super::planning::{self, Code};
use super::{Kind, MOST_SITES, Patch, Patched, Site, foreign, overwrite, protect};
use crate::sys::linux::base::names::Name;
use crate::sys::linux::host::rewind::tripwire;
use crate::sys::linux::instrument::x86_64::pads::{Pads, jump};
use crate::sys::linux::instrument::x86_64::sites::{self, JUMP};

pub(super) const MOST_PLAIN_SITES: usize = 768;
/// Enough for so many.
pub(super) const ROOM: usize = 256 << 10;
/// The header has a hash of the rest, and the lengths in bytes of the pads, the sites and the patches, which follow.
type Header = [u64; 4];
pub(super) const FIRST_PAD: usize = size_of::<Header>();

pub(super) struct Supplement<'a> {
    hash: u64,
    pub pads: &'a [u8],
    pub sites: &'a [Site],
    pub patches: &'a [Patch],
    /// Where the bytes that each patch has replaced are kept.
    replaced: *mut [u8; JUMP],
}

impl Supplement<'static> {
    /// # Safety
    /// The address must be that of a room, which holds zeroes or a supplement.
    pub unsafe fn at(room: usize) -> Supplement<'static> {
        // SAFETY: by the caller's promise.
        let ([hash, pads, sites, patches], rest) = unsafe {
            (*(room as *const Header), std::slice::from_raw_parts((room + FIRST_PAD) as *const u8, ROOM - FIRST_PAD))
        };
        let (pads, rest) = rest.split_at(pads as usize);
        let (sites, rest) = rest.split_at(sites as usize);
        let (patches, rest) = rest.split_at(patches as usize);
        let (sites, patches) =
            slice_from_all_bytes(sites).ok().zip(slice_from_all_bytes(patches).ok()).expect("it is aligned");
        Supplement { hash, pads, sites, patches, replaced: rest.as_ptr() as *mut _ }
    }
}

/// The supplement that has these sites, which must be in order. It leaves out those that have no room for a jump.
pub(in crate::sys) fn plan(patched: &Patched, wanted: &[Site]) -> Option<Vec<u8>> {
    let (table, executable) = (patched.table, patched.layout()?);
    let mut anchors =
        if patched.is_own() { planning::anchors(&executable).ok()? } else { foreign::anchors(&executable) };
    anchors.pads = executable.start + (patched.supplement + FIRST_PAD - patched.start) as u64;
    let (mut pads, code) =
        (Pads::beside(&executable, anchors, table.sites), Code::new(&executable, table.file, table.functions));
    let index_of = |site: &Site| table.functions.partition_point(|function| function.start <= site.at) - 1;
    for group in wanted.chunk_by(|one, other| index_of(one) == index_of(other)) {
        let function = table.functions[index_of(&group[0])];
        let is_c = Name::of(table.name_of(function)).is_none();
        let Some((addresses, far_targets)) = code.of(index_of(&group[0]), is_c) else { continue };
        // A function that is patched already must be planned as it was, since the new windows may take in the old.
        let planned = pads.planned_from(function.start).first().filter(|site| site.at < function.end);
        let is_entry = |it: &Kind| matches!(it, Kind::Load | Kind::Store | Kind::Poll | Kind::Allocate | Kind::Free);
        let entry = planned.map(|site| Some(site.kind()).filter(is_entry));
        let windows = sites::plain_windows(&executable, addresses, entry, far_targets, group);
        windows
            .iter()
            .filter(|window| pads.knows_sites_of(window))
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|it| pads.add(it));
    }
    let length = pads.bytes.len().next_multiple_of(8);
    pads.bytes.resize(length, 0);
    let parts = [&pads.bytes[..], bytes_of_slice(&pads.sites), bytes_of_slice(&pads.patches)];
    let body = parts.concat();
    let header: Header = [xxh3_64(&body) | 1, parts[0].len() as u64, parts[1].len() as u64, parts[2].len() as u64];
    let fits = FIRST_PAD + body.len() + JUMP * pads.patches.len() <= ROOM && pads.sites.len() <= MOST_PLAIN_SITES;
    (fits && table.sites.len() + pads.sites.len() <= MOST_SITES).then(|| [bytes_of_slice(&header), &body].concat())
}

/// Puts this supplement, or none, in the place of the one that the executable has. It allocates nothing.
///
/// # Safety
/// The supplement must have been planned for this executable, and no thread may have stopped inside a pad.
pub(in crate::sys) unsafe fn install(patched: &Patched, new: Option<&[u8]>) -> io::Result<()> {
    let (room, old, new) = (patched.supplement, patched.supplement(), new.unwrap_or(&[0; FIRST_PAD]));
    if new.starts_with(&old.hash.to_ne_bytes()) {
        return Ok(());
    }
    // SAFETY: by the caller's promise, each pad does all that the instructions under its jump did. The plan has left room
    // for the bytes that are replaced.
    tripwire::step_over(|| unsafe {
        overwrite(patched.start, old.patches, |index, _, _| *old.replaced.add(index))?;
        protect(room, ROOM, libc::PROT_WRITE)?;
        (room as *mut u8).copy_from_nonoverlapping(new.as_ptr(), new.len());
        let new = patched.supplement();
        for (index, patch) in new.patches.iter().enumerate() {
            *new.replaced.add(index) = *((patched.start + patch.at as usize) as *const [u8; JUMP]);
        }
        protect(room, ROOM, libc::PROT_EXEC)?;
        overwrite(patched.start, new.patches, |_, at, patch| jump(at, room + FIRST_PAD + patch.pad as usize))
    })
}
