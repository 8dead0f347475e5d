//! What is known of each connection that was opened in the simulation.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};
use std::ptr;

use super::Handle;
use super::rows::Rows;
use crate::kernel::NodeId;
use crate::sys::{SeedCell, kernel, privately, refuse, weak};

const TRACER_REPLACED: &str = "the program set a trace callback of its own on an SQLite connection, so that \
                               connection's statements are no longer points and are not in the trace";

/// Those that are neither closed nor dead.
pub(super) static LIVE: SeedCell<BTreeMap<Handle, &Connection>> = SeedCell::new(BTreeMap::new());

/// Each is leaked, since SQLite goes on using it after it has told us of the close.
#[repr(C)]
pub(super) struct Connection {
    pub handle: Handle,
    pub main_file: Handle,
    pub opener: NodeId,
    /// The node that last made a call on it.
    pub user: Cell<NodeId>,
    /// How many calls on it are under way, one inside another.
    pub calls: Cell<u32>,
    /// A crash took its locks and its shared memory, which SQLite believes that it still has.
    pub is_dead: Cell<bool>,
    /// The mutex that SQLite gave it, which may be null.
    pub mutex: Cell<Handle>,
    /// Where it keeps the stand-in for that.
    pub mutex_field: Cell<Option<*mut Handle>>,
    pub has_attached: Cell<bool>,
    /// It is closing several files. A crash between two would find the first one freed, so its calls stop no thread.
    pub is_sealed: Cell<bool>,
    pub rows: Rows,
    /// The word in which SQLite keeps its trace callback, and ours, until it is seen to have been replaced.
    tracer: Cell<Option<(*const usize, usize)>>,
}

impl Connection {
    /// # Safety
    /// The connection must be open and in the calling thread's hands.
    pub unsafe fn register(handle: Handle) -> &'static Connection {
        // SAFETY: by the caller's promise.
        let main_file = unsafe { file_of(handle, c"main".as_ptr()) };
        let node = kernel(|kernel| kernel.current_node());
        let (user, calls, is_dead) = (Cell::new(node), Cell::new(0), Cell::new(false));
        let (mutex, tracer) = (Cell::new(ptr::null_mut()), Cell::new(None));
        let (mutex_field, has_attached, is_sealed, rows) = Default::default();
        let connection = Connection {
            handle,
            main_file,
            opener: node,
            user,
            calls,
            is_dead,
            mutex,
            mutex_field,
            has_attached,
            is_sealed,
            rows,
            tracer,
        };
        let connection: &Connection = privately(|| Box::leak(Box::new(connection)));
        LIVE.with(|live| live.insert(handle, connection));
        connection
    }

    /// Finds where the callback that has just been set is kept. SQLite has no call that reads it back.
    ///
    /// # Safety
    /// The connection must be open.
    pub unsafe fn watch_tracer(&self, ours: usize) {
        let Some(size_of_block) = weak!(sqlite3_msize: unsafe extern "C" fn(Handle) -> u64) else { return };
        // SAFETY: SQLite allocated the connection as one block, and cleared it.
        unsafe {
            let words = (0..size_of_block(self.handle) as usize / 8).map(|at| self.handle.cast::<usize>().add(at));
            self.tracer.set(words.map(<*mut _>::cast_const).find(|word| word.read() == ours).map(|word| (word, ours)));
        }
    }

    /// Tells the user if the program has replaced our trace callback. A connection has room for only one.
    ///
    /// # Safety
    /// The connection's memory must not have been freed.
    pub unsafe fn check_tracer(&self) {
        // SAFETY: the word lies in that memory.
        if self.tracer.get().is_some_and(|(word, ours)| unsafe { word.read() } != ours) {
            self.tracer.set(None);
            kernel(|kernel| kernel.run.findings.notice(TRACER_REPLACED));
        }
    }

    /// The current thread is about to use it. If it is dead, this ends the run.
    pub fn note_use(&self) {
        if self.is_dead.get() {
            refuse("using or dropping an SQLite connection that a crashed node opened or was using");
        }
        self.user.set(kernel(|kernel| kernel.current_node()));
    }
}

pub(super) unsafe extern "C" fn closed(handle: Handle) {
    if let Some(connection) = LIVE.with(|live| live.remove(&handle)) {
        // SAFETY: SQLite frees a connection after its functions.
        unsafe { connection.check_tracer() };
    }
}

/// The file behind one of a connection's databases, or null.
///
/// # Safety
/// The connection must be open and in no running thread's hands but the caller's, and the name terminated.
pub(super) unsafe fn file_of(connection: Handle, database: *const c_char) -> Handle {
    const FILE_POINTER: c_int = 7;
    let mut file: Handle = ptr::null_mut();
    if let Some(control) =
        weak!(sqlite3_file_control: unsafe extern "C" fn(Handle, *const c_char, c_int, Handle) -> c_int)
    {
        // SAFETY: this request stores one pointer.
        unsafe { control(connection, database, FILE_POINTER, ptr::from_mut(&mut file).cast()) };
    }
    file
}
