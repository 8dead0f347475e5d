//! A run's own folders.

use std::path::Path;
use std::{env, fs, io};

use rerace::Sim;

#[rerace::test(seeds = 4)]
fn the_temporary_folder_starts_empty_whatever_the_last_seed_left() -> io::Result<()> {
    assert!(fs::read_dir(env::temp_dir())?.next().is_none());
    fs::create_dir(env::temp_dir().join(format!("by-{}", std::process::id())))?;
    std::mem::forget(tempfile::tempdir()?);
    Ok(())
}

#[rerace::test(seeds = 4)]
fn the_scratch_folder_can_be_removed_and_made_again(sim: Sim) -> io::Result<()> {
    fs::write(sim.scratch().join("a"), "")?;
    fs::remove_dir_all(sim.scratch())?;
    fs::create_dir(sim.scratch())
}

#[rerace::test(seeds = 1)]
fn every_way_of_resolving_a_path_gives_the_same_name(sim: Sim) -> anyhow::Result<()> {
    for folder in [sim.scratch(), &env::temp_dir()] {
        let path = folder.join("a.db");
        let file = fs::File::create(&path)?;
        assert_eq!(folder.join("./a.db").canonicalize()?, path);
        assert_eq!(fs::read_link(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file)))?, path);
        assert_eq!(rusqlite::Connection::open(&path)?.path().map(Path::new), Some(&*path));
        assert!(path.ancestors().all(|part| !part.is_symlink()));
        env::set_current_dir(folder)?;
        assert_eq!((env::current_dir()?, Path::new("a.db").canonicalize()?), (folder.to_owned(), path));
    }
    assert_eq!(sim.scratch().join("absent").canonicalize().unwrap_err().kind(), io::ErrorKind::NotFound);
    assert_eq!(env::vars().find(|(_, value)| value.contains("/rerace-") && value.contains("/patches")), None);
    assert_eq!(env::var_os("RERACE_INTERNAL_FOLDER"), None);
    Ok(())
}
