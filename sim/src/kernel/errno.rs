//! Linux's error numbers. The model keeps its own, so that it builds on any target.

/// As wide as a count of bytes, so that a `Result` of either travels in two registers. With a narrower one it goes
/// through memory, where writing it in halves and reading it whole stalls the processor on every call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Errno(isize);

pub(crate) type Result<T> = std::result::Result<T, Errno>;

impl Errno {
    pub const fn new(number: i32) -> Errno {
        Errno(number as isize)
    }

    pub const fn number(self) -> i32 {
        self.0 as i32
    }

    pub const PERM: Errno = Errno(1);
    pub const NOENT: Errno = Errno(2);
    pub const SRCH: Errno = Errno(3);
    pub const INTR: Errno = Errno(4);
    pub const IO: Errno = Errno(5);
    pub const NXIO: Errno = Errno(6);
    pub const NOEXEC: Errno = Errno(8);
    pub const BADF: Errno = Errno(9);
    pub const CHILD: Errno = Errno(10);
    pub const AGAIN: Errno = Errno(11);
    pub const NOMEM: Errno = Errno(12);
    pub const ACCES: Errno = Errno(13);
    pub const FAULT: Errno = Errno(14);
    pub const BUSY: Errno = Errno(16);
    pub const EXIST: Errno = Errno(17);
    pub const XDEV: Errno = Errno(18);
    pub const NODEV: Errno = Errno(19);
    pub const NOTDIR: Errno = Errno(20);
    pub const ISDIR: Errno = Errno(21);
    pub const INVAL: Errno = Errno(22);
    pub const MFILE: Errno = Errno(24);
    pub const NOTTY: Errno = Errno(25);
    pub const FBIG: Errno = Errno(27);
    pub const NOSPC: Errno = Errno(28);
    pub const SPIPE: Errno = Errno(29);
    pub const PIPE: Errno = Errno(32);
    pub const RANGE: Errno = Errno(34);
    pub const DEADLK: Errno = Errno(35);
    pub const NAMETOOLONG: Errno = Errno(36);
    pub const NOSYS: Errno = Errno(38);
    pub const NOTEMPTY: Errno = Errno(39);
    pub const LOOP: Errno = Errno(40);
    pub const NODATA: Errno = Errno(61);
    pub const NOTSOCK: Errno = Errno(88);
    pub const DESTADDRREQ: Errno = Errno(89);
    pub const MSGSIZE: Errno = Errno(90);
    pub const PROTOTYPE: Errno = Errno(91);
    pub const OPNOTSUPP: Errno = Errno(95);
    pub const AFNOSUPPORT: Errno = Errno(97);
    pub const ADDRINUSE: Errno = Errno(98);
    pub const ADDRNOTAVAIL: Errno = Errno(99);
    pub const NETUNREACH: Errno = Errno(101);
    pub const CONNABORTED: Errno = Errno(103);
    pub const CONNRESET: Errno = Errno(104);
    pub const ISCONN: Errno = Errno(106);
    pub const NOTCONN: Errno = Errno(107);
    pub const TIMEDOUT: Errno = Errno(110);
    pub const CONNREFUSED: Errno = Errno(111);
    pub const ALREADY: Errno = Errno(114);
    pub const INPROGRESS: Errno = Errno(115);
    /// Never given to a program: a signal has ended a wait that `SA_RESTART` would begin again.
    pub const RESTART: Errno = Errno(512);
}
