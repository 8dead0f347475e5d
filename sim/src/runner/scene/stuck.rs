//! Where each thread and task waits, and for whom.
//!
//! A thread's stack says where it waits. A task has none between its polls, but a future that is not ready clones the
//! task's waker or looks at a lock, and the stack of that operation has the line of the `await`.

use super::frames::{self, Locking};
use super::record::Record;
use crate::model::{Action, Actor, Origin, Passage, Remark, SeenTask, SeenThread, Standing, Watch};

/// The units of work that are watched before the moment at which a thread or a task began to wait.
const BEFORE_A_WAIT: u64 = 400;
/// How many threads, and how many tasks, are told.
const MOST: usize = 64;
/// The most work in a run whose every atomic operation is looked at, to see whether it is on a lock that one waits for.
const MOST_WORK_FOR_LOCKS: u64 = 4_000_000;
/// So many different waits fit in a report.
const UNCROWDED: usize = 6;
/// How many of the branches of a `select!` or a `join!` are told.
const MOST_BRANCHES: usize = 3;

/// A thread or a task that has not finished.
struct Waiter {
    actor: Actor,
    standing: Standing,
    /// The observations whose stacks say where it is.
    places: Vec<usize>,
    /// If false, it may have gone on from there unseen.
    is_sure: bool,
}

/// Adds the moments at which each began to wait, and the words of the locks that they wait for.
pub(super) fn widen(record: &Record<'_>, work: u64, watch: &mut Watch) {
    let threads =
        record.recording.threads.iter().filter(|it| !matches!(it.standing, Standing::Exited | Standing::Dead));
    let left = threads.filter_map(|thread| thread.left_at).take(MOST);
    for clock in left.chain(live_tasks(record).map(|task| task.poll.end)) {
        watch.add(clock.saturating_sub(BEFORE_A_WAIT)..clock + 1);
    }
    if !watch.covers(0, work) && work <= MOST_WORK_FOR_LOCKS {
        watch.words =
            waiters(record).iter().filter_map(|waiter| lock_call(record, waiter)).flat_map(|it| it.1).collect();
    }
}

fn live_tasks<'a>(record: &Record<'a>) -> impl Iterator<Item = &'a SeenTask> {
    let threads = &record.recording.threads;
    let is_live = move |task: &&SeenTask| threads[task.actor.thread as usize].standing != Standing::Dead;
    record.recording.tasks.iter().filter(is_live).filter(|task| task.standing != Standing::Running).take(MOST)
}

fn waiters(record: &Record<'_>) -> Vec<Waiter> {
    let is_live = |(_, thread): &(u32, &SeenThread)| !matches!(thread.standing, Standing::Exited | Standing::Dead);
    let threads = (0..).zip(&record.recording.threads).filter(is_live).take(MOST).map(|(id, _)| thread(record, id));
    let mut waiters = Vec::from_iter(threads.chain(live_tasks(record).map(|it| task(record, it))));
    // Where room is short, the last are left out.
    waiters.sort_by_key(|waiter| waiter.standing != Standing::Running);
    waiters
}

fn thread(record: &Record<'_>, id: u32) -> Waiter {
    let seen = &record.recording.threads[id as usize];
    let own = || record.all().rev().filter(|&at| record[at].actor.thread == id);
    let place = match seen.standing {
        Standing::Running => own().next().filter(|&at| record[at].action == Action::Ends),
        _ => own().find(|&at| record[at].action == Action::Waits).filter(|&at| Some(record[at].clock) == seen.left_at),
    };
    let actor = place.map_or(Actor { thread: id, task: None }, |at| record[at].actor);
    let waiter = Waiter { actor, standing: seen.standing.clone(), places: Vec::from_iter(place), is_sure: true };
    // A livelock ends at any step, and so may catch the thread that is running between two polls.
    let Some(place) = place.filter(|&at| frames::is_blocked_on_a_future(&record.stack(at))) else { return waiter };

    // The future that it runs is no task, so only its last operation tells where that has got to.
    let is_inside = |&(at, _): &(usize, _)| record[at].actor == actor && frames::is_inside_block_on(&record.stack(at));
    match record.atomics(own()).find(is_inside) {
        Some((at, _)) => {
            let is_sure =
                record.watch.covers(record[at].clock, record[place].clock) && frames::is_polling(&record.stack(at));
            Waiter { places: vec![at], is_sure, ..waiter }
        }
        None => waiter,
    }
}

