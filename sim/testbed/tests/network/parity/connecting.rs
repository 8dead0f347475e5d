//! Binding, listening and connecting.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Shutdown, SocketAddr};
use std::thread;

use libc::*;
use rerace::ms;
use socket2::{Domain, SockAddr, Socket, Type};

use super::errno;
use super::place::{ALL, IP, Kind, Place, UNIX, poll};

socket_parity!(ALL =>
    both_ends_agree_on_their_addresses,
    connections_are_accepted_in_order,
    a_connect_with_no_listener_is_refused,
    an_address_cannot_be_bound_twice,
    calls_out_of_turn_fail,
    an_accept_times_out,
    closing_a_listener_resets_those_it_never_accepted,
);
socket_parity!(IP => a_connect_to_a_full_backlog_times_out, a_shutdown_wakes_an_accept, options_read_back);
socket_parity!(UNIX => a_socket_file_outlives_its_listener);
parity!(an_ipv6_socket_carries_ipv4, a_socket_pair_is_connected);

fn both_ends_agree_on_their_addresses(place: &Place) {
    let ((listener, address), client) = (place.listener(), place.near(Type::STREAM));
    client.connect(&address).unwrap();
    let (server, peer) = listener.accept().unwrap();
    assert_eq!([client.peer_addr().unwrap(), server.local_addr().unwrap()], [address.clone(), address]);
    assert_eq!([client.local_addr().unwrap(), server.peer_addr().unwrap()], [peer.clone(), peer.clone()]);
    assert!(peer.as_socket().map_or(peer.is_unnamed(), |peer| peer.port() != 0 && !peer.ip().is_unspecified()));
}

fn connections_are_accepted_in_order(place: &Place) {
    let (listener, address) = place.listener();
    assert_eq!(poll(&listener, POLLIN | POLLOUT, 0), 0);
    let _clients = [1, 2, 3].map(|number| {
        let client = place.near(Type::STREAM);
        client.connect(&address).and_then(|()| client.put(&[number])).unwrap();
        client
    });
    assert_eq!(poll(&listener, POLLIN | POLLOUT, -1), POLLIN);
    assert_eq!([(); 3].map(|()| listener.accept().unwrap().0.exactly(1)[0]), [1, 2, 3]);
}

fn a_connect_with_no_listener_is_refused(place: &Place) {
    let (late, address) = place.bound_far(Type::STREAM);
    assert_eq!(errno(place.near(Type::STREAM).connect(&address)), ECONNREFUSED);

    let client = place.near(Type::STREAM);
    client.set_nonblocking(false).unwrap();
    assert_eq!(errno(client.connect(&address)), ECONNREFUSED);
    late.listen(1).unwrap();
    client.connect(&address).expect("a socket may try again");
}

fn a_connect_to_a_full_backlog_times_out(place: &Place) {
    let (listener, address) = place.bound_far(Type::STREAM);
    listener.listen(0).unwrap();
    let first = place.near(Type::STREAM);
    first.connect(&address).unwrap();
    poll(&listener, POLLIN, -1);
    assert_eq!(place.near(Type::STREAM).connect_timeout(&address, ms(20)).unwrap_err().kind(), ErrorKind::TimedOut);

    let waiting = place.near(Type::STREAM);
    waiting.set_nonblocking(true).unwrap();
    assert_eq!([(); 2].map(|()| errno(Socket::connect(&waiting, &address))), [EINPROGRESS, EALREADY]);
    assert_eq!(errno(waiting.send(b"x")), EAGAIN);
    assert_eq!(poll(&waiting, POLLIN | POLLOUT, 20), 0);
}

fn an_address_cannot_be_bound_twice(place: &Place) {
    let (listener, address) = place.listener();
    assert_eq!(errno(place.far(Type::STREAM).bind(&address)), EADDRINUSE);
    if place.kind != Kind::Unix {
        assert_eq!(errno(listener.bind(&address)), EINVAL);
    }
    let (_mailbox, address) = place.bound_far(Type::DGRAM);
    assert_eq!(errno(place.far(Type::DGRAM).bind(&address)), EADDRINUSE);
}

fn calls_out_of_turn_fail(place: &Place) {
    let is_unix = place.kind == Kind::Unix;
    let idle = place.near(Type::STREAM);
    assert_eq!(errno(idle.peer_addr()), ENOTCONN);
    assert_eq!(errno(idle.put(b"x")), if is_unix { ENOTCONN } else { EPIPE });
    assert_eq!(errno(idle.take_in(1)), if is_unix { EINVAL } else { ENOTCONN });
    assert_eq!(errno(idle.accept()), EINVAL);
    assert_eq!(poll(&idle, POLLIN | POLLOUT, 0), POLLOUT | POLLHUP);
    assert_eq!(errno(place.near(Type::DGRAM).listen(1)), EOPNOTSUPP);

    let ((_client, server), (_listener, address)) = (place.pair(), place.listener());
    assert_eq!(errno(server.connect(&address)), EISCONN);
    assert_eq!(errno(server.listen(1)), EINVAL);
}

