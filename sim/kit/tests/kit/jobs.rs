//! The job kit, on a queue in memory.

use std::sync::Mutex;
use std::time::Duration;

use rerace::{Sim, ms, point, real_io, secs};
use rerace_kit::Error;
use rerace_kit::jobs::{Handler, JobQueue, Promise};
use tokio::time::sleep;

const LEASE: Duration = secs(4);
const ATTEMPTS: u32 = 6;

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    /// No flaw, but a lower limit.
    TwoAttempts,
    /// A fetch finds a free job, and then claims it without looking again.
    ClaimsBlindly,
    /// A worker that starts frees the jobs of all the others.
    StartFreesAll,
    /// The heartbeat changes nothing.
    HeartbeatIsLost,
    /// A job is deleted when it is fetched.
    DeletesAtFetch,
    /// A job that succeeds is left to expire.
    NeverDeletes,
    /// A completion commits its effect without checking that the job is still its own.
    Unfenced,
    /// The limit is off by one.
    OneTooMany,
    /// A failure uses up an attempt of every job.
    ChargesAll,
    /// An enqueue fails while a job is running.
    BusyEnqueue,
    /// A job's name is cut short.
    Garbles,
    /// An enqueue that is dropped leaves its transaction open, and no later one is committed.
    LeavesTransactionOpen,
}

struct Row {
    name: String,
    attempts: u32,
    hidden_until: Duration,
    /// How often it has been claimed.
    claim: u32,
}

struct Tables {
    jobs: Vec<Row>,
    effects: Vec<String>,
}

/// Each use of the tables is one transaction, with a point before it.
fn transaction<T>(name: &str, action: impl FnOnce(&mut Tables, Duration) -> T) -> T {
    static TABLES: Mutex<Tables> = Mutex::new(Tables { jobs: Vec::new(), effects: Vec::new() });
    point(name);
    let now = Sim::current().unwrap().now();
    real_io(name, || action(&mut TABLES.lock().unwrap(), now))
}

fn fetch(flaw: Flaw) -> Option<(String, u32)> {
    let most = if flaw == Flaw::TwoAttempts { 2 } else { ATTEMPTS + u32::from(flaw == Flaw::OneTooMany) };
    let is_free = |row: &Row, now| row.hidden_until <= now && row.attempts < most;
    let name = transaction("look", |tables, now| Some(tables.jobs.iter().find(|row| is_free(row, now))?.name.clone()))?;
    transaction("claim", |tables, now| {
        let place = tables
            .jobs
            .iter()
            .position(|row| row.name == name && (flaw == Flaw::ClaimsBlindly || is_free(row, now)))?;
        let row = &mut tables.jobs[place];
        (row.attempts, row.claim, row.hidden_until) = (row.attempts + 1, row.claim + 1, now + LEASE);
        let claim = row.claim;
        if flaw == Flaw::DeletesAtFetch {
            tables.jobs.remove(place);
        }
        Some((name, claim))
    })
}

async fn work(handler: Handler, flaw: Flaw) -> Result<(), Error> {
    if flaw == Flaw::StartFreesAll {
        transaction("recover", |tables, now| tables.jobs.iter_mut().for_each(|row| row.hidden_until = now));
    }
    loop {
        let Some((name, claim)) = fetch(flaw) else {
            sleep(ms(250)).await;
            continue;
        };
        let own = |tables: &Tables| tables.jobs.iter().position(|row| row.name == name && row.claim == claim);
        let heartbeat = async {
            loop {
                sleep(LEASE / 4).await;
                transaction("renew", |tables, now| {
                    let place = own(tables).filter(|_| flaw != Flaw::HeartbeatIsLost);
                    place.map(|place| tables.jobs[place].hidden_until = now + LEASE)
                });
            }
        };
        let outcome = tokio::select! {
            outcome = handler.run(if flaw == Flaw::Garbles { &name[1..] } else { &name }) => outcome,
            never = heartbeat => never,
        };
        transaction("finish", |tables, now| match (outcome, own(tables)) {
            (Ok(()), Some(_)) if flaw == Flaw::NeverDeletes => {}
            (Ok(()), place) if place.is_some() || matches!(flaw, Flaw::Unfenced | Flaw::DeletesAtFetch) => {
                place.map(|place| tables.jobs.remove(place));
                tables.effects.push(name.clone());
            }
            (Err(_), Some(place)) => {
                tables.jobs[place].hidden_until = now;
                tables.jobs.iter_mut().for_each(|row| row.attempts += u32::from(flaw == Flaw::ChargesAll));
            }
            _ => {}
        });
    }
}

