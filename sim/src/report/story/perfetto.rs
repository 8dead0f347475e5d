//! A trace in Chrome's JSON trace format, which Perfetto opens.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::wording::{describe, kind_name};
use crate::model::{Event, EventKind, Outcome, Request};
use crate::report::text::escape;
use crate::runner::catalog::without_secrets;
use crate::runner::events::{answers, position};

/// How long a step is drawn. Steps take no simulated time, but a viewer needs them apart to order and link them.
const SLICE: Duration = Duration::from_nanos(1);

/// Each node is a process. Steps are slices on its threads, messages are flows, and operations, faults, deadlines
/// and leases are spans.
pub(crate) fn perfetto(request: &Request, outcome: &Outcome) -> String {
    let events = &outcome.events;
    let (answers, renewals, starts) = (answers(events), renewals(events), spread(events));
    let last = starts.last().map_or(Duration::ZERO, |&start| start + SLICE);
    let mut tracks = Tracks::default();
    let mut records = Vec::new();
    for (at, event) in events.iter().enumerate() {
        let (pid, tid) = tracks.of(event, &mut records);
        let kind = kind_name(event.kind);
        let mut record = |phase: &str, category: &str, name: &str, time: Duration, rest: Value| {
            let mut record = rest;
            let common = [("ph", json!(phase)), ("cat", json!(category)), ("name", json!(escape(name)))];
            for (key, value) in common.into_iter().chain([("pid", json!(pid)), ("tid", json!(tid))]) {
                record[key] = value;
            }
            record["ts"] = json!(micros(time));
            records.push(record.to_string());
        };
        let args = json!({"step": event.step, "simulated_s": event.time.as_secs_f64()});
        record("X", kind, &describe(event), starts[at], json!({"dur": micros(SLICE), "args": args}));
        match event.kind {
            EventKind::Lease if event.until == Some(event.time) => {}
            EventKind::Begin | EventKind::Fault | EventKind::Deadline | EventKind::Lease => {
                let cut = answers[at].or(renewals.get(&at).copied()).map(|end| starts[end]);
                let end = event.until.into_iter().chain(cut).min().unwrap_or(last).max(starts[at]);
                let category = if event.kind == EventKind::Begin { "operation" } else { kind };
                let id = json!({"id2": {"local": format!("{:#x}", event.step)}});
                record("b", category, &event.text, starts[at], id.clone());
                record("e", category, &event.text, end, id);
            }
            EventKind::Receive => {
                // A stream can deliver one write in several reads, so each arrival has a flow of its own.
                let Some(sent) = event.link.and_then(|step| position(events, step)) else { continue };
                record("f", "message", "message", starts[at], json!({"id": event.step, "bp": "e"}));
                let (pid, tid) = tracks.of(&events[sent], &mut records);
                let (id, ts) = (event.step, micros(starts[sent]));
                let start =
                    json!({"ph": "s", "cat": "message", "name": "message", "id": id, "pid": pid, "tid": tid, "ts": ts});
                records.push(start.to_string());
            }
            _ => {}
        }
    }
    let about = json!({"scenario": request.scenario, "seed": request.seed.to_string(), "params": without_secrets(&request.params)});
    format!("{{\"displayTimeUnit\":\"ns\",\"otherData\":{about},\"traceEvents\":[\n{}\n]}}\n", records.join(",\n"))
}

/// For the position of a deadline or a lease, that of the next of its name on its node.
fn renewals(events: &[Event]) -> BTreeMap<usize, usize> {
    let mut latest = BTreeMap::new();
    let timed = events.iter().enumerate().filter(|(_, event)| event.until.is_some());
    timed.filter_map(|(at, event)| Some((latest.insert((event.kind, &event.node, &event.text), at)?, at))).collect()
}

/// Each event's time, moved later just enough that no two slices touch.
fn spread(events: &[Event]) -> Vec<Duration> {
    let place = |free: &mut Duration, event: &Event| {
        let start = event.time.max(*free);
        *free = start + 4 * SLICE;
        Some(start)
    };
    events.iter().scan(Duration::ZERO, place).collect()
}

fn micros(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

/// The numbers given to nodes and threads. They come from one sequence, since a thread with its process's number is
/// taken for the main one.
#[derive(Default)]
struct Tracks<'a>(BTreeMap<(&'a str, Option<&'a str>), usize>);

impl<'a> Tracks<'a> {
    /// The event's process and thread. Names each in `records` when it is new.
    fn of(&mut self, event: &'a Event, records: &mut Vec<String>) -> (usize, usize) {
        let mut number = |thread, pid: Option<usize>, key: &str, name: &str| {
            let next = self.0.len() + 1;
            *self.0.entry((&event.node, thread)).or_insert_with(|| {
                let (pid, args) = (pid.unwrap_or(next), json!({"name": escape(name)}));
                records.push(json!({"ph": "M", "name": key, "pid": pid, "tid": next, "args": args}).to_string());
                next
            })
        };
        let pid = number(None, None, "process_name", &event.node);
        let name = if event.thread.is_empty() { "simulator" } else { &event.thread };
        (pid, number(Some(&event.thread), Some(pid), "thread_name", name))
    }
}
