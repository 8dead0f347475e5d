//! The standard library's and tokio's own socket types, and names.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::thread;

use rerace::ms;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::place::pattern;

parity!(names_resolve, std_echoes_through_io_copy, tokio_echoes_on_every_kind_of_stream, tokio_exchanges_datagrams);

fn names_resolve() {
    let resolve = |name: &str| name.to_socket_addrs().unwrap().collect::<Vec<SocketAddr>>();
    assert!(resolve("localhost:80").contains(&"127.0.0.1:80".parse().unwrap()));
    assert!(resolve("LocalHost:80").iter().all(|address| address.ip().is_loopback() && address.port() == 80));

    let look_up = |host: &std::ffi::CStr, family| {
        // SAFETY: all zeroes is a valid `addrinfo`, the strings are terminated, and the list is freed once.
        unsafe {
            let hints = libc::addrinfo {
                ai_flags: libc::AI_NUMERICHOST,
                ai_family: family,
                ai_socktype: libc::SOCK_DGRAM,
                ..std::mem::zeroed()
            };
            let mut list = std::ptr::null_mut();
            if libc::getaddrinfo(host.as_ptr(), c"53".as_ptr(), &hints, &mut list) != 0 {
                return None;
            }
            let first = *list;
            libc::freeaddrinfo(list);
            Some((first.ai_family, first.ai_socktype, first.ai_protocol, first.ai_addrlen, first.ai_next.is_null()))
        }
    };
    assert_eq!(look_up(c"::1", 0), Some((libc::AF_INET6, libc::SOCK_DGRAM, libc::IPPROTO_UDP, 28, true)));
    assert_eq!([look_up(c"::1", libc::AF_INET), look_up(c"localhost", 0)], [None; 2]);
}

fn std_echoes_through_io_copy() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut client = TcpStream::connect_timeout(&listener.local_addr().unwrap(), ms(60_000)).unwrap();
    let server = thread::spawn(move || {
        let (stream, _) = listener.accept().unwrap();
        std::io::copy(&mut &stream, &mut &stream).unwrap()
    });
    client.set_read_timeout(Some(ms(1))).unwrap();
    assert_eq!(client.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
    client.set_read_timeout(None).unwrap();
    client.write_all(b"hello").and_then(|()| client.shutdown(Shutdown::Write)).unwrap();
    assert_eq!(std::io::read_to_string(client).unwrap(), "hello");
    assert_eq!(server.join().unwrap(), 5);
}

async fn echo(client: impl AsyncRead + AsyncWrite, server: impl AsyncRead + AsyncWrite + Send + 'static) {
    tokio::spawn(async {
        let (mut input, mut output) = tokio::io::split(server);
        tokio::io::copy(&mut input, &mut output).await.unwrap();
    });
    let ((mut input, mut output), sent, mut received) = (tokio::io::split(client), pattern(600_000), Vec::new());
    let send = async { output.write_all(&sent).await.and(output.shutdown().await) };
    tokio::try_join!(send, input.read_to_end(&mut received)).unwrap();
    assert!(received == sent);
}

#[tokio::main(worker_threads = 2)]
async fn tokio_echoes_on_every_kind_of_stream() {
    for address in ["127.0.0.1:0", "[::1]:0"] {
        let listener = tokio::net::TcpListener::bind(address).await.unwrap();
        let client = tokio::net::TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        echo(client, listener.accept().await.unwrap().0).await;
    }
    let (left, right) = tokio::net::UnixStream::pair().unwrap();
    echo(left, right).await;
    let [(to_server, from_client), (to_client, from_server)] =
        [(); 2].map(|()| tokio::net::unix::pipe::pipe().unwrap());
    let (mut output, mut input) = (to_server, from_server);
    tokio::spawn(async { tokio::io::copy(&mut { from_client }, &mut { to_client }).await.unwrap() });
    output.write_all(b"piped").await.unwrap();
    drop(output);
    assert_eq!(input.read_to_end(&mut Vec::new()).await.unwrap(), 5);
}

#[tokio::main(flavor = "current_thread")]
async fn tokio_exchanges_datagrams() {
    let bind = || tokio::net::UdpSocket::bind("127.0.0.1:0");
    let (left, right) = tokio::try_join!(bind(), bind()).unwrap();
    let mut buffer = [0; 9];
    assert!(tokio::time::timeout(ms(2), right.recv(&mut buffer)).await.is_err());
    let (received, _) =
        tokio::try_join!(right.recv_from(&mut buffer), left.send_to(b"ping", right.local_addr().unwrap())).unwrap();
    assert_eq!(received, (4, left.local_addr().unwrap()));
}
