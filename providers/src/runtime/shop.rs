//! The application that the runtime runs: it charges each order that arrives on a queue.

use std::sync::Arc;
use std::time::Duration;

use duroxide::providers::Provider;
use duroxide::runtime::registry::ActivityRegistry;
use duroxide::runtime::{Runtime, RuntimeOptions};
use duroxide::{ActivityContext, Client, OrchestrationContext, OrchestrationRegistry};

pub(super) const INSTANCE: &str = "shop";
pub(super) const ORDERS: &str = "orders";

/// Starts a runtime. `before_turn` runs each time that the orchestration's code does.
pub(super) async fn serve(
    provider: Arc<dyn Provider>,
    lease: Duration,
    before_turn: impl Fn() + Send + Sync + 'static,
) -> Arc<Runtime> {
    let charge = move |_: ActivityContext, order: String| async move {
        rerace::note!("the activity charges {order}");
        tokio::time::sleep(lease / 10).await;
        Ok(order)
    };
    let take_orders = move |context: OrchestrationContext, _: String| {
        before_turn();
        async move {
            loop {
                let order = context.dequeue_event(ORDERS).await;
                context.schedule_activity("charge", order).await?;
            }
        }
    };
    let options = RuntimeOptions {
        dispatcher_min_poll_interval: lease / 10,
        orchestration_concurrency: 1,
        worker_concurrency: 1,
        orchestrator_lock_timeout: lease,
        worker_lock_timeout: lease,
        // Faults must not be mistaken for a poison message.
        max_attempts: 1000,
        ..RuntimeOptions::default()
    };
    let activities = ActivityRegistry::builder().register("charge", charge).build();
    let orchestrations = OrchestrationRegistry::builder().register("take-orders", take_orders).build();
    Runtime::start_with_options(provider, activities, orchestrations, options).await
}

pub(super) async fn open(provider: &Arc<dyn Provider>) -> Client {
    let client = Client::new(Arc::clone(provider));
    client.start_orchestration(INSTANCE, "take-orders", "").await.expect("the provider could not enqueue a start");
    client
}