fn task(record: &Record<'_>, task: &SeenTask) -> Waiter {
    let is_in_poll = |&at: &usize| record[at].actor.is(task.actor) && record[at].clock >= task.poll.start;
    let is_shown = |&(at, _): &(usize, _)| frames::innermost(&record.stack(at), Origin::Tokio).is_some();
    let touches = Vec::from_iter(record.atomics(record.all().filter(is_in_poll)).filter(is_shown));
    let last = touches.last().map(|&(at, _)| at);
    let clones = touches.iter().filter(|(_, touch)| touch.word == task.word && touch.writes()).map(|&(at, _)| at);
    let clones = clones.filter(|&at| !frames::is_dropping_a_future(&record.stack(at)));
    // A future that already has the waker does not clone it again.
    let polls = Vec::from_iter(clones.chain(last.filter(|&at| frames::is_polling(&record.stack(at)))));
    let line = |at: usize| frames::pick_outer(&record.stack(at)).into_iter().find(|it| it.rank == 0);
    // A timer clones the waker even when it is due, and the task then goes on.
    let is_pending = |&at: &usize| {
        let later = touches.iter().rev().take(MOST).take_while(|&&(later, _)| later > at);
        later.map(|&(later, _)| (line(later) == line(at), record.stack(later))).all(|(is_on_its_line, stack)| {
            if is_on_its_line {
                !frames::is_dropping_a_future(&stack)
            } else {
                frames::are_in_one_wait(&record.stack(at), &stack)
            }
        })
    };
    let mut places: Vec<usize> = Vec::new();
    for at in polls.into_iter().rev().take(MOST).filter(is_pending) {
        if places.len() < MOST_BRANCHES && places.iter().all(|&known| line(known) != line(at)) {
            places.insert(0, at);
        }
    }
    let is_sure = !places.is_empty();
    places.extend(last.filter(|_| !is_sure));
    Waiter { actor: task.actor, standing: task.standing.clone(), places, is_sure }
}

/// If it waits for a lock: the first operation of its call to take that, and the words that the call writes.
fn lock_call(record: &Record<'_>, waiter: &Waiter) -> Option<(usize, Vec<usize>)> {
    let &place = waiter.places.last().filter(|_| waiter.is_sure && waiter.standing == Standing::Waiting)?;
    let caller = |at: usize| {
        let stack = record.stack(at);
        let takes = frames::locking(&stack, Origin::Library).is_some();
        frames::innermost(&stack, Origin::Library).filter(|_| takes).cloned()
    };
    let line = caller(place)?;
    let own = (0..=place).rev().filter(|&at| record[at].actor.is(waiter.actor));
    let in_call = record.atomics(own).filter(|(_, it)| !it.is_routine).take_while(|&(at, _)| {
        // An earlier call from the same line may have got the lock, and has then let go of it or been let go on.
        caller(at).as_ref() == Some(&line) && !is_final_release(record, at)
    });
    let call = Vec::from_iter(in_call);
    let &(first, _) = call.last()?;
    // A lock's own word is the first that is touched. Later ones are queues, which unrelated locks may share.
    let word = call.iter().rev().find(|(_, it)| it.writes()).map_or(call[call.len() - 1].1.word, |(_, it)| it.word);
    let mut words = vec![call[call.len() - 1].1.word, word];
    words.dedup();
    Some((first, words))
}

/// Whether the call that the program made lets go of a lock. One that takes a lock may release others on its way.
fn is_final_release(record: &Record<'_>, at: usize) -> bool {
    frames::outer_locking(&record.stack(at)) == Some(Locking::Releases)
}

