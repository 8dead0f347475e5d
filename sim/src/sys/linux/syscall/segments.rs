//! System V's shared memory. A segment is a file in memory that has no descriptor, and each node has its own keys.
//!
//! Permissions are read back, and not checked.

use std::rc::Rc;

use libc::*;

use super::arguments::Ptr;
use super::space::PAGE;
use super::{Caller, memory, refuse};
use crate::kernel::files::Point;
use crate::kernel::process::Pid;
use crate::kernel::{Errno, FileId, NodeId, Result};
use crate::sys::linux::base::mode::{SeedCell, kernel, peek, privately};

/// Whoever has it attached holds a reference.
pub(super) struct Segment {
    file: FileId,
    size: usize,
}

struct Entry {
    id: c_int,
    node: NodeId,
    /// `None` once it has been removed. It goes when nothing has it attached.
    key: Option<key_t>,
    mode: u16,
    creator: (Pid, u32, u32),
    segment: Rc<Segment>,
}

/// The last id that was given out, and the segments.
static SEGMENTS: SeedCell<(c_int, Vec<Entry>)> = SeedCell::new((0, Vec::new()));

/// Finds one of the current node's.
fn with_entry<T>(is_it: impl Fn(&Entry) -> bool, act: impl FnOnce(&mut Entry) -> T) -> Option<T> {
    let node = peek(|kernel| kernel.current_node());
    SEGMENTS.with(|(_, all)| {
        let gone = all.extract_if(.., |it| it.key.is_none() && Rc::strong_count(&it.segment) == 1);
        gone.for_each(|it| kernel(|kernel| kernel.discard(it.segment.file)));
        all.iter_mut().find(|it| it.node == node && is_it(it)).map(act)
    })
}

pub(super) fn shmget(key: key_t, size: usize, flags: c_int) -> Result<c_int> {
    match with_entry(|it| key != IPC_PRIVATE && it.key == Some(key), |it| (it.id, it.segment.size)) {
        Some(_) if flags & (IPC_CREAT | IPC_EXCL) == IPC_CREAT | IPC_EXCL => return Err(Errno::EXIST),
        Some((id, own)) => return if size <= own { Ok(id) } else { Err(Errno::INVAL) },
        None if key != IPC_PRIVATE && flags & IPC_CREAT == 0 => return Err(Errno::NOENT),
        None if size == 0 || size > isize::MAX as usize => return Err(Errno::INVAL),
        None if flags & SHM_HUGETLB != 0 => return Err(Errno::NOMEM),
        None => {}
    }
    let (node, creator, file) = kernel(|kernel| {
        let (user, group) = kernel.process().identity.effective();
        let file = kernel.open_memory(b"SYSV", false)?;
        kernel
            .truncate_file(&Point::NONE, file, size.next_multiple_of(PAGE) as u64)
            .inspect_err(|_| kernel.discard(file))?;
        Ok((kernel.current_node(), (kernel.process_id(), user, group), file))
    })?;
    SEGMENTS.with(|(last, all)| {
        *last += 1;
        let segment = Rc::new(Segment { file, size });
        all.push(Entry { id: *last, node, key: Some(key), mode: flags as u16 & 0o777, creator, segment });
        Ok(*last)
    })
}

pub(super) fn shmat(caller: &mut dyn Caller, id: c_int, address: usize, flags: c_int) -> Result<usize> {
    if flags & !SHM_RDONLY != 0 {
        refuse(format_args!("shmat with the flags {flags:#o}"));
    }
    let segment = with_entry(|it| it.id == id, |it| it.segment.clone()).ok_or(Errno::INVAL)?;
    let protection = if flags == 0 { PROT_READ | PROT_WRITE } else { PROT_READ };
    let flags = if address == 0 { MAP_SHARED } else { MAP_SHARED | MAP_FIXED_NOREPLACE };
    let start = memory::map(caller, address, segment.size, protection, flags, Some(segment.file), 0);
    let start = start.map_err(|errno| if errno == Errno::EXIST { Errno::INVAL } else { errno })?;
    privately(|| caller.with_space(&mut |space| Ok((space.segments.insert(start, segment.clone()), start).1)))
}

pub(super) fn shmdt(caller: &mut dyn Caller, start: usize) -> Result<usize> {
    caller.with_space(&mut |space| {
        let size = space.segments.remove(&start).ok_or(Errno::INVAL)?.size;
        space.unmap(start, size)
    })
}

pub(super) fn shmctl(id: c_int, command: c_int, out: Ptr<shmid_ds>) -> Result<()> {
    if ![IPC_RMID, IPC_STAT].contains(&command) {
        refuse(format_args!("shmctl with the command {command}"));
    }
    let act = |entry: &mut Entry| {
        if command == IPC_RMID {
            entry.key = None;
            return Ok(());
        }
        // SAFETY: all zeroes is a valid `shmid_ds`.
        let (mut it, (pid, user, group)) = (unsafe { std::mem::zeroed::<shmid_ds>() }, entry.creator);
        (it.shm_perm.uid, it.shm_perm.cuid, it.shm_perm.gid, it.shm_perm.cgid) = (user, user, group, group);
        (it.shm_perm.__key, it.shm_perm.mode) = (entry.key.unwrap_or(IPC_PRIVATE), entry.mode);
        (it.shm_segsz, it.shm_cpid) = (entry.segment.size, pid);
        it.shm_nattch = Rc::strong_count(&entry.segment) as u64 - 1;
        out.write(it)
    };
    with_entry(|it| it.id == id, act).ok_or(Errno::INVAL)?
}
