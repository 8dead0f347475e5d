//! Making sure that a job, which runs the program again up to its first sweep, arrives at the one that launched it.

use std::collections::BTreeSet;
use std::sync::Mutex;

use crate::runner::process::Entry;

/// Refuses a second sweep behind the same entry, whose jobs would run the first one's scenario.
pub(super) fn claim(entry: &Entry) -> Result<(), String> {
    static CLAIMED: Mutex<BTreeSet<Option<String>>> = Mutex::new(BTreeSet::new());
    let test = match entry {
        Entry::Main | Entry::Suite(_) => None,
        Entry::Test(name) => Some(name.clone()),
    };
    if CLAIMED.lock().expect("no holder panics").insert(test) {
        return Ok(());
    }
    Err("a sweep has already run here, and its jobs never get past it; give each sweep a test of its own".to_owned())
}
