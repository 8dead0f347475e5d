//! Choosing which plain accesses become sites.
//!
//! A log shows only the paths that its run took, and a race often lies on another. So where an access conflicts, those that
//! its function makes to the same field or variable on paths that were not taken become sites too.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::SharedAccess;
use crate::sys::linux::base::names::Name;
use crate::sys::linux::instrument::libraries::std::{Role, may_hold_the_program};
use crate::sys::linux::instrument::patch::{Patched, Site, Traits};
use crate::sys::linux::instrument::x86_64::translator::{namesakes, operand_at, original_of};

/// How many of an executable's accesses become sites: of those that seemed to be in order, and of those that race.
const MOST: [usize; 2] = [48, 512];

/// The sites for the accesses that were known, and for as many of the new ones as are worth it. In order.
///
/// `found` has the offset of each access that conflicts, with whether it races, and `ran` that of each that was made.
pub(super) fn select(
    patched: &Patched,
    known: &[SharedAccess],
    found: Vec<(usize, bool)>,
    ran: impl Iterator<Item = usize>,
    skips_c: bool,
) -> Option<Vec<Site>> {
    let (table, layout) = (patched.table, patched.layout()?);
    let code_at = |at: u32| {
        let end = table.function_at(at)?.end;
        Some((layout.bytes(layout.address(at)..layout.address(end))?, patched.start + at as usize))
    };
    let original = |offset: usize| {
        let address = patched.start + offset;
        let Some(window) = patched.planned_origin_of(address) else { return u32::try_from(offset).ok() };
        let moved = (&table.pads[address - patched.pads().start..], address);
        original_of(moved, code_at((window - patched.start) as u32)?).map(|it| (it - patched.start) as u32)
    };
    let mut functions = BTreeMap::new();
    let mut site = |at: u32, races: bool| {
        let function = table.function_at(at)?;
        let flags = functions.entry(function.start).or_insert_with(|| {
            let name = Name::of(table.name_of(function));
            [false, true].map(|races| flags_in(name.as_ref(), races, patched.is_own(), skips_c))
        })[usize::from(races)]?;
        let (bytes, address) = code_at(at)?;
        let operand = operand_at(bytes, address)?;
        let flags = flags | if races { 0 } else { Traits::ORDERED };
        Some(Site::new(at, operand.kind, Traits { size: operand.size, flags }))
    };
    let (mut sites, mut counts) = (BTreeMap::new(), [0; 2]);
    // True if there is now such a site.
    let mut add = |at: u32, races: bool, most: [usize; 2]| {
        let (sort, count) = (usize::from(races), &mut counts[usize::from(races)]);
        if sites.get(&at).is_some_and(|old: &Site| !races || !old.traits.has(Traits::ORDERED)) {
            return true;
        }
        let Some(site) = (*count < most[sort]).then(|| site(at, races)).flatten() else { return false };
        *count += 1;
        sites.insert(at, site);
        true
    };
    known.iter().for_each(|it| _ = add(it.at, !it.is_ordered, MOST));

    let mut by_function: BTreeMap<(u32, bool), Vec<usize>> = BTreeMap::new();
    for (at, races) in found.into_iter().filter_map(|(offset, races)| Some((original(offset)?, races))) {
        if add(at, races, MOST) {
            by_function.entry((table.function_at(at)?.start, races)).or_default().push(patched.start + at as usize);
        }
    }
    let ran = BTreeSet::from_iter(ran);
    for ((function, races), accesses) in by_function {
        let offsets = namesakes(code_at(function)?, &accesses).into_iter().map(|address| address - patched.start);
        // Half of the room is kept for what later logs show.
        offsets.filter(|at| !ran.contains(at)).for_each(|at| _ = add(at as u32, races, MOST.map(|most| most / 2)));
    }
    Some(sites.into_values().collect())
}

/// The flags of a site in this function, which has no name if it is not Rust. `None` if it is to have none.
fn flags_in(function: Option<&Name>, races: bool, is_own: bool, skips_c: bool) -> Option<u8> {
    let Some(name) = function else { return (!(skips_c && is_own)).then_some(0) };
    match Role::of(name) {
        _ if may_hold_the_program(name) => Some(Traits::IN_THE_PROGRAM),
        Role::Program => Some(0),
        Role::Lock if races => Some(0),
        // An unoptimised build makes most accesses in a few such functions, for all its callers.
        Role::Library if races => Some(if is_own { Traits::UNCOUNTED } else { 0 }),
        _ => None,
    }
}
