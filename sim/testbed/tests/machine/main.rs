//! Files, descriptors and signals behave as on Linux, in nodes and in programs, and no run changes a real file.

/// Runs each body on Linux, in a node and in a program. Its working folder is a [`Real`] one, which the two simulated
/// runs must leave as it was.
macro_rules! everywhere {
    ($($body:ident),* $(,)?) => {$(
        mod $body {
            #[test]
            fn on_linux() {
                crate::alone(concat!(module_path!(), "::on_linux"), super::$body);
            }

            #[rerace::test(seeds = 2)]
            fn simulated(sim: rerace::Sim) {
                crate::in_node_and_program(&sim, super::$body);
            }
        }
    )*};
}

mod calls;
mod files;
mod nodes;
mod random;
mod tracing;

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};
use std::{env, io};

use rerace::{Sim, real_io};
use tempfile::TempDir;

/// Set in a copy of this executable that runs one test on its only thread.
const IS_ALONE: &str = "TESTBED_IS_ALONE";

fn errno() -> i32 {
    io::Error::last_os_error().raw_os_error().unwrap()
}

/// A real folder, with the files `one`, `two` and `old`, another name `twin` for `two`, and the folder `private`.
struct Real(TempDir);

impl Real {
    fn new() -> Real {
        let real = Real(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        let at = |name| real.0.path().join(name);
        fs::create_dir(at("private"))
            .and_then(|()| fs::set_permissions(at("private"), Permissions::from_mode(0o750)))
            .unwrap();
        ["one", "two", "old", "private/kept"].into_iter().for_each(|name| fs::write(at(name), "original").unwrap());
        fs::hard_link(at("two"), at("twin")).unwrap();
        File::open(at("old")).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(1_500_000_000)).unwrap();
        real
    }
}

/// Everything below a folder, with its bytes, its mode, and the time of its last change of any kind.
fn snapshot(folder: &Path) -> BTreeMap<PathBuf, (Vec<u8>, u32, i64, i64)> {
    let status = fs::symlink_metadata(folder).unwrap();
    let bytes = if status.is_file() { fs::read(folder).unwrap() } else { Vec::new() };
    let inner = status.is_dir().then(|| fs::read_dir(folder).unwrap()).into_iter().flatten();
    let own = (folder.to_owned(), (bytes, status.mode(), status.ctime(), status.ctime_nsec()));
    inner.flat_map(|entry| snapshot(&entry.unwrap().path())).chain([own]).collect()
}

/// Blocks or unblocks every signal in this thread.
fn mask_signals(how: libc::c_int) -> std::io::Result<()> {
    // SAFETY: the set is a local, and is filled before it is read.
    let result = unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigprocmask(how, &all, std::ptr::null_mut())
    };
    if result == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()) }
}

/// A command that runs one test of this executable, named with its crate. Its signals are blocked, so that libtest's own
/// thread takes none.
fn only(test: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", test.split_once("::").unwrap().1, "--test-threads=1", "--nocapture"]).env(IS_ALONE, "1");
    // SAFETY: the closure only makes a system call.
    unsafe { std::os::unix::process::CommandExt::pre_exec(&mut command, || mask_signals(libc::SIG_BLOCK)) };
    command
}

/// A body may change its process's working folder and signals, so it gets a process to itself.
fn alone(test: &str, body: fn()) {
    if env::var_os(IS_ALONE).is_some() {
        mask_signals(libc::SIG_UNBLOCK).unwrap();
        return body();
    }
    let real = Real::new();
    let output = only(test).current_dir(real.0.path()).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
}

/// Runs a function as a program in this folder, until it ends well.
fn run_program(sim: &Sim, command: &mut Command) {
    let node = sim.node("program").exec(command);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert!(runtime.block_on(node.exited()).unwrap().success());
}

fn in_node_and_program(sim: &Sim, body: fn()) {
    let folders = real_io("two folders", || [Real::new(), Real::new()]);
    let look = || real_io("the folders", || folders.each_ref().map(|real| snapshot(real.0.path())));
    let before = look();
    run_program(sim, rerace::command(body).current_dir(folders[0].0.path()));
    env::set_current_dir(folders[1].0.path()).unwrap();
    body();
    assert_eq!(look(), before);
    real_io("their removal", || drop(folders));
}
