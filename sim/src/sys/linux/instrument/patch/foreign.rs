//! Planning the patches of a [program's](crate::sys::linux::loader) executable.
//!
//! Its pads are too far from the simulator to name its statics. So they count down in an annex, which begins at the first
//! page after the executable, and call through a word there.

use std::ops::Range;

use super::planning::{self, Selection};
use super::{Executable, MOST_SITES, ROOM, Traits, supplement};
use crate::sys::linux::instrument::libraries::go;
use crate::sys::linux::instrument::x86_64::pads::{Anchors, Pads, jump};

/// What lies where in an annex.
pub(in crate::sys) const COUNTDOWN: usize = 0;
pub(in crate::sys) const GATE: usize = 8;
/// It stays zero, so the program learns nothing of the time-stamp counter.
const COUNTER_FEATURES: usize = 16;
/// How many more allocations go to its libc before one comes to the simulator.
pub(in crate::sys) const PASSING: usize = 20;
/// The simulator's own notes on the program.
pub(in crate::sys) const STATE: usize = 24;
/// The addresses of its libc's [`ALLOCATOR`](crate::sys::linux::instrument::x86_64::pads::ALLOCATOR).
pub(in crate::sys) const ALLOCATOR: usize = 64;
const HITS: usize = 4096 - 4 * supplement::MOST_PLAIN_SITES;
pub(super) const WATCHED: usize = 4096;
pub(super) const SUPPLEMENT: usize = WATCHED + MOST_SITES;
pub(in crate::sys) const PADS: usize = SUPPLEMENT + supplement::ROOM;

/// A C program's locks lie in its libc, which is not patched, so its calls to these are sites.
const LOCKS: [(&str, u8); 14] = [
    ("pthread_mutex_lock", Traits::TAKES),
    ("pthread_mutex_trylock", Traits::TAKES),
    ("pthread_mutex_unlock", Traits::RELEASES),
    ("pthread_rwlock_rdlock", Traits::TAKES),
    ("pthread_rwlock_wrlock", Traits::TAKES),
    ("pthread_rwlock_unlock", Traits::RELEASES),
    ("pthread_cond_wait", 0),
    ("pthread_cond_timedwait", 0),
    ("pthread_cond_signal", 0),
    ("pthread_cond_broadcast", 0),
    ("sem_wait", Traits::TAKES),
    ("sem_trywait", Traits::TAKES),
    ("sem_timedwait", Traits::TAKES),
    ("sem_post", Traits::RELEASES),
];

/// Its pads begin with the gate, which stands in for both thunks.
pub(super) fn anchors(executable: &Executable<'_>) -> Anchors {
    let [pads, countdown, watched, counter_features, hits] =
        [PADS, COUNTDOWN, WATCHED, COUNTER_FEATURES, HITS].map(|offset| executable.pages.end + offset as u64);
    let (thunk, wide_thunk, scratch, switches, wrapper) = (pads, pads, None, Vec::new(), Box::new(|_| None));
    Anchors { pads, countdown, watched, thunk, wide_thunk, scratch, counter_features, switches, hits, wrapper }
}

/// The table or the reason why there is none, the first `length` bytes of the file with their patches, and the pads.
pub(in crate::sys) fn plan(file: &[u8], length: usize) -> [Vec<u8>; 3] {
    try_plan(file, length).unwrap_or_else(|reason| [reason.into_bytes(), Vec::new(), Vec::new()])
}

fn try_plan(file: &[u8], length: usize) -> Result<[Vec<u8>; 3], String> {
    let executable = Executable::parse(file)?;
    let Range { start, end } = executable.pages.clone();
    if executable.is_go {
        return Err(go::why_unpatched(&super::find_functions(file, &go::SCHEDULER_LOOP)));
    } else if end - start > i32::MAX as u64 - 2 * ROOM as u64 {
        return Err("it is over 2 GiB".to_owned());
    }
    let mut pads = Pads::new(&executable, anchors(&executable));
    let [gate, passing, allocator] = [GATE, PASSING, ALLOCATOR].map(|offset| end + offset as u64);
    pads.put_gate(gate);
    pads.put_allocator(passing, allocator);
    let locks = executable.stubs_of(file, &LOCKS);
    let table = planning::gather(&executable, file, &mut pads, Selection { has_c: true, locks })?;

    let mut copy = file[..length].to_vec();
    for patch in &pads.patches {
        let (at, to) = (executable.address(patch.at), end as usize + PADS + patch.pad as usize);
        let (bytes, place) = (jump(at as usize, to), executable.bytes(at..at).expect("it was decoded from there"));
        let offset = place.as_ptr() as usize - file.as_ptr() as usize;
        copy.get_mut(offset..offset + bytes.len())
            .ok_or("its code is not where its headers say")?
            .copy_from_slice(&bytes);
    }
    Ok([table, copy, pads.bytes])
}
