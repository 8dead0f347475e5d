//! One file's model, against a file in memory.

use std::collections::BTreeSet;
use std::ops::Range;

use proptest::prelude::*;

use super::data::{SECTOR, Unsynced};

#[derive(Clone, Debug)]
enum Call {
    Write(u64, u64),
    Resize(u64),
    Sync,
}

fn calls() -> impl Strategy<Value = Vec<Call>> {
    let write = (0..4 * SECTOR, 1..3 * SECTOR).prop_map(|(at, count)| Call::Write(at, count));
    prop::collection::vec(
        prop_oneof![4 => write, 2 => (0..6 * SECTOR).prop_map(Call::Resize), 1 => Just(Call::Sync)],
        0..12,
    )
}

fn reader(file: &[u8]) -> impl FnMut(Range<u64>) -> Vec<u8> {
    |range| file.iter().copied().take(range.end as usize).skip(range.start as usize).collect()
}

struct Played {
    unsynced: Unsynced,
    synced: Vec<u8>,
    now: Vec<u8>,
    /// The bytes that have been written or cut off since the sync.
    disturbed: BTreeSet<u64>,
}

/// Each write has a byte of its own.
fn play(calls: &[Call]) -> Played {
    let mut it =
        Played { unsynced: Unsynced::of_length(0), synced: Vec::new(), now: Vec::new(), disturbed: BTreeSet::new() };
    for (step, call) in (1..).zip(calls) {
        let before = it.now.len() as u64;
        match *call {
            Call::Write(at, count) => {
                it.unsynced.will_write(at..at + count, step, &mut reader(&it.now));
                it.now.resize(before.max(at + count) as usize, 0);
                it.now[at as usize..][..count as usize].fill(step as u8);
                it.disturbed.extend(at..at + count);
            }
            Call::Resize(length) => {
                it.unsynced.will_truncate(length, &mut reader(&it.now));
                it.now.resize(length as usize, 0);
                it.disturbed.extend(length..before);
            }
            Call::Sync => {
                assert!(it.unsynced.sync(0..u64::MAX));
                (it.synced, it.disturbed) = (it.now.clone(), BTreeSet::new());
            }
        }
        if it.now.len() as u64 != before {
            it.unsynced.resize(it.now.len() as u64, step);
        }
    }
    it
}

impl Played {
    fn after_cut(&self, lost_lengths: u64, mut is_lost: impl FnMut(u64) -> bool) -> Vec<u8> {
        let shape = self.unsynced.shape(lost_lengths);
        let at_stake = self.unsynced.at_stake(&shape, &mut reader(&self.now));
        let lost = at_stake.into_values().flatten().filter(|&sector| is_lost(sector)).collect();
        let mut file = self.now.clone();
        file.resize(shape.length as usize, 0);
        for (at, bytes) in self.unsynced.repairs(&shape, &lost) {
            file[at as usize..][..bytes.len()].copy_from_slice(&bytes);
        }
        file
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn losing_nothing_leaves_the_file_and_losing_everything_leaves_what_was_synced(calls in calls()) {
        let played = play(&calls);
        prop_assert_eq!(&played.after_cut(0, |_| false), &played.now);
        prop_assert_eq!(&played.after_cut(played.unsynced.length_changes(), |_| true), &played.synced);
    }

    #[test]
    fn any_loss_spares_what_was_synced_and_invents_nothing(calls in calls(), lengths: u64, sectors: u8) {
        let played = play(&calls);
        let file = played.after_cut(lengths % (played.unsynced.length_changes() + 1), |sector| sectors >> sector & 1 == 1);
        for at in (0..played.synced.len()).filter(|&at| !played.disturbed.contains(&(at as u64))) {
            prop_assert_eq!(file.get(at), played.synced.get(at), "at {}", at);
        }
        for (at, byte) in file.iter().enumerate() {
            prop_assert!([Some(&0), played.synced.get(at), played.now.get(at)].contains(&Some(byte)), "at {}", at);
        }
    }
}
