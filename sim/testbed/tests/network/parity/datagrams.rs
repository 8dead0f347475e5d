//! UDP and unix datagram sockets.

use std::mem::MaybeUninit;
use std::thread;

use libc::*;
use rerace::ms;
use socket2::{MaybeUninitSlice, Type};

use super::errno;
use super::place::{ALL, IP, Kind, Place, UNIX, poll, unread};

socket_parity!(ALL =>
    a_datagram_keeps_its_bounds_and_names_its_sender,
    a_datagram_that_does_not_fit_is_cut,
    a_send_needs_an_address_and_a_size_that_fits,
    a_receive_times_out,
);
socket_parity!(IP => a_connected_socket_hears_only_its_peer, a_full_socket_drops_datagrams);
socket_parity!(UNIX => a_full_socket_holds_the_sender_back);

fn a_datagram_keeps_its_bounds_and_names_its_sender(place: &Place) {
    let ((near, from), (far, to)) = (place.bound_near(Type::DGRAM), place.bound_far(Type::DGRAM));
    for bytes in [&b"abc"[..], b"", b"de"] {
        assert_eq!(near.send_to(bytes, &to).unwrap(), bytes.len());
    }
    let receive = |()| far.finish(POLLIN, |socket| socket.recv_from(&mut [MaybeUninit::uninit(); 9])).unwrap();
    let mut received = [(); 3].map(receive);
    received.sort_by_key(|(length, _)| *length);
    assert_eq!(received, [0, 2, 3].map(|length| (length, from.clone())));
    far.send_to(b"reply", &from).unwrap();
    assert_eq!(near.take_in(9).unwrap(), b"reply");
}

fn a_datagram_that_does_not_fit_is_cut(place: &Place) {
    let (near, (far, to)) = (place.near(Type::DGRAM), place.bound_far(Type::DGRAM));
    near.send_to(b"abcdef", &to).unwrap();
    assert_eq!(poll(&far, POLLIN, -1), POLLIN);
    assert_eq!(unread(&far), 6);
    let mut small = [MaybeUninit::uninit(); 2];
    assert_eq!(far.recv_with_flags(&mut small, MSG_PEEK | MSG_TRUNC).unwrap(), 6);
    let (count, flags) = far.recv_vectored(&mut [MaybeUninitSlice::new(&mut small)]).unwrap();
    assert_eq!((count, flags.is_truncated()), (2, true));
    assert_eq!(poll(&far, POLLIN | POLLOUT, 0), POLLOUT, "the rest is gone");
}

fn a_send_needs_an_address_and_a_size_that_fits(place: &Place) {
    let (near, (far, to)) = (place.near(Type::DGRAM), place.bound_far(Type::DGRAM));
    assert_eq!(errno(near.send(b"x")), if place.kind == Kind::Unix { ENOTCONN } else { EDESTADDRREQ });
    assert_eq!(errno(near.peer_addr()), ENOTCONN);
    near.connect(&to).unwrap();
    assert_eq!(near.peer_addr().unwrap(), to);
    let beyond_buffer = near.send_buffer_size().unwrap() + 1;
    let (fits, too_big) = [(65_507, 65_508), (65_527, 65_528), (100_000, beyond_buffer)][place.kind as usize];
    let zeroes = vec![0; too_big];
    assert_eq!(errno(near.send(&zeroes)), EMSGSIZE);
    near.send(&zeroes[..fits]).unwrap();
    assert_eq!(far.take_in(fits + 1).unwrap().len(), fits);
}

fn a_receive_times_out(place: &Place) {
    let (socket, _) = place.bound_near(Type::DGRAM);
    socket.set_read_timeout(Some(ms(5))).unwrap();
    assert_eq!(errno(socket.recv(&mut [MaybeUninit::uninit()])), EAGAIN);
}

fn a_connected_socket_hears_only_its_peer(place: &Place) {
    let ((friend, from), (far, to)) = (place.bound_near(Type::DGRAM), place.bound_far(Type::DGRAM));
    far.connect(&from).unwrap();
    let stranger = place.near(Type::DGRAM);
    stranger.connect(&to).and_then(|()| stranger.put(b"stranger")).unwrap();
    assert_eq!(poll(&stranger, 0, -1), POLLERR);
    assert_eq!(errno(stranger.take_in(1)), ECONNREFUSED);
    assert_eq!(poll(&stranger, 0, 0), 0, "an error is reported once");
    friend.send_to(b"friend", &to).unwrap();
    assert_eq!(far.take_in(9).unwrap(), b"friend");
}

fn a_full_socket_drops_datagrams(place: &Place) {
    let (near, (far, to)) = (place.near(Type::DGRAM), place.bound_far(Type::DGRAM));
    far.set_recv_buffer_size(100_000).unwrap();
    for _ in 0..12 {
        near.finish(POLLOUT, |socket| socket.send_to(&[0; 40_000], &to)).unwrap();
    }
    thread::sleep(ms(11));
    poll(&far, POLLIN, -1);
    let received = (0..).take_while(|_| far.recv_with_flags(&mut [MaybeUninit::uninit()], MSG_DONTWAIT).is_ok());
    assert!((1..12).contains(&received.count()));
}

fn a_full_socket_holds_the_sender_back(place: &Place) {
    let (near, (far, to)) = (place.near(Type::DGRAM), place.bound_far(Type::DGRAM));
    near.connect(&to).unwrap();
    let queued = (0..10_000).take_while(|_| near.send_with_flags(&[0; 10_000], MSG_DONTWAIT).is_ok()).count();
    assert_eq!(errno(near.send_with_flags(&[0; 10_000], MSG_DONTWAIT)), EAGAIN);
    assert_eq!(poll(&near, POLLOUT, 0), 0);
    thread::scope(|scope| {
        scope.spawn(|| near.put(b"last").unwrap());
        thread::sleep(ms(1));
        (0..queued).for_each(|_| assert_eq!(far.take_in(1).unwrap(), [0]));
        assert_eq!(far.take_in(9).unwrap(), b"last");
    });
}
