//! The numbers that steer a search, and why each is what it is.
//!
//! A list is drawn from once for each seed, so a value that stands twice is twice as likely. No one rate suits every
//! program: a race in a long run needs rare switches, and one in a short run needs frequent ones. Varying the rates by
//! seed covers both. A `"drawn"` seed file is replayed with these numbers, so changing one breaks such files.

use super::aim::Style::{self, Ahead, Crowd, Dense, Few, Scattered};

/// How often a thread joins the queue at a random place. A low rate keeps long stretches first in, first out.
pub const SHUFFLE: [f64; 3] = [0.1, 1.0, 1.0];
/// How often a wake preempts the waker. A run has tens to thousands of wakes.
pub const AT_WAKE: [f64; 3] = [0.02, 0.2, 0.5];
/// How often an allocation is preempted. They are about ten times as many as wakes.
pub const AT_ALLOCATION: [f64; 3] = [0.002, 0.02, 0.2];
/// The fixed rates of the `uniform` strategy: a fair coin at a wake, and a tenth of that at an allocation.
pub const UNIFORM_AT_WAKE: f64 = 0.5;
pub const UNIFORM_AT_ALLOCATION: f64 = 0.05;

/// The share of `default` seeds that aim at deadlines. The rest guard against a bug that lies elsewhere.
pub const AIMED: f64 = 0.9;
/// How often an aimed duration ends within a millisecond of the next deadline.
pub const AT_DEADLINE: f64 = 0.5;
/// How often one that cannot reach the deadline takes its largest value instead.
pub const AT_LIMIT: f64 = 0.25;

/// The chance that an aimed hold takes a boundary. High rates find early points, and low ones get past them.
pub const HOLD: [f64; 5] = [0.1, 0.3, 0.5, 0.7, 0.9];
/// The chance at every point when holds are not aimed. It suits an operation of about eight statements.
pub const UNAIMED_HOLD: f64 = 0.125;
/// How other points rank beside a boundary. Holding at the very first only delays the whole operation.
pub const FIRST_BOUNDARY_WEIGHT: f64 = 0.15;
/// Inside a transaction the others can mostly only wait.
pub const INSIDE_WEIGHT: f64 = 0.12;
/// Most seeds pass sends by, to reach the points that lie behind them. Code with no other points needs the rest.
pub const SEND_WEIGHT: [f64; 4] = [0.02, 0.02, 0.02, 0.6];
/// A node that is about to block is idle anyway.
pub const CALL_WEIGHT: f64 = 0.02;
/// How long an aimed hold lasts: 1 is just before its deadline, 2 exactly at it, and 3 just after. Most races need the
/// rival to have acted, which it does only once the deadline has passed. The other two find `<` written for `<=`.
pub const HOLD_UNTIL: [u64; 8] = [1, 2, 2, 3, 3, 3, 3, 3];

/// Scales each fault point's probability. The mean is 1, so the stated probability holds over a sweep.
pub const FAULT_SCALE: [f64; 4] = [0.25, 1.0, 1.0, 1.75];
/// How often a round of chaos injects something: calm seeds make progress, and stormy ones overlap their faults.
pub const CHAOS: [f64; 3] = [0.2, 0.5, 0.9];
pub const FIXED_CHAOS: f64 = 0.5;
/// How often a write is split or a buffer shrunk. Half of the seeds have none, since it lengthens every story.
pub const NOISE: [f64; 4] = [0.0, 0.0, 0.02, 0.2];
pub const FIXED_NOISE: f64 = 0.02;
/// How many times as likely that is for the first on a link. A small test may make no other write.
pub const FIRST_NOISE: f64 = 2.5;

/// PCT guesses a run's chances to preempt as this, doubled up to `PCT_DOUBLINGS` times: from 4 to 2,048.
pub const PCT_SHORTEST: u64 = 4;
pub const PCT_DOUBLINGS: u64 = 9;
/// The most changes of priority. The paper found real bugs to need at most two or three.
pub const PCT_CHANGES: u64 = 3;

/// The share of `default` seeds in which waits end and weak compare-and-swaps fail for no reason,
/// and at how many places at most.
pub const SPURIOUS_FAILURES: f64 = 0.5;
pub const FAILING_PLACES: u64 = 4;
/// After this many failures, and after as many again, a place's rate is halved. A loop that retries thus soon gets through.
pub const FAILURE_QUOTA: u64 = 2;

/// How a `default` seed spends its switches. One with none leaves the stage to its faults. Seeds take these in turn, and
/// their number is prime, so that it does not fall in step with whatever else goes by a seed's number.
pub const STYLES: [Style; 11] = [Few, Dense, Ahead, Dense, Crowd, Ahead, Dense, Few, Scattered, Ahead, Style::None];
/// A switch disturbs the order of priorities that `pct` is chosen for, so most of its seeds have none.
pub const PCT_STYLES: [Style; 3] = [Few, Style::None, Style::None];
/// Partial order sampling takes no time, so a scenario with slow threads has less of it.
pub const SLOW_STYLES: [Style; 7] = [Few, Dense, Ahead, Few, Crowd, Ahead, Scattered];
/// How many targets are few. Most races need one switch, and each further one may use up the rival too early.
pub const TARGETS: [u64; 6] = [1, 1, 2, 2, 3, 6];
/// The most targets of a dense run, and the most switches that each makes in one that is as long as its survey.
pub const DENSE_TARGETS: u64 = 48;
pub const DENSE_SWITCHES: u64 = 16;
/// How many switches a target makes in a run that comes there twice as often as its survey, which many runs do.
pub const SWITCHES_AT_A_TARGET: [u64; 4] = [1, 2, 4, 32];
/// After this many, and after as many again, a target's rate is halved.
pub const TARGET_QUOTA: u64 = 32;
/// How many of its arrivals at a crowd's place each thread is held at, and how often those are its very first.
pub const CROWD_HOLDS: u64 = 4;
pub const CROWD_FROM_FIRST: f64 = 0.75;
/// How a place ranks as a target, beside one that is shared and is reached while another thread could run.
pub const ROUTINE_WEIGHT: f64 = 0.02;
pub const LOW_WEIGHT: f64 = 0.1;
pub const UNCONTESTED_WEIGHT: f64 = 0.25;
/// A survey sees one schedule, so a word that looks private may not be.
pub const PRIVATE_WEIGHT: f64 = 0.05;
/// A slow thread races with timers, which touch no word.
pub const SLOW_PRIVATE_WEIGHT: f64 = 0.3;