/// The operation with which the lock that it waits for was taken, if that was seen and nothing since can have been missed.
fn holder(record: &Record<'_>, waiter: &Waiter, calls: &[(Actor, usize)]) -> Option<usize> {
    let (_, words) = lock_call(record, waiter)?;
    let is_waiting_call = |at: usize| calls.iter().any(|&(actor, first)| record[at].actor.is(actor) && at >= first);
    let writes = record.atomics(record.all().rev()).filter(|(_, it)| it.writes() && words.contains(&it.word));
    let takes = |&(at, _): &(usize, _)| frames::outer_locking(&record.stack(at)) == Some(Locking::Takes);
    // Of those that have tried since it was last released, the first has got it.
    let (taken, _) = writes.filter(|&(at, _)| !is_waiting_call(at)).take_while(takes).last()?;
    let is_whole = words.iter().all(|word| record.watch.words.contains(word))
        || record.watch.covers(record[taken].clock, record[*waiter.places.last()?].clock);
    Some(taken).filter(|_| is_whole && !record.recording.has_gaps)
}

/// The latest operation of another on a word that it had looked at before it began to wait.
fn unheard_change(record: &Record<'_>, waiter: &Waiter) -> Option<usize> {
    let &place = waiter.places.last().filter(|_| waiter.is_sure && waiter.standing == Standing::Waiting)?;
    let line = |at: usize| frames::innermost(&record.stack(at), Origin::Own).cloned();
    let looks = record.atomics(record.turn(place).into_iter().rev()).filter(|(_, it)| !it.is_routine).take(MOST);
    let is_in_wait =
        |at: usize| line(at) == line(place) || frames::are_in_one_wait(&record.stack(at), &record.stack(place));
    let words = Vec::from_iter(looks.filter(|&(at, _)| record.is_telling(at) && is_in_wait(at)).map(|it| it.1.word));
    let later = record.atomics((place..record.all().end).rev());
    let mut changes =
        later.filter(|&(at, it)| it.writes() && words.contains(&it.word) && !record[at].actor.is(waiter.actor));
    let (at, _) = changes.find(|&(at, _)| record.is_telling(at) && !frames::is_polling(&record.stack(at)))?;
    Some(at).filter(|_| !frames::is_waking(&record.stack(at)))
}

