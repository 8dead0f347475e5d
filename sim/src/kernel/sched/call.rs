//! The calls in which a thread can block.

/// What a blocked thread is in. Each is also a point, under its [name](Call::name).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    Sleep,
    /// Not a call of the program's: the thread is slow.
    Stall,
    Join,
    /// Waiting for a hold to take effect or to end.
    Hold,
    /// Waiting for a slow disk.
    Disk,
    Futex,
    Mutex,
    ReadLock,
    WriteLock,
    Condition,
    Semaphore,
    Once,
    /// Waiting for a lock on a file.
    Lock,
    /// Waiting for the other end of a named pipe.
    Open,
    Read,
    Write,
    Connect,
    Accept,
    Poll,
    EpollWait,
    /// Waiting for a child.
    Wait,
    /// Stopped by a signal.
    Stop,
    /// A server is taking its time over a request.
    Serve,
}

impl Call {
    /// Whether a signal ends it.
    pub fn is_interruptible(self) -> bool {
        use Call::*;
        matches!(self, Sleep | Futex | Lock | Open | Read | Write | Connect | Accept | Poll | EpollWait | Wait)
    }

    /// Seed files hold these names.
    pub fn name(self) -> &'static str {
        match self {
            Call::Sleep => "sleep",
            Call::Stall => "stall",
            Call::Join => "join",
            Call::Hold => "hold",
            Call::Disk => "disk wait",
            Call::Futex => "futex wait",
            Call::Mutex => "pthread_mutex_lock",
            Call::ReadLock => "pthread_rwlock_rdlock",
            Call::WriteLock => "pthread_rwlock_wrlock",
            Call::Condition => "pthread_cond_wait",
            Call::Semaphore => "sem_wait",
            Call::Once => "pthread_once",
            Call::Lock => "lock wait",
            Call::Open => "open",
            Call::Read => "read",
            Call::Write => "write",
            Call::Connect => "connect",
            Call::Accept => "accept",
            Call::Poll => "poll",
            Call::EpollWait => "epoll_wait",
            Call::Wait => "wait",
            Call::Stop => "stop",
            Call::Serve => "serve",
        }
    }
}
