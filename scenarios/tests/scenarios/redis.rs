//! The locks on Redis.

use std::ffi::OsStr;

use rerace_driver::Ran;

use crate::{failures, repository, rerace, sweep};

#[test]
#[ignore = "needs redis-server: apt install redis-server"]
fn the_sound_designs_pass_and_repeat() {
    sweep("redis/lease --seeds 0..30 --require-reached", 0);
    rerace().run("verify redis --seeds 0..5").exits(0);
}

#[test]
#[ignore = "needs redis-server: apt install redis-server"]
fn each_planted_mistake_is_found_and_has_a_seed_file() {
    let flaws = [
        ("blind-release", "one-owner"),
        ("forgetful-restart", "one-owner"),
        ("clock-jump", "one-owner"),
        ("no-fencing", "linearizable"),
    ];
    for (flaw, check) in flaws {
        let found = failures(&sweep(&format!("redis/lease --set flaw={flaw} --seeds 0..12 --keep-going"), 1));
        assert!(found.contains(&format!("redis/lease: {check}")), "{flaw}: {found:?}");
        let file = repository().join(format!("seeds/redis/lease/{flaw}.toml"));
        rerace().run_on("replay", [file]).exits(0).says(check);
    }
}

#[test]
fn without_redis_they_are_left_out_by_name() {
    let bare = |arguments, more: &[&OsStr]| {
        Ran::of(rerace().command(arguments).args(more).env("PATH", "/nowhere").current_dir("/"))
    };
    let advice = "redis-server is not on PATH (apt install redis-server)";
    bare("sweep redis", &[]).exits(2).says("cannot run redis/lease, redis/redlock").says(advice);
    let folder = tempfile::tempdir().unwrap();
    for (from, name) in [("redis/lease", "clock-jump.toml"), ("lease/power-storm", "unsynced-commits.toml")] {
        std::fs::copy(repository().join("seeds").join(from).join(name), folder.path().join(name)).unwrap();
    }
    bare("replay", &[folder.path().as_os_str()]).exits(0).says("left out redis/lease").says(advice);
}
