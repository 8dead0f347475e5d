//! The temporary file is renamed into place without being synced. After a power cut the name can lead to a file whose
//! bytes never reached the disk, so both the old and the new contents are gone.
//!
//! untitaker/rust-atomicwrites#37. Buggy: 0.2.4. Fixed: 0.2.5.

use std::fs;
use std::io::Write;

use atomicwrites::{AllowOverwrite, AtomicFile};
use rerace::{Sim, always, secs};

fn contents(revision: u64) -> Vec<u8> {
    format!("revision = {revision}\n").repeat(50).into_bytes()
}

pub fn body(sim: Sim) -> anyhow::Result<()> {
    let store = sim.node("store");
    let path = store.disk().path().join("settings");
    fs::write(&path, contents(0))?;
    store.disk().sync();

    let (cut, settings) = (store.power_cut_within(secs(1)), AtomicFile::new(&path, AllowOverwrite));
    store.thread(move || {
        (1..=3).for_each(|revision| settings.write(|file| file.write_all(&contents(revision))).unwrap())
    });
    let _down = cut.wait()?;

    let found = fs::read(path)?;
    always!("whole", (0..=3).any(|revision| found == contents(revision)), "{} bytes that are no revision", found.len());
    Ok(())
}