fn queue(flaw: Flaw) -> JobQueue<'static> {
    let is_in_transaction = std::cell::Cell::new(false);
    let enqueue = async move |name| {
        let is_nested = is_in_transaction.replace(true) && flaw == Flaw::LeavesTransactionOpen;
        sleep(ms(1)).await;
        if is_nested {
            return Ok(());
        }
        is_in_transaction.set(false);
        transaction("enqueue", |tables, now| {
            if flaw == Flaw::BusyEnqueue && tables.jobs.iter().any(|row| row.hidden_until > now) {
                return Err("the table is locked".into());
            }
            tables.jobs.push(Row { name, attempts: 0, hidden_until: now, claim: 0 });
            Ok(())
        })
    };
    JobQueue::new(enqueue, async move |handler| work(handler, flaw).await).lease(LEASE).heartbeat(LEASE / 4)
}

fn with_every_promise(flaw: Flaw) -> JobQueue<'static> {
    queue(flaw).max_attempts(ATTEMPTS).effects(async || Ok(transaction("read", |tables, _| tables.effects.clone())))
}

#[rerace::test(seeds = 300)]
async fn a_sound_queue_keeps_every_promise(sim: Sim) {
    with_every_promise(Flaw::None).check(&sim).await;
}

/// A queue that forgets a job when it hands it out, and so loses it with its worker.
async fn loses_jobs(sim: Sim, attempts: u32) {
    let served = std::sync::Arc::new(Mutex::new(std::collections::VecDeque::new()));
    let queue = served.clone();
    let enqueue = async |job: String| {
        queue.lock().unwrap().push_back((job, 1));
        Ok(())
    };
    let worker = async move |handler: Handler| {
        loop {
            let next = served.lock().unwrap().pop_front();
            match next {
                Some((job, attempt)) if handler.run(&job).await.is_err() && attempt < attempts => {
                    served.lock().unwrap().push_back((job, attempt + 1));
                }
                Some(_) => {}
                None => sleep(ms(500)).await,
            }
        }
    };
    JobQueue::new(enqueue, worker).max_attempts(attempts).check(&sim).await;
}

#[rerace::test(seeds = 100, known_failure = "at-least-once")]
async fn a_job_lost_with_its_worker_is_caught_with_three_attempts(sim: Sim) {
    loses_jobs(sim, 3).await;
}

#[rerace::test(seeds = 100, known_failure = "at-least-once")]
async fn and_with_two(sim: Sim) {
    loses_jobs(sim, 2).await;
}

/// With so few attempts, a fault between a fetch and its handler often uses up the last.
#[rerace::test(seeds = 200)]
async fn a_sound_queue_may_run_out_of_attempts(sim: Sim) {
    queue(Flaw::TwoAttempts).max_attempts(2).check(&sim).await;
}

#[rerace::test(seeds = 50)]
async fn a_promise_that_is_not_made_is_not_judged(sim: Sim) {
    queue(Flaw::StartFreesAll).except([Promise::OneWorker, Promise::NoRerun]).check(&sim).await;
}

#[rerace::test(seeds = 20)]
async fn calls_need_not_be_cancelled(sim: Sim) {
    queue(Flaw::LeavesTransactionOpen).cancel_calls(false).check(&sim).await;
}

macro_rules! caught {
    ($($test:ident: $queue:expr => $check:literal,)*) => {$(
        #[rerace::test(seeds = 100, known_failure = $check)]
        async fn $test(sim: Sim) {
            $queue.check(&sim).await;
        }
    )*};
}

caught! {
    a_blind_claim_is_caught: queue(Flaw::ClaimsBlindly).except([Promise::NoRerun]) => "one-worker",
    a_start_that_frees_running_jobs_is_caught: queue(Flaw::StartFreesAll).except([Promise::NoRerun]) => "one-worker",
    a_lost_heartbeat_is_caught: queue(Flaw::HeartbeatIsLost).except([Promise::NoRerun]) => "one-worker",
    a_delete_at_the_fetch_is_caught: queue(Flaw::DeletesAtFetch) => "at-least-once",
    a_lost_job_is_not_excused_by_its_attempts: queue(Flaw::DeletesAtFetch).max_attempts(ATTEMPTS) => "at-least-once",
    a_transaction_left_open_by_a_cancellation_is_caught: queue(Flaw::LeavesTransactionOpen) => "at-least-once",
    a_job_that_is_never_deleted_is_caught: queue(Flaw::NeverDeletes) => "no-rerun",
    an_unfenced_effect_is_caught: with_every_promise(Flaw::Unfenced) => "effect-once",
    an_attempt_too_many_is_caught: with_every_promise(Flaw::OneTooMany) => "retry-limit",
    attempts_charged_to_other_jobs_are_caught: with_every_promise(Flaw::ChargesAll) => "at-least-once",
    a_failing_enqueue_is_caught: queue(Flaw::BusyEnqueue) => "enqueue-succeeds",
    a_garbled_job_is_caught: queue(Flaw::Garbles) => "nothing-invented",
}
