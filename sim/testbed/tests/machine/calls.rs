//! Calls on signals, timers, locks and descriptors, which mean the same in a node as in a program.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::mem::zeroed;
use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread::{self, sleep};

use libc::*;
use rerace::ms;

use crate::errno;

/// Each body calls only C functions, with terminated strings and with pointers to its own locals or mappings.
macro_rules! bodies {
    ($(fn $name:ident() $body:block)*) => {
        everywhere!($($name),*);
        $(fn $name() {
            // SAFETY: see the macro's note.
            unsafe { $body }
        })*
    };
}

static HEARD: AtomicU32 = AtomicU32::new(0);

extern "C" fn hear(_: c_int) {
    HEARD.fetch_add(1, SeqCst);
}

fn handle(signal: c_int, flags: c_int) {
    // SAFETY: all zeroes is an empty action, and the handler takes a signal's number.
    unsafe {
        let action = sigaction { sa_sigaction: hear as extern "C" fn(c_int) as usize, sa_flags: flags, ..zeroed() };
        assert_eq!(sigaction(signal, &action, null_mut()), 0);
    }
}

fn block(signal: c_int) -> sigset_t {
    // SAFETY: all zeroes is an empty set.
    unsafe {
        let mut set = zeroed();
        sigaddset(&mut set, signal);
        pthread_sigmask(SIG_BLOCK, &set, null_mut());
        set
    }
}

fn bytes_in(fd: c_int) -> isize {
    // SAFETY: the buffer is as long as the call is told.
    unsafe { read(fd, [0_u8; 512].as_mut_ptr().cast(), 512) }
}

fn peer_of(socket: &impl AsRawFd) -> u32 {
    let (mut peer, mut size) = (ucred { pid: 0, uid: 0, gid: 0 }, size_of::<ucred>() as u32);
    // SAFETY: both pointers are to locals.
    let result = unsafe { getsockopt(socket.as_raw_fd(), SOL_SOCKET, SO_PEERCRED, (&raw mut peer).cast(), &mut size) };
    assert_eq!(result, 0);
    peer.pid as u32
}