/// How many scattered switches are tried in a run that is as long as its survey. Many fall where no other thread can run.
pub const SCATTERED_SWITCHES: [u64; 4] = [4, 16, 64, 128];
pub const SCATTER_QUOTA: u64 = 256;
/// The least mean work between two. Below it no thread would ever finish an operation of a few atomics undisturbed.
pub const LEAST_GAP: u64 = 4;
/// That of a survey's own run, which cannot know its length.
pub const SURVEY_GAP: u64 = 48;
/// That of a run which logs its accesses. Threads that overlap are seldom put in order by luck.
pub const LOGGING_GAP: u64 = 12;
/// How often a scattered switch is made when it falls on an unlock or a routine operation.
pub const AT_ROUTINE: f64 = 0.25;

/// After how many of a run's switches the other threads are watched for a conflict. Watching is slow.
pub const PURSUITS: [u64; 4] = [0, 2, 8, 8];
/// For how much work they are watched.
pub const PURSUIT_WORK: u64 = 2048;
/// How often a conflict stops the thread that had it. Under one, so that it may first pass a lock and reach the unlock.
pub const AFTER_CONFLICT: f64 = 0.5;
/// How often a stall lasts one turn only. A long one lets the rival finish, which most races need.
pub const BRIEF: f64 = 0.1;
/// How often a slow thread's stall takes time, though another thread is ready.
pub const TAKES_TIME: f64 = 0.75;
/// A stall that is not aimed at a timer is as long as it may be this often. A timer that is not yet set may be far off.
pub const LONGEST_STALL: f64 = 0.4;
/// Otherwise its limit is halved this many times, so that short ones come up too.
pub const STALL_HALVINGS: [u32; 3] = [0, 3, 6];
/// A run's stalls stop taking time once they add up to this many of the longest. More would be a machine that is always
/// slow, on which any generous timeout fires.
pub const LONGEST_STALLS: u64 = 8;
/// By how many nanoseconds an aimed stall outlasts the next timer. tokio rounds its timers up to a millisecond.
pub const PAST_ALARM: u64 = 1_000_000;

/// One poll in this many is put off. Half of the seeds keep tokio's own order, which is the one that users mostly get.
pub const DEFERRAL_PERIOD: [Option<u64>; 6] = [None, None, None, Some(2), Some(2), Some(8)];
pub const FIXED_DEFERRAL_PERIOD: Option<u64> = Some(4);
/// After this many of a kind, and after as many again, the period doubles, up to `DEFERRAL_DOUBLINGS` times.
pub const DEFERRAL_QUOTA: u64 = 32;
pub const DEFERRAL_DOUBLINGS: u64 = 6;

/// How often a surveyed hold aims at a name, and how often any other aims at a time. The rest take an early point.
pub const HOLD_BY_NAME: f64 = 0.55;
pub const HOLD_BY_TIME: f64 = 0.6;
/// How often a fault of chaos aims at a name. Most points of a node that polls are those of its polling.
pub const CHAOS_BY_NAME: f64 = 0.75;
/// A hold that was offered more points than this never takes an early one, and aims at a name this often.
pub const FEW_POINTS: u64 = 48;
pub const LONG_HOLD_BY_NAME: f64 = 0.75;
/// How often it then takes one of the last few of that name, which finds a job whose calls are named like its start-up's.
pub const HOLD_LATE: f64 = 0.25;
pub const LATE_POINTS: u64 = 3;
/// How the name of a send ranks beside a boundary's. All sends share a few names, so this can be higher than by the point.
pub const NAMED_SEND_WEIGHT: f64 = 0.25;
/// Once a hold's time has come, the chance that it takes a boundary, a point inside a transaction, a send and a call.
pub const STRONG_PULL: [f64; 4] = [0.5, 0.15, 0.3, 0.1];

/// The chance that a file loses all that is unsynced. Real cuts mostly do that, and it is the shortest story.
pub const WHOLE_FILES_LOST: [f64; 4] = [0.0, 0.1, 0.5, 0.9];
/// The chance that one which does not loses some changes of length.
pub const LENGTHS_LOST: f64 = 0.4;
/// How often a loss that could be of any size is the largest.
pub const LARGEST_LOSS: f64 = 0.25;
/// How often every name is kept. A journal commits names sooner than data is written, and many bugs need just that.
pub const NAMES_KEPT: f64 = 0.4;
/// How often a crash that could take a point waits until the work is over, where the last call's loss shows.
pub const STRIKES_LAST: f64 = 0.2;
/// How many of a file's writes, a write's pieces or a disk's changes of name are lost, on average: about one, or half.
pub const LOST_AMONG: [f64; 3] = [1.0, 2.0, f64::INFINITY];
pub const MOST_LOST: f64 = 0.5;
/// How many times as likely a write is to be torn, if it is not lost whole. A torn one is the harder to recover from.
pub const TEARS: f64 = 1.5;
