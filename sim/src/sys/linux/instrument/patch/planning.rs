//! Picking the functions to patch, and gathering their pads into a plan.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;

use super::table::{Function, name_at, position_of};
use super::{COUNTER_FEATURES, Executable, Kind, MOST_SITES, PADS, ROOM, SCRATCH, Site, Table, WATCHED};
use crate::sys::linux::base::names::Name;
use crate::sys::linux::base::{code, meter, mode};
use crate::sys::linux::instrument::libraries::std::{self as rust, Symbol};
use crate::sys::linux::instrument::libraries::tokio;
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
    /// The stub of each call to a lock, with the flags of its site.
    pub locks: Vec<(u64, u8)>,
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
    let schedulers = named(executable, "", tokio::SCHEDULE);
    let (weak, parks) = (named(executable, "", rust::WEAK_EXCHANGE), rust::PARK.map(|it| named(executable, "", it)));
    let waits = rust::WAITS.map(|it| named(executable, rust::CONDVAR, it));
    let mut functions = executable.functions.clone();
    functions.dedup_by_key(|function| function.start);

    let text = executable.bytes(executable.text.clone()).ok_or("the executable's code is cut short")?;
    let candidates = sites::candidates(text).into_iter().map(|at| executable.offset(executable.text.start + at as u64));
    let containing = |at: u32| functions.partition_point(|function| function.start <= at).checked_sub(1);
    let mut wanted = Vec::from_iter(candidates.chain(entries.keys().copied()).filter_map(containing));
    wanted.sort_unstable();
    wanted.dedup();

    let stubs = selection.locks.iter().filter_map(|&(address, flags)| sites::stub_of_lock(executable, address, flags));
    stubs.for_each(|window| pads.add(&window));
    let (mut patched_up_to, code) = (0, Code::new(executable, file, &functions));
    for index in wanted {
        let Function { start, name, .. } = functions[index];
        let (entry, name) = (entries.get(&start).copied(), name_at(executable.names, name));
        let rust_name = Name::of(name);
        let is_wanted =
            rust_name.as_ref().map_or(selection.has_c || executable.names.is_empty(), |it| !it.starts_with_any(&OURS));
        if start < patched_up_to || !(entry.is_some() || is_wanted) {
            continue;
        }
        let Some((addresses, far_targets)) = code.of(index, selection.has_c && rust_name.is_none()) else { continue };
        patched_up_to = executable.offset(addresses.end);
        let first = pads.sites.len();
        sites::windows(executable, addresses, entry, far_targets).iter().for_each(|window| pads.add(window));
        for site in &mut pads.sites[first..] {
            let kind = match site.kind() {
                Kind::CompareAndSwap if weak.binary_search(&start).is_ok() => Kind::WeakCompareAndSwap,
                Kind::Update if parks.iter().any(|starts| starts.contains(&start)) => Kind::Park,
                Kind::Swap if waits.iter().any(|starts| starts.contains(&start)) => Kind::Wait,
                kind => kind,
            };
            *site = Site::new(site.at, kind, site.traits);
        }
    }
    if pads.bytes.len() > ROOM || pads.sites.len() > MOST_SITES {
        return Err(format!("the executable has {} atomic instructions, which is too many", pads.sites.len()));
    }
    let (Pads { sites, patches, bytes, .. }, names) = (&*pads, executable.names);
    let (functions, schedulers, unlocked) = (&functions[..], &schedulers[..], &pads.unlocked()[..]);
    let notes = &notes(executable, file).join("\n");
    let hides_loads =
        sites.iter().all(|site| site.kind() != Kind::Load) && position_of(rust::THREAD_BODY.0, names).is_some();
    Ok(Table { sites, patches, functions, schedulers, pads: bytes, unlocked, names, notes, hides_loads, file }.write())
}

/// Where the functions of an executable lie, and what leads into them.
pub(super) struct Code<'a> {
    executable: &'a Executable<'a>,
    file: &'a [u8],
    functions: &'a [Function],
    /// These two are slow to work out, and only C code needs them.
    far_targets: OnceCell<Vec<u64>>,
    described: OnceCell<Vec<Range<u64>>>,
}

