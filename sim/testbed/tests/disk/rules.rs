//! Random changes to folders, held to the model's rules. Each file is synced as it is made, and has a number of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rand08::prelude::*;
use rerace::{FileSystem, Sim};

/// Each file's number, and `None` for each folder.
fn tree(folder: &Path) -> BTreeMap<PathBuf, Option<String>> {
    let below = |path: PathBuf| {
        let inner = if path.is_dir() { tree(&path) } else { BTreeMap::new() };
        inner.into_iter().chain([(path.clone(), fs::read_to_string(path).ok())])
    };
    fs::read_dir(folder).unwrap().flat_map(|entry| below(entry.unwrap().path())).collect()
}

fn numbers(folder: &Path) -> BTreeSet<String> {
    tree(folder).into_values().flatten().collect()
}

fn exchange(one: &Path, other: &Path) -> io::Result<()> {
    let [one, other] = [one, other].map(|path| CString::new(path.as_os_str().as_encoded_bytes()).unwrap());
    // SAFETY: both paths are terminated.
    let result =
        unsafe { libc::renameat2(libc::AT_FDCWD, one.as_ptr(), libc::AT_FDCWD, other.as_ptr(), libc::RENAME_EXCHANGE) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Many of these calls fail, and so change nothing.
fn change(root: &Path, draw: &mut StdRng) -> io::Result<()> {
    let known = Vec::from_iter(tree(root).into_keys().chain([root.to_owned()]));
    let old = known.choose(draw).unwrap();
    let folder = known.iter().filter(|path| path.is_dir()).choose(draw).unwrap();
    let new = folder.join(["a", "b", "c"].choose(draw).unwrap());
    match draw.gen_range(0..12) {
        10.. => File::open(old)?.sync_all(),
        _ if old == root => Ok(()),
        0 | 1 => fs::create_dir(new),
        2 => fs::remove_dir(old),
        3 => fs::remove_file(old),
        4 => fs::hard_link(old, new),
        5 => exchange(old, &new),
        _ => fs::rename(old, new),
    }
}

#[rerace::test(seeds = 300)]
fn no_synced_file_drops_out_of_the_tree_and_synced_names_stay(sim: Sim) -> io::Result<()> {
    let (node, mut draw) = (sim.node("a"), StdRng::seed_from_u64(sim.seed()));
    let root = node.disk().file_system(*[FileSystem::Ext4, FileSystem::Posix].choose(&mut draw).unwrap()).path();
    (0..6).try_for_each(|number| fs::write(root.join(format!("f{number}")), number.to_string()))?;
    node.disk().sync();
    for _ in 0..3 {
        let before = numbers(root);
        (0..20).for_each(|_| drop(change(root, &mut draw)));
        let (last, kept, syncs_folders) = (tree(root), numbers(root), draw.gen_bool(0.3));
        let folders = last.iter().filter(|(_, number)| number.is_none()).map(|(path, _)| &**path).chain([root]);
        folders.filter(|_| syncs_folders).try_for_each(|folder| File::open(folder)?.sync_all())?;
        node.power_cut().heal();
        assert!(kept.is_subset(&numbers(root)) && numbers(root).is_subset(&before), "{last:?} became {:?}", tree(root));
        assert!(!syncs_folders || tree(root) == last, "{last:?} became {:?}", tree(root));
        rerace::sometimes!("a change was undone", tree(root) != last);
    }
    Ok(())
}

#[rerace::test(seeds = 200)]
fn a_rename_is_atomic(sim: Sim) -> io::Result<()> {
    let (node, mut draw) = (sim.node("a"), StdRng::seed_from_u64(sim.seed()));
    let root = node.disk().file_system(FileSystem::Posix).path();
    fs::write(root.join("start"), "the one")?;
    node.disk().sync();
    let mut path = root.join("start");
    for _ in 0..8 {
        let next = root.join(["x", "y", "y/z"].choose(&mut draw).unwrap()).join(["a", "b"].choose(&mut draw).unwrap());
        fs::create_dir_all(next.parent().unwrap())?;
        fs::rename(std::mem::replace(&mut path, next.clone()), next)?;
    }
    node.power_cut().heal();
    assert_eq!(Vec::from_iter(tree(root).into_values().flatten()), ["the one"]);
    Ok(())
}