bodies! {
    fn a_read_takes_one_packet_from_a_pipe_and_drops_what_does_not_fit() {
        let mut ends = [0; 2];
        assert_eq!(pipe2(ends.as_mut_ptr(), O_DIRECT | O_NONBLOCK), 0);
        for length in [3, 4100, 5] {
            assert_eq!(write(ends[1], [0_u8; 4100].as_ptr().cast(), length), length as isize);
        }
        assert_eq!([(); 5].map(|()| bytes_in(ends[0])), [3, 512, 4, 5, -1]);
    }

    fn a_signalfd_has_what_is_pending_once_and_outlives_its_first_descriptor() {
        let set = block(SIGUSR1);
        assert_eq!([raise(SIGUSR1), raise(SIGUSR1)], [0, 0]);
        let fd = signalfd(-1, &set, SFD_NONBLOCK);
        let copy = dup(fd);
        assert_eq!((close(fd), poll(&mut pollfd { fd: copy, events: POLLIN, revents: 0 }, 1, 0)), (0, 1));
        assert_eq!([bytes_in(copy), bytes_in(copy), raise(SIGUSR1) as isize, bytes_in(copy)], [128, -1, 0, 128]);
    }

    fn ignoring_a_signal_discards_it() {
        let mut set = block(SIGUSR2);
        raise(SIGUSR2);
        signal(SIGUSR2, SIG_IGN);
        assert_eq!((sigpending(&mut set), sigismember(&set, SIGUSR2)), (0, 0));
    }

    fn a_signal_ends_a_sleep_and_restarts_a_read() {
        static HAS_SLEPT: AtomicU32 = AtomicU32::new(0);
        let (mut ends, sleeper) = ([0; 2], pthread_self());
        handle(SIGWINCH, SA_RESTART);
        pipe(ends.as_mut_ptr());
        let sender = thread::spawn(move || {
            while HAS_SLEPT.load(SeqCst) == 0 || HEARD.load(SeqCst) < 3 {
                sleep(ms(10));
                pthread_kill(sleeper, SIGWINCH);
            }
            write(ends[1], c"x".as_ptr().cast(), 1);
        });
        assert_eq!((nanosleep(&timespec { tv_sec: 600, tv_nsec: 0 }, null_mut()), errno()), (-1, EINTR));
        HAS_SLEPT.store(1, SeqCst);
        assert_eq!(bytes_in(ends[0]), 1);
        sender.join().unwrap();
    }

    fn timers_raise_their_signals() {
        let (alarms, mut timer, mut info) = (block(SIGALRM), zeroed(), zeroed());
        assert_eq!([alarm(100), alarm(0)], [0, 100]);
        let soon = timeval { tv_sec: 0, tv_usec: 1000 };
        setitimer(ITIMER_REAL, &itimerval { it_interval: zeroed(), it_value: soon }, null_mut());
        assert_eq!(sigwaitinfo(&alarms, &mut info), SIGALRM);
        let step = timespec { tv_sec: 0, tv_nsec: 1_000_000 };
        assert_eq!(timer_create(CLOCK_MONOTONIC, null_mut(), &mut timer), 0);
        timer_settime(timer, 0, &itimerspec { it_interval: step, it_value: step }, null_mut());
        sleep(ms(10));
        assert_eq!((sigwaitinfo(&alarms, &mut info), info.si_code), (SIGALRM, SI_TIMER));
        assert!(timer_getoverrun(timer) >= 8 && sigwaitinfo(&alarms, &mut info) == SIGALRM);
        assert_eq!(timer_delete(timer), 0);
    }

    fn a_broken_pipe_raises_its_signal() {
        let (reader, writer) = io::pipe().unwrap();
        handle(SIGPIPE, 0);
        drop(reader);
        assert_eq!((write(writer.as_raw_fd(), c"x".as_ptr().cast(), 1), errno(), HEARD.load(SeqCst)), (-1, EPIPE, 1));
    }

    fn a_handler_can_mend_a_fault() {
        extern "C" fn mend(_: c_int, info: *mut siginfo_t, _: *mut c_void) {
            // SAFETY: the address is the start of the page that has faulted.
            unsafe { mprotect((*info).si_addr(), 4096, PROT_READ | PROT_WRITE) };
        }
        let action = sigaction { sa_sigaction: mend as *const () as usize, sa_flags: SA_SIGINFO, ..zeroed() };
        sigaction(SIGSEGV, &action, null_mut());
        let page = mmap(null_mut(), 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0).cast::<u8>();
        page.write_volatile(7);
        assert_eq!(page.read_volatile(), 7);
    }

    fn select_sees_a_timer_and_a_socket_that_has_been_copied() {
        let (timer, (near, far)) = (timerfd_create(CLOCK_MONOTONIC, 0), UnixStream::pair().unwrap());
        timerfd_settime(timer, 0, &itimerspec { it_interval: zeroed(), it_value: timespec { tv_sec: 0, tv_nsec: 1000 } }, null_mut());
        let mut set = zeroed();
        assert_eq!(dup2(near.as_raw_fd(), 700), 700);
        [timer, 700].into_iter().for_each(|fd| FD_SET(fd, &mut set));
        assert_eq!((pselect(701, &mut set, null_mut(), null_mut(), null(), null()), FD_ISSET(timer, &set)), (1, true));
        drop(far);
        FD_ZERO(&mut set);
        FD_SET(700, &mut set);
        assert_eq!(select(701, &mut set, null_mut(), null_mut(), null_mut()), 1);
    }

    fn the_ends_of_a_pipe_are_one_file_of_a_known_size() {
        let (reader, writer) = io::pipe().unwrap();
        let [one, other] = [reader.as_raw_fd(), writer.as_raw_fd()].map(|fd| {
            let mut status: stat = zeroed();
            (fstat(fd, &mut status), status.st_mode & S_IFMT, status.st_ino)
        });
        assert_eq!((one, one.1), (other, S_IFIFO));
        assert_eq!(fcntl(reader.as_raw_fd(), F_SETPIPE_SZ, 5000), 8192);
        assert_eq!(fcntl(writer.as_raw_fd(), F_GETPIPE_SZ), 8192);
    }

    fn the_peer_of_a_unix_socket_is_known() {
        let listener = UnixListener::bind("socket").unwrap();
        let (client, (paired, _)) = (UnixStream::connect("socket").unwrap(), UnixStream::pair().unwrap());
        assert_eq!([peer_of(&client), peer_of(&listener.accept().unwrap().0), peer_of(&paired)], [getpid() as u32; 3]);
    }

    fn a_closed_port_is_reported_when_errors_are_asked_for() {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        // It is connected elsewhere, so nothing else can take the port, and it hears no one.
        let deaf = UdpSocket::bind("127.0.0.1:0").unwrap();
        deaf.connect(deaf.local_addr().unwrap()).unwrap();
        assert_eq!(setsockopt(socket.as_raw_fd(), SOL_IP, IP_RECVERR, [1_i32].as_ptr().cast(), 4), 0);
        socket.send_to(b"?", deaf.local_addr().unwrap()).unwrap();
        let mut watched = pollfd { fd: socket.as_raw_fd(), events: 0, revents: 0 };
        assert_eq!((poll(&mut watched, 1, -1), watched.revents), (1, POLLERR));
    }

    fn a_record_lock_needs_the_access_and_starts_at_the_offset() {
        let (mut writer, reader) = (File::create("locked").unwrap(), File::open("locked").unwrap());
        let mut whole = flock { l_type: F_WRLCK as i16, ..zeroed() };
        assert_eq!((fcntl(reader.as_raw_fd(), F_SETLK, &whole), errno()), (-1, EBADF));
        writer.seek(SeekFrom::Start(100)).unwrap();
        assert_eq!([lockf(writer.as_raw_fd(), F_TLOCK, 1), fcntl(reader.as_raw_fd(), F_OFD_GETLK, &mut whole)], [0, 0]);
        assert_eq!((whole.l_start, whole.l_len, whole.l_pid), (100, 1, getpid()));
    }

    fn a_shared_futex_is_one_word_in_two_mappings() {
        let fd = memfd_create(c"word".as_ptr(), 0);
        ftruncate(fd, 4096);
        let [one, other] = [(); 2].map(|()| mmap(null_mut(), 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) as usize);
        assert_eq!(sem_init(one as _, 1, 0), 0);
        let waiter = thread::spawn(move || sem_wait(one as _));
        sleep(ms(20));
        sem_post(other as _);
        assert_eq!(waiter.join().unwrap(), 0);
    }

    fn a_terabyte_can_be_reserved() {
        let at = mmap(null_mut(), 1 << 40, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        assert_eq!([mprotect(at, 4096, PROT_READ | PROT_WRITE), munmap(at, 1 << 40)], [0, 0]);
    }

    fn a_thread_keeps_its_affinity_and_priority() {
        let (mut all, mut set): (cpu_set_t, cpu_set_t) = zeroed();
        sched_getaffinity(0, size_of::<cpu_set_t>(), &mut all);
        CPU_SET((0..).find(|&processor| CPU_ISSET(processor, &all)).unwrap(), &mut set);
        assert_eq!([sched_setaffinity(0, size_of::<cpu_set_t>(), &set), setpriority(PRIO_PROCESS, 0, 19)], [0, 0]);
        let inherited = thread::spawn(move || (sched_getaffinity(0, size_of::<cpu_set_t>(), &mut all), CPU_COUNT(&all), getpriority(PRIO_PROCESS, 0)));
        assert_eq!(inherited.join().unwrap(), (0, 1, 19));
    }

    fn limits_on_descriptors_and_lengths_hold() {
        let (file, mut limit) = (File::create("limited").unwrap(), zeroed::<rlimit>());
        handle(SIGXFSZ, 0);
        getrlimit(RLIMIT_FSIZE, &mut limit);
        setrlimit(RLIMIT_FSIZE, &rlimit { rlim_cur: 2, ..limit });
        let written = [(); 2].map(|()| write(file.as_raw_fd(), c"abc".as_ptr().cast(), 3));
        assert_eq!((written, errno(), HEARD.load(SeqCst), setrlimit(RLIMIT_FSIZE, &limit)), ([2, -1], EFBIG, 1, 0));
        getrlimit(RLIMIT_NOFILE, &mut limit);
        setrlimit(RLIMIT_NOFILE, &rlimit { rlim_cur: file.as_raw_fd() as u64 + 1, ..limit });
        assert_eq!((dup(file.as_raw_fd()), errno(), setrlimit(RLIMIT_NOFILE, &limit)), (-1, EMFILE, 0));
    }
}
