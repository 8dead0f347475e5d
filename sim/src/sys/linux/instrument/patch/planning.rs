//! Picking the functions to patch, and gathering their pads into a plan.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use super::table::{Function, name_at, position_of};
use super::{COUNTER_FEATURES, Executable, Kind, MOST_SITES, PADS, ROOM, SCRATCH, Table, WATCHED};
use crate::sys::linux::base::names::Name;
use crate::sys::linux::base::{code, meter};
use crate::sys::linux::instrument::watch;
use crate::sys::linux::instrument::x86_64::pads::{Anchors, Pads};
use crate::sys::linux::instrument::x86_64::{sites, thunks};

/// The simulator's own layers. Whatever of theirs runs as the program's code is over before anything could race with it.
const OURS: [&str; 3] = ["rerace::kernel::", "rerace::sys::", "rerace::integrations::"];

/// What to patch besides the program's Rust code.
#[derive(Default)]
pub(super) struct Selection {
    /// In the simulator's own executable C code is left alone, since its atomics are mostly those of allocators, which the
    /// simulator itself calls.
    pub has_c: bool,
    pub stubs: Vec<(u64, Kind)>,
}

/// `file` must be this process's own executable.
pub(super) fn plan(file: &[u8]) -> Result<Vec<u8>, String> {
    let executable = Executable::parse(file)?;
    gather(&executable, file, &mut Pads::new(&executable, anchors(&executable)?), Selection::default())
}

/// Writes the pads, and gives the table.
pub(super) fn gather(
    executable: &Executable<'_>,
    file: &[u8],
    pads: &mut Pads<'_>,
    selection: Selection,
) -> Result<Vec<u8>, String> {
    let mut entries = entries(executable);
    entries.retain(|_, kind| !selection.has_c || !matches!(kind, Kind::Allocate | Kind::Free));
    let schedulers = named(executable, "3raw8schedule", "tokio::runtime::task::raw::schedule");
    let mut functions = executable.functions.clone();
    functions.dedup_by_key(|function| function.start);

    let text = executable.bytes(executable.text.clone()).ok_or("the executable's code is cut short")?;
    let candidates = sites::candidates(text).into_iter().map(|at| executable.offset(executable.text.start + at as u64));
    let containing = |at: u32| functions.partition_point(|function| function.start <= at).checked_sub(1);
    let mut wanted = Vec::from_iter(candidates.chain(entries.keys().copied()).filter_map(containing));
    wanted.sort_unstable();
    wanted.dedup();

    let stubs = selection.stubs.iter().filter_map(|&(address, kind)| sites::stub(executable, address, kind));
    stubs.for_each(|window| pads.add(&window));
    let (mut patched_up_to, far_targets) = (0, LazyCell::new(|| sites::far_targets(text, executable.text.start)));
    let described = LazyCell::new(|| super::executable::described(file).unwrap_or_default());
    for index in wanted {
        let Function { start, end, name } = functions[index];
        let (entry, name) = (entries.get(&start).copied(), name_at(executable.names, name));
        let rust_name = Name::of(name);
        let is_wanted =
            rust_name.as_ref().map_or(selection.has_c || executable.names.is_empty(), |it| !it.starts_with_any(&OURS));
        if start < patched_up_to || !(entry.is_some() || is_wanted) {
            continue;
        }
        let is_c = selection.has_c && rust_name.is_none();
        // What has no unwind table came from no compiler, and may be copied elsewhere to run, as V8's built-ins are.
        if is_c && described.binary_search_by_key(&executable.address(start), |function| function.start).is_err() {
            continue;
        }
        let far_targets = is_c.then(|| far_targets.as_slice());
        // A very short function needs the padding after it to have room for a jump.
        let next = functions.get(index + 1).map_or(end, |next| next.start);
        let gap = executable.bytes(executable.address(end)..executable.address(next)).unwrap_or_default();
        patched_up_to = end + gap.iter().take_while(|&&byte| byte == 0xcc).count() as u32;
        let addresses = executable.address(start)..executable.address(patched_up_to);
        sites::windows(executable, addresses, entry, far_targets).iter().for_each(|window| pads.add(window));
    }
    if pads.bytes.len() > ROOM || pads.sites.len() > MOST_SITES {
        return Err(format!("the executable has {} atomic instructions, which is too many", pads.sites.len()));
    }
    let (Pads { sites, patches, bytes, .. }, names) = (&*pads, executable.names);
    let (functions, schedulers, unlocked) = (&functions[..], &schedulers[..], &pads.unlocked()[..]);
    Ok(Table { sites, patches, functions, schedulers, pads: bytes, unlocked, names }.write(file))
}

