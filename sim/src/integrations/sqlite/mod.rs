//! Hooks into whatever SQLite the program links: each statement is a point and an event, and a crash frees its locks.

mod statement;

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;

use crate::kernel::NodeId;
use crate::model::EventKind;
use crate::model::source::PointKind;
use crate::sys::{SeedCell, checkpoint, hide_scratch, is_program_running, kernel, privately, refuse, weak};

type Handle = *mut c_void;
type Destructor = unsafe extern "C" fn(Handle);
type Function = extern "C" fn(Handle, c_int, Handle);
type Tracer = unsafe extern "C" fn(c_uint, Handle, Handle, *const c_char) -> c_int;
type Extension = unsafe extern "C" fn(Handle, Handle, Handle) -> c_int;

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

struct Connection {
    /// The node that opened it, until that node crashes.
    owner: Option<NodeId>,
    /// Its main file, then those that were attached when its latest statement began.
    files: Vec<*mut File>,
}

static CONNECTIONS: SeedCell<BTreeMap<Handle, Connection>> = SeedCell::new(BTreeMap::new());

pub(super) fn install() {
    if let Some(register) = weak!(sqlite3_auto_extension: unsafe extern "C" fn(Extension) -> c_int) {
        // SAFETY: `opened` has the signature of an extension's entry point.
        unsafe { register(opened) };
    }
}

unsafe extern "C" fn opened(connection: Handle, _: Handle, _: Handle) -> c_int {
    const TRACE_STMT: c_uint = 1;
    const UTF8: c_int = 1;
    extern "C" fn nothing(_: Handle, _: c_int, _: Handle) {}
    type Create =
        unsafe extern "C" fn(Handle, *const c_char, c_int, c_int, Handle, Function, usize, usize, Destructor) -> c_int;

    if is_program_running()
        && let Some(trace) = weak!(sqlite3_trace_v2: unsafe extern "C" fn(Handle, c_uint, Tracer, Handle) -> c_int)
        && let Some(create_function) = weak!(sqlite3_create_function_v2: Create)
    {
        // SAFETY: the connection is open, and each call is given what SQLite's documentation asks for.
        let file = unsafe {
            trace(connection, TRACE_STMT, statement_begins, connection);
            // A function's destructor tells us of the close, even if the program replaces our trace callback.
            create_function(connection, c"rerace_watch".as_ptr(), 0, UTF8, connection, nothing, 0, 0, closed);
            file_of(connection, c"main".as_ptr())
        };
        let owner = Some(kernel(|kernel| kernel.current_node()));
        CONNECTIONS.with(|connections| connections.insert(connection, Connection { owner, files: vec![file] }));
    }
    0
}

/// The file behind one of a connection's databases, or null.
///
/// # Safety
/// The connection must be open and in the calling thread's hands, and the name terminated.
unsafe fn file_of(connection: Handle, database: *const c_char) -> *mut File {
    const FILE_POINTER: c_int = 7;
    let mut file: *mut File = ptr::null_mut();
    if let Some(control) =
        weak!(sqlite3_file_control: unsafe extern "C" fn(Handle, *const c_char, c_int, Handle) -> c_int)
    {
        // SAFETY: this request stores one pointer.
        unsafe { control(connection, database, FILE_POINTER, ptr::from_mut(&mut file).cast()) };
    }
    file
}

/// Notes which files a statement may lock. They cannot be looked up at a crash, as a dead thread may then hold the
/// connection's mutex.
///
/// # Safety
/// The statement must be running on this connection and this thread.
unsafe fn note_files(handle: Handle, sql: &CStr) {
    /// After `main` and `temp`.
    const FIRST_ATTACHED: c_int = 2;
    let name = weak!(sqlite3_db_name: unsafe extern "C" fn(Handle, c_int) -> *const c_char);
    let is_orphan = CONNECTIONS.with(|connections| {
        let Some(connection) = connections.get_mut(&handle) else { return false };
        connection.files.truncate(1);
        // SAFETY: the connection is open, and any index may be asked for.
        let names = (FIRST_ATTACHED..).map_while(|index| name.map(|name| unsafe { name(handle, index) }));
        // SAFETY: this thread holds the connection's mutex, which is recursive.
        connection.files.extend(names.take_while(|name| !name.is_null()).map(|name| unsafe { file_of(handle, name) }));
        // A file that is being detached is about to be freed.
        let mut words = sql.to_bytes().split(|byte| !byte.is_ascii_alphanumeric());
        if connection.files.len() > 1 && words.any(|word| word.eq_ignore_ascii_case(b"detach")) {
            connection.files.truncate(1);
        }
        connection.owner.is_none()
    });
    if is_orphan {
        refuse("using an SQLite connection that a crashed node opened");
    }
}

