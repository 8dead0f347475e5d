//! What a power cut can leave, for each way of writing. Each test lists all that its seeds see.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use rerace::{Disk, FileSystem, Scenario, Sweep};

use crate::seen;

/// Each sector's first byte, with `0` for a zero.
fn sectors(path: &Path) -> String {
    let letter = |sector: &[u8]| char::from(sector[0].max(b'0'));
    fs::read(path)
        .map_or("missing".to_owned(), |bytes| format!("[{}]", String::from_iter(bytes.chunks(512).map(letter))))
}

fn filled(letters: &str) -> Vec<u8> {
    letters.bytes().flat_map(|letter| [letter; 512]).collect()
}

/// What `f` holds after a power cut. If it has letters to begin with, they are synced.
fn after(seeds: u64, before: &'static str, act: fn(Disk, &Path) -> anyhow::Result<()>) -> Vec<String> {
    seen(seeds, move |sim| {
        let node = sim.node("a");
        let path = node.disk().path().join("f");
        if !before.is_empty() {
            fs::write(&path, filled(before))?;
            node.disk().sync();
        }
        act(node.disk(), &path)?;
        node.power_cut().heal();
        let left = sectors(&path);
        node.power_cut().heal();
        assert_eq!(sectors(&path), left, "what outlasts one cut is on the disk");
        Ok(left)
    })
}

fn open(path: &Path) -> std::io::Result<File> {
    File::options().read(true).write(true).open(path)
}

#[test]
fn a_new_file_may_be_missing_empty_zeros_or_whole() {
    assert_eq!(after(100, "", |_, path| Ok(fs::write(path, filled("n"))?)), ["[0]", "[]", "[n]", "missing"]);
}

#[test]
fn a_write_tears_into_any_mix_of_sectors() {
    let all = ["[nnn]", "[nno]", "[non]", "[noo]", "[onn]", "[ono]", "[oon]", "[ooo]"];
    assert_eq!(after(400, "ooo", |_, path| Ok(open(path)?.write_all(&filled("nnn"))?)), all);
}

#[test]
fn appends_keep_any_of_their_lengths_whatever_became_of_the_data() {
    let left = after(400, "o", |_, path| {
        let mut file = File::options().append(true).open(path)?;
        Ok(["a", "b"].into_iter().try_for_each(|letter| file.write_all(&filled(letter)))?)
    });
    assert_eq!(left, ["[o00]", "[o0]", "[o0b]", "[o]", "[oa0]", "[oa]", "[oab]"]);
}

#[test]
fn rewriting_in_place_may_leave_nothing() {
    assert_eq!(after(200, "oo", |_, path| Ok(fs::write(path, filled("n"))?)), ["[0]", "[]", "[n]", "[oo]"]);
}

fn replace(path: &Path, syncs_file: bool, syncs_folder: bool) -> anyhow::Result<()> {
    let mut file = File::create(path.with_extension("tmp"))?;
    file.write_all(&filled("n"))?;
    syncs_file.then(|| file.sync_all()).transpose()?;
    fs::rename(path.with_extension("tmp"), path)?;
    syncs_folder.then(|| File::open(path.parent().unwrap())?.sync_all()).transpose()?;
    Ok(())
}

#[test]
fn a_rename_can_overtake_its_data() {
    assert_eq!(after(100, "o", |_, path| replace(path, false, true)), ["[0]", "[]", "[n]"]);
}

#[test]
fn a_rename_is_undone_until_its_folder_is_synced() {
    assert_eq!(after(100, "o", |_, path| replace(path, true, false)), ["[n]", "[o]"]);
}

#[test]
fn a_careful_replacement_is_kept() {
    assert_eq!(after(50, "o", |_, path| replace(path, true, true)), ["[n]"]);
}

#[test]
fn a_removed_file_may_come_back() {
    assert_eq!(after(50, "o", |_, path| Ok(fs::remove_file(path)?)), ["[o]", "missing"]);
}

fn create_and_sync(path: &Path) -> anyhow::Result<()> {
    fs::write(path, filled("n"))?;
    Ok(File::open(path)?.sync_data()?)
}

#[test]
fn on_ext4_syncing_a_new_file_keeps_its_name() {
    assert_eq!(after(50, "", |_, path| create_and_sync(path)), ["[n]"]);
}

#[test]
fn under_posix_it_does_not() {
    let left = after(50, "", |disk, path| create_and_sync(&disk.file_system(FileSystem::Posix).path().join(path)));
    assert_eq!(left, ["[n]", "missing"]);
}

#[test]
fn a_write_to_a_file_that_is_opened_to_sync_keeps_only_itself() {
    let left = after(50, "oo", |_, path| {
        open(path)?.write_all(&filled("a"))?;
        Ok(File::options().write(true).custom_flags(libc::O_DSYNC).open(path)?.write_all_at(&filled("b"), 512)?)
    });
    assert_eq!(left, ["[ab]", "[ob]"]);
}

#[test]
fn sync_keeps_everything_and_sync_file_range_nothing() {
    let left = after(50, "oo", |_, path| {
        let file = open(path)?;
        file.write_all_at(&filled("a"), 0)?;
        // SAFETY: the call takes no pointer.
        unsafe { libc::sync() };
        file.write_all_at(&filled("b"), 512)?;
        // SAFETY: nor does this.
        assert_eq!(unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, 7) }, 0);
        Ok(())
    });
    assert_eq!(left, ["[ab]", "[ao]"]);
}

