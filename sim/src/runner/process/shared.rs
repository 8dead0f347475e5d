//! Memory shared with a seed's process: its order goes in, and its progress and its outcome come out.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::SeqCst};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::Request;

/// Messages follow the header's page.
const PAGE: usize = 4096;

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
    pub made_scratch: AtomicBool,
    pub awaits_debugger: AtomicBool,
    /// The message is an outcome, and not an order that was never taken.
    pub delivered: AtomicBool,
}

pub(super) struct SharedMemory {
    pub file: File,
    header: NonNull<Header>,
}

// SAFETY: the header is all atomics, and stays mapped while the shared memory lives.
unsafe impl Send for SharedMemory {}
// SAFETY: as above.
unsafe impl Sync for SharedMemory {}

impl SharedMemory {
    pub fn create() -> io::Result<SharedMemory> {
        // SAFETY: the name is terminated, and a new descriptor has no other owner.
        let file = unsafe {
            match libc::memfd_create(c"rerace".as_ptr(), libc::MFD_CLOEXEC) {
                ..0 => return Err(io::Error::last_os_error()),
                descriptor => File::from_raw_fd(descriptor),
            }
        };
        file.set_len(PAGE as u64)?;
        SharedMemory::open(file)
    }

    pub fn open(file: File) -> io::Result<SharedMemory> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: this makes a new mapping, of a page that the file has.
        let page = unsafe { libc::mmap(ptr::null_mut(), PAGE, access, libc::MAP_SHARED, file.as_raw_fd(), 0) };
        let header =
            NonNull::new(page.cast()).filter(|_| page != libc::MAP_FAILED).ok_or_else(io::Error::last_os_error)?;
        Ok(SharedMemory { file, header })
    }

    pub fn header(&self) -> &Header {
        // SAFETY: the page is mapped until the shared memory is dropped, and began as zeroes.
        unsafe { self.header.as_ref() }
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
        if bytes.len() > 1 << 20 {
            self.file.set_len(PAGE as u64)?;
        }
        Ok(serde_json::from_slice(&bytes)?)
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: no reference to the header outlives the shared memory.
        unsafe { libc::munmap(self.header.as_ptr().cast(), PAGE) };
    }
}
