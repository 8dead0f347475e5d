//! Calls that fail, fall short or stall.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use rerace::{Sim, ms, secs};

use crate::seen;

fn open(sim: &Sim) -> io::Result<File> {
    File::options().read(true).write(true).create_new(true).open(sim.node("a").disk().path().join("f"))
}

#[rerace::test(seeds = 1)]
fn a_failing_disk_fails_reads_writes_and_syncs_and_changes_nothing(sim: Sim) -> io::Result<()> {
    let mut file = open(&sim)?;
    file.write_all(b"old")?;
    let fault = sim.node("a").disk().errors(1.0);
    let errors = [file.write_all_at(b"new", 0), file.read_exact_at(&mut [0], 0), file.sync_data(), file.set_len(0)];
    assert_eq!(errors.map(|result| result.unwrap_err().raw_os_error()), [Some(libc::EIO); 4]);
    fs::write(sim.scratch().join("f"), "unharmed")?;
    fault.heal();
    assert_eq!(fs::read(sim.node("a").disk().path().join("f"))?, b"old");
    Ok(())
}

#[test]
fn the_one_error_falls_on_any_call_or_on_none() {
    let failed = seen(200, |sim| {
        let (file, _fault) = (open(&sim)?, sim.node("a").disk().one_error());
        let round = |_| [file.write_all_at(b"x", 0), file.sync_all()];
        Ok(format!(
            "{:?}",
            Vec::from_iter((0..3).flat_map(round).zip(0..).filter(|(it, _)| it.is_err()).map(|(_, at)| at))
        ))
    });
    assert_eq!(failed, ["[0]", "[1]", "[2]", "[3]", "[4]", "[5]", "[]"]);
}

#[test]
fn a_short_write_takes_some_of_its_bytes() {
    let taken = seen(60, |sim| {
        let (mut file, _fault) = (open(&sim)?, sim.node("a").disk().short_writes());
        let count = file.write(b"abc")?;
        assert_eq!(file.metadata()?.len(), count as u64);
        Ok(count.to_string())
    });
    assert_eq!(taken, ["1", "2", "3"]);
}

#[rerace::test(seeds = 1)]
fn a_full_disk_takes_what_fits_and_has_room_again_when_a_file_goes(sim: Sim) -> io::Result<()> {
    let (mut file, disk) = (open(&sim)?, sim.node("a").disk());
    fs::write(disk.path().join("spare"), "12")?;
    let _full = disk.full(3);
    assert_eq!(file.write(b"abcde")?, 3);
    let refused =
        [file.write_all(b"d"), fs::write(disk.path().join("new"), ""), fs::create_dir(disk.path().join("new"))];
    assert_eq!(refused.map(|result| result.unwrap_err().kind()), [ErrorKind::StorageFull; 3]);
    file.write_all_at(b"xyz", 0)?;
    fs::create_dir_all(disk.path())?;
    fs::remove_file(disk.path().join("spare"))?;
    assert_eq!(file.write(b"def")?, 2);
    Ok(())
}

#[rerace::test(seeds = 5)]
fn a_stalled_sync_takes_simulated_time_and_ends_when_the_disk_heals(sim: Sim) -> io::Result<()> {
    let (file, node) = (open(&sim)?, sim.node("a"));
    let slow = node.disk().slow(secs(30)..secs(30));
    file.sync_all()?;
    assert_eq!(sim.now(), secs(30));
    let sync = node.thread(move || file.sync_all());
    std::thread::sleep(ms(5));
    slow.heal();
    sync.wait().unwrap()?;
    assert_eq!(sim.now(), secs(30) + ms(5));
    Ok(())
}

#[rerace::test(seeds = 1)]
fn on_a_full_disk_a_hole_has_no_room_and_a_reservation_has(sim: Sim) -> io::Result<()> {
    let file = open(&sim)?;
    // SAFETY: the call takes no pointer.
    assert_eq!(unsafe { libc::fallocate(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, 0, 4096) }, 0);
    let _full = sim.node("a").disk().full(0);
    file.write_all_at(b"record", 0)?;
    file.set_len(1 << 20)?;
    assert_eq!(file.write_at(&[1; 8192], 0)?, 4096);
    assert_eq!(file.write_at(b"x", 8192).unwrap_err().kind(), ErrorKind::StorageFull);
    Ok(())
}

#[rerace::test(seeds = 1)]
fn a_direct_write_must_be_aligned(sim: Sim) -> io::Result<()> {
    #[repr(align(512))]
    struct Sector([u8; 512]);
    let path = sim.node("a").disk().path().join("f");
    let (file, sector) =
        (File::options().create_new(true).write(true).custom_flags(libc::O_DIRECT).open(path)?, Sector([1; 512]));
    for refused in [file.write_at(&sector.0[..3], 0), file.write_at(&sector.0, 3)] {
        assert_eq!(refused.unwrap_err().raw_os_error(), Some(libc::EINVAL));
    }
    file.write_all_at(&sector.0, 512)
}

#[test]
fn a_failed_write_that_syncs_may_have_left_its_bytes() {
    let left = seen(30, |sim| {
        let (disk, mut options) = (sim.node("a").disk(), File::options());
        let mut file = options.create(true).append(true).custom_flags(libc::O_DSYNC).open(disk.path().join("wal"))?;
        let fault = disk.errors(1.0);
        assert_eq!(file.write(b"commit").unwrap_err().raw_os_error(), Some(libc::EIO));
        fault.heal();
        Ok(format!("[{}]", fs::read_to_string(disk.path().join("wal"))?))
    });
    assert_eq!(left, ["[]", "[commit]"]);
}
