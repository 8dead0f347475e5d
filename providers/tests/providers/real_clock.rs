//! The six tests outside a simulation.
//!
//! Where a test needs a lease to be running, the lease is far longer than any stall of a loaded machine.

use std::sync::Arc;
use std::time::Duration;

use rerace_providers::sqlite::{Flaw, SqliteFactory};
use rerace_providers::*;
use tempfile::TempDir;

fn store(lease_seconds: u64) -> (TempDir, SqliteFactory) {
    let folder = tempfile::tempdir().unwrap();
    let factory = SqliteFactory::new(folder.path().join("queue.db"));
    (folder, factory.with_lock_timeout(Duration::from_secs(lease_seconds)))
}

#[tokio::test]
async fn the_six_tests_pass() {
    let stores = [(); 6].map(|()| store(3));
    let factory = |index: usize| Arc::new(stores[index].1.clone());
    tokio::join!(
        test_ack_after_takeover_commits_nothing(factory(0)),
        test_orchestration_lock_renewal_extends_lock(factory(1)),
        test_orchestration_renewal_after_takeover_fails(factory(2)),
        test_orchestration_renewal_never_shortens(factory(3)),
        test_acknowledged_messages_never_redelivered_under_takeover_race(factory(4), Some(2)),
        async {
            // One store serves test after test.
            test_orchestration_renewal_after_release_fails(factory(5)).await;
            test_orchestration_renewal_after_release_fails(factory(5)).await;
        },
    );
}

#[tokio::test]
#[should_panic(expected = "dead-renewal: b's fetch found nothing")]
async fn a_broken_rule_is_a_panic_that_names_it() {
    let (_folder, factory) = store(10);
    test_orchestration_renewal_after_release_fails(Arc::new(factory.with_planted_flaw(Flaw::RenewalRelocks))).await;
}

#[tokio::test]
#[should_panic(expected = "must connect to the same store")]
async fn a_factory_whose_providers_share_nothing_is_told_so() {
    test_ack_after_takeover_commits_nothing(Arc::new(SqliteFactory::new(":memory:"))).await;
}
