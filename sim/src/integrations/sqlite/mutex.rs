//! Seeing every call on a connection.
//!
//! SQLite is usually linked statically, so its functions cannot be hidden. But each one that does more than read a
//! field first enters the connection's mutex, if it has one, through a table that a program may replace. So the table
//! is wrapped, and each connection is given a stand-in for a mutex: the address of its [`Connection`], made odd.

use std::ffi::c_int;
use std::ptr;

use super::Handle;
use super::connection::Connection;
use crate::sys::{Plain, count_sqlite_mutex, privately, weak};

/// `sqlite3_mutex_methods`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Methods {
    initialise: unsafe extern "C" fn() -> c_int,
    _end_and_alloc: [usize; 2],
    free: unsafe extern "C" fn(Handle),
    enter: unsafe extern "C" fn(Handle),
    attempt: unsafe extern "C" fn(Handle) -> c_int,
    leave: unsafe extern "C" fn(Handle),
    /// These two are null unless SQLite was built to check itself.
    held: Option<unsafe extern "C" fn(Handle) -> c_int>,
    not_held: Option<unsafe extern "C" fn(Handle) -> c_int>,
}

const OK: c_int = 0;

/// SQLite's own table, once it has been wrapped. An atomic would be a place to lose the turn, under one of its locks.
static REAL: Plain<Option<&Methods>> = Plain::new(None);
/// While this is set, no mutex is entered or left.
static BYPASSED: Plain<bool> = Plain::new(false);

/// What to call when SQLite is being initialised. `None` during that call.
static ON_INITIALISE: Plain<Option<fn()>> = Plain::new(None);

/// Wraps the table, so that `on_initialise` is called first whenever SQLite is initialised. False if the program has done
/// that already, or SQLite has no mutexes.
pub(super) fn install(on_initialise: fn()) -> bool {
    const SET_MUTEX: c_int = 10;
    const GET_MUTEX: c_int = 11;
    let mut real = std::mem::MaybeUninit::<Methods>::zeroed();
    if let Some(configure) = weak!(sqlite3_config: unsafe extern "C" fn(c_int, ...) -> c_int)
        && let Some(initialise) = weak!(sqlite3_initialize: unsafe extern "C" fn() -> c_int)
        && let Some(shut_down) = weak!(sqlite3_shutdown: unsafe extern "C" fn() -> c_int)
    {
        // SAFETY: both options take a table. They are refused once SQLite is initialised, so the shutdown undoes only
        // the initialisation beside it, which is what fills the table in.
        unsafe {
            let mut read = || configure(GET_MUTEX, real.as_mut_ptr()) == OK;
            if read() && initialise() == OK && shut_down() == OK && read() {
                let real = real.assume_init();
                REAL.set(Some(Box::leak(Box::new(real))));
                let (held, not_held) = (real.held.and(Some(held as _)), real.not_held.and(Some(not_held as _)));
                let wrapped = Methods { initialise: begin, free, enter, attempt, leave, held, not_held, ..real };
                assert_eq!(configure(SET_MUTEX, &raw const wrapped), OK, "SQLite is not initialised");
                ON_INITIALISE.set(Some(on_initialise));
            }
        }
    }
    REAL.get().is_some()
}

/// The first thing that `sqlite3_initialize` calls, with no mutex held. That function may be called again from here.
unsafe extern "C" fn begin() -> c_int {
    if let Some(on_initialise) = ON_INITIALISE.get() {
        ON_INITIALISE.set(None);
        privately(on_initialise);
        ON_INITIALISE.set(Some(on_initialise));
    }
    // SAFETY: this is SQLite's own method, which may be called any number of times.
    REAL.get().map_or(OK, |methods| unsafe { (methods.initialise)() })
}

/// Where a connection keeps its mutex. It is found by changing each early word in turn, and asking.
///
/// # Safety
/// The connection must be open, and no other thread may run meanwhile.
unsafe fn field_of(handle: Handle) -> Option<*mut Handle> {
    const EARLY_WORDS: usize = 8;
    let mutex_of = weak!(sqlite3_db_mutex: unsafe extern "C" fn(Handle) -> Handle)?;
    // SAFETY: a connection is far longer than these words, each is put back, and the call only reads one.
    (0..EARLY_WORDS).map(|at| unsafe { handle.cast::<Handle>().add(at) }).find(|word| unsafe {
        let before = word.replace(ptr::dangling_mut());
        let is_mutex = mutex_of(handle) == ptr::dangling_mut();
        word.write(before);
        is_mutex
    })
}

