//! Aiming a hold at one of the points that its node will reach.
//!
//! An aimed hold picks its point in one of three ways:
//!
//! | Share of seeds | It picks |
//! |---|---|
//! | About half | One of the point names that the survey met, ignoring numbers and ids, and then any point of that name. So 200 calls of one name at start-up are together no likelier than one rare call |
//! | A quarter | An instant, up to the survey's last point |
//! | The rest | One of the first few points. If the survey met more than 48, it favours the last few instead |
//!
//! Chaos arms its holds at random times, so a survey tells it nothing. It goes by the names that the node has lately passed.

use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::stream::Draw;
use super::{PointKind, tuning};

/// How a hold picks its point. Each way makes up for what the others dilute: a job may have few names, or a small share
/// of the time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum HoldAim {
    /// By a coin at each point, which favours the first few.
    Early,
    /// Soon after this many nanoseconds from its arming.
    From(u64),
    /// At the point of this name that has so many earlier ones.
    At {
        name: u64,
        earlier: u64,
    },
    /// At the point that has so many earlier ones, not counting calls that block.
    After(u64),
    /// At the next point of this name.
    Next(u64),
    Never,
}

/// How strongly a hold is drawn to the point at hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pull {
    None,
    /// As by the coin of [`HoldAim::Early`].
    Usual,
    Strong,
    Certain,
}

impl HoldAim {
    /// An aim that needs no knowledge of names, for points that fall within `span` nanoseconds.
    pub(super) fn by_time(draw: &mut ChaCha8Rng, span: u64) -> HoldAim {
        if span > 0 && draw.chance(tuning::HOLD_BY_TIME) { HoldAim::From(draw.up_to(span)) } else { HoldAim::Early }
    }

    /// Call it once for each point. `is_surveyed` says whether the survey met any of that name.
    pub fn pull(&mut self, point: u64, kind: PointKind, is_surveyed: bool, elapsed: u64) -> Pull {
        match self {
            HoldAim::After(_) if kind == PointKind::Call => Pull::None,
            HoldAim::After(earlier) => earlier.checked_sub(1).map_or(Pull::Certain, |left| {
                *earlier = left;
                Pull::None
            }),
            HoldAim::Next(name) if *name == point => Pull::Certain,
            HoldAim::Early => Pull::Usual,
            HoldAim::From(start) if elapsed >= *start => Pull::Strong,
            HoldAim::At { name, earlier: 0 } if *name == point => Pull::Certain,
            HoldAim::At { name, earlier } if *name == point => {
                *earlier -= 1;
                Pull::None
            }
            // This seed's workload has left the survey's path, so the target may never come.
            HoldAim::At { .. } if !is_surveyed => Pull::Usual,
            HoldAim::From(_) | HoldAim::At { .. } | HoldAim::Next(_) | HoldAim::Never => Pull::None,
        }
    }
}

/// A hash of a name's [shape], so that `job 1` and `job 2` count as one.
pub(crate) fn name_hash(name: &str) -> u64 {
    xxh3_64(&shape(name))
}

/// A name with `#` for each number and each hexadecimal id, such as a UUID. A statement's `$1` is the same in every run,
/// so it stays.
pub(crate) fn shape(name: &str) -> SmallVec<[u8; 128]> {
    const SHORTEST_ID: usize = 8;
    let may_be_in_id = |byte: &u8| byte.is_ascii_hexdigit() || *byte == b'-';
    let mut shape = SmallVec::new();
    for word in name.as_bytes().chunk_by(|a, b| may_be_in_id(a) && may_be_in_id(b)) {
        let is_id = word.len() >= SHORTEST_ID && word.iter().any(u8::is_ascii_digit);
        for &byte in if is_id { b"0" } else { word } {
            match (byte.is_ascii_digit(), shape.last()) {
                (false, _) | (true, Some(b'$' | b'?' | b'0'..=b'9')) => shape.push(byte),
                (true, Some(b'#')) => {}
                (true, _) => shape.push(b'#'),
            }
        }
    }
    shape
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_counts_only_the_points_of_its_own_name() {
        let mut aim = HoldAim::At { name: name_hash("job 1"), earlier: 1 };
        let pulls =
            ["connect", "job 7", "connect", "job 12"].map(|point| aim.pull(name_hash(point), PointKind::Send, true, 0));
        assert_eq!(pulls, [Pull::None, Pull::None, Pull::None, Pull::Certain]);
        assert_eq!(aim.pull(name_hash("retry"), PointKind::Send, false, 0), Pull::Usual);
    }

    #[test]
    fn an_id_is_masked_like_a_number() {
        assert_eq!(&*shape("LISTEN stop_3133b99e-4795-4fce-bfca-9d384d81d0aa"), b"LISTEN stop_#");
        assert_eq!(&*shape("write a1/deadbeef at 4096"), b"write a#/deadbeef at #");
    }
}