/// `None` if nothing is known that the failure's message does not say.
pub(super) fn passage(record: &Record<'_>) -> Option<Passage> {
    let waiters = waiters(record);
    let calls = Vec::from_iter(waiters.iter().filter_map(|it| Some((it.actor, lock_call(record, it)?.0))));
    // Those that are in the same place for the same reason are told together.
    let mut told: Vec<(Vec<String>, [String; 2], Vec<Remark>)> = Vec::new();
    let mut idle = Vec::new();
    for waiter in &waiters {
        let (name, mut remarks) = (record.name(waiter.actor), Vec::new());
        for &at in &waiter.places {
            let frames = frames::pick_outer(&record.stack(at));
            let is_the_users = frames.iter().any(|it| frames::origin(&it.frame) == Origin::Own);
            if !frames.is_empty() {
                let remark = record.remark(at, "and in".to_owned(), frames, u8::from(!is_the_users) * 2);
                remarks.push(Remark { until_line: None, ..remark });
            }
        }
        if remarks.is_empty() {
            match spawn_of(record, waiter.actor) {
                Some(spawn) => told.push((
                    vec![name],
                    ["waits; it was spawned in", "wait; they were spawned in"].map(String::from),
                    vec![spawn],
                )),
                None => idle.push(name),
            }
            continue;
        }
        if let Some(at) = holder(record, waiter, &calls) {
            let holder =
                if record[at].actor.is(waiter.actor) { "itself".to_owned() } else { record.name(record[at].actor) };
            let words = format!("  for a lock held by {holder}, which took it in");
            remarks.push(Remark {
                until_line: None,
                ..record.remark(at, words, frames::pick_outer(&record.stack(at)), 0)
            });
        } else if let Some(at) = unheard_change(record, waiter).filter(|_| lock_call(record, waiter).is_none()) {
            let other = record.name(record[at].actor);
            let words = format!("  and is not woken when {other} {} that it had looked at", record.action(at));
            remarks.push(record.remark_on_touch(at, words, None, 0));
        }
        let verbs = verbs(record, waiter);
        let is_same = |a: &Remark, b: &Remark| (&a.words, &a.frames) == (&b.words, &b.frames);
        let same = told.iter_mut().find(|(_, other, theirs)| {
            *other == verbs && theirs.len() == remarks.len() && theirs.iter().zip(&remarks).all(|(a, b)| is_same(a, b))
        });
        match same {
            Some((names, ..)) => names.push(name),
            None => told.push((vec![name], verbs, remarks)),
        }
    }
    for at in record.all().filter(|&at| record.thread(record[at].actor).standing != Standing::Dead) {
        if let Action::Spawns { task, began: false } = record[at].action
            && let Some(spawn) =
                spawn_of(record, Actor { task: Some(task), ..record[at].actor }).filter(|_| told.len() < 3 * MOST)
        {
            let verbs = ["never began; it was spawned in", "never began; they were spawned in"].map(String::from);
            match told.iter_mut().find(|(_, other, theirs)| *other == verbs && theirs[0].frames == spawn.frames) {
                Some((names, ..)) => names.push(format!("task {task}")),
                None => told.push((vec![format!("task {task}")], verbs, vec![spawn])),
            }
        }
    }
    told.first()?;

    // Those that wait for a known reason say more than those that only wait.
    let has_reason = |remarks: &[Remark]| remarks.iter().any(|remark| remark.words.starts_with(' '));
    let is_crowded = told.len() > UNCROWDED;
    let mut remarks = Vec::new();
    for (number, (names, verbs, mut own)) in told.into_iter().enumerate() {
        let yields = u8::from(is_crowded && number > 0 && !has_reason(&own));
        own[0].words = format!("{} {}", list(&names), verbs[usize::from(names.len() > 1)]);
        let rank = own[0].rank;
        remarks.extend(own.into_iter().map(|remark| Remark { rank: remark.rank.max(rank) + yields, ..remark }));
    }
    if !idle.is_empty() {
        let words = format!("idle in a runtime, or where no line is known: {}", list(&idle));
        remarks.push(Remark { words, rank: 2, ..Remark::default() });
    }
    Some(Passage { title: "where each thread and task is".to_owned(), remarks })
}

/// What is said of one such waiter, and of several.
fn verbs(record: &Record<'_>, waiter: &Waiter) -> [String; 2] {
    let verbs = match waiter.standing {
        _ if !waiter.is_sure => ["was last seen in", "were last seen in"],
        Standing::Running => ["is running in", "are running in"],
        Standing::Ready => ["is ready to go on in", "are ready to go on in"],
        Standing::Stopped => ["is stopped with its node in", "are stopped with their nodes in"],
        Standing::Joining(other) => {
            let other = &record.recording.threads[other as usize].description;
            return ["waits", "wait"].map(|verb| format!("{verb} for {other} to exit, in"));
        }
        Standing::Waiting | Standing::Exited | Standing::Dead => ["waits in", "wait in"],
    };
    verbs.map(String::from)
}

/// Where a task was spawned, if that was seen and is a line of the program's.
fn spawn_of(record: &Record<'_>, actor: Actor) -> Option<Remark> {
    let at = record
        .all()
        .find(|&at| matches!(record[at].action, Action::Spawns { task, .. } if Some(task) == actor.task))?;
    frames::innermost(&record.stack(at), Origin::Library)?;
    Some(record.remark(at, String::new(), frames::pick_outer(&record.stack(at)), 0))
}

fn list(names: &[String]) -> String {
    const NAMED: usize = 6;
    match names {
        [first @ .., last] if (1..NAMED).contains(&first.len()) => format!("{} and {last}", first.join(", ")),
        _ if names.len() > NAMED => format!("{} and {} more", names[..NAMED - 1].join(", "), names.len() + 1 - NAMED),
        _ => names.concat(),
    }
}
