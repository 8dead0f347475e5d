//! TCP and unix streams, once they are connected.

use std::io::{IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::thread;
use std::time::Duration;

use libc::*;
use rerace::ms;

use super::errno;
use super::place::{ALL, IP, Kind, Place, UNIX, Wire, pattern, poll, unread};

socket_parity!(ALL =>
    a_long_stream_arrives_whole_and_in_order,
    a_read_takes_what_there_is,
    vectors_are_gathered_and_scattered,
    a_read_can_wait_for_all,
    a_full_buffer_holds_the_writer_back,
    half_close_leaves_the_other_way_open,
    a_close_ends_the_stream_and_then_breaks_writes,
    a_close_with_unread_bytes_resets,
    a_copy_keeps_the_connection_open,
    a_shutdown_wakes_a_reader,
    reads_and_writes_time_out,
    poll_follows_a_connection_through_its_life,
);
socket_parity!(IP => a_close_without_lingering_resets, bytes_for_a_socket_shut_both_ways_reset_it);
socket_parity!(UNIX => shutting_the_read_side_breaks_the_peers_writes);

fn a_long_stream_arrives_whole_and_in_order(place: &Place) {
    let ((client, server), sent) = (place.pair(), pattern(300_000));
    thread::scope(|scope| {
        scope.spawn(|| client.put(&sent).and_then(|()| client.shutdown(Shutdown::Write)).unwrap());
        let mut received = Vec::with_capacity(sent.len() + 1);
        (&server).read_to_end(&mut received).unwrap();
        assert!(received == sent);
    });
}

fn a_read_takes_what_there_is(place: &Place) {
    let (client, server) = place.pair();
    assert_eq!(errno(server.recv_with_flags(&mut [MaybeUninit::uninit()], MSG_DONTWAIT)), EAGAIN);
    assert_eq!(client.send(b"").unwrap(), 0);
    client.put(b"abc").unwrap();
    client.put(b"defg").unwrap();
    server.await_bytes(7);
    assert_eq!(server.peek(&mut [MaybeUninit::uninit(); 100]).unwrap(), 7);
    assert_eq!(server.take_in(2).unwrap(), b"ab");
    assert_eq!(unread(&server), 5);
    assert_eq!(server.take_in(100).unwrap(), b"cdefg");
}

fn vectors_are_gathered_and_scattered(place: &Place) {
    let (client, server) = place.pair();
    let pieces = [&b"ab"[..], b"", b"cde"].map(IoSlice::new);
    assert_eq!(client.send_vectored(&pieces).unwrap(), 5);
    assert_eq!(std::io::Write::write_vectored(&mut &*client, &pieces).unwrap(), 5);
    server.await_bytes(10);
    let (mut first, mut second) = ([0; 3], [0; 9]);
    let count = (&*server).read_vectored(&mut [IoSliceMut::new(&mut first), IoSliceMut::new(&mut second)]);
    assert_eq!((count.unwrap(), &first, &second), (10, b"abc", b"deabcde\0\0"));
}

fn a_read_can_wait_for_all(place: &Place) {
    let (client, server) = place.pair();
    server.set_nonblocking(false).unwrap();
    thread::scope(|scope| {
        scope.spawn(move || {
            for piece in [b"ab", b"cd", b"ef"] {
                thread::sleep(ms(1));
                client.put(piece).unwrap();
            }
        });
        let mut buffer = [MaybeUninit::uninit(); 5];
        assert_eq!(server.recv_with_flags(&mut buffer, MSG_WAITALL).unwrap(), 5);
        assert_eq!(server.recv_with_flags(&mut buffer, MSG_WAITALL).unwrap(), 1, "the stream ended first");
    });
}

/// Writes until a write would block. Returns the bytes taken, and whether any write was short.
fn fill(wire: &Wire, flags: i32) -> (usize, bool) {
    let (piece, mut total, mut short) = (pattern(251 * 2000), 0, false);
    loop {
        let bytes = &piece[total % 251..];
        match wire.send_with_flags(bytes, flags) {
            Ok(count) => (total, short) = (total + count, short || count < bytes.len()),
            refused => break assert_eq!(errno(refused), EAGAIN),
        }
        assert!(total < 256 << 20, "the buffer has no bound");
    }
    (total, short)
}

fn a_full_buffer_holds_the_writer_back(place: &Place) {
    let (client, server) = place.pair();
    let (total, short) = fill(&client, MSG_DONTWAIT);
    assert!(short);
    thread::scope(|scope| {
        scope.spawn(|| client.put(b"last").unwrap());
        assert!(server.exactly(total) == pattern(total));
        assert_eq!(server.exactly(4), b"last");
    });
}

fn half_close_leaves_the_other_way_open(place: &Place) {
    let (client, server) = place.pair();
    client.put(b"question").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(errno(client.put(b"more")), EPIPE);
    assert_eq!(server.exactly(8), b"question");
    assert_eq!([server.take_in(1).unwrap(), server.take_in(1).unwrap()], [b"", b""]);
    server.put(b"answer").unwrap();
    assert_eq!(client.exactly(6), b"answer");
    drop(server);
    assert_eq!(client.take_in(1).unwrap(), b"");
}

fn a_close_ends_the_stream_and_then_breaks_writes(place: &Place) {
    let (client, server) = place.pair();
    server.put(b"bye").unwrap();
    drop(server);
    assert_eq!(client.exactly(3), b"bye");
    assert_eq!(client.take_in(1).unwrap(), b"");
    if place.kind != Kind::Unix {
        // TCP learns that the peer is gone only from the answer to a write.
        client.put(b"x").unwrap();
        assert_eq!(poll(&client, 0, -1), POLLERR | POLLHUP);
    }
    assert_eq!([errno(client.put(b"x")), errno(client.put(b"x"))], [EPIPE; 2]);
    assert_eq!(client.take_in(1).unwrap(), b"");
}

fn a_close_with_unread_bytes_resets(place: &Place) {
    let (client, server) = place.pair();
    client.put(b"unread").unwrap();
    server.await_bytes(6);
    drop(server);
    assert_eq!(errno(client.take_in(1)), ECONNRESET);
    assert_eq!(client.take_in(1).unwrap(), b"", "an error is reported once");
    assert_eq!(errno(client.put(b"x")), EPIPE);
}

fn a_close_without_lingering_resets(place: &Place) {
    let (client, server) = place.pair();
    server.put(b"early").unwrap();
    client.await_bytes(5);
    server.set_linger(Some(Duration::ZERO)).unwrap();
    drop(server);
    assert_eq!(poll(&client, 0, -1), POLLERR | POLLHUP);
    assert_eq!(client.take_in(9).unwrap(), b"early");
    assert_eq!([errno(client.put(b"x")), errno(client.put(b"x"))], [ECONNRESET, EPIPE]);
    assert_eq!(errno(client.peer_addr()), ENOTCONN);
    assert_eq!(errno(client.shutdown(Shutdown::Both)), ENOTCONN);
}

fn bytes_for_a_socket_shut_both_ways_reset_it(place: &Place) {
    let (client, server) = place.pair();
    server.shutdown(Shutdown::Both).unwrap();
    assert_eq!(client.take_in(1).unwrap(), b"");
    client.put(b"x").unwrap();
    assert_eq!(poll(&client, 0, -1), POLLERR | POLLHUP);
    assert_eq!(errno(client.put(b"x")), EPIPE);
}

fn shutting_the_read_side_breaks_the_peers_writes(place: &Place) {
    let (client, server) = place.pair();
    server.shutdown(Shutdown::Read).unwrap();
    assert_eq!(errno(client.put(b"x")), EPIPE);
    server.put(b"y").unwrap();
    assert_eq!(client.exactly(1), b"y");
}

fn a_copy_keeps_the_connection_open(place: &Place) {
    let (client, server) = place.pair();
    let copy = server.try_clone().unwrap();
    assert_eq!(copy.nonblocking().unwrap(), server.nonblocking().unwrap());
    drop(server);
    assert_eq!(copy.send(b"x").unwrap(), 1);
    assert_eq!(client.exactly(1), b"x");
    assert_eq!(poll(&client, POLLIN, 1), 0);
    drop(copy);
    assert_eq!(client.take_in(1).unwrap(), b"");
}

fn a_shutdown_wakes_a_reader(place: &Place) {
    let (client, _server) = place.pair();
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(client.take_in(1).unwrap(), b""));
        thread::sleep(ms(1));
        client.shutdown(Shutdown::Read).unwrap();
    });
}

