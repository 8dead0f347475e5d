//! Pipes, eventfds, `poll` and epoll.

use std::fs::File;
use std::io::{PipeReader, PipeWriter, Read, Write, pipe};
use std::os::fd::{AsRawFd, FromRawFd};
use std::thread;

use libc::*;
use rerace::ms;

use super::place::{Epoll, pattern, poll, unread};
use super::{checked, errno};

parity!(
    a_pipe_carries_more_than_it_holds,
    a_full_pipe_refuses_small_writes_whole,
    each_end_of_a_pipe_sees_the_other_close,
    an_eventfd_counts,
    poll_reports_each_entry,
    level_triggered_events_repeat_until_drained,
    edge_triggered_events_come_once_for_each_write,
    a_one_shot_event_must_be_rearmed,
    epoll_takes_turns_among_ready_files,
    epoll_refuses_bad_registrations,
    an_epoll_can_watch_another,
    a_wait_sees_a_file_that_is_added_meanwhile,
);

fn nonblocking_pipe() -> (PipeReader, PipeWriter) {
    let (reader, writer) = pipe().unwrap();
    for fd in [reader.as_raw_fd(), writer.as_raw_fd()] {
        // SAFETY: these commands take no pointer.
        checked(unsafe { fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) }).unwrap();
    }
    (reader, writer)
}

fn counter(flags: i32) -> File {
    // SAFETY: the descriptor is new, so nothing else owns it.
    unsafe { File::from_raw_fd(checked(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC | flags)).unwrap()) }
}

fn add(mut counter: &File, amount: u64) -> std::io::Result<usize> {
    counter.write(&amount.to_ne_bytes())
}

fn take(mut counter: &File) -> std::io::Result<u64> {
    let mut word = [0; 8];
    counter.read_exact(&mut word).map(|()| u64::from_ne_bytes(word))
}

fn a_pipe_carries_more_than_it_holds() {
    let (mut reader, mut writer) = pipe().unwrap();
    let writing = thread::spawn(move || writer.write(&pattern(200_000)).unwrap());
    let mut received = Vec::new();
    reader.read_to_end(&mut received).unwrap();
    assert!(received == pattern(200_000));
    assert_eq!(writing.join().unwrap(), 200_000, "a blocking write is never short");
}

fn a_full_pipe_refuses_small_writes_whole() {
    let (mut reader, mut writer) = nonblocking_pipe();
    assert_eq!(errno(reader.read(&mut [0])), EAGAIN);
    assert_eq!(writer.write(&[0; 100_000]).unwrap(), 65_536);
    assert_eq!((unread(&reader), poll(&writer, POLLOUT, 0)), (65_536, 0));
    reader.read_exact(&mut [0; 100]).unwrap();
    assert_eq!(errno(writer.write(&[0; 4096])), EAGAIN);
    reader.read_exact(&mut [0; 3996]).unwrap();
    assert_eq!(poll(&writer, POLLOUT, 0), POLLOUT);
    assert_eq!(writer.write(&[0; 4096]).unwrap(), 4096);
}

fn each_end_of_a_pipe_sees_the_other_close() {
    let (mut reader, mut writer) = nonblocking_pipe();
    writer.write_all(b"x").unwrap();
    drop(writer);
    assert_eq!(poll(&reader, 0, -1), POLLHUP);
    assert_eq!(poll(&reader, POLLIN, 0), POLLIN | POLLHUP);
    assert_eq!([reader.read(&mut [0; 9]).unwrap(), reader.read(&mut [0; 9]).unwrap()], [1, 0]);
    assert_eq!(poll(&reader, POLLIN, 0), POLLHUP);

    let (_, mut writer) = nonblocking_pipe();
    assert_eq!(poll(&writer, 0, -1), POLLERR);
    assert_eq!(errno(writer.write(b"x")), EPIPE);
    assert_eq!(errno(File::from(std::os::fd::OwnedFd::from(writer)).read(&mut [0])), EBADF);
}

fn an_eventfd_counts() {
    let (sum, semaphore) = (counter(0), counter(EFD_SEMAPHORE));
    for counter in [&sum, &semaphore] {
        add(counter, 1).and(add(counter, 1)).unwrap();
    }
    assert_eq!([take(&sum), take(&semaphore), take(&semaphore)].map(Result::unwrap), [2, 1, 1]);
    assert_eq!([errno(take(&sum)), errno(take(&semaphore))], [EAGAIN; 2]);
    assert_eq!([errno(add(&sum, u64::MAX)), errno((&sum).read(&mut [0; 4]))], [EINVAL; 2]);
    add(&sum, u64::MAX - 1).unwrap();
    assert_eq!((errno(add(&sum, 1)), poll(&sum, POLLIN | POLLOUT, 0)), (EAGAIN, POLLIN));
}

fn poll_reports_each_entry() {
    let (quiet, signalled) = (counter(0), counter(0));
    let mut entries =
        [quiet.as_raw_fd(), -1, signalled.as_raw_fd()].map(|fd| pollfd { fd, events: POLLIN, revents: 7 });
    let mut wait = |millis| {
        // SAFETY: the array has three entries.
        let found = unsafe { libc::poll(entries.as_mut_ptr(), 3, millis) };
        (found, entries.map(|entry| entry.revents))
    };
    assert_eq!(wait(2), (0, [0; 3]));
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(ms(1));
            add(&signalled, 1).unwrap();
        });
        assert_eq!(wait(-1), (1, [0, 0, POLLIN]));
    });
    assert_eq!(poll(&i32::MAX, POLLIN, -1), POLLNVAL);
}