/// Puts the stand-in in place, if the table is wrapped.
///
/// # Safety
/// SQLite must be opening the connection on this thread.
pub(super) unsafe fn stand_in(connection: &'static Connection) {
    // SAFETY: by the caller's promise. SQLite has entered the old mutex, and will leave it through the stand-in.
    unsafe {
        if let Some(field) = REAL.get().and_then(|_| field_of(connection.handle)) {
            connection.mutex.set(field.replace(ptr::from_ref(connection).cast_mut().byte_add(1).cast()));
            connection.calls.set(1);
            connection.mutex_field.set(Some(field));
            count_sqlite_mutex(true, -i32::from(!connection.mutex.get().is_null()));
            count_sqlite_mutex(false, 1);
        }
    }
}

/// Calls `f`, which may use a connection whatever mutexes a dead thread holds. It is told whether calls on the
/// connection are seen.
///
/// # Safety
/// The connection must be open, and no other thread may run meanwhile.
pub(super) unsafe fn bypassing<R>(connection: &Connection, f: impl FnOnce(bool) -> R) -> R {
    // SAFETY: by the caller's promise. A connection needs no mutex, and gets its own back.
    unsafe {
        // One that is being closed may no longer answer.
        let taken = connection
            .mutex_field
            .get()
            .or_else(|| field_of(connection.handle))
            .map(|field| (field, field.replace(ptr::null_mut())));
        BYPASSED.set(true);
        let result = f(taken.is_some_and(|(_, mutex)| mutex.addr() % 2 == 1));
        BYPASSED.set(false);
        taken.inspect(|(field, mutex)| field.write(*mutex));
        result
    }
}

/// The connection that a mutex stands in for, if any, and SQLite's own mutex, if there is one to use.
///
/// # Safety
/// The mutex must be one of SQLite's, or a stand-in.
unsafe fn resolve(mutex: Handle) -> (Option<&'static Connection>, Option<(&'static Methods, Handle)>) {
    // SAFETY: no real mutex has an odd address, and each `Connection` is leaked.
    let connection = (mutex.addr() % 2 == 1).then(|| unsafe { &*mutex.byte_sub(1).cast::<Connection>() });
    let real = connection.map_or(mutex, |connection| connection.mutex.get());
    (connection, REAL.get().zip((!real.is_null() && !BYPASSED.get()).then_some(real)))
}

fn entered(connection: Option<&Connection>) {
    count_sqlite_mutex(connection.is_none(), 1);
    if let Some(connection) = connection {
        connection.note_use();
        connection.calls.set(connection.calls.get() + 1);
    }
}

unsafe extern "C" fn enter(mutex: Handle) {
    // SAFETY: SQLite passes one of its mutexes, as in each function below.
    unsafe {
        let (connection, real) = resolve(mutex);
        // A dead thread may hold the mutex for ever.
        connection.filter(|connection| connection.is_dead.get()).inspect(|connection| connection.note_use());
        real.inspect(|(methods, real)| (methods.enter)(*real));
        entered(connection);
    }
}

unsafe extern "C" fn attempt(mutex: Handle) -> c_int {
    // SAFETY: see `enter`.
    unsafe {
        let (connection, real) = resolve(mutex);
        let result = real.map_or(OK, |(methods, real)| (methods.attempt)(real));
        if result == OK {
            entered(connection);
        }
        result
    }
}

unsafe extern "C" fn leave(mutex: Handle) {
    // SAFETY: see `enter`. A connection is freed only after its mutex has been left.
    unsafe {
        let (connection, real) = resolve(mutex);
        count_sqlite_mutex(connection.is_none(), -1);
        if let Some(connection) = connection {
            connection.calls.set(connection.calls.get().saturating_sub(1));
            connection.check_tracer();
            if connection.calls.get() == 0 {
                connection.rows.count(false);
                if connection.is_sealed.take() {
                    count_sqlite_mutex(true, -1);
                }
            }
        }
        real.inspect(|(methods, real)| (methods.leave)(*real));
    }
}

unsafe extern "C" fn free(mutex: Handle) {
    // SAFETY: see `enter`.
    unsafe { resolve(mutex).1.inspect(|(methods, real)| (methods.free)(*real)) };
}

unsafe extern "C" fn held(mutex: Handle) -> c_int {
    // SAFETY: see `enter`.
    unsafe { resolve(mutex).1.and_then(|(methods, real)| Some(methods.held?(real))).unwrap_or(1) }
}

unsafe extern "C" fn not_held(mutex: Handle) -> c_int {
    // SAFETY: see `enter`.
    unsafe { resolve(mutex).1.and_then(|(methods, real)| Some(methods.not_held?(real))).unwrap_or(1) }
}