fn reads_and_writes_time_out(place: &Place) {
    let (client, server) = place.pair();
    client.set_nonblocking(false).unwrap();
    assert_eq!(client.read_timeout().unwrap(), None);
    client.set_read_timeout(Some(ms(20))).unwrap();
    client.set_write_timeout(Some(ms(20))).unwrap();
    assert_eq!(client.read_timeout().unwrap(), Some(ms(20)));
    assert_eq!(errno(client.recv(&mut [MaybeUninit::uninit()])), EAGAIN);
    let (total, short) = fill(&client, 0);
    assert!(short, "a write that times out reports what it did send");
    assert!(server.exactly(total) == pattern(total));
}

fn poll_follows_a_connection_through_its_life(place: &Place) {
    let (client, server) = place.pair();
    let state = || poll(&client, POLLIN | POLLOUT | POLLRDHUP, 0);
    assert_eq!(state(), POLLOUT);
    server.put(b"x").unwrap();
    assert_eq!(poll(&client, POLLIN | POLLRDNORM, -1), POLLIN | POLLRDNORM);
    assert_eq!(state(), POLLIN | POLLOUT);
    client.exactly(1);
    assert_eq!(state(), POLLOUT);
    server.shutdown(Shutdown::Write).unwrap();
    assert_eq!(poll(&client, POLLRDHUP, -1), POLLRDHUP);
    assert_eq!(state(), POLLIN | POLLOUT | POLLRDHUP);
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(state(), POLLIN | POLLOUT | POLLRDHUP | POLLHUP);
}
