//! Reads and writes, and waiting for them.

use libc::iovec;

use super::{memory, offer_preemption, refuse};
use crate::kernel::fd::Fd;
use crate::kernel::net::{Direction, Received, Transport};
use crate::kernel::{Call, Errno, FileId, Kernel, Result};
use crate::model::source::PointKind;
use crate::sys::linux::base::mode::{peek, privately};
use crate::sys::linux::host::output;
use crate::sys::{Spin, checkpoint, kernel, spin, wait_until};

/// Repeats `attempt` while it would block, unless the file is non-blocking or its timeout runs out.
#[inline]
pub(super) fn blocking<T>(
    fd: Fd,
    call: Call,
    direction: Direction,
    dont_wait: bool,
    mut attempt: impl FnMut(&mut Kernel, FileId) -> Result<T>,
) -> Result<T> {
    let mut limit = None;
    let result = wait_until(|kernel| {
        let Ok(file) = kernel.file_of(fd) else { return Some(Err(Errno::BADF)) };
        let result = attempt(kernel, file);
        if !matches!(result, Err(Errno::AGAIN)) || dont_wait || kernel.file_table.is_nonblocking(file) {
            return Some(result);
        }
        let until = *limit
            .get_or_insert_with(|| kernel.network().timeout(file, direction).map(|timeout| kernel.now() + timeout));
        if until.is_some_and(|until| kernel.now() >= until) {
            return Some(result);
        } else if kernel.threads.is_signalled() {
            return Some(Err(Errno::INTR));
        }
        kernel.files().watch(file);
        kernel.sched().block(call, until);
        None
    });
    if matches!(result, Err(Errno::AGAIN)) {
        spin(Spin::SystemCall);
    }
    result
}

/// The flags of a socket call. A plain read or write has none, and works on any file.
pub(super) fn check_flags(fd: Fd, flags: Option<i32>) -> Result<i32> {
    let Some(flags) = flags else { return Ok(0) };
    if flags & (libc::MSG_OOB | libc::MSG_ERRQUEUE | libc::MSG_FASTOPEN) != 0 {
        refuse(&format!("sending or receiving with the flags {flags:#x}"));
    }
    peek(|kernel| kernel.socket_kind(fd)).map(|_| flags)
}

fn receive(fd: Fd, into: &mut [u8], flags: i32) -> Result<Received> {
    let (peeks, dont_wait) = (flags & libc::MSG_PEEK != 0, flags & libc::MSG_DONTWAIT != 0);
    let once = |into: &mut [u8]| {
        blocking(fd, Call::Read, Direction::Receive, dont_wait, |kernel, file| kernel.receive(file, into, peeks))
    };
    let mut received = once(into)?;
    while flags & libc::MSG_WAITALL != 0
        && !peeks
        && received.from.is_none()
        && (1..into.len()).contains(&received.count)
    {
        match once(&mut into[received.count..]) {
            Ok(Received { count: count @ 1.., .. }) => received.count += count,
            _ => break,
        }
    }
    Ok(received)
}

/// Stores the sender's address, if it is wanted, and gives the call's result.
pub(super) unsafe fn report(received: &Received, flags: i32, address: usize, length: usize) -> Result<usize> {
    if address != 0 {
        let bytes = privately(|| received.from.as_ref().map(memory::encode_address).unwrap_or_default());
        // Linux gives no address at all for an unnamed sender.
        let bytes = if bytes.len() == size_of::<libc::sa_family_t>() { &[] } else { &bytes[..] };
        // SAFETY: the caller passes the call's address and its length.
        unsafe { memory::write_sized(address, length, bytes) }?;
    }
    Ok(if flags & libc::MSG_TRUNC != 0 { received.length.max(received.count) } else { received.count })
}

#[inline(always)]
pub(super) unsafe fn receive_from(
    fd: Fd,
    buffer: usize,
    size: usize,
    flags: Option<i32>,
    address: usize,
    length: usize,
) -> Result<usize> {
    // SAFETY: this is the call's buffer.
    let into = unsafe { memory::slice_mut(buffer, size) };
    // Unlike a `recv`, a `read` of nothing never waits, and takes no datagram.
    if size == 0 && flags.is_none() && kernel(|kernel| kernel.reads_nothing_at_once(fd)) {
        return Ok(0);
    } else if flags.unwrap_or(0) == 0
        && address == 0
        && let Some(result) = kernel(|kernel| kernel.network().receive_polled(fd, into))
    {
        if matches!(result, Err(Errno::AGAIN)) {
            spin(Spin::SystemCall);
        }
        return result;
    }
    // SAFETY: these are the call's address and its length.
    unsafe { receive_from_any(fd, into, flags, address, length) }
}

