//! What the SQLite provider promises beyond the contract and duroxide's validation suite.

use std::time::Duration;

use duroxide::providers::{Provider, TagFilter, WorkItem};
use rerace::{Sim, ms, secs};
use rerace_providers::sqlite::SqliteProvider;
use tokio::time::sleep;

const LEASE: Duration = Duration::from_secs(5);
const HOUR: Duration = Duration::from_secs(3600);

fn start(instance: &str) -> WorkItem {
    WorkItem::StartOrchestration {
        instance: instance.to_owned(),
        orchestration: "test".to_owned(),
        input: String::new(),
        version: None,
        parent_instance: None,
        parent_id: None,
        parent_execution_id: None,
        execution_id: 1,
    }
}

fn activity(tag: Option<&str>) -> WorkItem {
    let (instance, name, input) = ("order".to_owned(), "charge".to_owned(), String::new());
    let tag = tag.map(str::to_owned);
    WorkItem::ActivityExecute { instance, execution_id: 1, id: 2, name, input, session_id: None, tag }
}

async fn connect(sim: &Sim) -> SqliteProvider {
    SqliteProvider::open(sim.scratch().join("queue.db")).await.unwrap()
}

#[track_caller]
fn assert_about(sim: &Sim, time: Duration) {
    assert!(sim.now().abs_diff(time) < ms(10), "it is {:?}, not {time:?}", sim.now());
}

#[rerace::test(seeds = 5, max_steps = 2000)]
async fn a_long_poll_wakes_for_a_write_a_lease_end_and_a_delay(sim: Sim) {
    let (poller, writer) = (connect(&sim).await, connect(&sim).await);
    let poll = || async { poller.fetch_orchestration_item(LEASE, HOUR, None).await.unwrap().unwrap().1 };
    tokio::join!(poll(), async {
        sleep(secs(600)).await;
        writer.enqueue_for_orchestrator(start("order"), None).await.unwrap();
    });
    assert_about(&sim, secs(600));
    let token = poll().await;
    assert_about(&sim, secs(605));
    writer.abandon_orchestration_item(&token, Some(secs(60)), false).await.unwrap();
    poll().await;
    assert_about(&sim, secs(665));
}

#[rerace::test(seeds = 5, max_steps = 2000)]
async fn a_worker_wakes_for_a_write_and_a_lease_end(sim: Sim) {
    let (poller, writer) = (connect(&sim).await, connect(&sim).await);
    let poll = || async { poller.fetch_work_item(LEASE, HOUR, None, &TagFilter::Any).await.unwrap().unwrap().1 };
    let (token, ()) = tokio::join!(poll(), async {
        sleep(secs(600)).await;
        writer.enqueue_for_worker(activity(None)).await.unwrap();
    });
    assert_about(&sim, secs(600));
    writer.renew_work_item_lock(&token, secs(60)).await.unwrap();
    writer.renew_work_item_lock(&token, secs(1)).await.unwrap();
    poll().await;
    assert_about(&sim, secs(660));
}

#[rerace::test(seeds = 2)]
async fn a_lock_that_is_never_released_is_a_retryable_error(sim: Sim) {
    let provider = connect(&sim).await;
    let blocker = rusqlite::Connection::open(sim.scratch().join("queue.db")).unwrap();
    blocker.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert!(provider.enqueue_for_worker(activity(None)).await.unwrap_err().retryable);
    drop(blocker);
    provider.enqueue_for_worker(activity(None)).await.unwrap();
}

#[tokio::test]
async fn a_message_for_an_instance_that_has_not_started_holds_nobody_up() {
    let provider = SqliteProvider::open(":memory:").await.unwrap();
    let cancel = WorkItem::CancelInstance { instance: "late".to_owned(), reason: String::new() };
    let fetch = || async { provider.fetch_orchestration_item(HOUR, Duration::ZERO, None).await.unwrap().unwrap().0 };
    provider.enqueue_for_orchestrator(cancel.clone(), None).await.unwrap();
    provider.enqueue_for_orchestrator(start("prompt"), None).await.unwrap();
    assert_eq!(fetch().await.instance, "prompt");
    provider.enqueue_for_orchestrator(start("late"), None).await.unwrap();
    assert_eq!(fetch().await.messages, [cancel, start("late")]);
}

#[tokio::test]
async fn names_stay_text_and_endless_leases_do_not_overflow() {
    let odd = "a:b'); DROP TABLE work; --\"]";
    let provider = SqliteProvider::open(":memory:").await.unwrap();
    provider.enqueue_for_orchestrator(start(odd), None).await.unwrap();
    let (item, token, _) =
        provider.fetch_orchestration_item(Duration::MAX, Duration::MAX, None).await.unwrap().unwrap();
    assert_eq!(item.instance, odd);
    provider.renew_orchestration_item_lock(&token, Duration::MAX).await.unwrap();
    let work = vec![activity(Some(odd))];
    provider.ack_orchestration_item(&token, 1, vec![], work, vec![], Default::default(), vec![]).await.unwrap();
    let found = provider.fetch_work_item(Duration::MAX, Duration::ZERO, None, &TagFilter::tags([odd])).await;
    assert_eq!(found.unwrap().unwrap().0, activity(Some(odd)));
}

#[tokio::test]
async fn a_file_that_is_not_ours_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let (text, newer) = (folder.path().join("notes.txt"), folder.path().join("newer.db"));
    std::fs::write(&text, "These notes are no database, and run on for long enough to show it.").unwrap();
    rusqlite::Connection::open(&newer).unwrap().execute_batch("PRAGMA user_version = 9").unwrap();
    for (path, reason) in [(text, "not a database"), (newer, "schema version 9")] {
        let error = SqliteProvider::open(&path).await.unwrap_err();
        assert!(!error.retryable && error.message.contains(reason), "{error}");
        assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
    }
}
