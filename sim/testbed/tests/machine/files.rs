//! A file of the machine's stays the same file when a run changes it, and the run's own are like Linux's.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::ptr::null_mut;
use std::{env, thread};

use libc::*;

use crate::errno;

everywhere! {
    two_descriptors_show_one_file,
    a_lock_outlasts_a_write,
    a_change_keeps_a_files_identity,
    a_folder_keeps_its_identity_and_mode,
    a_mapping_shows_later_writes,
    a_socket_has_a_file_that_can_be_moved,
    no_file_is_from_the_future,
    the_working_folder_is_no_string,
    the_temporary_folder_is_an_ordinary_one,
    a_tree_may_be_deeper_than_a_path_may_be_long,
    a_descriptor_tells_its_path,
    a_named_pipe_waits_for_its_other_end,
    holes_can_be_found,
    a_sealed_file_cannot_change,
    a_watch_sees_a_file_come_and_go,
    a_removed_folder_is_watched_until_its_files_are_closed,
    another_user_is_kept_out,
}

fn text(path: &str) -> CString {
    CString::new(path).unwrap()
}

fn two_descriptors_show_one_file() {
    let reader = File::open("two").unwrap();
    fs::write("two", "new").unwrap();
    assert_eq!([io::read_to_string(reader).unwrap(), fs::read_to_string("twin").unwrap()], ["new"; 2]);
    assert_eq!(fs::metadata("twin").unwrap().nlink(), 2);
}

fn a_lock_outlasts_a_write() {
    for (locked, written) in [("one", "one"), ("private", "private/pid")] {
        let first = File::open(locked).unwrap();
        // SAFETY: the call takes no pointer.
        let lock = |file: &File| unsafe { flock(file.as_raw_fd(), LOCK_EX | LOCK_NB) };
        assert_eq!(lock(&first), 0);
        fs::write(written, "new").unwrap();
        assert_eq!((lock(&File::open(locked).unwrap()), errno()), (-1, EAGAIN));
    }
}

fn a_change_keeps_a_files_identity() {
    let facts = |name| fs::metadata(name).map(|it| (it.dev(), it.ino(), it.mode(), it.modified().unwrap())).unwrap();
    let before = facts("old");
    File::options().append(true).open("old").unwrap();
    fs::rename("old", "private/moved").unwrap();
    assert_eq!((facts("private/moved"), fs::exists("old").unwrap()), (before, false));
    File::options().write(true).open("private/moved").unwrap().write_all_at(b"G", 3).unwrap();
    assert_eq!(
        (facts("private/moved").1, fs::read_to_string("private/moved").unwrap().as_str()),
        (before.1, "oriGinal")
    );
    assert!(facts("private/moved").3 > before.3);
}

fn a_folder_keeps_its_identity_and_mode() {
    let facts = |name| fs::metadata(name).map(|it| (it.dev(), it.ino(), it.mode() & 0o777)).unwrap();
    let before = facts("private");
    assert_eq!(fs::remove_dir("private").unwrap_err().raw_os_error(), Some(ENOTEMPTY));
    fs::write("private/new", "").unwrap();
    fs::rename("private", "moved").unwrap();
    assert_eq!((facts("moved"), before.2), (before, 0o750));
    assert_eq!((fs::read_dir("moved").unwrap().count(), fs::read("moved/kept").unwrap().len()), (2, 8));
    fs::remove_dir_all("moved").and_then(|()| fs::create_dir("private")).unwrap();
    assert_eq!(fs::read_dir("private").unwrap().count(), 0);
}

fn a_mapping_shows_later_writes() {
    let (reader, writer) = (File::open("one").unwrap(), File::options().read(true).write(true).open("one").unwrap());
    // SAFETY: each mapping is new, and only its first bytes are used, which the file has.
    unsafe {
        let map = |file: &File, protection| {
            mmap(null_mut(), 4096, protection, MAP_SHARED, file.as_raw_fd(), 0).cast::<[u8; 3]>()
        };
        let seen = map(&reader, PROT_READ);
        assert_eq!(&seen.read_volatile(), b"ori");
        assert_eq!((mprotect(seen.cast(), 4096, PROT_WRITE), errno()), (-1, EACCES));
        writer.write_all_at(b"O", 0).unwrap();
        assert_eq!(&seen.read_volatile(), b"Ori");
        map(&writer, PROT_READ | PROT_WRITE).write_volatile(*b"new");
        assert_eq!((&seen.read_volatile(), fs::read_to_string("one").unwrap().as_str()), (b"new", "newginal"));
    }
}