#[inline(never)]
unsafe fn receive_from_any(
    fd: Fd,
    into: &mut [u8],
    flags: Option<i32>,
    address: usize,
    length: usize,
) -> Result<usize> {
    let flags = check_flags(fd, flags)?;
    // SAFETY: the caller passes the call's address and its length.
    unsafe { report(&receive(fd, into, flags)?, flags, address, length) }
}

pub(super) unsafe fn scatter(fd: Fd, vectors: &[iovec], flags: i32) -> Result<Received> {
    let size = vectors.iter().fold(0_usize, |size, vector| size.saturating_add(vector.iov_len));
    let mut buffer = privately(|| vec![0; size.min(1 << 20)]);
    let received = receive(fd, &mut buffer, flags)?;
    let mut left = &buffer[..received.count];
    for vector in vectors {
        // SAFETY: the caller passes the call's vectors.
        let into = unsafe { memory::slice_mut(vector.iov_base as usize, vector.iov_len.min(left.len())) };
        into.copy_from_slice(&left[..into.len()]);
        left = &left[into.len()..];
    }
    Ok(received)
}

pub(super) unsafe fn read_vector(fd: Fd, vectors: usize, count: i32) -> Result<usize> {
    // SAFETY: these are the call's vectors.
    unsafe { scatter(fd, memory::slice(vectors, count.max(0) as usize), 0) }.map(|received| received.count)
}

#[inline(always)]
pub(super) fn send(fd: Fd, bytes: &[u8], flags: Option<i32>, address: &[u8]) -> Result<usize> {
    let is_plain = flags.unwrap_or(0) & !libc::MSG_NOSIGNAL == 0;
    let Some(result) = kernel(|kernel| is_plain.then(|| kernel.network().send_polled(fd, bytes))?) else {
        return send_to_any(fd, bytes, flags, address);
    };
    if result.map_or_else(|error| error == Errno::AGAIN, |count| count < bytes.len()) {
        spin(Spin::SystemCall);
    }
    result
}

#[inline(never)]
fn send_to_any(fd: Fd, bytes: &[u8], flags: Option<i32>, address: &[u8]) -> Result<usize> {
    if fd == 1 || fd == 2 {
        output::write(fd == 2, bytes);
        return Ok(bytes.len());
    }
    let dont_wait = check_flags(fd, flags)? & libc::MSG_DONTWAIT != 0;
    let transport = peek(|kernel| kernel.socket_kind(fd)).ok().map(|(_, transport, _)| transport);
    if transport.is_some() {
        checkpoint("send", PointKind::Send);
    }
    // A blocking write goes on until all is sent. One that must stop early reports what it did send.
    let mut sent = 0;
    let result = blocking(fd, Call::Write, Direction::Send, dont_wait, |kernel, file| {
        let named = transport == Some(Transport::Datagram) && !address.is_empty();
        let to = named.then(|| memory::decode_address(address)).transpose()?;
        let count = kernel.send(file, &bytes[sent..], to)?;
        sent += count;
        if sent < bytes.len() && kernel.file_table.is_stream(file) { Err(Errno::AGAIN) } else { Ok(()) }
    });
    if transport.is_none() {
        // An eventfd or a pipe is how one thread wakes another that waits in epoll.
        offer_preemption();
    }
    if sent > 0 { Ok(sent) } else { result.map(|()| 0) }
}

#[inline(always)]
pub(super) unsafe fn send_to(
    fd: Fd,
    buffer: usize,
    size: usize,
    flags: Option<i32>,
    address: usize,
    length: u32,
) -> Result<usize> {
    // SAFETY: these are the call's buffer and address.
    unsafe { send(fd, memory::slice(buffer, size), flags, memory::slice(address, length as usize)) }
}

pub(in crate::sys) unsafe fn gather(vectors: usize, count: usize) -> Vec<u8> {
    // SAFETY: the caller passes the call's vectors.
    privately(|| unsafe {
        let pieces = memory::slice::<iovec>(vectors, count).iter();
        pieces.map(|vector| memory::slice(vector.iov_base as usize, vector.iov_len)).collect::<Vec<&[u8]>>().concat()
    })
}

pub(super) unsafe fn write_vector(fd: Fd, vectors: usize, count: i32) -> Result<usize> {
    // SAFETY: these are the call's vectors.
    send(fd, &unsafe { gather(vectors, count.max(0) as usize) }, None, &[])
}
