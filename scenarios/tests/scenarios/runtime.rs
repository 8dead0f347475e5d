//! The `runtime/` and `validation/` scenarios.

use crate::{failures, repository, rerace, sweep};

#[test]
fn check_then_commit_charges_an_order_twice() {
    sweep("runtime/exactly-once --seeds 0..20", 0);
    let reports = sweep("runtime/exactly-once --seeds 0..200 --set flaw=check-then-commit", 1);
    assert_eq!(failures(&reports), ["runtime/exactly-once: charged-once"]);
}

#[test]
fn the_story_of_a_double_charge_shows_that_renewals_fail() {
    let file = repository().join("seeds/runtime/exactly-once/check-then-commit.toml");
    rerace().run_on("replay", [file]).exits(0).says("every renewal in this turn will fail  <- fault");
}

#[test]
fn the_known_faults_are_found() {
    let reports = sweep("runtime --seeds 0..20 --set provider=duroxide-sqlite", 0);
    assert_eq!(
        failures(&reports),
        [
            "runtime/abandon-not-awaited: released-after-failed-ack",
            "runtime/back-off-overflow: panic",
            "runtime/in-memory-store: store-survives",
            "runtime/turn-after-failed-renewal: turn-stops-without-lease",
        ]
    );
    let overflow = reports.iter().find(|report| report["name"] == "runtime/back-off-overflow").unwrap();
    let panic = overflow["failures"][0]["message"].as_str().unwrap();
    assert!(panic.contains("duroxide") && panic.contains("multiply with overflow"), "{panic}");
}

#[test]
fn each_provider_passes_the_validation_functions_that_apply_to_it() {
    assert_eq!(sweep("validation --seeds 0..1 --set provider=sqlite", 0).len(), 193);
    assert_eq!(sweep("validation --seeds 0..1 --set provider=duroxide-sqlite", 0).len(), 231);
}
