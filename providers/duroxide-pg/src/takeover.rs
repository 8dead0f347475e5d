//! The takeover race as an ordinary test, with real sleeps. It knows nothing of rerace.

use std::time::Duration;

use duroxide::providers::{ExecutionMetadata, Provider, WorkItem};
use duroxide_pg::PostgresProvider;
use tokio::time::{Instant, sleep_until};

const LEASE: Duration = Duration::from_secs(1);

async fn connect() -> PostgresProvider {
    PostgresProvider::new(&std::env::var("DATABASE_URL").unwrap()).await.unwrap()
}

/// The token of a new lease, if a message is to be had.
async fn fetch(provider: &PostgresProvider) -> Option<String> {
    provider.fetch_orchestration_item(LEASE, Duration::ZERO, None).await.unwrap().map(|(_, token, _)| token)
}

#[tokio::test]
async fn an_acknowledged_message_is_not_delivered_again() {
    let (a, b) = (connect().await, connect().await);
    let start = WorkItem::StartOrchestration {
        instance: "order".into(),
        orchestration: "pay".into(),
        input: String::new(),
        version: Some("1.0.0".into()),
        parent_instance: None,
        parent_id: None,
        parent_execution_id: None,
        execution_id: 1,
    };
    a.enqueue_for_orchestrator(start, None).await.unwrap();
    let (end, token) = (Instant::now() + LEASE, fetch(&a).await.unwrap());

    let ack = async {
        sleep_until(end - Duration::from_millis(5)).await;
        a.ack_orchestration_item(&token, 1, vec![], vec![], vec![], ExecutionMetadata::default(), vec![]).await
    };
    let takeover = async {
        sleep_until(end + Duration::from_millis(5)).await;
        fetch(&b).await
    };
    let (acked, taken) = tokio::join!(ack, takeover);
    assert!(acked.is_err() || taken.is_none(), "a's ack consumed the message, and yet b was given it");
}