fn a_socket_has_a_file_that_can_be_moved() {
    let refusal = |name| UnixStream::connect(name).unwrap_err().raw_os_error();
    let listener = UnixListener::bind("socket").unwrap();
    assert_eq!(UnixListener::bind("socket").unwrap_err().raw_os_error(), Some(EADDRINUSE));
    fs::rename("socket", "private/moved").unwrap();
    let client = UnixStream::connect("private/moved").unwrap();
    assert_eq!(client.peer_addr().unwrap().as_pathname(), Some("socket".as_ref()));
    drop(listener);
    assert_eq!(["socket", "private/moved", "one"].map(refusal), [ENOENT, ECONNREFUSED, ECONNREFUSED].map(Some));
}

fn no_file_is_from_the_future() {
    for name in ["one", "private", "/usr/bin/env"] {
        fs::metadata(name).unwrap().modified().unwrap().elapsed().unwrap();
    }
}

fn the_working_folder_is_no_string() {
    let top = env::current_dir().unwrap();
    fs::create_dir("before").and_then(|()| env::set_current_dir("before")).unwrap();
    fs::rename(top.join("before"), top.join("after")).unwrap();
    fs::write("note", "x").and_then(|()| fs::remove_file(top.join("after/note"))).unwrap();
    assert_eq!(env::current_dir().unwrap(), top.join("after"));
    fs::remove_dir(top.join("after")).unwrap();
    assert_eq!(
        [env::current_dir().unwrap_err(), fs::write("note", "").unwrap_err()].map(|it| it.raw_os_error()),
        [Some(ENOENT); 2]
    );
}

fn the_temporary_folder_is_an_ordinary_one() {
    let folder = tempfile::tempdir().unwrap();
    assert!(folder.path().canonicalize().unwrap().ancestors().all(|above| File::open(above).is_ok()));
    let [real, alias] = ["real", "alias"].map(|name| folder.path().join(name));
    symlink(&real, &alias).unwrap();
    assert_eq!(File::create_new(&alias).unwrap_err().raw_os_error(), Some(EEXIST));
    fs::write(&alias, "x").unwrap();
    assert_eq!(
        File::options().read(true).custom_flags(O_NOFOLLOW).open(&alias).unwrap_err().raw_os_error(),
        Some(ELOOP)
    );
    let handle = File::options().read(true).custom_flags(O_PATH).open(folder.path()).unwrap();
    // SAFETY: the buffer is as long as the call is told.
    let result = unsafe { syscall(SYS_getdents64, handle.as_raw_fd(), [0_u8; 64].as_mut_ptr(), 64) };
    assert_eq!((result, errno()), (-1, EBADF));
}

fn a_tree_may_be_deeper_than_a_path_may_be_long() {
    let (mut at, name) = (File::open("private").unwrap(), text(&"d".repeat(250)));
    for _ in 0..20 {
        // SAFETY: the name is terminated, and the descriptor is new.
        unsafe {
            assert_eq!(mkdirat(at.as_raw_fd(), name.as_ptr(), 0o700), 0);
            at = File::from_raw_fd(openat(at.as_raw_fd(), name.as_ptr(), O_DIRECTORY));
        }
    }
    fs::remove_dir_all("private").unwrap();
}

fn a_descriptor_tells_its_path() {
    let (here, file) = (env::current_dir().unwrap(), File::open("twin").unwrap());
    let link = format!("/proc/self/fd/{}", file.as_raw_fd());
    assert_eq!(fs::read_link(&link).unwrap(), here.join("twin"));
    fs::rename("twin", "moved").unwrap();
    assert_eq!(fs::read_link(&link).unwrap(), here.join("moved"));
    fs::remove_file("two").and_then(|()| fs::remove_file("moved")).unwrap();
    assert_eq!((fs::read_link(&link).unwrap(), fs::read(&link).unwrap().len()), (here.join("moved (deleted)"), 8));
}

fn a_named_pipe_waits_for_its_other_end() {
    // SAFETY: the name is terminated.
    assert_eq!(unsafe { mkfifo(c"pipe".as_ptr(), 0o600) }, 0);
    let writer = thread::spawn(|| fs::write("pipe", "through"));
    assert_eq!(fs::read_to_string("pipe").unwrap(), "through");
    writer.join().unwrap().unwrap();
    let reader = thread::spawn(|| fs::read("pipe"));
    fs::write("pipe", vec![7; 100_000]).unwrap();
    assert_eq!(reader.join().unwrap().unwrap().len(), 100_000);
}