fn an_accept_times_out(place: &Place) {
    let (listener, _) = place.listener();
    listener.set_read_timeout(Some(ms(5))).unwrap();
    assert_eq!(errno(Socket::accept(&listener)), EAGAIN);
}

fn closing_a_listener_resets_those_it_never_accepted(place: &Place) {
    let ((listener, address), client) = (place.listener(), place.near(Type::STREAM));
    client.connect(&address).unwrap();
    poll(&listener, POLLIN, -1);
    drop(listener);
    assert_eq!(errno(client.take_in(1)), ECONNRESET);
}

fn a_shutdown_wakes_an_accept(place: &Place) {
    let (listener, _) = place.listener();
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(errno(listener.accept()), EINVAL));
        thread::sleep(ms(1));
        listener.shutdown(Shutdown::Both).unwrap();
    });
}

fn options_read_back(place: &Place) {
    let ((client, _server), (listener, address)) = (place.pair(), place.listener());
    let flags = || [client.tcp_nodelay(), client.keepalive(), client.reuse_address()].map(Result::unwrap);
    assert_eq!(flags(), [false; 3]);
    client.set_tcp_nodelay(true).and(client.set_keepalive(true)).and(client.set_reuse_address(true)).unwrap();
    assert_eq!(flags(), [true; 3]);
    assert_eq!((client.r#type().unwrap(), client.domain().unwrap()), (Type::STREAM, address.domain()));
    assert_eq!(client.protocol().unwrap(), Some(socket2::Protocol::TCP));
    for (asked, sizes) in [(10_000, [20_000, 20_000]), (1, [2304, 4608])] {
        client.set_recv_buffer_size(asked).and(client.set_send_buffer_size(asked)).unwrap();
        assert_eq!([client.recv_buffer_size().unwrap(), client.send_buffer_size().unwrap()], sizes);
    }
    assert_eq!([listener.is_listener().unwrap(), client.is_listener().unwrap()], [true, false]);
    assert_eq!(client.linger().unwrap(), None);
    assert!(client.take_error().unwrap().is_none());
}

fn a_socket_file_outlives_its_listener(place: &Place) {
    let (_, address) = place.bound_far(Type::STREAM);
    assert_eq!(errno(place.near(Type::STREAM).connect(&address)), ECONNREFUSED);
    assert_eq!(errno(place.far(Type::STREAM).bind(&address)), EADDRINUSE);
    std::fs::remove_file(address.as_pathname().unwrap()).unwrap();
    assert_eq!(errno(place.near(Type::STREAM).connect(&address)), ENOENT);
    let again = place.far(Type::DGRAM);
    again.bind(&address).unwrap();
    assert_eq!(errno(place.near(Type::STREAM).connect(&address)), EPROTOTYPE);
}

fn an_ipv6_socket_carries_ipv4() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mapped = |port| SockAddr::from(SocketAddr::from((Ipv4Addr::LOCALHOST.to_ipv6_mapped(), port)));
    let address = mapped(listener.local_addr().unwrap().port());
    let [dual, strict] = [false, true].map(|only_v6| {
        let socket = Socket::new(Domain::IPV6, Type::STREAM, None).unwrap();
        socket.set_only_v6(only_v6).unwrap();
        socket
    });
    assert_eq!(errno(strict.connect(&address)), ENETUNREACH);
    dual.connect(&address).unwrap();
    let (_, peer) = listener.accept().unwrap();
    assert_eq!((peer.ip(), dual.local_addr().unwrap()), (Ipv4Addr::LOCALHOST.into(), mapped(peer.port())));
    assert_eq!(dual.peer_addr().unwrap(), address);

    let receiver = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let sender = Socket::new(Domain::IPV6, Type::DGRAM, None).unwrap();
    sender.set_only_v6(false).unwrap();
    sender.send_to(b"plain", &receiver.local_addr().unwrap().into()).unwrap();
    assert_eq!(receiver.recv(&mut [0; 9]).unwrap(), 5);
}

fn a_socket_pair_is_connected() {
    for (kind, lengths) in [(Type::STREAM, 5), (Type::DGRAM, 2)] {
        let (left, right) = Socket::pair(Domain::UNIX, kind, None).unwrap();
        left.send(b"ab").and(left.send(b"cde")).unwrap();
        assert_eq!(right.recv(&mut [std::mem::MaybeUninit::uninit(); 9]).unwrap(), lengths);
        assert!(right.peer_addr().unwrap().is_unnamed());
    }
    assert_eq!(errno(Socket::pair(Domain::IPV4, Type::STREAM, None)), EOPNOTSUPP);
}
