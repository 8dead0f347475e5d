//! How likely each loss of a power cut is. The odds are drawn for each cut and each file, and are no choice themselves.
//!
//! A bug may need everything lost, or one sector among thousands with the rest kept. No one probability finds both.

use rand_chacha::ChaCha8Rng;

use super::stream::Draw;
use super::tuning;

/// The probability that is asked for.
#[derive(Clone, Copy)]
pub(crate) enum Odds {
    /// That a file loses all that is unsynced.
    WholeFiles,
    /// That it loses some changes of length.
    Lengths,
    /// That each of so many changes of name is lost.
    Names(usize),
    /// That each of so many writes is.
    Writes(usize),
    /// That each piece of a write is lost, if the whole would have been with this chance.
    Tearing { chance: f64, pieces: usize },
}

impl Odds {
    pub(super) fn draw(self, draw: &mut ChaCha8Rng) -> f64 {
        let among = |draw: &mut ChaCha8Rng, count: usize| {
            (draw.one_of(&tuning::LOST_AMONG) / count.max(1) as f64).min(tuning::MOST_LOST)
        };
        match self {
            Odds::WholeFiles => draw.one_of(&tuning::WHOLE_FILES_LOST),
            Odds::Lengths => tuning::LENGTHS_LOST,
            Odds::Names(_) if draw.chance(tuning::NAMES_KEPT) => 0.0,
            Odds::Names(count) | Odds::Writes(count) => among(draw, count),
            Odds::Tearing { chance, pieces } if draw.chance(chance * tuning::TEARS) => among(draw, pieces),
            Odds::Tearing { .. } => 0.0,
        }
    }
}