/// The functions whose entries are sites, by where they start.
fn entries(executable: &Executable<'_>) -> BTreeMap<u32, Kind> {
    let mut wanted = vec![
        ("11atomic_load", "core::sync::atomic::atomic_load", Kind::Load),
        ("12atomic_store", "core::sync::atomic::atomic_store", Kind::Store),
        ("3raw4poll", "tokio::runtime::task::raw::poll", Kind::Poll),
    ];
    // This is the default allocator, which the linker drops from a program that has its own.
    if named(executable, "__rdl_alloc", "__rdl_alloc").is_empty() {
        let allocator = [
            ("__rust_alloc", Kind::Allocate),
            ("__rust_alloc_zeroed", Kind::Allocate),
            ("__rust_dealloc", Kind::Free),
            ("__rust_realloc", Kind::Free),
        ];
        wanted.extend(allocator.map(|(name, kind)| (name, name, kind)));
    }
    let starts = |(part, name, kind)| named(executable, part, name).into_iter().map(move |start| (start, kind));
    wanted.into_iter().flat_map(starts).collect()
}

/// Where the functions start whose names end so, in order. Only mangled names that contain `part` are looked at.
fn named(executable: &Executable<'_>, part: &str, ending: &str) -> Vec<u32> {
    let names = executable.names;
    let find = |from: usize| position_of(part, &names[from..]).map(|at| from + at);
    let beginning = |at: usize| names[..at].iter().rposition(|&byte| byte == 0).map_or(0, |end| end as u32 + 1);
    let matches = |&at: &u32| {
        let mangled = name_at(names, at);
        Name::of(mangled).map_or(mangled == ending, |name| name.as_str().ends_with(ending))
    };
    let found = Vec::from_iter(std::iter::successors(find(0), |at| find(at + 1)).map(beginning).filter(matches));
    let range = found.first().copied().unwrap_or(u32::MAX)..=found.last().copied().unwrap_or(0);
    let is_found = |function: &&Function| range.contains(&function.name) && found.binary_search(&function.name).is_ok();
    executable.functions.iter().filter(is_found).map(|function| function.start).collect()
}

fn anchors(executable: &Executable<'_>) -> Result<Anchors, String> {
    let start = executable.start;
    let at = move |address: usize| start.wrapping_add(address.wrapping_sub(code::image()) as u64);
    let anchors = Anchors {
        pads: at(PADS.0.address()),
        countdown: at(meter::COUNTDOWN.address()),
        watched: at(WATCHED[0].address()),
        thunk: at(thunks::narrow as *const () as usize),
        wide_thunk: at(thunks::wide as *const () as usize),
        scratch: Some(at(SCRATCH.address())),
        counter_features: at(COUNTER_FEATURES.address()),
        wrapper: Box::new(move |kind| watch::wrapper(kind).map(at)),
    };
    let is_near = executable.text.contains(&anchors.thunk) && anchors.pads - start < i32::MAX as u64 - 2 * ROOM as u64;
    if is_near { Ok(anchors) } else { Err("rerace is in a shared library, or the executable is over 2 GiB".to_owned()) }
}
