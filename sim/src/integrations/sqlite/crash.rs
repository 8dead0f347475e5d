//! Dropping the file locks of a crashed node's connections, and doing nothing else. Other connections then recover as
//! they would after a real crash: they ignore its uncommitted log frames, or roll back its journal.
//!
//! A connection dies with the node that last used it, if that node opened it or is in the middle of using it. So one
//! that was handed over is its new owner's, and one that nodes take turns at outlives any that had finished with it.

use std::ffi::{c_char, c_int};
use std::ptr;

use super::connection::{Connection, LIVE, file_of};
use super::{Handle, mutex};
use crate::kernel::NodeId;
use crate::sys::{Unpreempted, as_program, kernel, privately, weak};

const SHARED_CACHE: &str =
    "a crashed node's SQLite connection shares its cache with another connection, so its locks were not freed";
const UNGUARDED: &str = "SQLite was in use before the simulation began, so a crashed node's connection keeps its \
                         log's index mapped, and is refused only when a statement begins on it";

/// `sqlite3_io_methods`, as far as version 2.
#[repr(C)]
struct Methods {
    version: c_int,
    _close_to_lock: [usize; 7],
    unlock: Option<unsafe extern "C" fn(*mut File, c_int) -> c_int>,
    _check_to_map: [usize; 5],
    shm_lock: Option<unsafe extern "C" fn(*mut File, c_int, c_int, c_int) -> c_int>,
    _shm_barrier: usize,
    shm_unmap: Option<unsafe extern "C" fn(*mut File, c_int) -> c_int>,
}

/// `sqlite3_file`.
#[repr(C)]
struct File {
    methods: *const Methods,
}

pub(crate) fn release(node: NodeId) {
    let notice = |text| kernel(|kernel| kernel.run.findings.notice(text));
    privately(|| {
        let live = LIVE.with(|live| Vec::from_iter(live.values().copied()));
        for &connection in live.iter().filter(|it| it.opener == node || it.user.get() == node) {
            let (is_opener, is_user) = (connection.opener == node, connection.user.get() == node);
            let is_shared =
                |other: &&Connection| other.main_file == connection.main_file && !ptr::eq(*other, connection);
            // SAFETY: the connection is open, so its files are alive, and no other thread runs. No thread that will run
            // again is inside a call on it when it dies, and any later call is refused or finds its memory mapped.
            unsafe {
                mutex::bypassing(connection, |is_guarded| {
                    if !(is_user && (is_opener || is_in_use(connection))) {
                        return;
                    }
                    connection.is_dead.set(true);
                    if !is_guarded {
                        notice(UNGUARDED);
                    }
                    LIVE.with(|live| live.remove(&connection.handle));
                    if !live.iter().any(is_shared) {
                        // The files are the simulation's, so SQLite's calls on them must be simulated.
                        let _whole = Unpreempted::begin();
                        files(connection).for_each(|file| as_program(|| unlock(file.cast(), is_guarded)));
                    } else if is_on_disk(connection.main_file) {
                        notice(SHARED_CACHE);
                    }
                });
            }
        }
    });
}

/// Whether a call or a transaction is under way, or a lock is kept between transactions.
///
/// # Safety
/// The connection must be open, and its mutex bypassed.
unsafe fn is_in_use(Connection { handle, calls, .. }: &Connection) -> bool {
    const LOCK_STATE: c_int = 1;
    /// An idle connection to a database with a write-ahead log has this lock.
    const SHARED: c_int = 1;
    let autocommit = weak!(sqlite3_get_autocommit: unsafe extern "C" fn(Handle) -> c_int);
    let transaction = weak!(sqlite3_txn_state: unsafe extern "C" fn(Handle, *const c_char) -> c_int);
    let control = weak!(sqlite3_file_control: unsafe extern "C" fn(Handle, *const c_char, c_int, Handle) -> c_int);
    let mut lock: c_int = 0;
    // SAFETY: a null name stands for the main database, or for all, and the request stores one int.
    unsafe {
        calls.get() > 0
            || control.is_some_and(|control| {
                control(*handle, ptr::null(), LOCK_STATE, ptr::from_mut(&mut lock).cast()) == 0 && lock > SHARED
            })
            || autocommit.is_some_and(|autocommit| autocommit(*handle) == 0)
            || transaction.is_some_and(|state| state(*handle, ptr::null()) > 0)
    }
}

/// Its main file, and then those that are attached.
///
/// # Safety
/// The connection must be open, and its mutex bypassed, for as long as the iterator is used.
unsafe fn files(&Connection { handle, main_file, .. }: &Connection) -> impl Iterator<Item = Handle> {
    /// After `main` and `temp`.
    const FIRST_ATTACHED: c_int = 2;
    let name = weak!(sqlite3_db_name: unsafe extern "C" fn(Handle, c_int) -> *const c_char);
    // SAFETY: any index may be asked for.
    let names = (FIRST_ATTACHED..).map_while(move |index| name.map(|name| unsafe { name(handle, index) }));
    // SAFETY: the name is one of the connection's.
    let attached = names.take_while(|name| !name.is_null()).map(move |name| unsafe { file_of(handle, name) });
    [main_file].into_iter().chain(attached)
}

/// # Safety
/// The file must be null or alive.
unsafe fn is_on_disk(file: Handle) -> bool {
    // SAFETY: by the caller's promise.
    unsafe { file.cast::<File>().as_ref() }.is_some_and(|file| !file.methods.is_null())
}

/// # Safety
/// The file must be null or alive. With `unmap`, SQLite must not use it again.
unsafe fn unlock(file: *mut File, unmap: bool) {
    const SHM_SLOTS: c_int = 8;
    /// `SQLITE_SHM_UNLOCK | SQLITE_SHM_SHARED`, which also frees a slot that is held exclusively.
    const SHM_UNLOCK: c_int = 1 | 4;
    // SAFETY: each method is given its own file, and those of version 2 are read only if it has them.
    unsafe {
        let Some(methods) = file.as_ref().and_then(|file| file.methods.as_ref()) else { return };
        if methods.version >= 2
            && may_unlock_log(file)
            && let (Some(shm_lock), Some(shm_unmap)) = (methods.shm_lock, methods.shm_unmap)
        {
            for slot in 0..SHM_SLOTS {
                shm_lock(file, slot, 1, SHM_UNLOCK);
            }
            if unmap {
                shm_unmap(file, 0);
            }
        }
        methods.unlock.map(|unlock| unlock(file, 0));
    }
}

/// Before 3.38, SQLite crashes if it is asked to unlock the log's index of a file that has none.
///
/// # Safety
/// The file must be alive and open.
unsafe fn may_unlock_log(file: *mut File) -> bool {
    /// Where all those releases keep a unix file's index, in words.
    const INDEX: usize = 8;
    // SAFETY: SQLite keeps a file in the middle of a larger block, which is longer than that.
    super::version() >= 3_038_000 || unsafe { file.cast::<usize>().add(INDEX).read() } != 0
}
