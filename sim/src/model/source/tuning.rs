//! The numbers that steer a search, and why each is what it is.
//!
//! A list is drawn from once for each seed, so a value that stands twice is twice as likely. No one rate suits every
//! program: a race in a long run needs rare switches, and one in a short run needs frequent ones. Varying the rates by
//! seed covers both. A `"drawn"` seed file is replayed with these numbers, so changing one breaks such files.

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

/// PCT guesses a run's chances to preempt as this, doubled up to `PCT_DOUBLINGS` times: from 4 to 2,048.
pub const PCT_SHORTEST: u64 = 4;
pub const PCT_DOUBLINGS: u64 = 9;
/// The most changes of priority. The paper found real bugs to need at most two or three.
pub const PCT_CHANGES: u64 = 3;
