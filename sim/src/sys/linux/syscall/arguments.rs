//! The types of a handler's arguments and of its result.
//!
//! Only [decoding](Argument::decode) one is unsafe: that is where the program vouches for its pointers. They are good until
//! the call returns.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::time::Duration;

use libc::{timespec, timeval};

use super::{real_files, refuse};
use crate::kernel::fd::Fd;
use crate::kernel::files::Place;
use crate::kernel::{Errno, FileId, Result};
use crate::sys::linux::base::mode::peek;

pub(in crate::sys) trait Argument: Sized {
    /// # Safety
    /// An address that is not null must point to what the call says that it does.
    unsafe fn decode(raw: usize) -> Result<Self>;
}

/// What a handler can return.
pub(in crate::sys) trait Answer {
    fn encode(self) -> Result<usize>;
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl Argument for $number {
            #[inline(always)]
            unsafe fn decode(raw: usize) -> Result<$number> {
                Ok(raw as $number)
            }
        }

        impl Answer for $number {
            #[inline(always)]
            fn encode(self) -> Result<usize> {
                Ok(self as usize)
            }
        }
    )*};
}
numbers!(usize u64 i64 u32 i32);

impl Answer for () {
    #[inline(always)]
    fn encode(self) -> Result<usize> {
        Ok(0)
    }
}

impl<T: Answer> Answer for Result<T> {
    #[inline(always)]
    fn encode(self) -> Result<usize> {
        self?.encode()
    }
}

impl Argument for bool {
    unsafe fn decode(raw: usize) -> Result<bool> {
        Ok(raw != 0)
    }
}

/// An address in the program's memory, which may be null.
#[repr(transparent)]
pub(in crate::sys) struct Ptr<T>(usize, PhantomData<*mut T>);

impl<T> Clone for Ptr<T> {
    fn clone(&self) -> Ptr<T> {
        *self
    }
}

impl<T> Copy for Ptr<T> {}

impl<T> Argument for Ptr<T> {
    #[inline(always)]
    unsafe fn decode(raw: usize) -> Result<Ptr<T>> {
        Ok(Ptr(raw, PhantomData))
    }
}

impl<T> Ptr<T> {
    pub const NULL: Ptr<T> = Ptr(0, PhantomData);

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    /// For a call whose other arguments say what this one points to.
    #[inline(always)]
    pub fn cast<U>(self) -> Ptr<U> {
        Ptr(self.0, PhantomData)
    }

    /// What lies so many bytes further on, in the same structure or array.
    pub fn field<U>(self, offset: usize) -> Ptr<U> {
        Ptr(if self.is_null() { 0 } else { self.0.wrapping_add(offset) }, PhantomData)
    }

    #[inline(always)]
    pub fn read_if_given(self) -> Option<T> {
        // SAFETY: the program has vouched for the address.
        (!self.is_null()).then(|| unsafe { (self.0 as *const T).read_unaligned() })
    }

    #[inline(always)]
    pub fn read(self) -> Result<T> {
        self.read_if_given().ok_or(Errno::FAULT)
    }

    #[inline(always)]
    pub fn write(self, value: T) -> Result<()> {
        // SAFETY: the program has vouched for the address.
        (!self.is_null()).then(|| unsafe { (self.0 as *mut T).write_unaligned(value) }).ok_or(Errno::FAULT)
    }

    #[inline(always)]
    pub fn write_if_given(self, value: T) {
        let _is_given = self.write(value);
    }

    #[inline(always)]
    pub fn slice<'a>(self, length: usize) -> Result<&'a [T]> {
        match (self.0, length) {
            (_, 0) => Ok(&[]),
            (0, _) => Err(Errno::FAULT),
            _ if length > isize::MAX as usize / size_of::<T>() => Err(Errno::FAULT),
            // SAFETY: the program has vouched for the address, and the length is the call's own.
            _ => Ok(unsafe { std::slice::from_raw_parts(self.0 as *const T, length) }),
        }
    }

