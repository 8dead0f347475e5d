//! The calls that read, write, resize or sync a regular file.

use std::ops::Range;

use libc::*;

use super::arguments::{Open, Text};
use super::mappings;
use super::points::Verb;
use crate::kernel::disk::Access;
use crate::kernel::fd::Nature;
use crate::kernel::files::{Depth, InodeId, Place, Subject, flags};
use crate::kernel::{Errno, FileId, NodeId, Result};
use crate::sys::linux::base::mode::{kernel, peek};
use crate::sys::linux::host::ending;

const BESIDE_DISK: &str =
    "a power cut struck a node that has also written files outside node.disk().path(), and those lost nothing";
const NO_DISK: &str = "a power cut struck a node that has no disk, so it was only a crash. Files can be lost only under \
    node.disk().path()";

/// What an open file is, unless it is open only as a path.
pub(super) fn nature_of(file: FileId) -> Result<Nature> {
    peek(
        |kernel| if kernel.file_table.is_only_a_path(file) { Err(Errno::BADF) } else { kernel.file_table.nature(file) },
    )
}

pub(super) fn read(file: FileId, into: &mut [u8], at: Option<u64>) -> Result<usize> {
    Verb::reads("read", Access::READ).make(Subject::File(file), |kernel, point| {
        mappings::will_write(into.as_ptr().addr(), into.len());
        kernel.read_file(point, file, into, at)
    })
}

/// It writes as if the file had been opened with `more` flags.
pub(super) fn write(file: FileId, bytes: &[u8], at: Option<u64>, more: u32) -> Result<usize> {
    let syncs = (peek(|kernel| kernel.file_table.flags(file))? | more) & flags::O_DSYNC != 0;
    Verb::changes("write", if syncs { Access::SYNCED_WRITE } else { Access::WRITE }).make(
        Subject::File(file),
        |kernel, point| {
            let written = kernel.write_file(point, file, bytes, at, more);
            kernel.behind(file).inode().filter(|_| syncs).inspect(|&inode| mappings::protect(inode));
            written
        },
    )
}

pub(super) fn lseek(Open(file): Open, offset: i64, whence: u32) -> Result<u64> {
    match nature_of(file)? {
        Nature::Stored => kernel(|kernel| kernel.seek(file, offset, whence)),
        _ if whence > SEEK_HOLE as u32 => Err(Errno::INVAL),
        nature if is_stream(nature) => Err(Errno::SPIPE),
        _ => Ok(0),
    }
}

/// Whether it has no offsets.
pub(super) fn is_stream(nature: Nature) -> bool {
    matches!(nature, Nature::Pipe | Nature::Socket | Nature::Special(crate::kernel::fd::Special::Output { .. }))
}

pub(super) fn offset_from(given: i64) -> Result<u64> {
    u64::try_from(given).map_err(|_| Errno::INVAL)
}

pub(super) fn truncate(Text(path): Text, length: i64) -> Result<()> {
    let (length, place) = (offset_from(length)?, Place::here(path));
    Verb::changes("truncate", Access::WRITE)
        .make(Subject::Target(place, 0), |kernel, point| kernel.truncate(point, place, length))
}

pub(super) fn ftruncate(fd: c_int, length: i64) -> Result<()> {
    let (length, Open(file)) = (offset_from(length)?, Open::of(fd)?);
    Verb::changes("truncate", Access::WRITE)
        .make(Subject::File(file), |kernel, point| kernel.truncate_file(point, file, length))
}

pub(super) fn fallocate(Open(file): Open, mode: c_int, start: i64, count: i64) -> Result<()> {
    let (nature, grows) = (nature_of(file)?, mode & FALLOC_FL_KEEP_SIZE == 0);
    if start < 0 || count <= 0 {
        return Err(Errno::INVAL);
    }
    let effects = match mode & !FALLOC_FL_KEEP_SIZE {
        0 => [false, true, grows],
        FALLOC_FL_PUNCH_HOLE if !grows => [true, false, false],
        FALLOC_FL_ZERO_RANGE => [true, true, grows],
        _ => return Err(Errno::OPNOTSUPP),
    };
    match nature {
        _ if !flags::writes(peek(|kernel| kernel.file_table.flags(file))?) => return Err(Errno::BADF),
        Nature::Stored => {}
        Nature::Pipe => return Err(Errno::SPIPE),
        _ => return Err(Errno::NODEV),
    }
    let bytes = start as u64..start.checked_add(count).ok_or(Errno::FBIG)? as u64;
    Verb::changes("fallocate", Access::WRITE)
        .make(Subject::File(file), |kernel, point| kernel.allocate(point, file, bytes, effects))
}

pub(super) fn sync_part(verb: &'static str, inode: InodeId, bytes: Range<u64>, depth: Depth) -> Result<()> {
    Verb::changes(verb, Access::SYNC).make(Subject::Inode(inode), |kernel, point| {
        mappings::protect(inode);
        kernel.sync(point, inode, bytes, depth)
    })
}

pub(super) fn fsync(Open(file): Open, is_for_data: bool) -> Result<()> {
    let is_stored = nature_of(file)? == Nature::Stored;
    let inode = peek(|kernel| kernel.behind(file)).inode().filter(|_| is_stored).ok_or(Errno::INVAL)?;
    let (verb, depth) = if is_for_data { ("fdatasync", Depth::Data) } else { ("fsync", Depth::Whole) };
    sync_part(verb, inode, 0..u64::MAX, depth)
}

fn sync_at_point(disk: NodeId) -> Result<()> {
    Verb::changes("sync", Access::SYNC)
        .make(Subject::Disk(disk), |kernel, point| kernel.begin_call(point, format_args!("")))?;
    sync_disk(disk);
    Ok(())
}

pub(super) fn syncfs(Open(file): Open) -> Result<()> {
    nature_of(file)?;
    peek(|kernel| kernel.disk_of(kernel.behind(file).inode()?)).map_or(Ok(()), sync_at_point)
}

/// It is for the calling node's disk, or if that has none for all, and reports no error.
pub(super) fn sync() {
    let own = peek(|kernel| Some(kernel.current_node()).filter(|&node| kernel.disks.has(node)));
    for disk in kernel(|kernel| own.map_or_else(|| kernel.disks.owners(), |own| vec![own])) {
        let _failed = sync_at_point(disk);
    }
}

/// `sync_file_range`, `posix_fadvise` and `readahead`, none of which promises anything.
pub(super) fn advise(Open(file): Open) -> Result<()> {
    if is_stream(nature_of(file)?) { Err(Errno::SPIPE) } else { Ok(()) }
}

pub(crate) fn sync_disk(node: NodeId) {
    kernel(|kernel| {
        mappings::report_writes(kernel);
        kernel.storage().sync_all(node);
        mappings::protect_all();
    });
}

pub(crate) fn cut_power(node: NodeId) {
    kernel(|kernel| {
        match (kernel.disks.has(node), kernel.disks.has_written_elsewhere(node)) {
            // All that a database keeps is on its disk.
            (true, true) if kernel.database_on(node).is_none() => kernel.run.findings.notice(BESIDE_DISK),
            (true, _) => {}
            (false, true) => ending::refuse(&format!(
                "a power cut of {}, which has written files but none under node.disk().path(),",
                kernel.run.nodes.name(node)
            )),
            (false, false) => kernel.run.findings.notice(NO_DISK),
        }
        mappings::report_writes(kernel);
        kernel.storage().cut_power(node);
        mappings::protect_all();
    });
}
