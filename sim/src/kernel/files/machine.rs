//! What the file system asks of the real machine. Nothing here can change a real file.

use std::ops::Range;

use super::{InodeId, Kind};
use crate::kernel::errno::Result;
use crate::model::Secrets;

/// A real file, with no link followed.
pub(crate) struct Description {
    pub kind: Kind,
    /// Without the type.
    pub mode: u32,
    pub user: u32,
    pub group: u32,
    pub length: u64,
    pub links: u32,
    /// Its device and its inode number, by which its other names are known.
    pub identity: (u64, u64),
    /// In seconds since 1970.
    pub modified: i64,
    /// Of a link.
    pub target: Vec<u8>,
}

/// What a worker knows of itself. Every path is absolute.
#[derive(Default)]
pub(crate) struct Facts {
    pub user: u32,
    pub group: u32,
    pub groups: Vec<u32>,
    pub folder: Vec<u8>,
    pub executable: Vec<u8>,
    /// Texts, such as the values of variables, in which the run may have been told of a path.
    pub mentions: Vec<Vec<u8>>,
    pub secrets: Secrets,
}

/// Real pages that hold a file's bytes, so that several addresses can show them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Memory(pub i32);

pub(crate) trait Machine {
    fn facts(&self) -> &Facts;
    fn describe(&self, path: &[u8]) -> Result<Description>;
    fn list(&self, path: &[u8]) -> Result<Vec<Vec<u8>>>;
    /// Whatever lies past the file's end reads as zeros. `file` is the same for each read of one path.
    fn read(&self, file: InodeId, path: &[u8], at: u64, into: &mut [u8]) -> Result<()>;

    fn new_memory(&self, length: u64) -> Result<Memory>;
    fn read_memory(&self, memory: Memory, at: u64, into: &mut [u8]) -> Result<()>;
    fn write_memory(&self, memory: Memory, at: u64, bytes: &[u8]) -> Result<()>;
    fn resize_memory(&self, memory: Memory, length: u64) -> Result<()>;
    fn clear_memory(&self, memory: Memory, bytes: Range<u64>) -> Result<()>;
    /// Its mappings stay.
    fn free_memory(&self, memory: Memory);
    /// The shared mappings that show the machine's copy of this file must show this memory instead.
    fn map_again(&self, file: InodeId, memory: Memory);
}
