//! Times follow the simulated clock, and inode numbers and the order of entries follow the seed.

use std::fs;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::thread::sleep;

use rerace::{Sim, secs};

#[rerace::test(seeds = 3)]
fn a_file_ages_by_the_simulated_clock(sim: Sim) -> anyhow::Result<()> {
    for folder in [&std::env::temp_dir(), sim.scratch(), sim.node("a").disk().path()] {
        let path = folder.join("lease");
        let ages = || {
            let (file, folder) = (fs::metadata(&path)?, fs::metadata(folder)?);
            anyhow::Ok(
                [file.created()?, file.modified()?, folder.modified()?].map(|time| time.elapsed().unwrap().as_secs()),
            )
        };
        fs::write(&path, "x")?;
        sleep(secs(60));
        assert_eq!(ages()?, [60, 60, 60]);
        fs::write(&path, "y")?;
        sleep(secs(1));
        assert_eq!(ages()?, [61, 1, 61]);
    }
    Ok(())
}

#[test]
fn the_order_of_entries_and_of_their_numbers_varies_by_seed() {
    let orders = crate::seen(60, |sim| {
        ["a", "b"].into_iter().try_for_each(|name| fs::write(sim.scratch().join(name), ""))?;
        let entries = fs::read_dir(sim.scratch())?.collect::<Result<Vec<_>, _>>()?;
        assert!(entries.iter().all(|entry| entry.metadata().is_ok_and(|it| it.ino() == entry.ino())));
        Ok(format!("{} {}", entries[0].file_name().display(), entries[0].ino() < entries[1].ino()))
    });
    assert_eq!(orders, ["a false", "a true", "b false", "b true"]);
}

#[test]
fn a_run_that_shows_all_of_them_repeats() {
    rerace_testbed::driver!().run("verify disk/busy --seeds 0..20").exits(0);
}

#[rerace::test(seeds = 1)]
fn each_disk_is_a_file_system_of_its_own(sim: Sim) -> std::io::Result<()> {
    let [a, b] = ["a", ".."].map(|name| sim.node(name).disk().path().join("f"));
    fs::write(&a, "")?;
    for elsewhere in [b, sim.scratch().join("f")] {
        assert_eq!(fs::rename(&a, &elsewhere).unwrap_err().raw_os_error(), Some(libc::EXDEV));
        assert_eq!(fs::hard_link(&a, &elsewhere).unwrap_err().raw_os_error(), Some(libc::EXDEV));
    }
    assert_eq!(a.canonicalize()?, a);
    fs::remove_dir_all(sim.node("a").disk().path())
}
