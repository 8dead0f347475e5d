//! Literal traces for the tests.

use std::time::Duration;

use crate::model::{Event, EventKind, Failure, FailureKind, Frame, Outcome, Passage, Remark, Shown, Tag};

/// A trace being written.
#[derive(Default)]
pub(crate) struct Sample {
    events: Vec<Event>,
    now: Duration,
}

impl Sample {
    pub fn wait(&mut self, millis: u64) {
        self.now += Duration::from_millis(millis);
    }

    /// Adds an event and returns its step.
    pub fn add(&mut self, node: &str, kind: EventKind, text: &str) -> u64 {
        let (step, thread) = (self.events.len() as u64, format!("{node}.0"));
        let (node, text) = (node.to_owned(), text.to_owned());
        self.events.push(Event {
            step,
            time: self.now,
            node,
            thread,
            kind,
            tag: None,
            family: None,
            text,
            link: None,
            woken_after: None,
            until: None,
        });
        step
    }

    /// Adds the fault of a crash and returns its step.
    pub fn crash(&mut self, node: &str) -> u64 {
        let step = self.add(node, EventKind::Fault, "crashed");
        self.events[step as usize].tag = Some(Tag::Crash);
        step
    }

    /// Changes an event that has been added.
    pub fn event(&mut self, step: u64) -> &mut Event {
        &mut self.events[step as usize]
    }

    pub fn answer(&mut self, link: u64, node: &str, kind: EventKind, text: &str) {
        let step = self.add(node, kind, text);
        self.events[step as usize].link = Some(link);
    }

    /// A whole operation of one statement.
    pub fn call(&mut self, node: &str, name: &str, end: EventKind, result: &str) {
        self.add(node, EventKind::Run, "");
        let begin = self.add(node, EventKind::Begin, name);
        self.add(node, EventKind::Sql, "SELECT * FROM queue");
        self.answer(begin, node, end, &format!("{name} -> {result}"));
    }

    /// Adds a deadline or a lease.
    pub fn lasting(&mut self, node: &str, kind: EventKind, name: &str, millis: u64) {
        let step = self.add(node, kind, name);
        self.events[step as usize].until = Some(self.now + Duration::from_millis(millis));
    }

    pub fn passed(self) -> Outcome {
        Outcome { steps: self.events.len() as u64, simulated: self.now, events: self.events, ..Outcome::default() }
    }

    pub fn failed(mut self, check: &str, message: &str) -> Outcome {
        self.add("main", EventKind::Failure, message);
        let failure = Failure { check: check.to_owned(), ..Failure::new(FailureKind::Check, message) };
        Outcome { failure: Some(failure), ..self.passed() }
    }
}

/// One lease is renewed and then given up. Another, of a node that has no part in the story, runs out.
pub(crate) fn leases() -> Outcome {
    let mut run = Sample::default();
    run.lasting("c", EventKind::Lease, "lease t0", 500);
    for (name, left) in [("fetch", 5000), ("renew(t1)", 5000), ("ack(t1)", 0)] {
        run.wait(1000);
        run.call("a", name, EventKind::End, "ok");
        run.lasting("a", EventKind::Lease, "lease t1", left);
    }
    run.wait(9000);
    run.failed("consumed-once", "t1 came back")
}

/// A stalled owner commits after a takeover, with this many unrelated jobs before the race and again after it.
pub(crate) fn takeover(noise: usize) -> Outcome {
    let mut run = Sample::default();
    let unrelated = |run: &mut Sample, prefix: &str| {
        for job in 0..noise {
            run.wait(10);
            run.call("c", &format!("ack({prefix}{job})"), EventKind::End, "ok");
            if job % 100 == 50 {
                let pause = run.add("c", EventKind::Fault, "paused");
                run.answer(pause, "c", EventKind::Heal, "resumed");
            }
        }
    };
    unrelated(&mut run, "x");
    run.wait(4);
    run.call("a", "fetch", EventKind::End, "m1, token t1");
    run.lasting("a", EventKind::Deadline, "lease end", 5000);
    run.wait(2);
    let ack = run.add("a", EventKind::Begin, "ack(t1)");
    run.add("a", EventKind::Choice, "hold before INSERT INTO executions #0 = lease end + 1 ms");
    let hold = run.add("a", EventKind::Fault, "held before INSERT INTO executions, until lease end + 1 ms");
    for _ in 0..4 {
        run.wait(1000);
        run.call("b", "fetch", EventKind::Idle, "nothing");
    }
    run.wait(998);
    run.call("b", "fetch", EventKind::End, "m1, token t2");
    let sent = run.add("b", EventKind::Send, "4 bytes to a: mine");
    run.wait(1);
    run.answer(hold, "a", EventKind::Heal, "released");
    run.answer(sent, "a", EventKind::Receive, "4 bytes from b");
    run.add("a", EventKind::Sql, "INSERT INTO executions VALUES ('m1')");
    run.answer(ack, "a", EventKind::End, "ack(t1) -> ok");
    unrelated(&mut run, "y");
    run.failed("consumed-once", "m1 was delivered to b under t2, and yet a's ack(t1) consumed it")
}

/// Twelve nodes with six operations under way on each. The last loses a reply and a message, and is then cut off.
pub(crate) fn storm() -> Outcome {
    let mut run = Sample::default();
    for round in 0..5 {
        for node in (0..12).map(|number| format!("n{number}")) {
            let begun =
                Vec::from_iter((0..6).map(|call| run.add(&node, EventKind::Begin, &format!("call {round}.{call}"))));
            run.wait(10);
            begun.into_iter().for_each(|begin| run.answer(begin, &node, EventKind::End, "call -> ok"));
        }
    }
    run.add("n11", EventKind::Fault, "reply lost");
    run.add("n11", EventKind::Send, "4 bytes to n0: ping");
    let cut = run.add("n11", EventKind::Fault, "cut off");
    run.event(cut).tag = Some(Tag::Lasting);
    run.call("n11", "ack(t1)", EventKind::End, "ok");
    run.failed("once", "t1 was used twice")
}

/// Two threads of one node, of which the second runs a task. `remarks` says how many the scene has, each with frames
/// of every rank.
pub(crate) fn race(remarks: usize) -> Outcome {
    let mut run = Sample::default();
    for (thread, kind, text) in [(1, EventKind::Run, ""), (2, EventKind::Run, ""), (2, EventKind::Log, "INFO paid")] {
        let step = run.add("a", kind, text);
        run.event(step).thread = format!("a.{thread}");
    }
    let mut outcome = run.failed("panic", "overdrawn");
    let frame = |line| Frame { function: "bank::pay".to_owned(), line: Some(("/nowhere/bank.rs".to_owned(), line)) };
    let remark = |number| Remark {
        words: format!("a.1 is stopped, part {number}"),
        frames: (0..5).map(|rank| Shown { frame: frame(10 + u32::from(rank)), rank }).collect(),
        step: Some(number as u64 % 2),
        ..Remark::default()
    };
    outcome.scene.passages =
        vec![Passage { title: "the switch".to_owned(), remarks: (0..remarks).map(remark).collect() }];
    outcome.scene.tasks.insert(2, 7);
    outcome.scene.sources.insert(2, vec![frame(42)]);
    outcome
}
