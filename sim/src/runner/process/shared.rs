//! Memory shared with a seed's process: its order goes in, and its progress and its outcome come out.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::SeqCst};

use memmap2::{MmapOptions, MmapRaw};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::bell::{Bell, Slot};
use crate::model::Request;

/// The message follows the header.
const MESSAGE: usize = size_of::<Header>();
/// How much is mapped. A longer message takes system calls, and its memory is given back.
const MAPPED: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Order<R = Request> {
    pub request: R,
    /// What each fixture's set-up returned.
    pub fixtures: BTreeMap<String, String>,
    /// The process may stay at the run's checkpoint, and make copies of itself.
    pub may_copy: bool,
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
    /// The process that is forked for this order is to make ready for rewinding.
    pub may_rewind: AtomicBool,
    /// The run changed nothing but memory.
    pub left_no_trace: AtomicBool,
    /// The process that is waiting for an order is at a checkpoint.
    pub is_at_checkpoint: AtomicBool,
    /// For a process that is waiting for one. Any other is forked by the worker, which is told through its socket.
    pub order: Slot,
    /// From a seed's process once it has been rewound, or its copy has ended. It has the CPU time that they have used, and
    /// the status that `wait` gave or an error's number negated.
    pub waiting: Slot,
    /// From the worker once a seed's process has ended, with the same.
    pub ended: Slot,
    /// Rung with either of those two.
    pub for_runner: Bell,
    pub for_seed: Bell,
}

pub(super) struct SharedMemory {
    pub file: File,
    memory: MmapRaw,
}

impl SharedMemory {
    pub fn create() -> io::Result<SharedMemory> {
        let file = crate::sys::memory_file(c"rerace")?;
        file.set_len(MAPPED as u64)?;
        SharedMemory::open(file)
    }

    pub fn open(file: File) -> io::Result<SharedMemory> {
        Ok(SharedMemory { memory: MmapOptions::new().len(MAPPED).map_raw(&file)?, file })
    }

    #[allow(unsafe_code)]
    pub fn header(&self) -> &Header {
        // SAFETY: the page is mapped while `self` lives. It began as zeroes, and every process uses it only as atomics.
        unsafe { &*self.memory.as_ptr().cast() }
    }

    /// The mapped room for a message.
    #[allow(unsafe_code)]
    fn with_room<R>(&self, act: impl FnOnce(&mut [u8]) -> R) -> R {
        // SAFETY: these bytes are mapped, and the processes take turns at them.
        act(unsafe { std::slice::from_raw_parts_mut(self.memory.as_mut_ptr().add(MESSAGE), MAPPED - MESSAGE) })
    }

    pub fn put(&self, message: &impl Serialize) -> io::Result<()> {
        let length = self.with_room(|room| postcard::to_slice(message, room).map(|used| used.len())).or_else(|_| {
            let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
            self.file.write_all_at(&bytes, MESSAGE as u64).map(|()| bytes.len())
        })?;
        self.header().length.store(length as u64, SeqCst);
        Ok(())
    }

    pub fn take<T: DeserializeOwned>(&self) -> io::Result<T> {
        let length = self.header().length.swap(0, SeqCst) as usize;
        if MESSAGE + length <= MAPPED {
            return self.with_room(|room| postcard::from_bytes(&room[..length])).map_err(io::Error::other);
        }
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, MESSAGE as u64)?;
        self.file.set_len(MAPPED as u64)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }
}