fn watched_pipe(events: i32) -> (Epoll, PipeReader, PipeWriter) {
    let (epoll, (reader, writer)) = (Epoll::new(), nonblocking_pipe());
    epoll.control(EPOLL_CTL_ADD, &reader, events, 7).unwrap();
    (epoll, reader, writer)
}

fn level_triggered_events_repeat_until_drained() {
    let (epoll, mut reader, mut writer) = watched_pipe(EPOLLIN);
    assert_eq!(epoll.wait(1), []);
    writer.write_all(b"ab").unwrap();
    for _ in 0..2 {
        assert_eq!([epoll.wait(0), epoll.wait(-1)], [[(7, EPOLLIN)]; 2]);
        reader.read_exact(&mut [0]).unwrap();
    }
    assert_eq!(epoll.wait(0), []);
    drop(writer);
    assert_eq!([epoll.wait(-1), epoll.wait(0)], [[(7, EPOLLHUP)]; 2]);
    epoll.control(EPOLL_CTL_DEL, &reader, 0, 0).unwrap();
    assert_eq!(epoll.wait(0), []);
}

fn edge_triggered_events_come_once_for_each_write() {
    let (epoll, mut reader, mut writer) = watched_pipe(EPOLLIN | EPOLLET);
    for _ in 0..2 {
        writer.write_all(b"a").unwrap();
        assert_eq!([epoll.wait(0), epoll.wait(1)], [vec![(7, EPOLLIN)], vec![]]);
    }
    epoll.control(EPOLL_CTL_MOD, &reader, EPOLLIN | EPOLLET, 8).unwrap();
    assert_eq!(epoll.wait(0), [(8, EPOLLIN)], "a change looks afresh");
    writer.write_all(b"a").and_then(|()| reader.read_exact(&mut [0; 3])).unwrap();
    assert_eq!(epoll.wait(0), [], "an edge that no longer holds is dropped");
}

fn a_one_shot_event_must_be_rearmed() {
    let (epoll, reader, mut writer) = watched_pipe(EPOLLIN | EPOLLONESHOT);
    for token in [7, 8] {
        writer.write_all(b"a").unwrap();
        assert_eq!(epoll.wait(0), [(token, EPOLLIN)]);
        writer.write_all(b"a").unwrap();
        assert_eq!(epoll.wait(0), []);
        epoll.control(EPOLL_CTL_MOD, &reader, EPOLLIN | EPOLLONESHOT, 8).unwrap();
    }
}

fn epoll_takes_turns_among_ready_files() {
    let (epoll, counters) = (Epoll::new(), [0; 3].map(counter));
    for (token, counter) in (0..).zip(&counters) {
        epoll.control(EPOLL_CTL_ADD, counter, EPOLLOUT, token).unwrap();
    }
    let tokens: Vec<u64> = (0..3).flat_map(|_| epoll.wait(0)).map(|(token, _)| token).collect();
    assert_eq!(tokens, [0, 1, 2, 0, 1, 2]);
}

fn epoll_refuses_bad_registrations() {
    let (epoll, reader, writer) = watched_pipe(EPOLLIN);
    assert_eq!(errno(epoll.control(EPOLL_CTL_ADD, &reader, EPOLLIN, 0)), EEXIST);
    assert_eq!(errno(epoll.control(EPOLL_CTL_MOD, &writer, EPOLLIN, 0)), ENOENT);
    assert_eq!(errno(epoll.control(EPOLL_CTL_DEL, &writer, 0, 0)), ENOENT);
    assert_eq!(errno(epoll.control(EPOLL_CTL_ADD, &epoll.0, EPOLLIN, 0)), EINVAL);
    assert_eq!(errno(epoll.control(EPOLL_CTL_ADD, &i32::MAX, EPOLLIN, 0)), EBADF);
    assert_eq!(errno(epoll.control(EPOLL_CTL_ADD, &tempfile::tempfile().unwrap(), EPOLLIN, 0)), EPERM);
}

fn an_epoll_can_watch_another() {
    let ((inner, mut reader, mut writer), outer) = (watched_pipe(EPOLLIN), Epoll::new());
    outer.control(EPOLL_CTL_ADD, &inner.0, EPOLLIN, 1).unwrap();
    assert_eq!(errno(inner.control(EPOLL_CTL_ADD, &outer.0, EPOLLIN, 0)), ELOOP);
    writer.write_all(b"a").unwrap();
    assert_eq!((outer.wait(0), poll(&inner.0, POLLIN, 0)), (vec![(1, EPOLLIN)], POLLIN));
    reader.read_exact(&mut [0]).unwrap();
    assert_eq!(outer.wait(0), []);
}

fn a_wait_sees_a_file_that_is_added_meanwhile() {
    let (epoll, ready) = (Epoll::new(), counter(0));
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(epoll.wait(-1), [(3, EPOLLOUT)]));
        thread::sleep(ms(1));
        epoll.control(EPOLL_CTL_ADD, &ready, EPOLLOUT, 3).unwrap();
    });
}
