//! Rendezvous hashing of an environment onto a list of shards.

use std::cmp::Reverse;

use sha2::{Digest, Sha256};

use super::keys::ShardKey;
use super::{Flaw, Settings};

fn first_eight_bytes(digest: Sha256) -> u64 {
    u64::from_be_bytes(*digest.finalize().first_chunk().expect("a digest has 32 bytes"))
}

fn score(environment: &str, key: ShardKey) -> u64 {
    first_eight_bytes(Sha256::new_with_prefix(environment).chain_update([0, key.as_byte()]))
}

/// The key with the highest score, and of equals the greater key. `None` if there are no keys.
pub fn place(environment: &str, keys: &[ShardKey], settings: &Settings) -> Option<ShardKey> {
    let candidates = keys.iter().copied();
    match settings.flaw {
        Flaw::ModuloHash => {
            let index = first_eight_bytes(Sha256::new_with_prefix(environment)).checked_rem(keys.len() as u64)?;
            Some(keys[index as usize])
        }
        // Of equals, the first in the list wins.
        flaw if flaw.narrows_scores() => {
            candidates.min_by_key(|&key| Reverse(score(environment, key) >> (64 - settings.narrow_score_bits)))
        }
        _ => candidates.max_by_key(|&key| (score(environment, key), key)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::subsequence;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::system::ShardList;

    fn winner(environment: &str, typed: &str, flaw: Flaw) -> ShardKey {
        place(environment, ShardList::parse(typed, flaw).unwrap().keys(), &Settings::new(flaw)).unwrap()
    }

    /// Distinct keys as text, in any order.
    fn keys(count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<String>> {
        let all: Vec<String> = ShardList::every_key().keys().iter().map(ShardKey::to_string).collect();
        subsequence(all, count).prop_shuffle()
    }

    fn seeded(cases: u32) -> ProptestConfig {
        ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
    }

    #[test]
    fn scores_match_pythons_hashlib() {
        let all = ShardList::every_key().to_string();
        for (environment, typed, key, winning_score) in [
            ("env_1", "a,b", 'a', 0x4e995c35f56d8e7a),
            ("env_1", "a,b,c", 'c', 0x9ff12b3d0fb97bea),
            ("env_1", "d, b,a,c,a", 'd', 0xe63537d3823ee073),
            ("env_2", "a,b,c,d", 'a', 0xd542810fba3142f0),
            ("env_3", "c,b,a", 'c', 0xff8630bc3ef42171),
            ("env_4", "a,b,c,d", 'b', 0xe38abbbc914c6d52),
            ("env_2", &all, 'f', 0xf452297ec72d78df),
            ("env_\u{e9}", "0,9,z", '0', 0x8d0188f6163f2f19),
        ] {
            let won = winner(environment, typed, Flaw::None);
            assert_eq!((won.as_char(), score(environment, won)), (key, winning_score), "{environment} on {typed}");
        }
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn order_spacing_and_duplicates_do_not_matter(
            environment in "\\PC{0,12}",
            (plain, shuffled) in keys(1..12).prop_flat_map(|keys| (Just(keys.clone()), Just(keys).prop_shuffle())),
        ) {
            let untidy = format!(" {},,{} ", shuffled.join(" , "), plain[0]);
            prop_assert_eq!(winner(&environment, &plain.join(","), Flaw::None), winner(&environment, &untidy, Flaw::None));
        }
    }

    proptest! {
        #![proptest_config(seeded(12))]

        /// Read from the longer list to the shorter, this also says that a removal moves only the removed shard's share.
        #[test]
        fn a_new_shard_takes_its_share_and_nothing_else_moves(prefix in "[a-z]{6}", keys in keys(2..9)) {
            const ENVIRONMENTS: u32 = 1000;
            let (fewer, more) = (keys[1..].join(","), keys.join(","));
            let mut moved = 0;
            for environment in (0..ENVIRONMENTS).map(|n| format!("{prefix}_{n}")) {
                let after = winner(&environment, &more, Flaw::None);
                if winner(&environment, &fewer, Flaw::None) != after {
                    prop_assert_eq!(&after.to_string(), &keys[0]);
                    moved += 1;
                }
            }
            let (share, total) = (1.0 / keys.len() as f64, f64::from(ENVIRONMENTS));
            let deviation = (share * (1.0 - share) / total).sqrt();
            prop_assert!((f64::from(moved) / total - share).abs() < 4.0 * deviation, "{} moved", moved);
        }
    }
}