unsafe extern "C" fn closed(connection: Handle) {
    CONNECTIONS.with(|connections| connections.remove(&connection));
}

unsafe extern "C" fn statement_begins(_: c_uint, connection: Handle, statement: Handle, sql: *const c_char) -> c_int {
    if is_program_running()
        && let Some(source) = weak!(sqlite3_sql: unsafe extern "C" fn(Handle) -> *const c_char)
        && let Some(expand) = weak!(sqlite3_expanded_sql: unsafe extern "C" fn(Handle) -> *mut c_char)
        && let Some(autocommit) = weak!(sqlite3_get_autocommit: unsafe extern "C" fn(Handle) -> c_int)
        && let Some(free) = weak!(sqlite3_free: unsafe extern "C" fn(*mut c_char))
    {
        // SAFETY: SQLite passes a live statement of this connection, and terminated strings.
        unsafe {
            // Any other text is a comment that marks a trigger or a nested statement.
            if source(statement) != sql {
                return 0;
            }
            note_files(connection, CStr::from_ptr(sql));
            if kernel(|kernel| kernel.threads.heeds_points()) {
                let name = privately(|| statement::point_name(&CStr::from_ptr(sql).to_string_lossy()));
                let kind = match name.split(' ').next() {
                    Some("PRAGMA" | "CREATE") => PointKind::Call,
                    _ if autocommit(connection) != 0 => PointKind::Boundary,
                    _ => PointKind::Inside,
                };
                checkpoint(&name, kind);
            }
            kernel(|kernel| {
                let expanded = expand(statement);
                let text = CStr::from_ptr(if expanded.is_null() { sql } else { expanded }).to_string_lossy();
                let line = statement::one_line(&hide_scratch(text.into_owned()));
                free(expanded);
                kernel.run.say(kernel.current_node(), EventKind::Sql, None, &line);
            });
        }
    }
    0
}

/// Drops the file locks of a crashed node's connections, and does nothing else. Other connections then recover as
/// they would after a real crash: they ignore its uncommitted log frames, or roll back its journal.
pub(super) fn release(node: NodeId) {
    CONNECTIONS.with(|connections| {
        for connection in connections.values_mut().filter(|connection| connection.owner == Some(node)) {
            connection.owner = None;
            for &file in &connection.files {
                // SAFETY: the connection is still open, so its files are alive, and its threads will never run again.
                unsafe { unlock(file) };
            }
        }
    });
}

/// # Safety
/// The file must be null or alive, and SQLite must not use it again.
unsafe fn unlock(file: *mut File) {
    const SHM_SLOTS: c_int = 8;
    /// `SQLITE_SHM_UNLOCK | SQLITE_SHM_SHARED`, which also frees a slot that is held exclusively.
    const SHM_UNLOCK: c_int = 1 | 4;
    // SAFETY: each method is given its own file, and those of version 2 are read only if it has them.
    unsafe {
        let Some(methods) = file.as_ref().and_then(|file| file.methods.as_ref()) else { return };
        if methods.version >= 2
            && let (Some(lock), Some(unmap)) = (methods.shm_lock, methods.shm_unmap)
        {
            for slot in 0..SHM_SLOTS {
                lock(file, slot, 1, SHM_UNLOCK);
            }
            unmap(file, 0);
        }
        methods.unlock.map(|unlock| unlock(file, 0));
    }
}
