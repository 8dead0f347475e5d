//! Who a process is, and what it asks about its machine.

use libc::*;

use super::arguments::Ptr;
use super::real_files;
use crate::kernel::files::MEMORY;
use crate::kernel::process::Ids;
use crate::kernel::{Errno, Result};
use crate::sys::kernel;

/// Its groups, or else its users.
fn ids(is_group: bool) -> Ids {
    kernel(|kernel| if is_group { kernel.process().identity.groups } else { kernel.process().identity.users })
}

fn given(id: u32) -> Option<u32> {
    Some(id).filter(|&id| id != u32::MAX)
}

pub(super) fn get_id(is_group: bool, which: usize) -> u32 {
    ids(is_group)[which]
}

pub(super) fn get_ids(is_group: bool, real: Ptr<u32>, effective: Ptr<u32>, saved: Ptr<u32>) -> Result<()> {
    [real, effective, saved].into_iter().zip(ids(is_group)).try_for_each(|(out, id)| out.write(id))
}

pub(super) fn set_id(is_group: bool, id: u32) -> Result<()> {
    let id = given(id).ok_or(Errno::INVAL)?;
    kernel(|kernel| {
        kernel
            .process()
            .identity
            .change(is_group, |_, is_root| [is_root.then_some(id), Some(id), is_root.then_some(id)])
    })
}

pub(super) fn set_two_ids(is_group: bool, real: u32, effective: u32) -> Result<()> {
    let (real, effective) = (given(real), given(effective));
    let change = |old: Ids, _| {
        let saves = real.is_some() || effective.is_some_and(|effective| effective != old[0]);
        [real, effective, saves.then_some(effective.unwrap_or(old[1]))]
    };
    kernel(|kernel| kernel.process().identity.change(is_group, change))
}

pub(super) fn set_ids(is_group: bool, real: u32, effective: u32, saved: u32) -> Result<()> {
    kernel(|kernel| kernel.process().identity.change(is_group, |_, _| [real, effective, saved].map(given)))
}

pub(super) fn getgroups(room: c_int, out: Ptr<u32>) -> Result<usize> {
    let groups = kernel(|kernel| kernel.process().identity.more_groups.clone());
    match usize::try_from(room) {
        Ok(0) => {}
        Ok(room) if room >= groups.len() => out.slice_mut(groups.len())?.copy_from_slice(&groups),
        _ => return Err(Errno::INVAL),
    }
    Ok(groups.len())
}

pub(super) fn setgroups(count: u32, groups: Ptr<u32>) -> Result<()> {
    kernel(|kernel| match &mut kernel.process().identity {
        identity if identity.is_root() => {
            groups.slice(count as usize).map(|groups| identity.more_groups = groups.to_vec())
        }
        _ => Err(Errno::PERM),
    })
}

pub(in crate::sys) fn getrandom(buffer: Ptr<u8>, length: usize) -> Result<usize> {
    let buffer = buffer.slice_mut(length)?;
    kernel(|kernel| kernel.fill_random(buffer));
    Ok(length)
}

/// The current node's name and a zero byte.
pub(in crate::sys) fn host_name() -> Vec<u8> {
    kernel(|kernel| [kernel.run.nodes.name(kernel.current_node()).as_bytes(), &[0]].concat())
}

pub(super) fn uname(out: Ptr<utsname>) -> Result<()> {
    let mut names = real_files::system_names();
    names.nodename.fill(0);
    names.nodename.iter_mut().zip(host_name()).take(64).for_each(|(place, byte)| *place = byte as c_char);
    out.write(names)
}

pub(super) fn sysinfo(out: Ptr<sysinfo>) -> Result<()> {
    let (uptime, [totalram, freeram]) = (kernel(|kernel| kernel.run.clock.monotonic()).as_secs() as i64, [MEMORY; 2]);
    // SAFETY: all zeroes is a valid `sysinfo`.
    out.write(sysinfo { uptime, totalram, freeram, procs: 1, mem_unit: 1, ..unsafe { std::mem::zeroed() } })
}
