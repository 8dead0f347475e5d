//! A provider that stands in front of another, so that a scenario can watch, delay or fail the runtime's calls.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use duroxide::providers::{
    DispatcherCapabilityFilter, ExecutionMetadata, OrchestrationItem, Provider, ProviderError,
    ScheduledActivityIdentifier, SessionFetchConfig, TagFilter, WorkItem,
};
use duroxide::{Event, SystemStats};

/// A call that the real provider has not yet begun.
pub(super) type PendingCall<'a, T> = Pin<Box<dyn Future<Output = Result<T, ProviderError>> + Send + 'a>>;
pub(super) type Turn = Option<(OrchestrationItem, String, u32)>;

/// The calls on an instance's lease. By default each goes straight through.
#[async_trait::async_trait]
pub(super) trait Hooks: Send + Sync + 'static {
    async fn fetch(&self, call: PendingCall<'_, Turn>) -> Result<Turn, ProviderError> {
        call.await
    }

    async fn ack(&self, call: PendingCall<'_, ()>) -> Result<(), ProviderError> {
        call.await
    }

    async fn renew(&self, call: PendingCall<'_, ()>) -> Result<(), ProviderError> {
        call.await
    }
}

struct Tap {
    inner: Arc<dyn Provider>,
    hooks: Arc<dyn Hooks>,
}

pub(super) fn tap(inner: Arc<dyn Provider>, hooks: Arc<dyn Hooks>) -> Arc<dyn Provider> {
    Arc::new(Tap { inner, hooks })
}

/// Tells a call in the story.
async fn as_operation(name: &str, call: PendingCall<'_, ()>) -> Result<(), ProviderError> {
    let operation = rerace::operation(name);
    let result = call.await;
    match &result {
        Ok(()) => operation.end("ok"),
        Err(error) => operation.end(format_args!("refused: {}", error.message)),
    }
    result
}

fn describe(message: &WorkItem) -> &str {
    match message {
        WorkItem::StartOrchestration { .. } => "the start",
        WorkItem::QueueMessage { data, .. } => data,
        WorkItem::ActivityCompleted { .. } => "a receipt",
        _ => "a message",
    }
}

#[async_trait::async_trait]
impl Provider for Tap {
    async fn fetch_orchestration_item(
        &self,
        lease: Duration,
        patience: Duration,
        filter: Option<&DispatcherCapabilityFilter>,
    ) -> Result<Turn, ProviderError> {
        let call = async {
            let turn = self.inner.fetch_orchestration_item(lease, patience, filter).await?;
            if let Some((item, _, attempt)) = &turn {
                let messages: Vec<_> = item.messages.iter().map(describe).collect();
                rerace::note!("fetch -> {}, attempt {attempt}", messages.join(", "));
            }
            Ok(turn)
        };
        self.hooks.fetch(Box::pin(call)).await
    }

    async fn ack_orchestration_item(
        &self,
        token: &str,
        execution: u64,
        events: Vec<Event>,
        work: Vec<WorkItem>,
        messages: Vec<WorkItem>,
        metadata: ExecutionMetadata,
        cancelled: Vec<ScheduledActivityIdentifier>,
    ) -> Result<(), ProviderError> {
        let call = self.inner.ack_orchestration_item(token, execution, events, work, messages, metadata, cancelled);
        as_operation("ack", self.hooks.ack(call)).await
    }

    async fn renew_orchestration_item_lock(&self, token: &str, extension: Duration) -> Result<(), ProviderError> {
        as_operation("renew", self.hooks.renew(self.inner.renew_orchestration_item_lock(token, extension))).await
    }

    async fn abandon_orchestration_item(
        &self,
        token: &str,
        delay: Option<Duration>,
        ignore_attempt: bool,
    ) -> Result<(), ProviderError> {
        as_operation("abandon", self.inner.abandon_orchestration_item(token, delay, ignore_attempt)).await
    }

    async fn enqueue_for_orchestrator(&self, item: WorkItem, delay: Option<Duration>) -> Result<(), ProviderError> {
        self.inner.enqueue_for_orchestrator(item, delay).await
    }

    async fn enqueue_for_worker(&self, item: WorkItem) -> Result<(), ProviderError> {
        self.inner.enqueue_for_worker(item).await
    }

    async fn fetch_work_item(
        &self,
        lease: Duration,
        patience: Duration,
        session: Option<&SessionFetchConfig>,
        tags: &TagFilter,
    ) -> Result<Option<(WorkItem, String, u32)>, ProviderError> {
        self.inner.fetch_work_item(lease, patience, session, tags).await
    }

    async fn ack_work_item(&self, token: &str, completion: Option<WorkItem>) -> Result<(), ProviderError> {
        self.inner.ack_work_item(token, completion).await
    }

    async fn renew_work_item_lock(&self, token: &str, extension: Duration) -> Result<(), ProviderError> {
        self.inner.renew_work_item_lock(token, extension).await
    }

    async fn abandon_work_item(&self, token: &str, delay: Option<Duration>, ignore: bool) -> Result<(), ProviderError> {
        self.inner.abandon_work_item(token, delay, ignore).await
    }

    async fn renew_session_lock(&self, owners: &[&str], by: Duration, idle: Duration) -> Result<usize, ProviderError> {
        self.inner.renew_session_lock(owners, by, idle).await
    }

    async fn cleanup_orphaned_sessions(&self, idle: Duration) -> Result<usize, ProviderError> {
        self.inner.cleanup_orphaned_sessions(idle).await
    }

    async fn read(&self, instance: &str) -> Result<Vec<Event>, ProviderError> {
        self.inner.read(instance).await
    }

    async fn read_with_execution(&self, instance: &str, execution: u64) -> Result<Vec<Event>, ProviderError> {
        self.inner.read_with_execution(instance, execution).await
    }

    async fn append_with_execution(&self, instance: &str, id: u64, events: Vec<Event>) -> Result<(), ProviderError> {
        self.inner.append_with_execution(instance, id, events).await
    }

    async fn get_custom_status(
        &self,
        instance: &str,
        seen: u64,
    ) -> Result<Option<(Option<String>, u64)>, ProviderError> {
        self.inner.get_custom_status(instance, seen).await
    }

    async fn get_kv_value(&self, instance: &str, key: &str) -> Result<Option<String>, ProviderError> {
        self.inner.get_kv_value(instance, key).await
    }

    async fn get_kv_all_values(&self, instance: &str) -> Result<HashMap<String, String>, ProviderError> {
        self.inner.get_kv_all_values(instance).await
    }

    async fn get_instance_stats(&self, instance: &str) -> Result<Option<SystemStats>, ProviderError> {
        self.inner.get_instance_stats(instance).await
    }
}