#[test]
fn after_a_failed_sync_the_data_may_be_gone_though_the_next_succeeds() {
    let left = after(50, "oo", |disk, path| {
        let file = open(path)?;
        file.write_all_at(&filled("aa"), 0)?;
        let fault = disk.errors_at("fsync f");
        assert_eq!(file.sync_all().unwrap_err().raw_os_error(), Some(libc::EIO));
        fault.heal();
        file.write_all_at(&filled("b"), 512)?;
        file.sync_all()?;
        assert_eq!(sectors(path), "[ab]");
        Ok(())
    });
    assert_eq!(left, ["[ab]", "[ob]"]);
}

#[test]
fn writes_through_a_mapping_are_kept_by_msync_alone() {
    let left = after(100, "ooo", |_, path| {
        let file = open(path)?;
        // SAFETY: the mapping covers the file's three sectors, and is not used after it is unmapped.
        unsafe {
            let map = libc::mmap(std::ptr::null_mut(), 1536, 3, libc::MAP_SHARED, file.as_raw_fd(), 0);
            let bytes = std::slice::from_raw_parts_mut(map.cast::<u8>(), 1536);
            bytes[..512].fill(b'a');
            assert_eq!(libc::msync(map, 1536, libc::MS_SYNC), 0);
            // Linux itself writes to the page, just after the sync has closed it.
            file.read_exact_at(&mut bytes[512..1024], 0)?;
            bytes[1024..].fill(b'c');
            assert_eq!(libc::munmap(map, 1536), 0);
        }
        Ok(())
    });
    assert_eq!(left, ["[aac]", "[aao]", "[aoc]", "[aoo]"]);
}

#[test]
fn c_streams_are_seen_though_glibc_makes_their_calls() {
    let left = after(100, "o", |_, path| {
        let path = CString::new(path.as_os_str().as_encoded_bytes())?;
        // SAFETY: the strings are terminated, each buffer has 512 bytes, and the stream is open until its `fclose`.
        unsafe {
            let stream = libc::fopen(path.as_ptr(), c"a".as_ptr());
            libc::fwrite(filled("a").as_ptr().cast(), 512, 1, stream);
            assert_eq!([libc::fflush(stream), libc::fsync(libc::fileno(stream))], [0, 0]);
            libc::fwrite(filled("b").as_ptr().cast(), 512, 1, stream);
            assert_eq!(libc::fclose(stream), 0);
        }
        Ok(())
    });
    assert_eq!(left, ["[oa0]", "[oa]", "[oab]"]);
}

#[test]
fn a_copy_is_a_write() {
    let left = after(100, "o", |_, path| {
        fs::write(path.with_extension("new"), filled("n"))?;
        Ok(fs::copy(path.with_extension("new"), path).map(drop)?)
    });
    assert_eq!(left, ["[0]", "[]", "[n]", "[o]"]);
}

#[rerace::test(seeds = 30)]
async fn a_crash_loses_nothing_and_a_cut_spares_other_folders(sim: rerace::Sim) -> std::io::Result<()> {
    let (a, b) = (sim.node("a"), sim.node("b"));
    let paths = [a.disk().path(), b.disk().path(), sim.scratch()].map(|folder| folder.join("f"));
    for path in &paths {
        a.run(tokio::fs::write(path.clone(), "kept")).await?;
    }
    a.crash().heal();
    assert_eq!(fs::read(&paths[0])?, b"kept");
    a.power_cut().heal();
    assert_eq!([fs::read(&paths[1])?, fs::read(&paths[2])?], [b"kept"; 2]);
    Ok(())
}

#[test]
fn the_report_says_what_was_lost_and_which_write_it_came_from() {
    let driver = rerace_testbed::driver!();
    let ran = driver.run("sweep disk/unsynced").exits(1);
    let (_, rest) = ran.out.split_once("power cut: lost 512 bytes at 4096 of wal, written at step ").expect(&ran.out);
    let step: u64 = rest.split_whitespace().next().unwrap().parse().unwrap();
    ran.says("(1 choice");
    driver.run(&format!("replay seeds --steps {step}..{}", step + 1)).exits(1).says("write wal: 512 bytes at 4096");
}

#[test]
fn a_long_append_may_end_at_any_page() {
    let lengths = seen(120, |sim| {
        let node = sim.node("a");
        let path = node.disk().path().join("log");
        fs::write(&path, [b'h'; 4000])?;
        node.disk().sync();
        File::options().append(true).open(&path)?.write_all(&[b'r'; 9000])?;
        node.power_cut().heal();
        Ok(fs::metadata(&path)?.len().to_string())
    });
    assert_eq!(lengths, ["12288", "13000", "4000", "4096", "8192"]);
}

fn rename_and_sync(path: &Path, sync: fn(&File) -> std::io::Result<()>) -> anyhow::Result<()> {
    let file = open(path)?;
    fs::rename(path, path.with_extension("moved"))?;
    Ok(sync(&file)?)
}

#[test]
fn a_sync_of_data_does_not_keep_a_rename() {
    assert_eq!(after(50, "o", |_, path| rename_and_sync(path, File::sync_data)), ["[o]", "missing"]);
}

#[test]
fn on_ext4_a_whole_sync_does() {
    assert_eq!(after(50, "o", |_, path| rename_and_sync(path, File::sync_all)), ["missing"]);
}

#[test]
fn a_cut_that_cannot_touch_a_nodes_other_files_says_so() {
    let scenario = Scenario::blocking("beside", |sim| {
        let node = sim.node("a");
        let folder = sim.scratch().to_owned();
        node.disk().sync();
        node.thread(move || fs::write(folder.join("f"), "x")).wait().unwrap().unwrap();
        node.power_cut().heal();
    });
    let notices = Sweep::new(scenario).seeds(0..2).run().unwrap().notices;
    assert!(notices.iter().any(|it| it.contains("outside node.disk().path(), and those lost nothing")), "{notices:?}");
}
