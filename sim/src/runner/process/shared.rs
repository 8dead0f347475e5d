//! Memory shared with a seed's process: its order goes in, and its progress and its outcome come out.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::SeqCst};

use memmap2::{MmapOptions, MmapRaw};
use nix::sys::memfd::{MFdFlags, memfd_create};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::Request;

/// Messages follow the header's page.
const PAGE: usize = 4096;
/// After a message longer than this, its memory is given back.
const KEPT_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Order<R = Request> {
    pub request: R,
    /// What each fixture's set-up returned.
    pub fixtures: BTreeMap<String, String>,
}

#[repr(C)]
pub(super) struct Header {
    pub steps: AtomicU64,
    /// The length of the message, or zero once it has been taken.
    length: AtomicU64,
    /// The seed's process, or zero.
    pub process: AtomicI32,
    pub awaits_debugger: AtomicBool,
    /// The program's code has stopped, and the simulator is making its report.
    pub is_ending: AtomicBool,
    /// The message is an outcome, and not an order that was never taken.
    pub delivered: AtomicBool,
}

pub(super) struct SharedMemory {
    pub file: File,
    header: MmapRaw,
}

impl SharedMemory {
    pub fn create() -> io::Result<SharedMemory> {
        let file = File::from(memfd_create(c"rerace", MFdFlags::MFD_CLOEXEC)?);
        file.set_len(PAGE as u64)?;
        SharedMemory::open(file)
    }

    pub fn open(file: File) -> io::Result<SharedMemory> {
        Ok(SharedMemory { header: MmapOptions::new().len(PAGE).map_raw(&file)?, file })
    }

    #[allow(unsafe_code)]
    pub fn header(&self) -> &Header {
        const { assert!(size_of::<Header>() <= PAGE) };
        // SAFETY: the page is mapped while `self` lives. It began as zeroes, and every process uses it only as atomics.
        unsafe { &*self.header.as_ptr().cast() }
    }

    pub fn put(&self, message: &impl Serialize) -> io::Result<()> {
        let bytes = serde_json::to_vec(message)?;
        self.file.write_all_at(&bytes, PAGE as u64)?;
        self.header().length.store(bytes.len() as u64, SeqCst);
        Ok(())
    }

    pub fn take<T: DeserializeOwned>(&self) -> io::Result<T> {
        let mut bytes = vec![0; self.header().length.swap(0, SeqCst) as usize];
        self.file.read_exact_at(&mut bytes, PAGE as u64)?;
        if bytes.len() > KEPT_BYTES {
            self.file.set_len(PAGE as u64)?;
        }
        Ok(serde_json::from_slice(&bytes)?)
    }
}
