//! The duroxide items and events that carry the history's names, and the way back from them.

use duroxide::providers::{ExecutionMetadata, WorkItem};
use duroxide::{Event, EventKind, INITIAL_EVENT_ID, INITIAL_EXECUTION_ID as EXECUTION};

const NAME: &str = "lease-contract";
const VERSION: &str = "1.0.0";

pub(super) fn start(instance: &str) -> WorkItem {
    WorkItem::StartOrchestration {
        instance: instance.to_owned(),
        orchestration: NAME.to_owned(),
        input: String::new(),
        version: Some(VERSION.to_owned()),
        parent_instance: None,
        parent_id: None,
        parent_execution_id: None,
        execution_id: EXECUTION,
    }
}

/// What an instance's first turn commits.
pub(super) fn started(instance: &str) -> (Event, ExecutionMetadata) {
    let kind = EventKind::OrchestrationStarted {
        name: NAME.to_owned(),
        version: VERSION.to_owned(),
        input: String::new(),
        parent_instance: None,
        parent_id: None,
        parent_execution_id: None,
        carry_forward_events: None,
        initial_custom_status: None,
    };
    let metadata = ExecutionMetadata {
        orchestration_name: Some(NAME.to_owned()),
        orchestration_version: Some(VERSION.to_owned()),
        ..ExecutionMetadata::default()
    };
    (Event::with_event_id(INITIAL_EVENT_ID, instance, EXECUTION, None, kind), metadata)
}

pub(super) fn message(instance: &str, name: &str) -> WorkItem {
    WorkItem::QueueMessage { instance: instance.to_owned(), name: NAME.to_owned(), data: name.to_owned() }
}

/// No two acknowledges share an event id, so a unique index cannot stand in for a missing fence.
pub(super) fn event(instance: &str, serial: u64, name: &str) -> Event {
    let kind = EventKind::QueueEventDelivered { name: NAME.to_owned(), data: name.to_owned() };
    Event::with_event_id(INITIAL_EVENT_ID + serial, instance, EXECUTION, None, kind)
}

pub(super) fn activity(instance: &str, serial: u64, name: &str) -> WorkItem {
    WorkItem::ActivityExecute {
        instance: instance.to_owned(),
        execution_id: EXECUTION,
        id: INITIAL_EVENT_ID + serial,
        name: NAME.to_owned(),
        input: name.to_owned(),
        session_id: None,
        tag: None,
    }
}

pub(super) fn completion(instance: &str, serial: u64, name: &str) -> WorkItem {
    WorkItem::ActivityCompleted {
        instance: instance.to_owned(),
        execution_id: EXECUTION,
        id: INITIAL_EVENT_ID + serial,
        result: name.to_owned(),
    }
}

/// An item's instance and its name in the history.
pub(super) fn identify(item: WorkItem) -> (String, String) {
    match item {
        WorkItem::QueueMessage { instance, data: name, .. }
        | WorkItem::ActivityExecute { instance, input: name, .. }
        | WorkItem::ActivityCompleted { instance, result: name, .. } => (instance, name),
        WorkItem::StartOrchestration { instance, .. } => (instance, "the start message".to_owned()),
        other => panic!("a fetch returned {other:?}, which the test never enqueued; its store must begin empty"),
    }
}

pub(super) fn event_name(event: Event) -> Option<String> {
    match event.kind {
        EventKind::QueueEventDelivered { data, .. } => Some(data),
        _ => None,
    }
}