fn holes_can_be_found() {
    const FAR: i64 = 1 << 30;
    let file = File::create("sparse").unwrap();
    file.write_all_at(b"x", 0).and_then(|()| file.write_all_at(b"y", FAR as u64)).unwrap();
    // SAFETY: the call takes no pointer.
    let seek = |from, whence| unsafe { lseek(file.as_raw_fd(), from, whence) };
    assert!((1..FAR / 2).contains(&seek(0, SEEK_HOLE)) && file.metadata().unwrap().blocks() < 1 << 14);
    assert_eq!([seek(FAR / 2, SEEK_DATA), seek(FAR, SEEK_HOLE), seek(FAR + 1, SEEK_DATA)], [FAR, FAR + 1, -1]);
}

fn a_sealed_file_cannot_change() {
    // SAFETY: the name is terminated, and the descriptor is new.
    let mut file = unsafe { File::from_raw_fd(memfd_create(c"sealed".as_ptr(), MFD_ALLOW_SEALING)) };
    file.write_all(b"fixed").unwrap();
    // SAFETY: the call takes no pointer.
    assert_eq!(unsafe { fcntl(file.as_raw_fd(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK) }, 0);
    assert_eq!([file.write_all(b"x"), file.set_len(1)].map(|it| it.unwrap_err().raw_os_error()), [Some(EPERM); 2]);
    file.seek(SeekFrom::Start(0)).unwrap();
    assert_eq!(io::read_to_string(file).unwrap(), "fixed");
}

fn a_watch_sees_a_file_come_and_go() {
    let mask = IN_CREATE | IN_CLOSE_WRITE | IN_MOVE | IN_DELETE;
    // SAFETY: the descriptor is new, and the name is terminated.
    let mut watcher = unsafe {
        Some(File::from_raw_fd(inotify_init1(0)))
            .filter(|it| inotify_add_watch(it.as_raw_fd(), c"private".as_ptr(), mask) == 1)
    }
    .unwrap();
    let writer = thread::spawn(|| {
        fs::write("private/a", "x").and(fs::rename("private/a", "private/b")).and(fs::remove_file("private/b"))
    });
    let events = [(); 5].map(|()| {
        let mut record = [0; 32];
        watcher.read_exact(&mut record).unwrap();
        (u32::from_ne_bytes(record[4..8].try_into().unwrap()), char::from(record[16]))
    });
    assert_eq!(
        events,
        [(IN_CREATE, 'a'), (IN_CLOSE_WRITE, 'a'), (IN_MOVED_FROM, 'a'), (IN_MOVED_TO, 'b'), (IN_DELETE, 'b')]
    );
    writer.join().unwrap().unwrap();
}

fn a_removed_folder_is_watched_until_its_files_are_closed() {
    fs::create_dir("private/inner").unwrap();
    let held = File::create("private/moved").unwrap();
    fs::rename("private/moved", "private/inner/held").unwrap();
    // It does not follow a name that it is given again.
    fs::hard_link("private/inner/held", "private/moved").and(fs::remove_file("private/inner/held")).unwrap();
    fs::rename("private/moved", "private/inner/held").and(fs::rename("private/inner/held", "private/moved")).unwrap();
    // SAFETY: the descriptor is new, and the name is terminated.
    let mut watcher = unsafe {
        Some(File::from_raw_fd(inotify_init1(IN_NONBLOCK)))
            .filter(|it| inotify_add_watch(it.as_raw_fd(), c"private/inner".as_ptr(), IN_DELETE_SELF) == 1)
    }
    .unwrap();
    fs::remove_dir_all("private/inner").unwrap();
    let mut record = [0; 16];
    assert_eq!(watcher.read(&mut record).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    drop(held);
    watcher.read_exact(&mut record).unwrap();
    assert_eq!(record[4..8], IN_DELETE_SELF.to_ne_bytes());
}

fn another_user_is_kept_out() {
    let restrict = |name, mode| fs::set_permissions(name, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
    [(".", 0o755), ("private", 0o555), ("private/kept", 0o444)]
        .into_iter()
        .for_each(|(name, mode)| restrict(name, mode));
    // SAFETY: neither call takes a pointer.
    assert!(unsafe { geteuid() != 0 || seteuid(65_534) == 0 });
    let refused = [fs::write("private/new", ""), fs::write("private/kept", ""), fs::remove_file("private/kept")];
    assert_eq!(refused.map(|it| it.unwrap_err().raw_os_error()), [Some(EACCES); 3]);
    assert_eq!(fs::read("private/kept").unwrap(), b"original");
    // SAFETY: as above.
    assert_eq!(unsafe { seteuid(getuid()) }, 0);
    restrict("private", 0o755);
}
