//! Tells a failure in the terms of the source code, from what a recorder saw in another run of it.
//!
//! The first run is watched at its start and its end. It also tells when, by the work clock, each switch was made and
//! each stuck thread or task last ran. If those fall elsewhere, another run is watched there too.
//!
//! | Module | Job |
//! |---|---|
//! | [`frames`] | Says whose code a frame is, and picks the frames that are worth showing |
//! | [`record`] | Questions about a recording |
//! | [`race`] | Tells a switch: who stopped where, and who touched the same words meanwhile |
//! | [`stuck`] | Tells where each thread and task waits, and for whom |
//! | [`lead_up`] | Tells what the scenario's choices led to, and who last changed what the failing code read |
//! | [`cancellations`](mod@cancellations) | Tells at which awaits futures were dropped |
//! | [`untried`] | For a sweep that passes, finds the lines that never ran or never met another thread |

mod cancellations;
mod frames;
mod lead_up;
mod race;
mod record;
mod stuck;
mod untried;

pub(crate) use self::cancellations::cancellations;
use self::record::Record;
pub(crate) use self::untried::{Lines, MOST_WATCHED, Reach, lines};
use crate::api::Scenario;
use crate::model::{
    Action, CANCEL_FUTURE, Class, Event, EventKind, FailureKind, Keep, Origin, Outcome, Recording, Request, Scene, Tag,
    WORKLOAD, Watch,
};
use crate::runner::Error;
use crate::runner::pool::Pool;

/// The units of work that are watched at each end of a run. Each atomic operation among them costs a stack.
const ENDS: u64 = 12_000;
/// The units that are watched on each side of a moment that matters.
const AROUND: u64 = 3_000;
/// How many of the latest switches, and of the scenario's latest choices, are looked at. A shrunk run seldom has more.
const LATEST: usize = 6;
/// How many of the last steps a timeline knows the task of.
const ATTRIBUTED: u64 = 20_000;
/// How many of the steps that were seen with a stack have it looked up, for a timeline.
const MOST_SOURCES: usize = 2_000;

/// Whether the steps of a traced run are unlikely to show the cause of its failure by themselves.
pub(crate) fn is_wanted(traced: &Outcome) -> bool {
    let Some(failure) = &traced.failure else { return false };
    let is_annotated = || traced.events.iter().any(|event| matches!(event.kind, EventKind::Note | EventKind::Begin));
    let is_judged = matches!(failure.kind, FailureKind::Check | FailureKind::Panic | FailureKind::Crash);
    // A workload's own operations say nothing of what happens inside them.
    let is_annotated = || traced.workload.is_empty() && is_annotated();
    failure.kind.is_stuck() || (is_judged && (traced.events.iter().any(Event::is_switch) || !is_annotated()))
}