impl<'a> Code<'a> {
    pub fn new(executable: &'a Executable<'a>, file: &'a [u8], functions: &'a [Function]) -> Code<'a> {
        Code { executable, file, functions, far_targets: OnceCell::new(), described: OnceCell::new() }
    }

    /// The addresses of this function, and for one in C, wherever a long jump may lead. `None` if it must be left alone.
    pub fn of(&self, index: usize, is_c: bool) -> Option<(Range<u64>, Option<&[u64]>)> {
        let (executable, Function { start, end, .. }) = (self.executable, self.functions[index]);
        let far_targets = if is_c {
            // What has no unwind table came from no compiler, and may be copied elsewhere to run, as V8's built-ins are.
            let described = self.described.get_or_init(|| super::executable::described(self.file).unwrap_or_default());
            described.binary_search_by_key(&executable.address(start), |function| function.start).ok()?;
            let text = executable.bytes(executable.text.clone())?;
            Some(self.far_targets.get_or_init(|| sites::far_targets(text, executable.text.start)).as_slice())
        } else {
            None
        };
        // A very short function needs the padding after it to have room for a jump.
        let next = self.functions.get(index + 1).map_or(end, |next| next.start);
        let gap = executable.bytes(executable.address(end)..executable.address(next)).unwrap_or_default();
        let end = end + gap.iter().take_while(|&&byte| byte == 0xcc).count() as u32;
        Some((executable.address(start)..executable.address(end), far_targets))
    }
}

/// What the user must be told of an executable.
fn notes(executable: &Executable<'_>, file: &[u8]) -> Vec<&'static str> {
    const STRIPPED: &str = "the program is stripped, so tasks keep their order, threads may not be switched at loads and \
                            stores, and other switches are named by address; set strip = \"debuginfo\" or less";
    if executable.names.is_empty() {
        return Vec::from_iter(position_of(rust::SOURCES, file).map(|_| STRIPPED));
    }
    let has = |start: &str, symbol| !named(executable, start, symbol).is_empty();
    [rust::check(has), tokio::check(has)].into_iter().flatten().collect()
}

/// The functions whose entries are sites, by where they start.
fn entries(executable: &Executable<'_>) -> BTreeMap<u32, Kind> {
    let mut wanted = vec![(rust::LOAD, Kind::Load), (rust::STORE, Kind::Store), (tokio::POLL, Kind::Poll)];
    if named(executable, "", rust::DEFAULT_ALLOCATOR).is_empty() {
        wanted.extend(rust::ALLOCATES.map(|name| ((name, name), Kind::Allocate)));
        wanted.extend(rust::FREES.map(|name| ((name, name), Kind::Free)));
    }
    let starts = |(symbol, kind)| named(executable, "", symbol).into_iter().map(move |start| (start, kind));
    wanted.into_iter().flat_map(starts).collect()
}

/// Where the functions start whose names begin and end so, in order.
fn named(executable: &Executable<'_>, start: &str, (part, ending): Symbol) -> Vec<u32> {
    let names = executable.names;
    let find = |from: usize| position_of(part, &names[from..]).map(|at| from + at);
    let beginning = |at: usize| names[..at].iter().rposition(|&byte| byte == 0).map_or(0, |end| end as u32 + 1);
    let matches = |&at: &u32| {
        let mangled = name_at(names, at);
        // Demangling is slow, and a name that lacks the first word cannot begin with it.
        mangled.contains(start.split("::").next().unwrap_or_default())
            && Name::of(mangled)
                .map_or(mangled == ending, |it| it.as_str().starts_with(start) && it.as_str().ends_with(ending))
    };
    let found = Vec::from_iter(std::iter::successors(find(0), |at| find(at + 1)).map(beginning).filter(matches));
    if found.is_empty() {
        return found;
    }
    let range = found[0]..=found[found.len() - 1];
    let is_found = |function: &&Function| range.contains(&function.name) && found.binary_search(&function.name).is_ok();
    executable.functions.iter().filter(is_found).map(|function| function.start).collect()
}

pub(super) fn anchors(executable: &Executable<'_>) -> Result<Anchors, String> {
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
        switches: vec![at(meter::IS_THREADED.address()), at(mode::trapping())],
        hits: at(super::HITS[0].address()),
        wrapper: Box::new(move |kind| watch::wrapper(kind).map(at)),
    };
    let is_near = executable.text.contains(&anchors.thunk) && anchors.pads - start < i32::MAX as u64 - 2 * ROOM as u64;
    if is_near { Ok(anchors) } else { Err("rerace is in a shared library, or the executable is over 2 GiB".to_owned()) }
}
