//! The lease on a PostgreSQL primary with a standby.

use crate::{failures, repository, rerace, sweep};

#[test]
#[ignore = "needs PostgreSQL"]
fn the_sound_design_passes_and_repeats() {
    sweep("failover --seeds 0..10 --require-reached", 0);
    rerace().run("verify failover --seeds 10..14").exits(0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_planted_mistake_is_found_and_has_a_seed_file() {
    let flaws = [
        ("async-replication", "fencing-tokens-rise"),
        ("unsynced-commits", "fencing-tokens-rise"),
        ("no-timeout", "lock-comes-free"),
    ];
    for (flaw, check) in flaws {
        let found = failures(&sweep(&format!("failover --set flaw={flaw} --seeds 0..24 --keep-going"), 1));
        assert!(found.contains(&format!("failover/lease: {check}")), "{flaw}: {found:?}");
        let file = repository().join(format!("seeds/failover/lease/{flaw}.toml"));
        rerace().run_on("replay", [file]).exits(0).says(check);
    }
}
