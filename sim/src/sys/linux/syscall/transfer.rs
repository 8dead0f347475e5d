//! Reads and writes of any file, and waiting for them.

use libc::*;

use super::arguments::{Open, Ptr};
use super::contents::{self, is_stream, nature_of, offset_from};
use super::{addresses, note_lack, refuse};
use crate::kernel::fd::{Nature, Special};
use crate::kernel::files::{Kind, flags};
use crate::kernel::net::{Direction, Received, Transport};
use crate::kernel::process::Posted;
use crate::kernel::{Call, Errno, FileId, Kernel, Result};
use crate::model::source::PointKind;
use crate::sys::linux::base::mode::{peek, privately};
use crate::sys::linux::host::output;
use crate::sys::linux::host::threads::offer_preemption;
use crate::sys::{Spin, kernel, reach_point, spin, wait_until};

/// The most that one call takes from a socket or a pipe into several buffers, or copies between two files.
const PIECE: usize = 1 << 20;

/// An `iovec`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Vector {
    base: Ptr<u8>,
    length: usize,
}

/// Repeats `attempt` while it would block, unless the file is non-blocking or its timeout runs out.
#[inline]
pub(super) fn blocking<T>(
    file: FileId,
    call: Call,
    direction: Direction,
    dont_wait: bool,
    mut attempt: impl FnMut(&mut Kernel) -> Result<T>,
) -> Result<T> {
    let mut limit = None;
    let result = wait_until(|kernel| {
        let result = kernel.file_table.nature(file).and_then(|_| attempt(kernel));
        if !matches!(result, Err(Errno::AGAIN)) || dont_wait || kernel.file_table.is_nonblocking(file) {
            return Some(result);
        }
        let until = *limit
            .get_or_insert_with(|| kernel.network().timeout(file, direction).map(|timeout| kernel.now() + timeout));
        if until.is_some_and(|until| kernel.now() >= until) {
            return Some(result);
        } else if kernel.threads.is_signalled() {
            return Some(Err(if until.is_some() { Errno::INTR } else { Errno::RESTART }));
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

/// Fails unless this is a socket, and the flags are simulated.
pub(super) fn check_flags(file: FileId, flags: c_int) -> Result<()> {
    if flags & (MSG_OOB | MSG_ERRQUEUE | MSG_FASTOPEN) != 0 {
        refuse(format_args!("sending or receiving with the flags {flags:#x}"));
    }
    peek(|kernel| kernel.socket_kind(file)).map(drop)
}

pub(super) fn receive(file: FileId, into: &mut [u8], flags: c_int) -> Result<Received> {
    let (peeks, dont_wait) = (flags & MSG_PEEK != 0, flags & MSG_DONTWAIT != 0);
    let once = |into: &mut [u8]| {
        blocking(file, Call::Read, Direction::Receive, dont_wait, |kernel| kernel.receive(file, into, peeks))
    };
    let mut received = once(into)?;
    while flags & MSG_WAITALL != 0 && !peeks && received.from.is_none() && (1..into.len()).contains(&received.count) {
        match once(&mut into[received.count..]) {
            Ok(Received { count: count @ 1.., .. }) => received.count += count,
            _ => break,
        }
    }
    Ok(received)
}

/// The short way for the sockets of an event loop. `None` for any other file.
#[inline(always)]
fn receive_polled(file: FileId, into: &mut [u8]) -> Option<Result<usize>> {
    let result = kernel(|kernel| kernel.network().receive_polled(file, into))?;
    if matches!(result, Err(Errno::AGAIN)) {
        spin(Spin::SystemCall);
    }
    Some(result)
}

/// Stores the sender's address, if it is wanted, and gives the call's result.
pub(super) fn report(received: &Received, flags: c_int, address: Ptr<u8>, length: Ptr<u32>) -> Result<usize> {
    if !address.is_null() {
        let bytes = privately(|| received.from.as_ref().map(addresses::encode_address).unwrap_or_default());
        // Linux gives no address at all for an unnamed sender.
        address.fill_sized(length, if bytes.len() == size_of::<sa_family_t>() { &[] } else { &bytes })?;
    }
    Ok(if flags & MSG_TRUNC != 0 { received.length.max(received.count) } else { received.count })
}

#[inline(always)]
pub(super) fn recvfrom(
    Open(file): Open,
    buffer: Ptr<u8>,
    size: usize,
    flags: c_int,
    address: Ptr<u8>,
    length: Ptr<u32>,
) -> Result<usize> {
    #[inline(never)]
    fn from_any(file: FileId, into: &mut [u8], flags: c_int, address: Ptr<u8>, length: Ptr<u32>) -> Result<usize> {
        check_flags(file, flags)?;
        report(&receive(file, into, flags)?, flags, address, length)
    }
    let into = buffer.slice_mut(size)?;
    let polled = if flags == 0 && address.is_null() { receive_polled(file, into) } else { None };
    polled.unwrap_or_else(|| from_any(file, into, flags, address, length))
}

/// Reads at this offset, or else at the file's own.
fn read_into(file: FileId, into: &mut [u8], at: Option<u64>) -> Result<usize> {
    match nature_of(file)? {
        Nature::Stored => contents::read(file, into, at),
        nature if at.is_some() && (is_stream(nature) || !matches!(nature, Nature::Special(_))) => Err(Errno::SPIPE),
        // Unlike a `recv`, a `read` of nothing never waits, and takes no datagram.
        Nature::Socket if into.is_empty() => Ok(0),
        _ => receive_polled(file, into).unwrap_or_else(|| receive(file, into, 0).map(|received| received.count)),
    }
}

pub(super) fn read(Open(file): Open, buffer: Ptr<u8>, size: usize) -> Result<usize> {
    read_into(file, buffer.slice_mut(size)?, None)
}

pub(super) fn pread(fd: c_int, buffer: Ptr<u8>, size: usize, at: i64) -> Result<usize> {
    let at = offset_from(at)?;
    read_into(Open::of(fd)?.0, buffer.slice_mut(size)?, Some(at))
}

/// Room in the simulator's heap, which is aligned as a direct transfer needs.
pub(super) struct Buffer(Vec<u8>, usize);

impl Buffer {
    const ALIGNMENT: usize = 512;

    fn new(length: usize) -> Buffer {
        Buffer(privately(|| vec![0; length + Buffer::ALIGNMENT]), length)
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        let start = self.0.as_ptr().addr().wrapping_neg() % Buffer::ALIGNMENT;
        &mut self.0[start..start + self.1]
    }
}

pub(super) fn vectors_at<'a>(vectors: Ptr<Vector>, count: usize) -> Result<&'a [Vector]> {
    if count > UIO_MAXIOV as usize { Err(Errno::INVAL) } else { vectors.slice(count) }
}

fn total(vectors: &[Vector]) -> Result<usize> {
    let total = vectors.iter().try_fold(0_usize, |total, vector| total.checked_add(vector.length));
    total.filter(|&total| total <= isize::MAX as usize).ok_or(Errno::INVAL)
}

fn scatter(mut bytes: &[u8], vectors: &[Vector]) -> Result<()> {
    vectors.iter().try_for_each(|vector| vector.base.fill(vector.length, bytes).map(|count| bytes = &bytes[count..]))
}

pub(super) fn gather(vectors: &[Vector]) -> Result<Buffer> {
    let (mut buffer, mut at) = (Buffer::new(total(vectors)?), 0);
    for vector in vectors {
        buffer.bytes()[at..at + vector.length].copy_from_slice(vector.base.slice(vector.length)?);
        at += vector.length;
    }
    Ok(buffer)
}

/// Spreads over the buffers as many bytes as `receive` says that it has got.
pub(super) fn into_vectors<T>(vectors: &[Vector], receive: impl FnOnce(&mut [u8]) -> Result<(usize, T)>) -> Result<T> {
    let mut buffer = Buffer::new(total(vectors)?.min(PIECE));
    let (count, result) = receive(buffer.bytes())?;
    scatter(&buffer.bytes()[..count], vectors).map(|()| result)
}

/// The offset of a call with several buffers, for which -1 stands for the file's own.
fn optional_offset(at: i64) -> Result<Option<u64>> {
    Some(at).filter(|&at| at != -1).map(offset_from).transpose()
}

pub(super) fn preadv(fd: c_int, vectors: Ptr<Vector>, count: u32, at: i64) -> Result<usize> {
    offset_from(at).and_then(|_| preadv2(Open::of(fd)?, vectors, count, at, 0))
}

pub(super) fn preadv2(Open(file): Open, vectors: Ptr<Vector>, count: u32, at: i64, flags: c_int) -> Result<usize> {
    let (at, vectors, is_stored) =
        (optional_offset(at)?, vectors_at(vectors, count as usize)?, nature_of(file)? == Nature::Stored);
    if flags & !RWF_HIPRI != 0 && !is_stored {
        return Err(Errno::OPNOTSUPP);
    }
    let mut buffer = Buffer::new(total(vectors)?.min(if is_stored { usize::MAX } else { PIECE }));
    let count = read_into(file, buffer.bytes(), at)?;
    scatter(&buffer.bytes()[..count], vectors).map(|()| count)
}

/// Writes to any file that is not stored. Only a socket call has flags.
#[inline(always)]
pub(super) fn send(file: FileId, bytes: &[u8], flags: Option<c_int>, address: &[u8]) -> Result<usize> {
    let is_plain = flags.unwrap_or(0) & !MSG_NOSIGNAL == 0;
    let result = match kernel(|kernel| is_plain.then(|| kernel.network().send_polled(file, bytes))?) {
        None => send_to_any(file, bytes, flags, address),
        Some(result) => {
            if result.map_or_else(|error| error == Errno::AGAIN, |count| count < bytes.len()) {
                spin(Spin::SystemCall);
            }
            result
        }
    };
    if result == Err(Errno::PIPE) && flags.unwrap_or(0) & MSG_NOSIGNAL == 0 {
        raise_broken_pipe();
    }
    result
}

#[cold]
fn raise_broken_pipe() {
    kernel(|kernel| {
        let source = [kernel.process_id() as u32, kernel.process().identity.users[0]];
        kernel.post_to_self(Posted { number: SIGPIPE, code: SI_USER, source, ..Posted::default() });
    });
}

#[inline(never)]
fn send_to_any(file: FileId, bytes: &[u8], flags: Option<c_int>, address: &[u8]) -> Result<usize> {
    flags.map_or(Ok(()), |flags| check_flags(file, flags))?;
    let transport = peek(|kernel| kernel.socket_kind(file)).ok().map(|(_, transport, _)| transport);
    if transport.is_some() {
        reach_point("send", PointKind::Send);
    }
    // A blocking write goes on until all is sent. One that must stop early reports what it did send.
    let (mut sent, dont_wait) = (0, flags.unwrap_or(0) & MSG_DONTWAIT != 0);
    let result = blocking(file, Call::Write, Direction::Send, dont_wait, |kernel| {
        let named = transport == Some(Transport::Datagram) && !address.is_empty();
        let to = named.then(|| kernel.peer_named(addresses::decode_address(address)?)).transpose()?;
        sent += kernel.send(file, &bytes[sent..], to)?;
        if sent < bytes.len() && kernel.file_table.is_stream(file) { Err(Errno::AGAIN) } else { Ok(()) }
    });
    if transport.is_none() {
        // An eventfd or a pipe is how one thread wakes another that waits in epoll.
        offer_preemption();
    }
    if sent > 0 { Ok(sent) } else { result.map(|()| 0) }
}

#[inline(always)]
pub(super) fn sendto(
    Open(file): Open,
    buffer: Ptr<u8>,
    size: usize,
    flags: c_int,
    address: Ptr<u8>,
    length: u32,
) -> Result<usize> {
    send(file, buffer.slice(size)?, Some(flags), address.slice(length as usize).unwrap_or_default())
}

/// Writes as [`read_into`] reads, and as if the file had been opened with `more` flags.
fn write_from(file: FileId, bytes: &[u8], at: Option<u64>, more: u32) -> Result<usize> {
    match nature_of(file)? {
        Nature::Stored => contents::write(file, bytes, at, more),
        nature if at.is_some() && (is_stream(nature) || !matches!(nature, Nature::Special(_))) => Err(Errno::SPIPE),
        Nature::Special(Special::Output { is_error, program }) => {
            let is_quiet = kernel(|kernel| {
                program
                    .filter(|&pid| kernel.has_process(pid))
                    .inspect(|&pid| kernel.process_of(pid).remember_output(bytes));
                kernel.is_quiet()
            });
            if !is_quiet {
                output::write(is_error, bytes);
            }
            Ok(bytes.len())
        }
        _ => send(file, bytes, None, &[]),
    }
}

pub(super) fn write(Open(file): Open, buffer: Ptr<u8>, size: usize) -> Result<usize> {
    write_from(file, buffer.slice(size)?, None, 0)
}

pub(super) fn pwrite(fd: c_int, buffer: Ptr<u8>, size: usize, at: i64) -> Result<usize> {
    let at = offset_from(at)?;
    write_from(Open::of(fd)?.0, buffer.slice(size)?, Some(at), 0)
}

pub(super) fn pwritev(fd: c_int, vectors: Ptr<Vector>, count: u32, at: i64) -> Result<usize> {
    offset_from(at).and_then(|_| pwritev2(Open::of(fd)?, vectors, count, at, 0))
}

pub(super) fn pwritev2(Open(file): Open, vectors: Ptr<Vector>, count: u32, at: i64, flags: c_int) -> Result<usize> {
    let meanings = [(RWF_DSYNC, O_DSYNC), (RWF_SYNC, O_SYNC), (RWF_APPEND, O_APPEND), (RWF_HIPRI, 0)];
    let more = meanings.iter().filter(|(flag, _)| flags & flag != 0).fold(0, |more, (_, meaning)| more | meaning);
    if meanings.iter().fold(flags, |left, (flag, _)| left & !flag) != 0 {
        return Err(Errno::OPNOTSUPP);
    }
    write_from(file, gather(vectors_at(vectors, count as usize)?)?.bytes(), optional_offset(at)?, more as u32)
}

/// Copies from a regular file. Each side's offset is the one at its address, or without one, the file's own.
fn copy((from, from_at): (FileId, Ptr<i64>), (to, to_at): (FileId, Ptr<i64>), count: usize) -> Result<usize> {
    let [start, at] = [from_at, to_at].map(|place| place.read_if_given().map(offset_from).transpose());
    let (start, at) = (start?.unwrap_or(peek(|kernel| kernel.offset(from))), at?);
    let left = peek(|kernel| kernel.length_of(from)).ok_or(Errno::INVAL)?.saturating_sub(start);
    // What a socket or a pipe does not take has been read in vain.
    let most = if nature_of(to)? == Nature::Stored { PIECE } else { PIECE / 16 };
    let mut buffer = Buffer::new(count.min(most).min(left as usize));
    let read = contents::read(from, buffer.bytes(), Some(start))?;
    let written = if read == 0 { 0 } else { write_from(to, &buffer.bytes()[..read], at, 0)? } as u64;
    at.inspect(|at| to_at.write_if_given((at + written) as i64));
    if from_at.write((start + written) as i64).is_err() {
        kernel(|kernel| kernel.set_offset(from, start + written));
    }
    Ok(written as usize)
}

/// Fails unless the first may be read, and the second written. Says whether the second only appends.
fn check_sides(from: FileId, to: FileId) -> Result<bool> {
    let (from, to) = peek(|kernel| (kernel.file_table.flags(from), kernel.file_table.flags(to)));
    if flags::reads(from?) && flags::writes(to?) { Ok(to? & flags::O_APPEND != 0) } else { Err(Errno::BADF) }
}

pub(super) fn sendfile(Open(to): Open, Open(from): Open, at: Ptr<i64>, count: usize) -> Result<usize> {
    if check_sides(from, to)? && nature_of(to)? != Nature::Pipe {
        return Err(Errno::INVAL);
    }
    copy((from, at), (to, Ptr::NULL), count)
}

pub(super) fn copy_file_range(
    Open(from): Open,
    from_at: Ptr<i64>,
    Open(to): Open,
    to_at: Ptr<i64>,
    count: usize,
    flags: u32,
) -> Result<usize> {
    nature_of(from).and(nature_of(to))?;
    let [source, sink] = [from, to].map(|file| peek(|kernel| kernel.behind(file).inode()));
    let kinds = [source, sink].map(|inode| inode.map(|inode| peek(|kernel| kernel.kind_of(inode))));
    if flags != 0 || kinds != [Some(Kind::File); 2] {
        return Err(if flags == 0 && kinds.contains(&Some(Kind::Folder)) { Errno::ISDIR } else { Errno::INVAL });
    } else if check_sides(from, to)? {
        return Err(Errno::BADF);
    }
    let offset = |file, at: Ptr<i64>| at.read_if_given().map_or(peek(|kernel| kernel.offset(file)), |at| at as u64);
    let (start, at) = (offset(from, from_at), offset(to, to_at));
    let left = peek(|kernel| kernel.length_of(from)).ok_or(Errno::XDEV)?.saturating_sub(start);
    if source == sink && start.abs_diff(at) < left.min(count as u64) {
        return Err(Errno::INVAL);
    }
    copy((from, from_at), (to, to_at), count)
}

pub(super) fn splice() -> Result<()> {
    note_lack("splice");
    Err(Errno::INVAL)
}