/// The scene of a traced run. It is empty if the run cannot be made again with a recorder. `told` are more steps whose
/// place in the code is wanted; with `None`, only that of switches is looked up.
pub(crate) fn examine(
    pool: &Pool,
    scenario: &Scenario,
    request: &Request,
    traced: &Outcome,
    told: Option<&[u64]>,
) -> Result<Scene, Error> {
    let events = &traced.events;
    let latest = |wanted: &dyn Fn(&Event) -> bool| {
        let mut latest = Vec::from_iter(events.iter().rev().filter(|event| wanted(event)).take(LATEST));
        latest.reverse();
        latest
    };
    let switches = latest(&Event::is_switch);
    // A number or a duration is seldom a fork in the code.
    let is_a_fork = |event: &Event| event.text.rsplit(" = ").next().is_some_and(|it| !it.starts_with(char::is_numeric));
    // A workload and its cancellations have passages of their own.
    let is_told = |event: &Event| [WORKLOAD, CANCEL_FUTURE].iter().any(|label| event.text.starts_with(label));
    let is_a_fork = |event: &Event| is_a_fork(event) && !is_told(event);
    let choices = latest(&|event| event.tag == Some(Tag::Choice(Class::Scenario)) && is_a_fork(event));
    let resumptions = switches.iter().filter_map(|switch| resumption(events, switch));
    let moments = Vec::from_iter(switches.iter().chain(&choices).map(|event| event.step).chain(resumptions));

    let mut watch = Watch { steps: [&moments, told.unwrap_or_default()].concat(), ..Watch::default() };
    watch.steps.sort_unstable();
    watch.from_step = traced.steps.saturating_sub(if told.is_some() { ATTRIBUTED } else { 0 });
    watch.add(0..ENDS);
    // Where a run's time is up differs from one run to the next.
    if traced.timed_out() {
        // Its last step is the failure.
        watch.hangs_after = Some(traced.steps.saturating_sub(1));
    } else {
        watch.add(traced.work.saturating_sub(ENDS)..traced.work + AROUND);
    }
    let recorder = |watch: &Watch| {
        let keep = Keep { watch: Some(Box::new(watch.clone())), ..Keep::default() };
        let seen = pool.run(scenario, &Request { keep, break_at: None, ..request.clone() })?;
        let is_same =
            (seen.steps, seen.timed_out()) == (traced.steps, traced.timed_out()) && !seen.differs_from(traced);
        Ok::<_, Error>(seen.recording.filter(|_| is_same))
    };
    let Some(mut recording) = recorder(&watch)? else { return Ok(Scene::default()) };
    let is_stuck = traced.failure.as_ref().is_some_and(|failure| failure.kind.is_stuck());
    // The first widening shows where each waits, and only then are the words of the locks known.
    for _ in 0..if is_wanted(traced) { 2 } else { 0 } {
        let mut wider = widen(&watch, &recording, &moments, is_stuck, traced.work);
        if switches.is_empty() && !is_stuck {
            race::widen(&recording, &mut wider);
        }
        let Some(fuller) = (wider != watch).then(|| recorder(&wider)).transpose()?.flatten() else { break };
        (watch, recording) = (wider, fuller);
    }

    let record = Record::new(&recording, &watch);
    let mut scene = Scene::default();
    if let Some(failure) = traced.failure.as_ref().filter(|_| is_wanted(traced)) {
        // Unless it has been shrunk, most of its switches are beside the point.
        if failure.kind.can_be_shrunk() {
            scene.passages = race::passages(&record, &switches);
        }
        if is_stuck {
            let stuck = stuck::passage(&record);
            scene.replaces_backtraces = stuck.is_some();
            scene.passages.extend(stuck);
        } else {
            if scene.passages.is_empty() {
                scene.passages.extend(race::without_a_switch(&record));
            }
            let has_race = !scene.passages.is_empty();
            scene.passages.extend(lead_up::choices(&record, &choices));
            // A panic that was left to unwind ends the run far from where it was raised.
            if !(failure.kind == FailureKind::Panic && scenario.settings.allows_panics) {
                let ending = lead_up::ending(&record, !has_race, scene.passages.is_empty());
                scene.replaces_backtraces = ending.is_some() && failure.kind == FailureKind::Panic;
                scene.passages.extend(ending);
            }
        }
    }
    attribute(&record, events, told.is_some(), &mut scene);
    Ok(scene)
}

/// The step at which a thread that was switched away next runs.
fn resumption(events: &[Event], switch: &Event) -> Option<u64> {
    let later = &events[events.partition_point(|event| event.step <= switch.step)..];
    later.iter().find(|event| event.kind == EventKind::Run && event.thread == switch.thread).map(|event| event.step)
}

/// What else must be watched, going by a first recording.
fn widen(watch: &Watch, recording: &Recording, moments: &[u64], is_stuck: bool, work: u64) -> Watch {
    let (record, mut wider) = (Record::new(recording, watch), watch.clone());
    for clock in moments.iter().filter_map(|&step| record.of_step(step)).map(|at| record[at].clock) {
        wider.add(clock.saturating_sub(AROUND)..clock + AROUND);
    }
    if is_stuck {
        stuck::widen(&record, work, &mut wider);
    }
    wider
}

/// Gives steps their tasks and their places in the code.
fn attribute(record: &Record<'_>, events: &[Event], is_for_all: bool, scene: &mut Scene) {
    for event in events.iter().rev().filter(|event| is_for_all || event.is_switch()) {
        let is_seen = event.step >= record.watch.from_step || record.watch.steps.binary_search(&event.step).is_ok();
        let Some(at) = is_seen.then(|| record.of_step(event.step)).flatten() else { continue };
        debug_assert_eq!(record[at].action, Action::Step);
        if record.thread(record[at].actor).label != event.thread {
            continue;
        }
        scene.tasks.extend(record[at].actor.task.map(|task| (event.step, task)));
        if scene.sources.len() < MOST_SOURCES || record.watch.steps.binary_search(&event.step).is_ok() {
            let least = if event.is_switch() { Origin::Runtime } else { Origin::Tokio };
            let mut frames = frames::pick(&record.stack(at), least, &[]);
            frames.retain(|shown| shown.rank <= frames::NEARBY);
            if !frames.is_empty() {
                scene.sources.insert(event.step, frames.into_iter().map(|shown| shown.frame).collect());
            }
        }
    }
}