    #[inline(always)]
    pub fn slice_mut<'a>(self, length: usize) -> Result<&'a mut [T]> {
        let is_empty = self.slice(length)?.is_empty();
        // SAFETY: as above.
        Ok(if is_empty { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(self.0 as *mut T, length) } })
    }
}

impl Ptr<u8> {
    /// The terminated string that lies here.
    pub fn text<'a>(self) -> Result<&'a [u8]> {
        // SAFETY: the program has vouched for the address.
        (!self.is_null()).then(|| unsafe { CStr::from_ptr(self.0 as _) }.to_bytes()).ok_or(Errno::FAULT)
    }

    /// Copies out as much as there is room for, and says how much that was.
    pub fn fill(self, room: usize, bytes: &[u8]) -> Result<usize> {
        let count = room.min(bytes.len());
        self.slice_mut(count)?.copy_from_slice(&bytes[..count]);
        Ok(count)
    }

    /// The same with the room that `length` gives, where it then stores the length of the whole.
    pub fn fill_sized(self, length: Ptr<u32>, bytes: &[u8]) -> Result<()> {
        self.fill(length.read()? as usize, bytes)?;
        length.write(bytes.len() as u32)
    }
}

/// A length of time, in one of C's two forms.
pub(in crate::sys) trait Span {
    fn duration(self) -> Result<Duration>;
    fn of(duration: Duration) -> Self;
}

impl Span for timespec {
    #[inline(always)]
    fn duration(self) -> Result<Duration> {
        let is_valid = self.tv_sec >= 0 && (0..1_000_000_000).contains(&self.tv_nsec);
        is_valid.then(|| Duration::new(self.tv_sec as u64, self.tv_nsec as u32)).ok_or(Errno::INVAL)
    }

    #[inline(always)]
    fn of(duration: Duration) -> timespec {
        timespec { tv_sec: duration.as_secs() as i64, tv_nsec: duration.subsec_nanos().into() }
    }
}

impl Span for timeval {
    fn duration(self) -> Result<Duration> {
        let [seconds, micros] = [self.tv_sec, self.tv_usec].map(|part| u64::try_from(part).map_err(|_| Errno::INVAL));
        Ok(Duration::from_secs(seconds?).saturating_add(Duration::from_micros(micros?)))
    }

    fn of(duration: Duration) -> timeval {
        timeval { tv_sec: duration.as_secs() as i64, tv_usec: duration.subsec_micros().into() }
    }
}

impl<T: Span> Ptr<T> {
    /// Null means no limit.
    #[inline(always)]
    pub fn timeout(self) -> Result<Option<Duration>> {
        self.read_if_given().map(Span::duration).transpose()
    }
}

/// A terminated string, without its zero byte.
#[derive(Clone, Copy)]
pub(in crate::sys) struct Text(pub &'static [u8]);

impl Argument for Text {
    unsafe fn decode(raw: usize) -> Result<Text> {
        Ptr(raw, PhantomData).text().map(Text)
    }
}

impl Text {
    /// As a path that starts from the folder with this descriptor.
    pub fn at(self, folder: Fd) -> Place<'static> {
        Place { folder, path: self.0 }
    }
}

/// The open file behind a descriptor.
#[derive(Clone, Copy)]
pub(in crate::sys) struct Open(pub FileId);

impl Open {
    #[inline(always)]
    pub fn of(fd: Fd) -> Result<Open> {
        peek(|kernel| kernel.file_of(fd)).map(Open).map_err(|_| missing(fd))
    }
}

impl Argument for Open {
    #[inline(always)]
    unsafe fn decode(raw: usize) -> Result<Open> {
        Open::of(raw as Fd)
    }
}

#[cold]
fn missing(fd: Fd) -> Errno {
    match real_files::kind_of_real(fd) {
        Some(kind) => refuse(format_args!("using a real {kind} outside real_io")),
        None => Errno::BADF,
    }
}
