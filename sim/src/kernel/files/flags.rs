//! Linux's numbers for the flags and modes of file calls. The model keeps its own, so that it builds on any target.

pub const O_ACCMODE: u32 = 3;
pub const O_RDONLY: u32 = 0;
pub const O_WRONLY: u32 = 1;
pub const O_RDWR: u32 = 2;
pub const O_CREAT: u32 = 0o100;
pub const O_EXCL: u32 = 0o200;
pub const O_TRUNC: u32 = 0o1000;
pub const O_APPEND: u32 = 0o2000;
pub const O_NONBLOCK: u32 = 0o4000;
pub const O_DSYNC: u32 = 0o10000;
pub const O_DIRECT: u32 = 0o40000;
pub const O_LARGEFILE: u32 = 0o100000;
pub const O_DIRECTORY: u32 = 0o200000;
pub const O_NOFOLLOW: u32 = 0o400000;
pub const O_NOATIME: u32 = 0o1000000;

/// The bit that `O_SYNC` has besides [`O_DSYNC`].
pub const O_FULL_SYNC: u32 = 0o4000000;
pub const O_PATH: u32 = 0o10000000;
/// The bit that `O_TMPFILE` has besides [`O_DIRECTORY`].
pub const O_NAMELESS: u32 = 0o20000000;

pub const AT_FDCWD: i32 = -100;
pub const AT_SYMLINK_NOFOLLOW: u32 = 0x100;
pub const AT_EMPTY_PATH: u32 = 0x1000;
/// Not Linux's: the descriptor itself is meant, and must not be one that was opened with [`O_PATH`].
pub const AT_OPEN_FILE: u32 = 1 << 31;

pub const RENAME_NOREPLACE: u32 = 1;
pub const RENAME_EXCHANGE: u32 = 2;

pub const S_ISUID: u32 = 0o4000;
pub const S_ISGID: u32 = 0o2000;
pub const S_ISVTX: u32 = 0o1000;
pub const S_IXGRP: u32 = 0o10;

pub const R_OK: u32 = 4;
pub const W_OK: u32 = 2;
pub const X_OK: u32 = 1;

pub const F_SEAL_SEAL: u32 = 1;
pub const F_SEAL_SHRINK: u32 = 2;
pub const F_SEAL_GROW: u32 = 4;
/// With `F_SEAL_FUTURE_WRITE`.
pub const F_SEAL_WRITES: u32 = 8 | 16;

/// Whether a file that was opened with these flags may be read.
pub fn reads(flags: u32) -> bool {
    matches!(flags & (O_ACCMODE | O_PATH), O_RDONLY | O_RDWR)
}

pub fn writes(flags: u32) -> bool {
    matches!(flags & (O_ACCMODE | O_PATH), O_WRONLY | O_RDWR)
}
