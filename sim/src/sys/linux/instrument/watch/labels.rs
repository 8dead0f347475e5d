//! The labels of places, which a worker's seeds share since demangling is slow.
//!
//! No run can tell whether a label was known. Recalling one makes a single allocation of its exact length, and so must
//! working out one that is remembered, since a program's own allocator would see any difference.

use std::io;

use crate::sys::linux::base::plain::{self, Plain};

const SLOTS: usize = 1024;
const LONGEST: usize = 240;

/// A length, and that many bytes.
type Text = (usize, [u8; LONGEST]);

/// By a place's id. A later one takes an earlier one's slot.
static IDS: Plain<&[Plain<u64>]> = Plain::new(&[]);
static TEXTS: Plain<&[Plain<Text>]> = Plain::new(&[]);

pub(super) fn prepare() -> io::Result<()> {
    // SAFETY: both hold only integers.
    unsafe {
        IDS.set(plain::shared(c"rerace-places", SLOTS)?);
        TEXTS.set(plain::shared(c"rerace-labels", SLOTS)?);
    }
    Ok(())
}

fn slot_of(id: u64) -> usize {
    (id >> (u64::BITS - SLOTS.ilog2())) as usize
}

pub(super) fn recall(id: u64) -> Option<String> {
    let (length, text) = (id != 0 && IDS.get()[slot_of(id)].get() == id).then(|| TEXTS.get()[slot_of(id)].get())?;
    str::from_utf8(&text[..length]).ok().map(str::to_owned)
}

pub(super) fn remember(id: u64, label: &str) {
    let mut text = [0; LONGEST];
    if let Some(start) = text.get_mut(..label.len()) {
        start.copy_from_slice(label.as_bytes());
        // The process may be killed at any moment.
        IDS.get()[slot_of(id)].set(0);
        TEXTS.get()[slot_of(id)].set((label.len(), text));
        IDS.get()[slot_of(id)].set(id);
    }
}
