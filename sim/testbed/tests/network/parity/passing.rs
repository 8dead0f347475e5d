//! Descriptors that are sent over a unix socket.

use std::io::{IoSlice, Read, Write, pipe, read_to_string};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use libc::*;
use socket2::{MaybeUninitSlice, MsgHdr, MsgHdrMut, SockRef};

parity!(a_descriptor_arrives_with_its_bytes, one_that_is_never_received_is_closed);

const HEADER: usize = size_of::<cmsghdr>();

fn send(socket: &UnixStream, bytes: &[u8], file: impl Into<OwnedFd>) {
    let file = file.into();
    let rest = [SOL_SOCKET, SCM_RIGHTS, file.as_raw_fd()].map(c_int::to_ne_bytes);
    let (control, buffers) = ([&(HEADER + 4).to_ne_bytes(), rest.as_flattened()].concat(), [IoSlice::new(bytes)]);
    let message = MsgHdr::new().with_buffers(&buffers).with_control(&control);
    assert_eq!(SockRef::from(socket).sendmsg(&message, 0).unwrap(), bytes.len());
}

/// Gives how many bytes came, and the file.
fn receive(socket: &UnixStream, most: usize) -> (usize, Option<std::fs::File>) {
    let (mut bytes, mut control) = (vec![MaybeUninit::new(0); most], [MaybeUninit::new(0); 64]);
    let mut buffers = [MaybeUninitSlice::new(&mut bytes)];
    let mut message = MsgHdrMut::new().with_buffers(&mut buffers).with_control(&mut control);
    let (count, length) =
        (SockRef::from(socket).recvmsg(&mut message, MSG_CMSG_CLOEXEC).unwrap(), message.control_len());
    // SAFETY: the bytes are initialised, and a descriptor in them is new, so nothing else owns it.
    let file = || unsafe { std::fs::File::from_raw_fd(control[HEADER..].as_ptr().cast::<c_int>().read_unaligned()) };
    (count, (length > 0).then(file))
}

fn a_descriptor_arrives_with_its_bytes() {
    let ((mut sender, receiver), (reader, writer)) = (UnixStream::pair().unwrap(), pipe().unwrap());
    sender.write_all(b"abc").unwrap();
    send(&sender, b"de", writer);
    sender.write_all(b"f").unwrap();
    assert!(matches!(receive(&receiver, 2), (2, None)));
    let (count, writer) = receive(&receiver, 9);
    writer.unwrap().write_all(b"through the copy").unwrap();
    assert_eq!((count, read_to_string(reader).unwrap().as_str()), (3, "through the copy"));
    assert!(matches!(receive(&receiver, 9), (1, None)));
}

fn one_that_is_never_received_is_closed() {
    let (sender, mut receiver) = UnixStream::pair().unwrap();
    let [read, unread] =
        [(); 2].map(|()| pipe().map(|(reader, writer)| (send(&sender, b"x", writer), reader).1).unwrap());
    assert_eq!(receiver.read(&mut [0; 9]).unwrap(), 1);
    assert_eq!(read_to_string(read).unwrap(), "");
    drop(receiver);
    assert_eq!(read_to_string(unread).unwrap(), "");
}
